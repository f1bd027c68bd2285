/* A spin lock that a worker can lease, and then take with no atomic step.
 *
 * Tasks that talk through a queue or a mutex end up on one worker, where the lock's atomic step
 * would be most of their cost. So a worker that takes the lock many times in a row becomes its
 * tenant: from then on the tenant's own biased lock guards the data. Anyone else takes the spin
 * lock, and with it held ends the lease, which needs a visit to the tenant's lock.
 *
 * A visitor holds the spin lock first and only tries the tenant's, and a tenant that is inside
 * takes no other lease, so neither can deadlock. */
#ifndef WEFT_BASE_LEASE_H
#define WEFT_BASE_LEASE_H

#include "base/biased_lock.h"

/* Uses in a row that earn a lease. Their atomic steps cost about as much as ending one does. */
enum { WEFT__STREAK_FOR_LEASE = 200 };

/* One thread's at a time. Leases outlive threads, so tenants are reused and never freed. */
struct WEFT__OWN_LINE weft__tenant {
    struct weft__biased_lock lock;
    uint16_t id;
    _Atomic bool taken;
    bool declines;    /* it is given no lease, since its thread may lose its core for long */
    uint64_t entries; /* since the last review of its bias */
    /* For a lock that can do without its lease: see sync/mutex.c. */
    const void *last_open; /* only to compare with */
    unsigned open_uses;
    struct weft__tenant *next;
};

/* All zero is unlocked. */
struct weft__lease {
    weft__spin word;
    uint16_t last_id;    /* of the tenant that took `word` last, or 0 for another thread */
    uint8_t streak;      /* how often in a row that one has */
    bool held_as_tenant; /* tells the holder's unlock which lock to give up */
    _Atomic(struct weft__tenant *) tenant; /* changes under `word` and that tenant's lock */
};

/* NULL without memory. */
struct weft__tenant *weft__tenant_take(void);
void weft__tenant_give_back(struct weft__tenant *tenant);

/* For a caller that is not the tenant: takes the spin lock, and ends any lease. */
bool weft__lease_try_lock_as_stranger(struct weft__lease *lease, struct weft__tenant *caller);
void weft__lease_lock_as_stranger(struct weft__lease *lease, struct weft__tenant *caller);

WEFT__INLINE bool weft__lease_enter_as_tenant(struct weft__lease *lease,
                                              struct weft__tenant *caller) {
    if (!caller || weft__peek(&lease->tenant) != caller) return false;
    weft__biased_enter(&caller->lock);
    if (WEFT__UNLIKELY(weft__peek(&lease->tenant) != caller)) {
        weft__biased_exit(&caller->lock);
        return false;
    }
    caller->entries++;
    lease->held_as_tenant = true;
    return true;
}

/* For the shortest paths, which take no lock: true, with the data guarded until
 * weft__lease_step_out, if the caller is the tenant and has the bias. */
WEFT__INLINE bool weft__lease_step_in(struct weft__lease *lease, struct weft__tenant *caller) {
    if (weft__biased_step_in(&caller->lock) && WEFT__LIKELY(weft__peek(&lease->tenant) == caller))
        return true;
    weft__biased_step_out(&caller->lock);
    return false;
}

WEFT__INLINE void weft__lease_step_out(struct weft__tenant *caller) {
    caller->entries++;
    weft__biased_step_out(&caller->lock);
}

/* `caller` is NULL for a thread that is no tenant. A try never waits for a holder. */
WEFT__INLINE bool weft__lease_try_lock(struct weft__lease *lease, struct weft__tenant *caller) {
    return weft__lease_enter_as_tenant(lease, caller) ||
           weft__lease_try_lock_as_stranger(lease, caller);
}

WEFT__INLINE void weft__lease_lock(struct weft__lease *lease, struct weft__tenant *caller) {
    if (WEFT__UNLIKELY(!weft__lease_enter_as_tenant(lease, caller)))
        weft__lease_lock_as_stranger(lease, caller);
}

/* Whoever locks it next may free it at once. */
WEFT__INLINE void weft__lease_unlock(struct weft__lease *lease) {
    if (WEFT__LIKELY(lease->held_as_tenant))
        weft__biased_exit(&weft__peek(&lease->tenant)->lock);
    else
        weft__spin_unlock_as(&lease->word, 0);
}

/* Ends a lock, and is a full fence. */
WEFT__INLINE void weft__lease_unlock_and_fence(struct weft__lease *lease) {
    bool as_tenant = lease->held_as_tenant;
    weft__lease_unlock(lease);
    if (as_tenant) weft__fence();
}

#endif
