/* Reports of tasks that hold a worker for too long. */
#ifndef WEFT_INSPECT_STALL_H
#define WEFT_INSPECT_STALL_H

#include "inspect/sample.h"

enum { WEFT__STALL_REPORTS = 3 }; /* in any ten seconds */

struct weft__stall_report {
    struct weft__turn turn;
    struct weft__label label;
    uintptr_t function;
    int64_t duration;
    uint64_t skipped;
    int64_t reusable_at;
    pthread_t thread;
    bool has_thread;
};

/* The I/O thread's. All zero is empty. */
struct weft__stall_reports {
    struct weft__stall_report reports[WEFT__STALL_REPORTS];
    uint64_t skipped; /* since the last report */
};

/* The observer's `stall`. */
bool weft__report_stall(struct weft__worker *worker, weft_task *task, uint64_t turn,
                        int64_t duration);

/* Once the I/O thread has ended: waits for the reports that are being written. */
void weft__stall_reports_finish(struct weft__stall_reports *stalls);

#endif
