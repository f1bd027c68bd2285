/* What a poller does, whatever its backend.
 *
 * Waking. `sleep_state` goes from AWAKE to ASLEEP in `wait`, and to WOKEN in `wake`, which writes
 * the eventfd only if it found ASLEEP. The owner holds `reaper` while it sleeps, so no rescue can
 * take that event from it. An event that comes too late only ends a later wait early.
 *
 * Deferring. A source may stay locked for long, as when a layer computes or a file is cold. Its
 * event is then kept for a later poll, so that the others, and the I/O thread's tick, do not wait
 * for it.
 *
 * Rescue. The kernel finishes a ring's request on the thread that submitted it, when that thread
 * next leaves the kernel. An interrupt makes an owner that computes do so. Nothing makes one that
 * is stuck inside the kernel, so once that has been seen, new watches go to the I/O thread for a
 * while. */
#include "io/hub.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/system.h"

enum { AWAKE, ASLEEP, WOKEN };
enum {
    FIRST_SLOTS = 64,
    MOST_SLOTS = 1 << 30,
    EVENTS_PER_BATCH = WEFT__MOST_DEFERRED,
    LOCK_ROUNDS = 6,      /* of weft__backoff: about as long as a short write takes */
    BATCHES_PER_POLL = 8, /* the rest waits in the kernel, behind the tasks that these wake */
    PROMPT_ROUNDS = 8     /* of weft__backoff: about as long as an interrupt takes */
};
#define FIRST_DIVERSION WEFT_SECONDS(10)
#define LONGEST_DIVERSION WEFT_SECONDS(6 * 60 * 60)
#define RETRY_DEFERRED WEFT_US(100)
#define LONG_SYSTEM_CALL WEFT_MS(2)

static bool grow_slots(struct weft__hub *hub) {
    if (hub->capacity == MOST_SLOTS) return false;
    uint32_t capacity = hub->capacity ? 2 * hub->capacity : FIRST_SLOTS;
    struct weft__slot *slots = realloc(hub->slots, capacity * sizeof *slots);
    if (!slots) return false;
    for (uint32_t i = hub->capacity; i < capacity; i++)
        slots[i] = (struct weft__slot){.next = i + 1 < capacity ? i + 1 : WEFT__NO_SLOT};
    hub->first_free = hub->capacity;
    hub->slots = slots;
    hub->capacity = capacity;
    return true;
}

int weft__slot_take(struct weft__hub *hub, void *subject, enum weft__interest interest) {
    if (hub->retiring) return -ESHUTDOWN;
    if (hub->first_free == WEFT__NO_SLOT && !grow_slots(hub)) return -ENOMEM;
    uint32_t index = hub->first_free;
    hub->first_free = hub->slots[index].next;
    hub->slots[index] = (struct weft__slot){.subject = subject, .interest = (uint8_t)interest};
    weft__tally(&hub->used, 1);
    weft__tally(&hub->submitted, 1);
    return (int)index;
}

void weft__slot_give(struct weft__hub *hub, uint32_t index) {
    hub->slots[index] = (struct weft__slot){.next = hub->first_free};
    hub->first_free = index;
    weft__poke(&hub->used, weft__peek(&hub->used) - 1);
}

static bool defer(struct weft__hub *hub, const struct weft__event *event) {
    for (struct weft__event *kept = hub->deferred; kept < hub->deferred + hub->deferred_count;
         kept++) {
        if (kept->source != event->source || kept->last || event->last) continue;
        kept->ready[WEFT__IN] |= event->ready[WEFT__IN];
        kept->ready[WEFT__OUT] |= event->ready[WEFT__OUT];
        kept->more |= event->more;
        weft__source_release(event->source); /* never the last: `kept` holds it too */
        return true;
    }
    if (hub->deferred_count == WEFT__MOST_DEFERRED) return false;
    hub->deferred[hub->deferred_count++] = *event;
    return true;
}

/* False if it was deferred. */
static bool deliver(struct weft__hub *hub, const struct weft__event *event,
                    struct weft__tasks *woken) {
    if (!event->source) {
        event->request->result = event->result;
        weft__latch_set_into(&event->request->done, woken);
        return true;
    }
    for (unsigned rounds = 0; !weft__source_try_lock(event->source); weft__backoff(&rounds))
        if (rounds >= LOCK_ROUNDS && defer(hub, event)) return false;
    weft__source_deliver(event, woken);
    return true;
}

static size_t deliver_all(struct weft__hub *hub, struct weft__event events[], size_t count,
                          struct weft__tasks *woken) {
    size_t done = 0;
    for (size_t i = 0; i < count; i++)
        if (deliver(hub, &events[i], woken)) events[done++] = events[i];
    if (done && hub->backend->recycle) hub->backend->recycle(hub, events, done);
    return done;
}

/* With `reaper` held. Returns how many events it delivered. */
static size_t complete(struct weft__hub *hub, struct weft__tasks *woken) {
    struct weft__event events[EVENTS_PER_BATCH];
    size_t count = hub->deferred_count;
    for (size_t i = 0; i < count; i++) events[i] = hub->deferred[i];
    hub->deferred_count = 0;
    size_t total = deliver_all(hub, events, count, woken);
    for (unsigned batch = 0; batch < BATCHES_PER_POLL; batch++) {
        count = hub->backend->collect(hub, events, EVENTS_PER_BATCH);
        total += deliver_all(hub, events, count, woken);
        if (count < EVENTS_PER_BATCH) break;
    }
    weft__tally(&hub->completed, total);
    return total;
}

static void hub_poll(struct weft__poller *poller) {
    struct weft__hub *hub = weft__hub_of(poller);
    struct weft__tasks woken = {0};
    int64_t diverted_until = weft__peek(&hub->diverted_until);
    if (diverted_until && weft__clock() >= diverted_until) weft__poke(&hub->diverted_until, 0);
    weft__spin_lock(&hub->reaper);
    hub->held_up_since = 0;
    complete(hub, &woken);
    weft__spin_unlock(&hub->reaper);
    weft__wake_all(&woken);
}

static void hub_wait(struct weft__poller *poller, int64_t timeout) {
    struct weft__hub *hub = weft__hub_of(poller);
    uint32_t state = AWAKE;
    weft__spin_lock(&hub->reaper);
    if (hub->deferred_count) timeout = WEFT__MIN(timeout, RETRY_DEFERRED);
    if (weft__cas(&hub->sleep_state, &state, ASLEEP)) hub->backend->sleep(hub, timeout);
    weft__swap(&hub->sleep_state, AWAKE);
    weft__spin_unlock(&hub->reaper);
}

static void hub_wake(struct weft__poller *poller) {
    struct weft__hub *hub = weft__hub_of(poller);
    if (weft__swap(&hub->sleep_state, WOKEN) == ASLEEP) eventfd_write(hub->wake_fd, 1);
}

/* Gets a running owner to finish its requests. False if it seems to be in a long system call: it
 * uses processor time, and yet interrupts do not bring it out of the kernel. */
static bool prompt_owner(struct weft__hub *hub) {
    if (hub->backend->needs_owner(hub)) weft__fence_all_threads();
    for (unsigned rounds = 0; rounds < PROMPT_ROUNDS; weft__backoff(&rounds)) {
        if (hub->backend->needs_owner(hub)) continue;
        hub->held_up_since = 0;
        return true;
    }
    int64_t spent = weft__clock_of(weft__peek(&hub->owner->cpu_clock));
    if (!hub->held_up_since) hub->held_up_since = spent;
    return spent - hub->held_up_since < LONG_SYSTEM_CALL;
}

/* A stall that comes back after a diversion is a habit, and earns a much longer one. */
static void divert(struct weft__hub *shared) {
    enum { GROWTH = 8 };
    if (!weft__peek(&shared->diverted_until)) {
        int64_t longer = WEFT__MAX(GROWTH * shared->diversion, FIRST_DIVERSION);
        shared->diversion = WEFT__MIN(longer, LONGEST_DIVERSION);
    }
    weft__poke(&shared->diverted_until, weft__clock() + shared->diversion);
}

static void hub_rescue(struct weft__poller *poller, bool asleep) {
    struct weft__hub *hub = weft__hub_of(poller);
    struct weft__tasks woken = {0};
    if (!weft__spin_try_lock(&hub->reaper)) return;
    if (hub->retiring) { /* its owner counts on seeing the last events itself */
        weft__spin_unlock(&hub->reaper);
        return;
    }
    /* Behind a lone worker that computes, nobody could serve a socket. One that sleeps gets a
     * spare. */
    if (hub->backend->needs_owner && !weft__peek(&hub->is_excused) &&
        (asleep || (hub->runtime->worker_count > 1 && !prompt_owner(hub))))
        divert(weft__hub_of(hub->runtime->poller));
    size_t count = complete(hub, &woken);
    weft__tally(&hub->rescued, count);
    weft__spin_unlock(&hub->reaper);
    weft__wake_all(&woken);
}

/* Visits each watched source, locked, until `visit` returns true. Requests have no source. */
static bool any_slot(struct weft__hub *hub,
                     bool (*visit)(struct weft__hub *hub, struct weft__source *source)) {
    bool found = false;
    weft__spin_lock(&hub->lock);
    for (uint32_t i = 0; i < hub->capacity && !found; i++) {
        struct weft__source *source = hub->slots[i].subject;
        if (!source) continue;
        if (hub->slots[i].interest == WEFT__REQUEST) {
            found = visit(hub, NULL);
            continue;
        }
        weft__source_hold(source);
        weft__spin_unlock(&hub->lock);
        found = visit(hub, source);
        weft__source_release(source);
        weft__spin_lock(&hub->lock);
    }
    weft__spin_unlock(&hub->lock);
    return found;
}

static bool is_awaited(struct weft__hub *hub, struct weft__source *source) {
    (void)hub;
    if (!source) return true;
    weft__spin_lock(&source->lock);
    bool awaited = source->waiters[WEFT__IN] || source->waiters[WEFT__OUT] || source->closer;
    weft__spin_unlock(&source->lock);
    return awaited;
}

static bool hub_is_busy(struct weft__poller *poller) {
    return any_slot(weft__hub_of(poller), is_awaited);
}

/* A source may outlive the runtime, and have waiters in another: they must watch it afresh. */
static bool evict(struct weft__hub *hub, struct weft__source *source) {
    if (!source) return false;
    weft__source_lock(source);
    for (enum weft__direction direction = WEFT__IN; direction <= WEFT__OUT; direction++)
        if (source->hubs[direction] == hub) hub->backend->forget(hub, source, direction);
    struct weft__tasks woken = {0};
    weft__source_hold(source);
    weft__source_deliver(&(struct weft__event){hub, source, .ready = {true, true}}, &woken);
    weft__wake_all(&woken);
    return false;
}

static bool holds_anything(struct weft__hub *hub) {
    weft__spin_lock(&hub->reaper);
    bool holds = hub->deferred_count || weft__peek(&hub->used);
    weft__spin_unlock(&hub->reaper);
    return holds;
}

static void hub_retire(struct weft__poller *poller) {
    struct weft__hub *hub = weft__hub_of(poller);
    weft__spin_lock(&hub->reaper);
    weft__spin_lock(&hub->lock);
    hub->retiring = true;
    weft__spin_unlock(&hub->lock);
    weft__spin_unlock(&hub->reaper);
    any_slot(hub, evict);
    while (holds_anything(hub)) {
        hub_poll(poller);
        if (holds_anything(hub)) hub_wait(poller, WEFT_FOREVER);
    }
}

static const struct weft__poller_calls hub_calls = {
    .poll = hub_poll,
    .wait = hub_wait,
    .wake = hub_wake,
    .rescue = hub_rescue,
    .is_busy = hub_is_busy,
    .retire = hub_retire,
};

int weft__hub_open(struct weft__hub **out, const struct weft__backend *backend,
                   weft_runtime *runtime, struct weft__worker *owner) {
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0) return -errno;
    int error = backend->open(out, wake_fd);
    if (error) {
        close(wake_fd);
        return error;
    }
    struct weft__hub *hub = *out;
    hub->poller.calls = &hub_calls;
    hub->backend = backend;
    hub->runtime = runtime;
    hub->owner = owner;
    hub->wake_fd = wake_fd;
    hub->first_free = WEFT__NO_SLOT;
    return 0;
}

void weft__hub_close(struct weft__hub *hub) {
    close(hub->wake_fd);
    free(hub->slots);
    hub->backend->close(hub);
}
