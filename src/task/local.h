#ifndef WEFT_TASK_LOCAL_H
#define WEFT_TASK_LOCAL_H

#include "sched/task.h"

/* In a task that is ending: destroys its own values, the latest key first. It may wait. */
void weft__locals_destroy(struct weft__extras *extras);

/* Makes the calling thread, which is no worker, act for a task that waits for it meanwhile. It then
 * reads that task's id and inherited values. NULL ends that. */
void weft__act_for(weft_task *task);
/* The calling task, or the one that the thread acts for, or NULL. */
weft_task *weft__acting_task(void);

/* The values that the children of `task` inherit. NULL if there are none, or there is no task. */
WEFT__INLINE struct weft__inherited *weft__inherited_of(const weft_task *task) {
    struct weft__extras *extras = task ? weft__task_extras(task) : NULL;
    return extras ? extras->inherited : NULL;
}

/* Both ignore NULL. The first returns its argument. */
struct weft__inherited *weft__inherited_retain(struct weft__inherited *values);
void weft__inherited_release(struct weft__inherited *values);

#endif
