#include "base/biased_lock.h"

#include "base/system.h"

/* Rounds of weft__backoff: a few microseconds, about what the fence would cost. */
enum { PATIENCE = 6 };

void weft__biased_enter_shared(struct weft__biased_lock *lock) {
    /* Release, both: pair with the two loads in weft__biased_visit. */
    weft__store(&lock->inside, false, release);
    if (weft__peek(&lock->mode) == WEFT__REVOKING) weft__store(&lock->mode, WEFT__SHARED, release);
    weft__spin_lock(&lock->word);
}

void weft__biased_prefer(struct weft__biased_lock *lock, bool biased) {
    uint8_t mode = biased ? WEFT__BIASED : WEFT__SHARED;
    if (weft__peek(&lock->mode) == mode || !weft__spin_try_lock(&lock->word)) return;
    weft__poke(&lock->mode, mode);
    weft__spin_unlock(&lock->word);
}

void weft__biased_visit(struct weft__biased_lock *lock) {
    weft__spin_lock(&lock->word);
    if (weft__peek(&lock->mode) != WEFT__BIASED) return;
    weft__store(&lock->mode, WEFT__REVOKING, seq_cst);
    unsigned rounds = 0;
    for (unsigned tries = 0; tries < PATIENCE; tries++) {
        weft__backoff(&rounds);
        if (weft__load(&lock->mode, acquire) == WEFT__SHARED) return; /* the owner's answer */
    }
    weft__fence_all_threads();
    while (weft__load(&lock->inside, acquire)) weft__backoff(&rounds); /* weft__biased_exit */
    weft__poke(&lock->mode, WEFT__SHARED);
}
