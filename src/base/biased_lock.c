#include "base/biased_lock.h"

#include "base/system.h"

enum {
    PATIENCE = 6, /* rounds of weft__backoff: a few microseconds, about what the fence would cost */
    PENALTY = 20,
    LONGEST_SILENCE = 500, /* nanoseconds between entries, on average */
    FEWEST_ENTRIES = 32
};

void weft__biased_enter_shared(struct weft__biased_lock *lock) {
    /* Release, both: pair with the loads of a visitor. */
    weft__store(&lock->inside, false, release);
    if (weft__peek(&lock->mode) != WEFT__SHARED) weft__store(&lock->mode, WEFT__SHARED, release);
    weft__spin_lock(&lock->word);
}

static void set_mode(struct weft__biased_lock *lock, uint8_t mode) {
    if (weft__peek(&lock->mode) == mode || !weft__spin_try_lock(&lock->word)) return;
    weft__poke(&lock->mode, mode);
    weft__spin_unlock_as(&lock->word, 0);
}

void weft__biased_resign(struct weft__biased_lock *lock) {
    set_mode(lock, WEFT__SHARED);
}

void weft__biased_review(struct weft__biased_lock *lock, uint64_t entries, int64_t elapsed) {
    uint8_t penalty = weft__peek(&lock->penalty);
    if (penalty)
        weft__poke(&lock->penalty, (uint8_t)(penalty - 1));
    else if (elapsed > (int64_t)entries * LONGEST_SILENCE)
        set_mode(lock, WEFT__SHARED);
    else if (entries >= FEWEST_ENTRIES)
        set_mode(lock, WEFT__BIASED);
}

static uint8_t revoke(struct weft__biased_lock *lock) {
    weft__store(&lock->mode, WEFT__REVOKING, seq_cst);
    unsigned rounds = 0;
    for (unsigned tries = 0; tries < PATIENCE; tries++) {
        weft__backoff(&rounds);
        /* Acquire: pairs with weft__biased_enter_shared. */
        if (weft__load(&lock->mode, acquire) == WEFT__SHARED) return WEFT__SHARED;
    }
    weft__fence_all_threads();
    weft__poke(&lock->penalty, PENALTY);
    weft__poke(&lock->mode, WEFT__REVOKED);
    return WEFT__REVOKED;
}

bool weft__biased_try_visit(struct weft__biased_lock *lock) {
    if (!weft__spin_try_lock(&lock->word)) return false;
    uint8_t mode = weft__load(&lock->mode, acquire); /* pairs with weft__biased_enter_shared */
    if (mode == WEFT__BIASED) mode = revoke(lock);
    /* Acquire: pairs with weft__biased_exit. */
    if (mode == WEFT__SHARED || !weft__load(&lock->inside, acquire)) return true;
    weft__biased_depart(lock);
    return false;
}

void weft__biased_visit(struct weft__biased_lock *lock) {
    for (unsigned rounds = 0; !weft__biased_try_visit(lock);) weft__backoff(&rounds);
}
