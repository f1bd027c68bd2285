/* A lock for sections of a few instructions, in bit 0 of a word. The other bits are state that it
 * guards: nobody but the holder changes a locked word, so unlocking is one plain store. That store
 * is the holder's last touch, so whoever sees the new state may free the word. */
#ifndef WEFT_BASE_SPIN_H
#define WEFT_BASE_SPIN_H

#include <stdint.h>

#include "base/atomic.h"

typedef _Atomic uint32_t weft__spin;

enum { WEFT__LOCKED = 1 };

/* One round of waiting for another thread; `rounds` starts at 0. It pauses, then yields, then
 * sleeps, so that a preempted thread gets the core whatever its priority: see base/inversion.h. */
void weft__backoff(unsigned *rounds);

uint32_t weft__spin_lock_contended(weft__spin *word);

/* Replaces an unlocked `*state` with `next`; otherwise loads `*state` afresh. */
WEFT__INLINE bool weft__spin_change(weft__spin *word, uint32_t *state, uint32_t next) {
    *state &= ~(uint32_t)WEFT__LOCKED;
    return weft__cas(word, state, next);
}

WEFT__INLINE bool weft__spin_try_lock(weft__spin *word) {
    uint32_t state = weft__peek(word);
    return !(state & WEFT__LOCKED) && weft__cas(word, &state, state | WEFT__LOCKED);
}

/* Returns the state bits. */
WEFT__INLINE uint32_t weft__spin_lock(weft__spin *word) {
    uint32_t state = weft__peek(word);
    if (WEFT__LIKELY(weft__spin_change(word, &state, state | WEFT__LOCKED))) return state;
    return weft__spin_lock_contended(word);
}

/* The state bits, for the holder. */
WEFT__INLINE uint32_t weft__spin_state(weft__spin *word) {
    return weft__peek(word) & ~(uint32_t)WEFT__LOCKED;
}

/* The state bits once nobody holds the lock, with all that earlier holders wrote. */
WEFT__INLINE uint32_t weft__spin_read(const weft__spin *word) {
    uint32_t state;
    /* Acquire: pairs with weft__spin_unlock_as. */
    for (unsigned rounds = 0; (state = weft__load(word, acquire)) & WEFT__LOCKED;)
        weft__backoff(&rounds);
    return state;
}

WEFT__INLINE void weft__spin_unlock_as(weft__spin *word, uint32_t state) {
    weft__store(word, state, release); /* pairs with the next lock, change or read */
}

WEFT__INLINE void weft__spin_unlock(weft__spin *word) {
    weft__spin_unlock_as(word, weft__spin_state(word));
}

#endif
