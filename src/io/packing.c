/* Work is shared when a backlog is worth a wake, and this undoes that when it no longer is. A
 * socket wakes the worker that watches it, so two workers that are mostly idle may each be woken
 * for every message, where one would find the next message waiting.
 *
 * A worker is restless if it was busy for under half of the last millisecond, and slept often. So
 * the work of two such fits on one. A restless worker leaves its name with the first hub, or takes
 * the name that is there. If that is of a worker with a lower index, it gives it one socket. So no
 * socket comes back this way, and a worker gives or gets one a millisecond at most, which is slow
 * enough for it to notice its new load. Stealing spreads the sockets again (watch.c).
 *
 * All of it is a hint: any hub can watch any socket. */
#include "io/packing.h"

/* It is a guess: at this many in a millisecond, wakes cost about a tenth of the time. */
enum { RESTLESS_SLEEPS = 8 };

/* Begins the next period too. */
static bool was_restless(struct weft__hub *own, int64_t now) {
    struct weft__load last = own->load;
    own->load = (struct weft__load){now, weft__worker_busy_time(own->owner)};
    int64_t elapsed = now - last.since;
    return own->load.busy_time - last.busy_time < elapsed / 2 &&
           last.sleeps >= elapsed / (WEFT__MONITOR_TIME / RESTLESS_SLEEPS);
}

struct weft__hub *weft__packing_review(struct weft__hub *own) {
    int64_t now = weft__worker_now(own->owner);
    if (!was_restless(own, now)) return NULL;
    weft__poke(&own->restless_at, now);
    struct weft__hub *first = weft__hub_of(own->runtime->poller);
    struct weft__hub *other = weft__swap(&first->restless, NULL);
    /* Its next review would have come by then, had it stayed restless. */
    if (other && now - weft__peek(&other->restless_at) < 2 * WEFT__MONITOR_TIME &&
        weft__worker_index(other->owner) < weft__worker_index(own->owner) &&
        weft__wakes_promptly(weft__worker_task(own->owner)))
        return other;
    weft__store(&first->restless, own, seq_cst);
    return NULL;
}
