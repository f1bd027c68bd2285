/* A hub as the scheduler's poller.
 *
 * `sleep_state` goes from AWAKE to ASLEEP in `wait`, and to WOKEN in `wake`, which writes the
 * eventfd only if it found ASLEEP. The owner is the reaper while it sleeps, so no rescue can take
 * that event from it. An event that comes too late only ends a later wait early. */
#include "io/hub.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "io/deliver.h"
#include "io/polls.h"
#include "io/receive.h"
#include "io/threads.h"

enum { AWAKE, ASLEEP, WOKEN };
enum {
    BATCH = 32,
    /* An event from a set brings no bytes, so taking many early costs no memory. */
    LEAST_FROM_SET = 256
};
#define RETRY_DEFERRED WEFT_US(100)

/* The functions from here to `take_over_ring` are for the reaper, and return how many events they
 * gave. */

static size_t drain_ring(struct weft__hub *hub, struct weft__tasks *woken) {
    struct weft__event events[BATCH];
    size_t total = 0;
    for (size_t count = BATCH; count == BATCH;) {
        count = weft__ring_collect(hub, events, BATCH);
        total += weft__deliver(hub, events, count, woken);
    }
    return total;
}

static size_t drain_set(struct weft__hub *hub, struct weft__set *set, size_t room,
                        struct weft__tasks *woken) {
    struct weft__event events[BATCH];
    size_t total = 0;
    for (size_t asked = 0; asked < room && weft__set_has_events(set); asked += BATCH) {
        size_t count = weft__set_collect(set, hub, events, WEFT__MIN(room - asked, BATCH));
        total += weft__deliver(hub, events, count, woken);
    }
    return total;
}

/* The owner. What is beyond `room` stays in the sockets, in the order in which it came. */
static size_t serve_ring(struct weft__hub *hub, struct weft__ring *ring, size_t room,
                         struct weft__tasks *woken) {
    size_t total = drain_ring(hub, woken);
    bool completes = total < room && weft__ring_may_complete(ring);
    do {
        weft__ring_enter(hub, completes, 0);
        bool has_more = completes && weft__ring_has_left_more(ring);
        total += drain_ring(hub, woken);
        completes = !weft__ring_is_settled(ring) || (has_more && total < room);
    } while (completes);
    return total;
}

/* A reaper other than the owner: the takeover of receive.c. */
static size_t take_over_ring(struct weft__hub *hub, struct weft__ring *ring, size_t room,
                             struct weft__tasks *woken) {
    size_t total = drain_ring(hub, woken);
    if (!weft__ring_is_settled(ring)) return total; /* the owner is between `wait` and `poll` */
    ring->standby->may_have_more = true;
    total += drain_set(hub, ring->standby, room, woken);
    struct weft__event events[BATCH];
    uint32_t cursor = 0;
    for (size_t count = BATCH; count == BATCH;) {
        count = weft__receive_collect_cancels(hub, &cursor, events, BATCH);
        total += weft__deliver(hub, events, count, woken);
    }
    return total;
}

/* One event for each watch, so that a poll ends however fast they come. */
static size_t most_per_poll(struct weft__hub *hub) {
    return weft__peek(&hub->slots.used) + BATCH;
}

/* Returns whether there was any event, deferred ones included. */
static bool poll_hub(struct weft__hub *hub, size_t room, bool trusts_hints) {
    struct weft__ring *ring = hub->ring;
    struct weft__tasks woken = {0};
    room = WEFT__MIN(room, most_per_poll(hub));
    weft__spin_lock(&hub->reaper);
    size_t total = weft__deliver_deferred(hub, &woken);
    if (!trusts_hints) hub->set->may_have_more = true;
    if (ring)
        total += serve_ring(hub, ring, room, &woken);
    else if (!weft__set_has_events(hub->set))
        hub->set->may_have_more = weft__peek(&hub->slots.used) != 0;
    if (room) total += drain_set(hub, hub->set, WEFT__MAX(room, LEAST_FROM_SET), &woken);
    weft__tally(&hub->completed, total);
    bool had_events = total || hub->deferred_count;
    weft__spin_unlock(&hub->reaper);
    weft__wake_all(&woken);
    return had_events;
}

static void hub_poll(struct weft__poller *poller, size_t room) {
    poll_hub(weft__hub_of(poller), room, true);
}

static bool hub_drain(struct weft__poller *poller) {
    return poll_hub(weft__hub_of(poller), SIZE_MAX, false);
}

void weft__hub_rescue(struct weft__hub *hub) {
    struct weft__tasks woken = {0};
    if (!weft__spin_try_lock(&hub->reaper)) return;
    if (hub->slots.is_closed) { /* its owner counts on seeing the last events itself */
        weft__spin_unlock(&hub->reaper);
        return;
    }
    struct weft__ring *ring = hub->ring;
    size_t room = weft__peek(&hub->rescue_room);
    room = WEFT__MIN(room, most_per_poll(hub));
    size_t total = weft__deliver_deferred(hub, &woken);
    if (ring) total += take_over_ring(hub, ring, room, &woken);
    hub->set->may_have_more = true;
    total += drain_set(hub, hub->set, WEFT__MAX(room, LEAST_FROM_SET), &woken);
    weft__tally(&hub->completed, total);
    weft__tally(&hub->rescued, total);
    weft__spin_unlock(&hub->reaper);
    weft__wake_all(&woken);
}

static void sleep_in_kernel(struct weft__hub *hub, int64_t timeout) {
    if (hub->deferred_count) timeout = WEFT__MIN(timeout, RETRY_DEFERRED);
    if (!hub->ring)
        weft__set_sleep(hub->set, timeout);
    else if (!weft__set_has_events(hub->set))
        weft__ring_enter(hub, true, timeout);
}

static void hub_wait(struct weft__poller *poller, int64_t timeout) {
    struct weft__hub *hub = weft__hub_of(poller);
    uint32_t state = AWAKE;
    hub->load.sleeps++;
    weft__spin_lock(&hub->reaper);
    if (weft__cas(&hub->sleep_state, &state, ASLEEP)) sleep_in_kernel(hub, timeout);
    weft__swap(&hub->sleep_state, AWAKE);
    weft__spin_unlock(&hub->reaper);
}

static void hub_wake(struct weft__poller *poller) {
    struct weft__hub *hub = weft__hub_of(poller);
    if (weft__swap(&hub->sleep_state, WOKEN) == ASLEEP) eventfd_write(hub->wake_fd, 1);
}

/* A source may outlive the runtime, and have waiters in another: they must watch it afresh. */
static void evict(struct weft__hub *hub, struct weft__source *source) {
    struct weft__tasks woken = {0};
    weft__source_lock(source);
    if (source->ring_hub == hub) weft__receive_leave(source);
    if (source->set_hub == hub) weft__set_leave(source);
    weft__source_notify(&(struct weft__event){hub, source, .ready = {true, true}}, &woken);
    weft__source_unlock(source);
    weft__wake_all(&woken);
}

static void evict_all(struct weft__hub *hub) {
    weft__spin_lock(&hub->lock);
    for (uint32_t i = 0; i < hub->slots.touched; i++) {
        struct weft__source *source = hub->slots.at[i].subject;
        if (!source || hub->slots.at[i].kind == WEFT__RING_REQUEST) continue;
        weft__source_hold(source);
        weft__spin_unlock(&hub->lock);
        evict(hub, source);
        weft__source_release(source);
        weft__spin_lock(&hub->lock);
    }
    weft__spin_unlock(&hub->lock);
}

static bool holds_anything(struct weft__hub *hub) {
    weft__spin_lock(&hub->reaper);
    weft__spin_lock(&hub->lock); /* whoever gave the last slot is then done with the hub */
    bool holds = hub->deferred_count || weft__peek(&hub->slots.used);
    weft__spin_unlock(&hub->lock);
    weft__spin_unlock(&hub->reaper);
    return holds;
}

static void hub_retire(struct weft__poller *poller) {
    struct weft__hub *hub = weft__hub_of(poller);
    weft__io_threads_stop(hub);
    weft__spin_lock(&hub->reaper);
    weft__spin_lock(&hub->lock);
    hub->slots.is_closed = true;
    weft__spin_unlock(&hub->lock);
    weft__spin_unlock(&hub->reaper);
    evict_all(hub);
    while (holds_anything(hub)) {
        hub_poll(poller, SIZE_MAX);
        if (holds_anything(hub)) hub_wait(poller, WEFT_FOREVER);
    }
    if (hub->ring) weft__ring_retire(hub);
}

static const struct weft__poller_calls hub_calls = {
    .poll = hub_poll,
    .wait = hub_wait,
    .wake = hub_wake,
    .rescue = weft__io_rescue,
    .drain = hub_drain,
    .retire = hub_retire,
};

int weft__hub_open(struct weft__hub **out, weft_runtime *runtime, struct weft__worker *owner) {
    struct weft__hub *hub = aligned_alloc(_Alignof(struct weft__hub), sizeof *hub);
    if (!hub) return -ENOMEM;
    *hub = (struct weft__hub){{&hub_calls}, runtime, owner};
    weft__slots_init(&hub->slots);
    hub->wake_fd = weft__fd_new(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    int error = hub->wake_fd < 0 ? hub->wake_fd : weft__set_open(&hub->set);
    /* Each write is an edge, so the eventfd is never read. */
    if (!error)
        error = weft__set_control(hub->set, EPOLL_CTL_ADD, hub->wake_fd, WEFT__NO_SLOT,
                                  WEFT__BIT(WEFT__IN));
    if (!error && !owner) error = weft__polls_open(hub);
    if (error)
        weft__hub_close(hub);
    else
        *out = hub;
    return error;
}

void weft__hub_close(struct weft__hub *hub) {
    if (hub->reserved) weft__hub_close(hub->reserved);
    weft__ring_free(hub);
    weft__polls_close(hub);
    weft__set_close(hub->set);
    if (hub->wake_fd >= 0) close(hub->wake_fd);
    weft__slots_destroy(&hub->slots);
    free(hub);
}
