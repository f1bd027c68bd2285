/* A task's class of priority, and raising a background task for a while.
 *
 * A background thread can lose its core for a long time, and threads that it starts inherit its
 * nice value. So a background task counts as normal, and moves to a worker, while it holds a public
 * lock, is a stream's writer, or starts a thread. base/inversion.h covers the short locks. The
 * calls that raise and lower may change the caller's thread, and do nothing outside tasks. */
#ifndef WEFT_SCHED_CLASS_H
#define WEFT_SCHED_CLASS_H

#include "sched/worker.h"

WEFT__INLINE weft_priority weft__priority_of(const weft_task *task) {
    unsigned traits = weft__traits_of(task);
    if (traits & (WEFT__BACKGROUND | WEFT__RAISED)) return WEFT_PRIORITY_BACKGROUND;
    return traits & WEFT__URGENT ? WEFT_PRIORITY_URGENT : WEFT_PRIORITY_NORMAL;
}

WEFT__INLINE bool weft__on_background_thread(void) {
    struct weft__worker *worker = weft__this_worker();
    return WEFT__UNLIKELY(worker && worker->role == WEFT__BACKGROUND_THREAD);
}

/* "urgent", "normal" or "background". */
const char *weft__priority_name(weft_priority priority);

/* The traits of a task of that priority that holds no lock. It starts the background threads if
 * they are needed. Any thread. */
unsigned weft__class_traits(weft_runtime *runtime, weft_priority priority);

/* Gives the current task a priority, and moves it to where that belongs. */
struct weft__worker *weft__set_class(struct weft__worker *worker, weft_priority priority);
struct weft__worker *weft__raise_slowly(struct weft__worker *worker);

/* Before a call that may take a lock. Returns the worker that the caller is on now. */
WEFT__INLINE struct weft__worker *weft__raise(struct weft__worker *worker) {
    if (WEFT__LIKELY(!worker ||
                     !(weft__traits_of(weft__peek(&worker->current)) & WEFT__BACKGROUND)))
        return worker;
    return weft__raise_slowly(worker);
}

/* After a call that gave a lock up, or failed to take one. No spin lock is held. */
WEFT__INLINE void weft__lower(struct weft__worker *worker) {
    if (WEFT__UNLIKELY(worker && weft__traits_of(weft__peek(&worker->current)) & WEFT__RAISED) &&
        !*weft__locks_held(worker))
        weft__set_class(worker, WEFT_PRIORITY_BACKGROUND);
}

/* Around code that may start a thread, or that keeps other tasks waiting. It may wait. */
void weft__foreground_begin(void);
void weft__foreground_end(void);

#endif
