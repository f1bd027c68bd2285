/* The start and the end of a task. */
#ifndef WEFT_TASK_SPAWN_H
#define WEFT_TASK_SPAWN_H

#include <weft/group.h>

#include "sched/scheduler.h"

/* All that can be asked of a new task. Only `fn` is needed. */
struct weft__spawn {
    weft_fn *fn;
    void *arg;
    const weft_task_options *options;
    weft__at_end *at_end; /* gets `at_end_arg`; a group does not log the failure of such a child */
    void *at_end_arg;
    bool must_run; /* it waits for a stack as long as a task that has begun, and never ends unrun */
    bool spread;   /* it starts on the next worker in turn, not on the spawner's own */
    bool is_chore; /* it serves the library and may outlast its spawner, so it inherits no locals */
};

/* Any thread. Gives a handle to join or detach. Returns 0, -ENOMEM, -EINVAL for bad options, or
 * -EPIPE from outside a runtime that is cancelling its tasks. After a failure, `at_end` is not
 * called. */
int weft__spawn(weft_runtime *runtime, const struct weft__spawn *spawn, weft_task **out);

/* weft_group_spawn_with, with the same meaning of `at_end`. */
int weft__group_spawn(weft_group *public, const struct weft__spawn *spawn, weft_task **retained);

/* Waits until the group has no child, and leaves it open. Returns 0, -ECANCELED or -ETIMEDOUT. */
int weft__group_wait_empty(weft_group *group);

/* The steps of a spawn. A new record is invisible until it is given its `life`, to which that adds
 * the task's own reference. A launch may be refused as weft__admit says. */
int weft__task_new(weft_runtime *runtime, const struct weft__spawn *spawn,
                   struct weft__group *parent, weft_task **out);
void weft__task_give_life(weft_task *task, uint32_t life);
bool weft__task_launch(weft_task *task, bool may_refuse);
/* A launch that is never refused, and pays no heed to who calls it: the tasks that one worker
 * launches so start in that order. It also works between tasks. */
void weft__task_launch_in_order(weft_task *task);
/* Frees a new record that was given no life. */
void weft__task_discard(weft_task *task);
/* Frees a record that has no reference left; `life` is its last. */
void weft__task_free(weft_task *task, uint32_t life);

/* Unlocks the task's life as `life`, less one reference. */
WEFT__INLINE void weft__task_drop_reference(weft_task *task, uint32_t life) {
    life -= WEFT__ONE_REF;
    if (life >= WEFT__ONE_REF)
        weft__spin_unlock_as(&task->life, life);
    else
        weft__task_free(task, life);
}

/* A visitor for weft__each_task. */
void weft__cancel_unless_in_group(weft_task *task, void *unused);
/* Any thread: visits each task that has not ended, holding a reference to it. */
void weft__each_task(weft_runtime *runtime, void (*visit)(weft_task *task, void *arg), void *arg);

#endif
