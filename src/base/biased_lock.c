#include "base/biased_lock.h"

#include "base/system.h"

enum {
    PATIENCE = 6, /* rounds of weft__backoff: a few microseconds, about what the fence would cost */
    PENALTY = 20,
    LONGEST_SILENCE = 500, /* nanoseconds between entries, on average */
    FEWEST_ENTRIES = 32
};

static _Atomic bool fence_refused;

void weft__biased_enter_shared(struct weft__biased_lock *lock) {
    weft__biased_step_out(lock);
    weft__biased_resign(lock);
    weft__spin_lock(&lock->word);
}

void weft__biased_resign(struct weft__biased_lock *lock) {
    /* Release: pairs with the loads of a visitor. */
    if (weft__peek(&lock->mode) != WEFT__SHARED) weft__store(&lock->mode, WEFT__SHARED, release);
}

static void take_bias(struct weft__biased_lock *lock) {
    if (weft__peek(&lock->mode) == WEFT__BIASED || !weft__spin_try_lock(&lock->word)) return;
    weft__poke(&lock->mode, WEFT__BIASED);
    weft__spin_unlock_as(&lock->word, 0);
}

void weft__biased_review(struct weft__biased_lock *lock, uint64_t entries, int64_t elapsed) {
    uint8_t penalty = weft__peek(&lock->penalty);
    if (penalty) weft__poke(&lock->penalty, (uint8_t)(penalty - 1));
    if (penalty || elapsed > (int64_t)entries * LONGEST_SILENCE || weft__peek(&fence_refused))
        weft__biased_resign(lock);
    else if (entries >= FEWEST_ENTRIES)
        take_bias(lock);
}

/* Returns the mode that it has come to. Without the fence, only the owner's answer will do. */
static uint8_t revoke(struct weft__biased_lock *lock) {
    uint8_t mode = WEFT__BIASED;
    if (!weft__cas(&lock->mode, &mode, WEFT__REVOKING)) return mode;
    unsigned rounds = 0;
    for (unsigned tries = 0; tries < PATIENCE; tries++) {
        weft__backoff(&rounds);
        /* Acquire: pairs with weft__biased_resign. */
        if (weft__load(&lock->mode, acquire) == WEFT__SHARED) return WEFT__SHARED;
    }
    if (!weft__fence_all_threads()) {
        weft__poke(&fence_refused, true);
        return WEFT__REVOKING;
    }
    weft__poke(&lock->penalty, PENALTY);
    weft__poke(&lock->mode, WEFT__REVOKED);
    return WEFT__REVOKED;
}

bool weft__biased_try_visit(struct weft__biased_lock *lock) {
    if (!weft__spin_try_lock(&lock->word)) return false;
    uint8_t mode = weft__load(&lock->mode, acquire); /* pairs with weft__biased_resign */
    if (mode == WEFT__BIASED) mode = revoke(lock);
    /* Acquire: pairs with weft__biased_step_out. */
    if (mode == WEFT__SHARED || (mode == WEFT__REVOKED && !weft__load(&lock->inside, acquire)))
        return true;
    weft__biased_depart(lock);
    return false;
}

void weft__biased_visit(struct weft__biased_lock *lock) {
    for (unsigned rounds = 0; !weft__biased_try_visit(lock);) weft__backoff(&rounds);
}
