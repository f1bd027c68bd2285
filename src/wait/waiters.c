#include "wait/waiters.h"

#include "wait/wait.h"

bool weft__may_always_wake(struct weft__op *op) {
    (void)op;
    return true;
}

static bool try_spin(void *lock) {
    return weft__spin_try_lock(lock);
}

static bool try_lease(void *lock) {
    return weft__lease_try_lock(lock, weft__tenant_of(weft__this_worker()));
}

WEFT__INLINE bool leave(bool (*try_lock)(void *), void *lock, struct weft__link **waiters,
                        struct weft__op *op) {
    for (unsigned rounds = 0;; weft__backoff(&rounds)) {
        uint8_t listed = WEFT__OP_LISTED;
        if (!weft__cas(&op->state, &listed, WEFT__OP_LEAVING)) return false;
        if (try_lock(lock)) break;
        weft__store(&op->state, WEFT__OP_LISTED, release); /* pairs with weft__waiters_drop */
    }
    weft__list_remove(waiters, &op->link);
    weft__poke(&op->state, WEFT__OP_IDLE);
    return true;
}

bool weft__waiters_leave(weft__spin *lock, struct weft__link **waiters, struct weft__op *op) {
    return leave(try_spin, (void *)lock, waiters, op);
}

void weft__waiters_withdraw_leased(struct weft__lease *lease, struct weft__link **waiters,
                                   struct weft__op *op) {
    if (leave(try_lease, lease, waiters, op)) weft__lease_unlock(lease);
}

void weft__waiters_drop(struct weft__link **waiters, struct weft__op *op) {
    weft__list_remove(waiters, &op->link);
    for (unsigned rounds = 0;; weft__backoff(&rounds)) {
        uint8_t listed = WEFT__OP_LISTED;
        if (weft__cas(&op->state, &listed, WEFT__OP_IDLE)) return;
    }
}
