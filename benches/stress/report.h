/* What a whole run found, and the two ways to print it. */
#ifndef STRESS_REPORT_H
#define STRESS_REPORT_H

#include "phase.h"

#include <sys/utsname.h>

struct report {
    size_t tasks;
    weft_runtime *runtime;
    weft_metrics metrics;
    struct utsname host;
    struct run *runs[PHASE_COUNT];
    int run_count, failures;
    int64_t duration;
    size_t peak_memory;
};

static inline const char *backend_name(weft_backend backend) {
    return backend == WEFT_BACKEND_URING ? "io_uring" : "epoll";
}

static inline double operations_per_second(const struct run *run) {
    return run->duration > 0 ? (double)run->operations * 1e9 / (double)run->duration : 0;
}

/* The tables grow on stdout as the phases end. */
void print_heading(const struct report *report);
void print_phase(struct run *run);
void print_summary(const struct report *report);

/* One line on stderr, if that is a terminal. */
void draw_progress(struct run *run);
void erase_progress(void);

void print_json(const struct report *report);

#endif
