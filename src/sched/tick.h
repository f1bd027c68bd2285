/* What a worker does at home between runs of tasks. */
#ifndef WEFT_SCHED_TICK_H
#define WEFT_SCHED_TICK_H

#include "sched/worker.h"

/* Gathers tasks from I/O, timers and other threads, and plans the next tick. */
void weft__tick(struct weft__worker *worker);

/* Starts the worker's measurements afresh, after a time that it did not spend on tasks. */
void weft__tick_restart(struct weft__worker *worker);
/* The same, after more work at home that is no task's. It counts as busy. */
void weft__tick_extend(struct weft__worker *worker);

#endif
