/* Waits that give their stack back. Both calls return true, with the wait's result, when the task's
 * next step is to run, and false when the task is parked and no longer the caller's. */
#ifndef WEFT_WAIT_THEN_H
#define WEFT_WAIT_THEN_H

#include "sched/worker.h"

/* The task's function has returned `*result` after a weft_then. */
bool weft__then_begin(struct weft__worker *worker, weft_task *task, int *result);

/* A stackless task has been picked. */
bool weft__then_resume(struct weft__worker *worker, weft_task *task, int *result);

#endif
