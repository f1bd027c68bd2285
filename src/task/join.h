/* Waiting for tasks to end. */
#ifndef WEFT_TASK_JOIN_H
#define WEFT_TASK_JOIN_H

#include "sched/run.h"
#include "wait/wait.h"

/* Before a wait for children: runs the caller's own, if they are next anyway. */
WEFT__INLINE void weft__join_directly(void) {
    struct weft__worker *worker = weft__this_worker();
    weft_task *task = worker ? weft__worker_task(worker) : NULL;
    if (!task) return;
    /* A cancel or a deadline that has come must reach the children before they start. */
    if ((weft__task_is_alerted(task) && weft_check()) || !weft__worker_has_budget(worker)) return;
    weft__run_children(worker, task);
}

/* Returns 0 once the task has ended, or else, unless `shielded`, -ECANCELED or -ETIMEDOUT. */
int weft__await_end(weft_task *task, bool shielded);

/* With the life of a task that is ending locked: empties its list of waiters. */
void weft__tell_watchers(weft_task *task, struct weft__tasks *woken);

#endif
