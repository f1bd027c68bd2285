/* Waiters that running tasks may overtake, for a bounded time. The mutex, the read-write lock and
 * each side of a queue use this.
 *
 * Serving waiters strictly in turn costs a switch for each use. So when what they wait for appears,
 * only the first, the heir, is woken to try again. It owns nothing yet. Until it has tried, no
 * other is woken, and running tasks may take what appeared. An heir that succeeds wakes the next if
 * there is more. One that fails goes back to the front, though the waiter behind it may be woken
 * before it is there.
 *
 * The first waiter is overdue once it has failed as the heir, or has been first for a while. The
 * next thing that appears is then kept for it. So each waiter is overtaken during one wake at most.
 */
#ifndef WEFT_SYNC_WAIT_LINE_H
#define WEFT_SYNC_WAIT_LINE_H

#include <assert.h>
#include <weft/time.h>

#include "sync/waiting.h"

/* In microseconds. What is kept for a waiter lies unused during its wake, up to about 50 µs. */
enum { WEFT__OVERDUE_AFTER = 250 };

/* All zero is empty. The primitive's lock guards it, and is held in every call below. */
struct weft__wait_line {
    struct weft__link *waiters;
    /* When the first waiter became first, in microseconds. After a wrap, or between a real and a
     * virtual clock, a waiter may seem younger than it is, and is overdue by its failure instead.
     */
    uint32_t first_since;
    bool has_heir;
};

WEFT__INLINE uint32_t weft__line_time(int64_t now) {
    return (uint32_t)((uint64_t)now / 1000);
}

/* Whether somebody must be woken when there is something for them. */
WEFT__INLINE bool weft__line_needs_heir(const struct weft__wait_line *line) {
    return line->waiters && !line->has_heir;
}

WEFT__INLINE struct weft__op *weft__line_first(const struct weft__wait_line *line) {
    return weft__op_of(line->waiters);
}

WEFT__INLINE bool weft__line_first_has_failed(const struct weft__wait_line *line) {
    return weft__line_first(line)->retried;
}

WEFT__INLINE bool weft__line_is_overdue(const struct weft__wait_line *line, int64_t now) {
    return weft__line_first_has_failed(line) ||
           (int32_t)(weft__line_time(now) - line->first_since) >= WEFT__OVERDUE_AFTER;
}

/* For a holder that gives a lock up. It reads the clock if that matters, since the holder may have
 * computed for long since its worker last did. */
WEFT__INLINE bool weft__line_is_overdue_now(const struct weft__wait_line *line) {
    return weft__line_first_has_failed(line) || weft__line_is_overdue(line, weft_now());
}

/* Says that a waiter got what it waited for, so that the next is first from now on. */
WEFT__INLINE void weft__line_served(struct weft__wait_line *line, int64_t now) {
    line->first_since = weft__line_time(now);
}

WEFT__INLINE void weft__line_add(struct weft__wait_line *line, struct weft__op *op, int64_t now) {
    if (!line->waiters) line->first_since = weft__line_time(now);
    weft__waiters_add(&line->waiters, op);
}

/* Makes the first waiter the heir. False if its wait had ended; it has left the list either way. */
WEFT__INLINE bool weft__line_wake_heir(struct weft__wait_line *line, struct weft__tasks *woken) {
    assert(weft__line_needs_heir(line));
    struct weft__op *heir = weft__waiters_claim_first(&line->waiters);
    if (heir) weft__op_retry(heir, woken);
    line->has_heir = heir != NULL;
    return line->has_heir;
}

/* For the heir's own try. */
WEFT__INLINE void weft__line_heir_has_tried(struct weft__wait_line *line, bool served,
                                            int64_t now) {
    assert(line->has_heir);
    line->has_heir = false;
    if (served) weft__line_served(line, now);
}

#endif
