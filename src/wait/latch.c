#include "wait/latch.h"

enum { SET = 1 << 1 };

bool weft__latch_is_set(const struct weft__latch *latch) {
    return weft__spin_read(&latch->word) & SET;
}

bool weft__latch_try(struct weft__op *op) {
    if (!weft__latch_is_set(op->object)) return false;
    op->result = 0;
    return true;
}

bool weft__latch_enlist(struct weft__op *op) {
    struct weft__latch *latch = op->object;
    uint32_t state = weft__spin_lock(&latch->word);
    if (!(state & SET)) weft__waiters_add(&latch->waiters, op);
    weft__spin_unlock_as(&latch->word, state);
    return !(state & SET);
}

void weft__latch_withdraw(struct weft__op *op) {
    struct weft__latch *latch = op->object;
    weft__waiters_withdraw(&latch->word, &latch->waiters, op);
}

void weft__latch_set_into(struct weft__latch *latch, struct weft__tasks *woken) {
    weft__spin_lock(&latch->word);
    weft__waiters_finish_all(&latch->waiters, 0, woken);
    weft__spin_unlock_as(&latch->word, SET);
}

void weft__latch_set(struct weft__latch *latch) {
    struct weft__tasks woken = {0};
    weft__latch_set_into(latch, &woken);
    weft__wake_all(&woken);
}

void weft__latch_clear(struct weft__latch *latch) {
    weft__spin_lock(&latch->word);
    weft__spin_unlock_as(&latch->word, 0);
}
