/* The backtrace of a task that is running, taken without disturbing it. */
#ifndef WEFT_INSPECT_SAMPLE_H
#define WEFT_INSPECT_SAMPLE_H

#include "inspect/unwind.h"
#include "sched/worker.h"

/* One stay of a task on a worker. */
struct weft__turn {
    struct weft__worker *worker;
    weft_task *task; /* only compared */
    uint64_t switches;
};

enum weft__activity {
    WEFT__UNSEEN, /* the turn ended first, or the host allows no look; there is no backtrace */
    WEFT__COMPUTING,
    WEFT__IN_KERNEL
};

/* Any thread. It may take until the real time `deadline`, since a preempted thread has to run. */
enum weft__activity weft__sample(struct weft__unwinder *unwinder, struct weft__turn turn,
                                 int64_t deadline, struct weft__backtrace *out);

/* Words to put after a task's state: "", or a comma and what it is doing. */
const char *weft__activity_text(enum weft__activity activity);

/* In the child of a fork, which has none of the threads that were taking samples. */
void weft__sample_forget(void);

#endif
