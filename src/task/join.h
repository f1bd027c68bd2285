/* Waiting for tasks to end. */
#ifndef WEFT_TASK_JOIN_H
#define WEFT_TASK_JOIN_H

#include "sched/task.h"

/* Returns 0 once the task has ended, or else, unless `shielded`, -ECANCELED or -ETIMEDOUT. */
int weft__await_end(weft_task *task, bool shielded);

/* With the life of a task that is ending locked: empties its list of waiters. */
void weft__tell_watchers(weft_task *task, struct weft__tasks *woken);

#endif
