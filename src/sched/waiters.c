#include "sched/waiters.h"

bool weft__waiters_leave(weft__spin *lock, struct weft__link **waiters, struct weft__op *op) {
    for (unsigned rounds = 0;; weft__backoff(&rounds)) {
        uint8_t listed = WEFT__OP_LISTED;
        if (!weft__cas(&op->state, &listed, WEFT__OP_LEAVING)) return false;
        if (weft__spin_try_lock(lock)) break;
        weft__store(&op->state, WEFT__OP_LISTED, release); /* pairs with weft__waiters_drop */
    }
    weft__list_remove(waiters, &op->link);
    weft__poke(&op->state, WEFT__OP_IDLE);
    return true;
}

void weft__waiters_drop(struct weft__link **waiters, struct weft__op *op) {
    weft__list_remove(waiters, &op->link);
    for (unsigned rounds = 0;; weft__backoff(&rounds)) {
        uint8_t listed = WEFT__OP_LISTED;
        if (weft__cas(&op->state, &listed, WEFT__OP_IDLE)) return;
    }
}
