/* A release hands its permit straight to the first waiter. So there are permits only while nobody
 * waits, and taking one never overtakes. */
#include <weft/semaphore.h>

#include <limits.h>

#include "wait/wait.h"

struct WEFT__OVERLAY semaphore {
    weft__spin lock;
    unsigned permits;
    unsigned bound; /* 0: none */
    struct weft__link *waiters;
};

_Static_assert(sizeof(struct semaphore) <= sizeof(weft_semaphore), "it fits its public type");

WEFT__INLINE bool take(struct semaphore *semaphore) {
    weft__spin_lock(&semaphore->lock);
    bool taken = semaphore->permits > 0;
    semaphore->permits -= taken;
    weft__spin_unlock_as(&semaphore->lock, 0);
    return taken;
}

static bool acquire_try(struct weft__op *op) {
    op->result = 0;
    return take(op->object);
}

static bool acquire_enlist(struct weft__op *op) {
    struct semaphore *semaphore = op->object;
    weft__spin_lock(&semaphore->lock);
    bool empty = semaphore->permits == 0;
    if (empty) weft__waiters_add(&semaphore->waiters, op);
    weft__spin_unlock(&semaphore->lock);
    return empty;
}

static void acquire_withdraw(struct weft__op *op) {
    struct semaphore *semaphore = op->object;
    weft__waiters_withdraw(&semaphore->lock, &semaphore->waiters, op);
}

static const struct weft__op_type acquire_op = {.call = "weft_semaphore_acquire",
                                                .try_now = acquire_try,
                                                .enlist = acquire_enlist,
                                                .withdraw = acquire_withdraw};

void weft_semaphore_init(weft_semaphore *semaphore, unsigned permits, unsigned bound) {
    if (bound && permits > bound) weft__misuse(__func__, "there are more permits than the bound");
    *(struct semaphore *)semaphore = (struct semaphore){.permits = permits, .bound = bound};
}

int weft_semaphore_acquire(weft_semaphore *semaphore) {
    int error = weft__wait_begin(acquire_op.call, 1);
    if (error || take((struct semaphore *)semaphore)) return error;
    return weft__wait_parked(&acquire_op, semaphore, NULL);
}

int weft_semaphore_try_acquire(weft_semaphore *semaphore) {
    return take((struct semaphore *)semaphore) ? 0 : -EAGAIN;
}

int weft_semaphore_release(weft_semaphore *semaphore) {
    struct semaphore *self = (struct semaphore *)semaphore;
    struct weft__tasks woken = {0};
    int result = 0;
    weft__spin_lock(&self->lock);
    struct weft__op *waiter = weft__waiters_claim(&self->waiters);
    if (waiter)
        weft__op_finish(waiter, 0, &woken);
    else if (self->permits < (self->bound ? self->bound : UINT_MAX))
        self->permits++;
    else
        result = -EOVERFLOW;
    weft__spin_unlock_as(&self->lock, 0);
    weft__wake_all(&woken);
    return result;
}

weft_op weft_op_acquire(weft_semaphore *semaphore) {
    return weft__op_new(&acquire_op, semaphore, NULL);
}
