#ifndef WEFT_TASK_GROUP_H
#define WEFT_TASK_GROUP_H

#include <weft/group.h>

#include "sched/task.h"
#include "wait/scope.h"

/* The real layout of weft_group. */
struct WEFT__OVERLAY weft__group {
    weft__spin word;
    int failure; /* the first; this and the two lists are under the lock */
    struct weft__link *children;
    struct weft__link *waiters;
    struct weft__scope scope;
    weft_task *owner;
    weft_runtime *runtime;
};

/* Takes an ended child out of its group, which may then be gone. `life` is the child's. */
void weft__group_child_ended(weft_task *child, uint32_t life, struct weft__tasks *woken);

#endif
