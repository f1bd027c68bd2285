/* The list of ops that wait on a primitive, guarded by that primitive's spin lock.
 *
 * To wake: with the lock held, claim an op, do its work, and finish it into a list of tasks. Then
 * unlock, and weft__wake_all. No task runs before that, so a woken waiter may free the primitive.
 *
 * A waiter whose wait ended for another reason still has its op in the list, and must not touch a
 * primitive that some woken waiter has freed. So the two shake hands on the op's state. The waiter
 * moves it from LISTED to LEAVING for each attempt on the lock, and a waker drops such an op only
 * by moving it from LISTED to IDLE. A waker therefore never gets past an op whose task is touching
 * the lock, and a task whose op was dropped never touches it again. */
#ifndef WEFT_WAIT_WAITERS_H
#define WEFT_WAIT_WAITERS_H

#include "base/lease.h"
#include "sched/wake.h"

/* For `enlist`, with the lock held. */
WEFT__INLINE void weft__waiters_add(struct weft__link **waiters, struct weft__op *op) {
    weft__store(&op->state, WEFT__OP_LISTED, relaxed); /* published by the primitive's unlock */
    weft__list_append(waiters, &op->link);
    if (op->retried) *waiters = &op->link;
}

/* A `may_wake` that is always true. */
bool weft__may_always_wake(struct weft__op *op);

/* For `withdraw`. True, with `lock` held and the op removed, unless a waker dropped it first. */
bool weft__waiters_leave(weft__spin *lock, struct weft__link **waiters, struct weft__op *op);

/* A whole `withdraw`, for a primitive that has nothing else to undo. */
WEFT__INLINE void weft__waiters_withdraw(weft__spin *lock, struct weft__link **waiters,
                                         struct weft__op *op) {
    if (weft__waiters_leave(lock, waiters, op)) weft__spin_unlock(lock);
}

/* The same for a primitive whose lock is a lease. */
void weft__waiters_withdraw_leased(struct weft__lease *lease, struct weft__link **waiters,
                                   struct weft__op *op);

/* With the lock held: removes an op whose wait has ended for another reason. */
void weft__waiters_drop(struct weft__link **waiters, struct weft__op *op);

/* With the lock held: claims and removes the first op whose task still waits, dropping those before
 * it. NULL if there is none. The caller must pass it to weft__op_finish or weft__op_retry. */
WEFT__INLINE struct weft__op *weft__waiters_claim(struct weft__link **waiters) {
    while (*waiters) {
        struct weft__op *op = weft__op_of(*waiters);
        if (WEFT__LIKELY(weft__task_claim(weft__op_task(op)))) {
            weft__list_remove(waiters, &op->link);
            return op;
        }
        weft__waiters_drop(waiters, op);
    }
    return NULL;
}

/* A claimed op has taken effect. Its task will not touch the primitive again. */
WEFT__INLINE void weft__op_finish(struct weft__op *op, int result, struct weft__tasks *woken) {
    op->result = result;
    weft__store(&op->state, WEFT__OP_DONE, relaxed); /* published by the wake */
    weft__tasks_push(woken, weft__op_task(op));
}

/* A claimed op is to try again, before anything else can end its wait. Its task will touch the
 * primitive, which must stay alive for that. */
WEFT__INLINE void weft__op_retry(struct weft__op *op, struct weft__tasks *woken) {
    weft__store(&op->state, WEFT__OP_RETRY, relaxed); /* published by the wake */
    weft__tasks_push(woken, weft__op_task(op));
}

/* For `try_now`: whether this is the try that weft__op_retry asked for. */
WEFT__INLINE bool weft__op_is_retry(struct weft__op *op) {
    return weft__load(&op->state, relaxed) == WEFT__OP_RETRY; /* acquired by being resumed */
}

/* With the lock held: finishes every waiter with `result`, in order. */
WEFT__INLINE void weft__waiters_finish_all(struct weft__link **waiters, int result,
                                           struct weft__tasks *woken) {
    for (struct weft__op *op; (op = weft__waiters_claim(waiters));)
        weft__op_finish(op, result, woken);
}

#endif
