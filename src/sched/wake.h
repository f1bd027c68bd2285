/* Putting ready tasks where they will run. */
#ifndef WEFT_SCHED_WAKE_H
#define WEFT_SCHED_WAKE_H

#include "sched/scheduler.h"

/* Wakes a sleeping worker if `worker` has more than `kept` ready tasks. This needs no fence: a task
 * in a deque always has an owner that is awake, and whose next tick, or else the monitor, looks
 * again. */
WEFT__INLINE void weft__share_beyond(struct weft__worker *worker, size_t kept) {
    if (weft__deque_size(&worker->deque) > kept && weft__peek(&worker->runtime->idle.wants_work))
        weft__idle_rouse(worker->runtime);
}

WEFT__INLINE void weft__share_work(struct weft__worker *worker) {
    weft__share_beyond(worker, worker->kept + (weft__peek(&worker->current) == &worker->home));
}

/* The worker that a task must run on, or NULL. */
WEFT__INLINE struct weft__worker *weft__task_pinned_to(weft_task *task) {
    return WEFT__UNLIKELY(weft__peek(&task->life) & WEFT__PINNED) ? task->extras->pinned_to : NULL;
}

#endif
