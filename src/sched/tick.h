/* What a worker does at home between runs of tasks. */
#ifndef WEFT_SCHED_TICK_H
#define WEFT_SCHED_TICK_H

#include "sched/worker.h"

/* Reads the clock, gathers tasks from timers, I/O and other threads, and plans the next tick. */
void weft__tick(struct weft__worker *worker);

/* After a tick: makes the next task current and returns it, or NULL if there is none. */
weft_task *weft__tick_pick(struct weft__worker *worker);

/* Starts the worker's measurements afresh, after a time that it did not spend on tasks. */
void weft__tick_restart(struct weft__worker *worker);

#endif
