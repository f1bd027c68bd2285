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
 * the task's own reference. A launch may be refused as weft__idle_admit says. */
int weft__task_new(weft_runtime *runtime, const struct weft__spawn *spawn,
                   struct weft__group *parent, weft_task **out);
void weft__task_give_life(weft_task *task, uint32_t life);
bool weft__task_launch(weft_task *task, bool may_refuse);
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
/* Logs the result of an ended task that nobody will collect, if it is a failure. */
void weft__task_log_failure(const weft_task *task);

/* Runs what the task left to do at its end, unless it never `ran`. It may wait. */
void weft__task_clean_up(weft_task *task, int result, bool ran);
/* Publishes the result, wakes those who wait for it, and drops the task's own reference. */
void weft__task_end(struct weft__worker *worker, weft_task *task, int result);

#endif
