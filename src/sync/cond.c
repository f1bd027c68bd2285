/* A waiter gives the mutex up only once it is in the list, so it misses no notification. A
 * notification claims its waiter, so none is spent on a wait that has ended otherwise. */
#include <weft/cond.h>

#include <weft/time.h>

#include "sync/mutex.h"
#include "wait/wait.h"

struct WEFT__OVERLAY cond {
    weft__spin lock;
    struct weft__link *waiters;
};

_Static_assert(sizeof(struct cond) <= sizeof(weft_cond), "it fits its public type");

/* Only a notification ends the wait, and none is stored for later. */
static bool wait_try(struct weft__op *op) {
    (void)op;
    return false;
}

/* `data` points to the mutex that the waiter still holds, and is left NULL. */
static bool wait_enlist(struct weft__op *op) {
    struct cond *cond = op->object;
    weft_mutex **held = op->data;
    weft__spin_lock(&cond->lock);
    weft__waiters_add(&cond->waiters, op);
    weft__spin_unlock(&cond->lock);
    if (*held) weft__mutex_release(*held);
    *held = NULL;
    return true;
}

static void wait_withdraw(struct weft__op *op) {
    struct cond *cond = op->object;
    weft__waiters_withdraw(&cond->lock, &cond->waiters, op);
}

static const struct weft__op_type wait_op = {.call = "weft_cond_wait",
                                             .try_now = wait_try,
                                             .enlist = wait_enlist,
                                             .withdraw = wait_withdraw};

int weft_cond_wait(weft_cond *cond, weft_mutex *mutex) {
    if (!weft__mutex_is_mine(mutex))
        return weft__mistake(-EPERM, wait_op.call, "the caller does not hold the mutex");
    weft_mutex *held = mutex;
    int result = weft__wait(&wait_op, cond, (void *)&held);
    if (held) return result;

    WEFT_SHIELD();
    int error = weft_mutex_lock(mutex);
    return error ? error : result;
}

void weft_cond_notify(weft_cond *cond, size_t count) {
    struct cond *self = (struct cond *)cond;
    struct weft__tasks woken = {0};
    weft__spin_lock(&self->lock);
    for (struct weft__op *op; woken.count < count && (op = weft__waiters_claim(&self->waiters));)
        weft__op_finish(op, 0, &woken);
    weft__spin_unlock(&self->lock);
    weft__wake_all(&woken);
}

void weft_cond_notify_all(weft_cond *cond) {
    weft_cond_notify(cond, SIZE_MAX);
}
