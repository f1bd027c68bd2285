/* Who holds a mutex, a read-write lock or a once. */
#ifndef WEFT_SYNC_HOLDER_H
#define WEFT_SYNC_HOLDER_H

#include "sched/class.h"
#include "wait/wait.h"

/* A task's address, which is never reused if it ends with a lock, or an odd number for a plain
 * thread. 0 is nobody. Bits 1 and 2 are always clear. */
typedef uintptr_t weft__holder;

weft__holder weft__thread_holder(void);

WEFT__INLINE weft__holder weft__holder_on(struct weft__worker *worker) {
    return WEFT__LIKELY(worker) ? (weft__holder)weft__caller_on(worker) : weft__thread_holder();
}

/* Counts the locks that the caller takes and gives up, so that a task cannot end with one unseen.
 */
WEFT__INLINE void weft__count_lock(struct weft__worker *worker) {
    assert(!weft__on_background_thread() || worker->then.step);
    if (WEFT__LIKELY(worker)) ++*weft__locks_held(worker);
}

WEFT__INLINE void weft__count_unlock(struct weft__worker *worker) {
    if (WEFT__LIKELY(worker)) --*weft__locks_held(worker);
}

/* A background task has normal priority while it waits for a lock or holds one: see sched/class.h.
 * This undoes that if `result` says that it got none, and returns `result`. */
WEFT__INLINE int weft__lower_priority_on_failure(int result) {
    if (WEFT__UNLIKELY(result)) weft__lower(weft__this_worker());
    return result;
}

/* Begins a wait for a lock, unless weft__wait_begins_at_once did. It may change `*worker`. A task
 * whose budget is gone gives way before it takes a free lock, so that others do not pile up behind
 * it. For one that is held it joins the waiters at once, and so keeps its place among them. */
WEFT__INLINE int weft__lock_begin(struct weft__worker **worker, const char *call, bool is_held) {
    return is_held ? weft__wait_spend(*worker, call, 1) : weft__wait_begin_on(worker, call, 1);
}

#endif
