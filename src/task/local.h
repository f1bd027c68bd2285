#ifndef WEFT_TASK_LOCAL_H
#define WEFT_TASK_LOCAL_H

#include "sched/task.h"

/* In a task that is ending: destroys its values, the latest key first. It may wait. */
void weft__locals_destroy(struct weft__extras *extras);

#endif
