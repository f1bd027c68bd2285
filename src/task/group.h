#ifndef WEFT_TASK_GROUP_H
#define WEFT_TASK_GROUP_H

#include <weft/group.h>

#include "sched/task.h"
#include "wait/scope.h"

/* The real layout of weft_group. */
struct WEFT__OVERLAY weft__group {
    weft__spin word;
    int failure; /* the first; this and all up to `spawned` are under the lock */
    struct weft__link *children;
    struct weft__link *waiters;
    size_t limit;            /* on `launched`; 0: none */
    size_t launched;         /* of `children`, those that were given to the scheduler */
    struct weft__tasks held; /* the other children, in the order of spawning */
    size_t spawned;          /* so far, until there are shards */
    struct weft__scope scope;
    /* A spawn into a shard reads only these, which are too far from the lock to share its line. */
    weft_task *owner;
    weft_runtime *runtime;
    _Atomic(struct weft__shards *) shards;
};

/* For a new group that all workers will keep spawning into, though it may have few children at a
 * time. It gets its shards at once. */
void weft__group_expect_many(weft_group *public);

/* Takes an ended child out of its group, which may then be gone. `life` is the child's. */
void weft__group_child_ended(weft_task *child, uint32_t life, struct weft__tasks *woken);

#endif
