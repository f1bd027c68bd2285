/* A release hands permits straight to the first waiters. So while any waits, there are fewer
 * permits than the first one wants, and a newcomer does not take those. */
#include <weft/semaphore.h>

#include <limits.h>

#include "sync/waiting.h"

struct WEFT__OVERLAY semaphore {
    weft__spin lock;
    unsigned permits;
    unsigned bound;             /* 0: none */
    struct weft__link *waiters; /* each op's `number` is the permits that it wants */
};

_Static_assert(sizeof(struct semaphore) <= sizeof(weft_semaphore), "it fits its public type");

WEFT__INLINE unsigned bound_of(const struct semaphore *semaphore) {
    return semaphore->bound ? semaphore->bound : UINT_MAX;
}

/* With the lock held. */
WEFT__INLINE bool can_take(const struct semaphore *semaphore, unsigned count) {
    return semaphore->waiters ? !count : semaphore->permits >= count;
}

WEFT__INLINE int take(struct semaphore *semaphore, unsigned count) {
    weft__spin_lock(&semaphore->lock);
    int result = 0;
    if (can_take(semaphore, count))
        semaphore->permits -= count;
    else
        result = count > bound_of(semaphore) ? -EINVAL : -EAGAIN;
    weft__spin_unlock_as(&semaphore->lock, 0);
    return result;
}

WEFT__INLINE void serve_and_unlock(struct semaphore *semaphore) {
    struct weft__tasks woken = {0};
    for (struct weft__op *op; (op = weft__waiters_first(&semaphore->waiters));) {
        if (op->number > semaphore->permits) break;
        if (!weft__waiters_claim_first(&semaphore->waiters)) continue;
        semaphore->permits -= (unsigned)op->number;
        weft__op_finish(op, 0, &woken);
    }
    weft__spin_unlock_as(&semaphore->lock, 0);
    weft__wake_all(&woken);
}

static bool acquire_try(struct weft__op *op) {
    op->result = take(op->object, (unsigned)op->number);
    return op->result != -EAGAIN;
}

static bool acquire_enlist(struct weft__op *op) {
    struct semaphore *semaphore = op->object;
    weft__spin_lock(&semaphore->lock);
    bool waits = !can_take(semaphore, (unsigned)op->number);
    if (waits) weft__waiters_add(&semaphore->waiters, op);
    weft__spin_unlock_as(&semaphore->lock, 0);
    return waits;
}

/* The waiter behind may want fewer. */
static void acquire_withdraw(struct weft__op *op) {
    struct semaphore *semaphore = op->object;
    if (weft__waiters_leave(&semaphore->lock, &semaphore->waiters, op)) serve_and_unlock(semaphore);
}

static const struct weft__op_type acquire_op = {.call = "weft_semaphore_acquire",
                                                .try_now = acquire_try,
                                                .enlist = acquire_enlist,
                                                .withdraw = acquire_withdraw};

void weft_semaphore_init(weft_semaphore *semaphore, unsigned permits, unsigned bound) {
    if (bound && permits > bound) weft__misuse(__func__, "there are more permits than the bound");
    *(struct semaphore *)semaphore = (struct semaphore){.permits = permits, .bound = bound};
}

int weft_semaphore_acquire_many(weft_semaphore *semaphore, unsigned count) {
    if (!weft__wait_begins_at_once(weft__this_worker(), 1))
        return weft__wait(&acquire_op, semaphore, weft__number_as_data(count));
    int result = take((struct semaphore *)semaphore, count);
    if (result != -EAGAIN) return result;
    return weft__wait_parked(&acquire_op, semaphore, weft__number_as_data(count));
}

int weft_semaphore_try_acquire_many(weft_semaphore *semaphore, unsigned count) {
    return take((struct semaphore *)semaphore, count);
}

int weft_semaphore_release_many(weft_semaphore *public, unsigned count) {
    struct semaphore *semaphore = (struct semaphore *)public;
    weft__spin_lock(&semaphore->lock);
    bool fits = count <= bound_of(semaphore) - semaphore->permits;
    if (fits) semaphore->permits += count;
    serve_and_unlock(semaphore);
    return fits ? 0 : -EOVERFLOW;
}

weft_op weft_op_acquire_many(weft_semaphore *semaphore, unsigned count) {
    return weft__op_new(&acquire_op, semaphore, weft__number_as_data(count));
}

int weft_semaphore_acquire(weft_semaphore *semaphore) {
    return weft_semaphore_acquire_many(semaphore, 1);
}

int weft_semaphore_try_acquire(weft_semaphore *semaphore) {
    return weft_semaphore_try_acquire_many(semaphore, 1);
}

int weft_semaphore_release(weft_semaphore *semaphore) {
    return weft_semaphore_release_many(semaphore, 1);
}

weft_op weft_op_acquire(weft_semaphore *semaphore) {
    return weft_op_acquire_many(semaphore, 1);
}
