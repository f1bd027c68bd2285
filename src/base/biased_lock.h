/* A lock that one thread, its owner, takes millions of times a second, and others rarely.
 *
 * Shared, it is a spin lock. Biased, the owner takes it with no atomic step: it raises `inside`,
 * then reads `mode`. A visitor takes the spin lock and writes `mode`, and then needs to know that
 * the owner has seen that. A busy owner says so on its next entry. For a silent one, the visitor
 * fences all threads: after that, either `inside` is visible or the owner will see the new mode.
 *
 * That fence interrupts every core, so the owner asks for the bias only while it is busy enough to
 * answer, and the lock stays shared after a visit until it asks again. */
#ifndef WEFT_BASE_BIASED_LOCK_H
#define WEFT_BASE_BIASED_LOCK_H

#include "base/spin.h"

enum { WEFT__SHARED, WEFT__BIASED, WEFT__REVOKING };

/* All zero is shared and unlocked. */
struct weft__biased_lock {
    weft__spin word;
    _Atomic uint8_t mode;
    _Atomic bool inside;
};

void weft__biased_enter_shared(struct weft__biased_lock *lock);

WEFT__INLINE void weft__biased_enter(struct weft__biased_lock *lock) {
    /* Relaxed, both: the visitor's weft__fence_all_threads orders them. */
    weft__store(&lock->inside, true, relaxed);
    weft__compiler_fence();
    if (WEFT__UNLIKELY(weft__load(&lock->mode, relaxed) != WEFT__BIASED))
        weft__biased_enter_shared(lock);
}

WEFT__INLINE void weft__biased_exit(struct weft__biased_lock *lock) {
    if (WEFT__LIKELY(weft__peek(&lock->inside)))
        weft__store(&lock->inside, false, release); /* pairs with weft__biased_visit */
    else
        weft__spin_unlock_as(&lock->word, 0);
}

/* The owner, outside the lock. A bias needs weft__fence_all_threads_works. */
void weft__biased_prefer(struct weft__biased_lock *lock, bool biased);

/* Any thread but the owner. */
void weft__biased_visit(struct weft__biased_lock *lock);
WEFT__INLINE void weft__biased_depart(struct weft__biased_lock *lock) {
    weft__spin_unlock_as(&lock->word, 0);
}

#endif
