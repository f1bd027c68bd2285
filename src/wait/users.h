/* Counting the users of a descriptor, so that its close can wait for them. Otherwise a call that is
 * under way could meet the number after it was given out again.
 *
 * The owner counts as one. The closer names a latch of its own and drops the owner's share, and
 * whoever drops the last share sets that latch. */
#ifndef WEFT_WAIT_USERS_H
#define WEFT_WAIT_USERS_H

#include "wait/latch.h"

struct weft__users {
    _Atomic uint32_t count;
    struct weft__latch *closer; /* NULL until the close begins */
};

#define WEFT__ONLY_OWNER                                                                           \
    { .count = 1 }

/* All of these: any thread. */

WEFT__INLINE void weft__users_add(struct weft__users *users) {
    weft__fetch_add(&users->count, 1);
}

/* The object may be freed as soon as either of these has dropped the share. */
void weft__users_drop(struct weft__users *users);
void weft__users_drop_into(struct weft__users *users, struct weft__tasks *woken);

/* For the closer, once it has set `closer` to a clear latch: drops the owner's share, and returns
 * when all others are gone. Nothing cuts that short. `call` names the public call for dumps. */
void weft__users_await(struct weft__users *users, const char *call);

#endif
