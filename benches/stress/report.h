/* What a whole run found, and the two ways to print it. */
#ifndef STRESS_REPORT_H
#define STRESS_REPORT_H

#include "phase.h"

#include <sys/utsname.h>

/* What a worker or spare did, in all runtimes together. */
struct slot {
    uint64_t started, stolen, turns;
};

struct report {
    size_t tasks;
    weft_metrics settings; /* of the first runtime, at its start */
    struct slot *slots, total;
    unsigned slot_count;
    uint64_t io_completed, io_completed_by_io_thread;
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
