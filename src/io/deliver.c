/* A source may stay locked for long, as when a layer computes or a file is cold. Its event is then
 * deferred to a later poll, so that other sources, and the I/O thread's tick, do not wait for it.
 * Events may bring bytes, so a source's later ones queue behind one that is deferred. */
#include "io/deliver.h"

#include <string.h>

#include "io/receive.h"

enum { LOCK_ROUNDS = 6 /* of weft__backoff: about as long as a short write takes */ };

/* With the source locked, which this ends. */
static void deliver_locked(struct weft__event *event, bool was_deferred,
                           struct weft__tasks *woken) {
    /* The owner may have been in its ring since, so it is too late for a takeover. */
    if (was_deferred && event->origin == WEFT__FROM_STANDBY)
        weft__receive_remind(event->hub, event->source);
    else if (event->origin != WEFT__FROM_SET)
        weft__receive_apply(event);
    weft__source_notify(event, woken);
    weft__source_unlock(event->source);
    weft__users_drop_into(&event->source->users, woken);
    if (event->origin == WEFT__FROM_RING && event->bytes)
        weft__uring_recycle(event->hub->ring->uring, event->bytes);
}

static bool try_to_lock(struct weft__source *source) {
    for (unsigned rounds = 0; !weft__source_try_lock(source); weft__backoff(&rounds))
        if (rounds >= LOCK_ROUNDS) return false;
    return true;
}

/* The last event that is deferred for the source, or NULL. */
static struct weft__event *find_deferred(struct weft__hub *hub, const struct weft__source *source) {
    for (size_t i = hub->deferred_count; i-- > 0;)
        if (hub->deferred[i].source == source) return &hub->deferred[i];
    return NULL;
}

/* Events from a set only say that a source is ready, so one can stand for many. */
static bool merge(struct weft__event *earlier, const struct weft__event *event) {
    if (!earlier || earlier->origin != event->origin || event->origin == WEFT__FROM_RING)
        return false;
    earlier->ready[WEFT__IN] |= event->ready[WEFT__IN];
    earlier->ready[WEFT__OUT] |= event->ready[WEFT__OUT];
    earlier->exceptional |= event->exceptional;
    weft__source_release(event->source); /* never the last: `earlier` holds it too */
    return true;
}

static void wait_for_oldest(struct weft__hub *hub, struct weft__tasks *woken) {
    weft__source_lock(hub->deferred[0].source);
    deliver_locked(&hub->deferred[0], true, woken);
    hub->deferred_count--;
    memmove(hub->deferred, hub->deferred + 1, hub->deferred_count * sizeof *hub->deferred);
}

static size_t deliver_one(struct weft__hub *hub, struct weft__event *event, bool was_deferred,
                          struct weft__tasks *woken) {
    if (event->request) {
        event->request->result = event->result;
        weft__latch_set_into(&event->request->done, woken);
        return 1;
    }
    struct weft__event *earlier = find_deferred(hub, event->source);
    if (WEFT__LIKELY(!earlier && try_to_lock(event->source))) {
        deliver_locked(event, was_deferred, woken);
        return 1;
    }
    if (merge(earlier, event)) return 0;
    bool is_full = hub->deferred_count == WEFT__MOST_DEFERRED;
    if (is_full) wait_for_oldest(hub, woken);
    hub->deferred[hub->deferred_count++] = *event;
    return is_full;
}

size_t weft__deliver(struct weft__hub *hub, struct weft__event events[], size_t count,
                     struct weft__tasks *woken) {
    size_t delivered = 0;
    for (size_t i = 0; i < count; i++) delivered += deliver_one(hub, &events[i], false, woken);
    return delivered;
}

size_t weft__deliver_deferred(struct weft__hub *hub, struct weft__tasks *woken) {
    size_t count = hub->deferred_count;
    size_t delivered = 0;
    hub->deferred_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct weft__event event =
            hub->deferred[i]; /* one that stays moves to this place or less */
        delivered += deliver_one(hub, &event, true, woken);
    }
    return delivered;
}
