/* Which locks an intercepted task holds. Each call does nothing outside an interception. */
#ifndef WEFT_INTERCEPT_LOCKS_H
#define WEFT_INTERCEPT_LOCKS_H

#include "interception.h"

static inline void weft__note_locked(const volatile void *lock) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return;
    if (self->named_locks < WEFT__MOST_NAMED_LOCKS)
        self->locks[self->named_locks++] = lock;
    else
        self->other_locks++;
}

/* The lock's index, or -1. */
static inline int weft__find_lock(const struct weft__interception *self,
                                  const volatile void *lock) {
    int index = (int)self->named_locks - 1;
    while (index >= 0 && self->locks[index] != lock) index--;
    return index;
}

/* A lock that was taken before the interception is not found, and must not count for another. */
static inline void weft__note_unlocked(const volatile void *lock) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return;
    int index = weft__find_lock(self, lock);
    if (index >= 0)
        self->locks[index] = self->locks[--self->named_locks];
    else if (self->other_locks > 0)
        self->other_locks--;
}

#endif
