/* Waiters that running tasks may overtake, for a bounded time. The mutex, the read-write lock and
 * each side of a queue use this.
 *
 * Serving waiters strictly in turn costs a switch for each use. So when what they wait for appears,
 * only the first, the heir, is woken to try again. Until it has, no other is woken, and running
 * tasks may take what appeared. An heir that succeeds wakes the next if there is more. One that
 * fails goes back to the front.
 *
 * The first waiter is overdue once it has failed as the heir, or has been first for a while. The
 * next thing that appears is then kept for it. So each waiter is overtaken during one wake at most.
 */
#ifndef WEFT_SYNC_HANDOFF_H
#define WEFT_SYNC_HANDOFF_H

#include <assert.h>

#include "sync/waiting.h"

/* In microseconds. What is kept for a waiter lies unused during its wake, up to about 50 µs. */
enum { WEFT__OVERDUE_AFTER = 250 };

/* All zero is empty. The primitive's lock guards it, and is held in every call below. */
struct weft__handoff {
    struct weft__link *waiters;
    /* When the first waiter became first, in microseconds. After a wrap, or between a real and a
     * virtual clock, a waiter may seem younger than it is, and is overdue by its failure instead.
     */
    uint32_t since;
    bool has_heir;
};

WEFT__INLINE uint32_t weft__handoff_time(int64_t now) {
    return (uint32_t)((uint64_t)now / 1000);
}

/* Whether somebody must be woken when there is something for them. */
WEFT__INLINE bool weft__handoff_needs_heir(const struct weft__handoff *handoff) {
    return handoff->waiters && !handoff->has_heir;
}

WEFT__INLINE struct weft__op *weft__handoff_first(const struct weft__handoff *handoff) {
    return weft__op_of(handoff->waiters);
}

WEFT__INLINE bool weft__handoff_is_overdue(const struct weft__handoff *handoff, int64_t now) {
    return weft__handoff_first(handoff)->retried ||
           (int32_t)(weft__handoff_time(now) - handoff->since) >= WEFT__OVERDUE_AFTER;
}

/* Says that a waiter got what it waited for, so that the next is first from now on. */
WEFT__INLINE void weft__handoff_served(struct weft__handoff *handoff, int64_t now) {
    handoff->since = weft__handoff_time(now);
}

WEFT__INLINE void weft__handoff_add(struct weft__handoff *handoff, struct weft__op *op,
                                    int64_t now) {
    if (!handoff->waiters) handoff->since = weft__handoff_time(now);
    weft__waiters_add(&handoff->waiters, op);
}

/* Makes the first waiter the heir. False if its wait had ended; it has left the list either way. */
WEFT__INLINE bool weft__handoff_wake_heir(struct weft__handoff *handoff,
                                          struct weft__tasks *woken) {
    assert(weft__handoff_needs_heir(handoff));
    struct weft__op *heir = weft__waiters_claim_first(&handoff->waiters);
    if (heir) weft__op_retry(heir, woken);
    handoff->has_heir = heir != NULL;
    return handoff->has_heir;
}

/* For the heir's own try. */
WEFT__INLINE void weft__handoff_heir_came(struct weft__handoff *handoff, bool served, int64_t now) {
    assert(handoff->has_heir);
    handoff->has_heir = false;
    if (served) weft__handoff_served(handoff, now);
}

#endif
