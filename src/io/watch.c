/* A watch stands until its source is closed, and follows a reader that stays on another worker. */
#include "io/watch.h"

#include "io/packing.h"
#include "io/receive.h"

/* A move takes a few system calls, and a stolen task comes back to its hub's worker with its next
 * event. So a reader takes its watch along only after this many waits in a row elsewhere. */
enum { MOST_REMOTE_WAITS = 4 };

/* Counts a wait away from `home`, and returns whether the watch is to move. Nothing stays with
 * another runtime, since a virtual clock must see all that its tasks wait for, nor with the I/O
 * thread once a worker can have it. */
static bool count_remote_wait(struct weft__source *source, struct weft__hub *home,
                              struct weft__hub *here) {
    bool may_stay = home->runtime == here->runtime && (home->owner || !here->owner);
    if (may_stay && ++source->remote_waits < MOST_REMOTE_WAITS) return false;
    source->remote_waits = 0;
    return true;
}

static bool should_change_sets(struct weft__source *source, struct weft__hub *here,
                               enum weft__direction direction) {
    struct weft__hub *home = source->set_hub;
    if (home == here || source->waiters[WEFT__IN] || source->waiters[WEFT__OUT]) return false;
    if (home->runtime != here->runtime) return true;
    if (direction == WEFT__OUT || source->set_directions & WEFT__BIT(WEFT__OUT)) return false;
    bool is_home_asleep = home->owner && !weft__worker_is_awake(home->owner);
    return count_remote_wait(source, home, here) || is_home_asleep;
}

static int watch_in_set(struct weft__source *source, struct weft__hub *here,
                        enum weft__direction direction) {
    unsigned directions = source->set_directions | WEFT__BIT(direction);
    if (!source->set_hub) return weft__set_join(here, source, directions);
    /* If a move fails, the old watch still serves. */
    if (should_change_sets(source, here, direction) &&
        weft__set_join(here, source, directions) == 0)
        return 0;
    if (source->set_hub == here && direction == WEFT__IN) source->remote_waits = 0;
    return directions == source->set_directions ? 0 : weft__set_change(source, directions);
}

static bool should_leave_ring(struct weft__source *source, struct weft__hub *here) {
    if (source->ring_hub == here) {
        source->remote_waits = 0;
        return false;
    }
    return !source->waiters[WEFT__IN] && count_remote_wait(source, source->ring_hub, here);
}

static int watch_input(struct weft__source *source, struct weft__hub *here,
                       enum weft__interest interest) {
    bool suits_ring = source->is_private && interest != WEFT__WATCH_IN &&
                      !(source->set_directions & WEFT__BIT(WEFT__IN));
    struct weft__hub *home = source->ring_hub;
    if (home && (!suits_ring || source->is_leaving || should_leave_ring(source, here))) {
        bool is_foreign = home->runtime != here->runtime;
        if (!weft__receive_leave(source)) {
            /* The last event ends the wait, but a virtual clock would not wait for that. */
            source->must_retry = is_foreign;
            return 0;
        }
        home = NULL;
    }
    if (!home && suits_ring && here->ring) home = here;
    return home ? weft__receive_start(home, source, interest == WEFT__RECEIVE)
                : watch_in_set(source, here, WEFT__IN);
}

/* Where the input is to be watched: mostly on the caller's hub. */
static struct weft__hub *choose_hub(struct weft__source *source, struct weft__hub *here) {
    bool is_here = here->owner && (source->ring_hub ? source->ring_hub : source->set_hub) == here;
    struct weft__hub *target = is_here ? weft__packing_target(here) : NULL;
    if (!target) return here;
    source->remote_waits = MOST_REMOTE_WAITS; /* as if its reader had long been there */
    return target;
}

int weft__source_watch(struct weft__source *source, struct weft__hub *hub,
                       enum weft__interest interest) {
    return interest == WEFT__WATCH_OUT ? watch_in_set(source, hub, WEFT__OUT)
                                       : watch_input(source, choose_hub(source, hub), interest);
}

void weft__source_remind(struct weft__source *source) {
    if (source->ring_hub)
        weft__receive_remind(source->ring_hub, source);
    else if (source->set_hub)
        weft__set_change(source, source->set_directions);
}

bool weft__source_unwatch(struct weft__source *source) {
    if (source->set_hub) weft__set_leave(source);
    return !source->ring_hub || weft__receive_leave(source);
}
