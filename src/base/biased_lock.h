/* A lock that one thread, its owner, takes millions of times a second, and others rarely.
 *
 * Shared, it is a spin lock. Biased, the owner takes it with no atomic step: it raises `inside`,
 * then reads `mode`. A visitor takes the spin lock and writes `mode`, and then needs to know that
 * the owner has seen that. A busy owner says so on its next entry. For a silent one, the visitor
 * fences all threads: after that, either `inside` is visible or the owner will see the new mode.
 *
 * That fence interrupts every core. So the owner has the bias only while it is busy enough to
 * answer, not for a good while after a fence, and not while base/fence_budget.h is overdrawn. */
#ifndef WEFT_BASE_BIASED_LOCK_H
#define WEFT_BASE_BIASED_LOCK_H

#include "base/spin.h"

enum {
    WEFT__SHARED,
    WEFT__BIASED,
    WEFT__REVOKING, /* the owner may not know yet */
    WEFT__REVOKED   /* it will not enter again, but may still be inside */
};

/* All zero is shared and unlocked. */
struct weft__biased_lock {
    weft__spin word;
    _Atomic uint8_t mode;
    _Atomic bool inside;
    _Atomic uint8_t penalty; /* reviews to sit out */
};

void weft__biased_enter_shared(struct weft__biased_lock *lock);

/* False, with `inside` still raised, unless the lock is biased. */
WEFT__INLINE bool weft__biased_step_in(struct weft__biased_lock *lock) {
    /* Relaxed, both: the visitor's weft__fence_all_threads orders them. */
    weft__store(&lock->inside, true, relaxed);
    weft__compiler_fence();
    return WEFT__LIKELY(weft__load(&lock->mode, relaxed) == WEFT__BIASED);
}

WEFT__INLINE void weft__biased_step_out(struct weft__biased_lock *lock) {
    weft__store(&lock->inside, false, release); /* pairs with weft__biased_try_visit */
}

WEFT__INLINE void weft__biased_enter(struct weft__biased_lock *lock) {
    if (!weft__biased_step_in(lock)) weft__biased_enter_shared(lock);
}

WEFT__INLINE void weft__biased_exit(struct weft__biased_lock *lock) {
    if (WEFT__LIKELY(weft__peek(&lock->inside)))
        weft__biased_step_out(lock);
    else
        weft__spin_unlock_as(&lock->word, 0);
}

/* The owner, outside the lock, and only where weft__fence_all_threads_works: takes or drops the
 * bias, given how often it has entered in the last `elapsed` nanoseconds. */
void weft__biased_review(struct weft__biased_lock *lock, uint64_t entries, int64_t elapsed);
/* The owner, outside the lock, before it falls silent. */
void weft__biased_resign(struct weft__biased_lock *lock);
/* The owner, outside the lock, where it would otherwise keep a visitor waiting. */
WEFT__INLINE void weft__biased_answer(struct weft__biased_lock *lock) {
    if (weft__peek(&lock->mode) != WEFT__BIASED) weft__biased_resign(lock);
}

/* Any thread but the owner. A try never waits for a holder. */
bool weft__biased_try_visit(struct weft__biased_lock *lock);
void weft__biased_visit(struct weft__biased_lock *lock);
WEFT__INLINE void weft__biased_depart(struct weft__biased_lock *lock) {
    weft__spin_unlock_as(&lock->word, 0);
}

#endif
