/* Small helpers that several primitives share. */
#ifndef WEFT_SYNC_WAITING_H
#define WEFT_SYNC_WAITING_H

#include "base/clock.h"
#include "wait/wait.h"

/* A time that has come, which costs a task no reading of the clock. */
WEFT__INLINE int64_t weft__recent_time(struct weft__worker *worker) {
    return WEFT__LIKELY(worker) ? weft__worker_now(worker) : weft__clock();
}

/* With the lock held: the first op whose task still waits, dropping those before it, or NULL. Only
 * a claim makes certain that it waits. */
WEFT__INLINE struct weft__op *weft__waiters_first(struct weft__link **waiters) {
    while (*waiters) {
        struct weft__op *op = weft__op_of(*waiters);
        if (WEFT__LIKELY(weft__task_is_waiting(weft__op_task(op)))) return op;
        weft__waiters_drop(waiters, op);
    }
    return NULL;
}

/* With the lock held, and a waiter in the list: removes the first op and claims it. NULL if its
 * wait had ended. Unlike weft__waiters_claim, it lets the caller look at each op before the claim.
 */
WEFT__INLINE struct weft__op *weft__waiters_claim_first(struct weft__link **waiters) {
    struct weft__op *op = weft__op_of(*waiters);
    if (WEFT__UNLIKELY(!weft__task_claim(weft__op_task(op)))) {
        weft__waiters_drop(waiters, op);
        return NULL;
    }
    weft__list_remove(waiters, &op->link);
    return op;
}

#endif
