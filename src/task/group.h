#ifndef WEFT_TASK_GROUP_H
#define WEFT_TASK_GROUP_H

#include <weft/group.h>

#include "sched/task.h"

/* The real layout of weft_group. */
struct WEFT__OVERLAY weft__group {
    weft__spin word;
    int failure; /* the first; this and the two lists are under the lock */
    struct weft__link *children;
    struct weft__link *waiters;
    _Atomic bool fails_owner;
    bool keeps_going;
    uint16_t level; /* above that of every group and shield around it */
    weft_task *owner;
    weft_runtime *runtime;
    struct weft__group *outer; /* the owner's alone */
};

/* Whether a failure in `innermost`, or in a group around it, shows through `shield`. */
bool weft__group_fails_owner(struct weft__group *innermost, unsigned shield);

/* Takes an ended child out of its group, which may then be gone. `life` is the child's. */
void weft__group_child_ended(weft_task *child, uint32_t life, struct weft__tasks *woken);

#endif
