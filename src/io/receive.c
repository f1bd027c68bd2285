/* Receiving, and taking over from a stuck owner.
 *
 * A source on a ring has a slot there, and at most one request: a multishot receive, or a poll.
 * While it has a receive, only the hub's reaper reads from the socket, so bytes keep their order.
 *
 * The kernel runs a receive only while the owner is inside the ring, and the owner is then the
 * reaper. So any other reaper that finds the ring settled, and no event of the source's deferred,
 * knows that the source has been given every byte that was taken. It may then:
 *
 * - Read the socket itself, and deliver that like a completion. This is a takeover. The receive
 *   stays, and finds nothing when the owner returns, so nothing has to be given back. To know which
 *   sockets have bytes, each is also in the hub's standby set, which nobody waits on.
 * - Take the source off the ring at once. The owner submits the cancel before it next asks for
 *   completions, so the receive takes nothing more. The slot stays until the kernel is done.
 *
 * A thread that cannot become such a reaper has the owner cancel, and leaves with the last event.
 * Should the owner get stuck first, the I/O thread takes the source off, except under virtual
 * time, where it covers for nobody. */
#include "io/receive.h"

#include <assert.h>
#include <sys/socket.h>

static int control_standby(struct weft__hub *hub, struct weft__source *source, int how) {
    struct weft__set *standby = hub->ring->standby;
    if (!standby) return 0;
    return weft__set_control(standby, how, source->fd, source->ring_slot, WEFT__BIT(WEFT__IN));
}

/* Once this has vacated the slot, a hub that retires may be freed, unless the caller is its reaper.
 */
static void vacate(struct weft__hub *hub, struct weft__source *source) {
    weft__spin_lock(&hub->lock);
    weft__ring_vacate(hub, source->ring_slot);
    weft__spin_unlock(&hub->lock);
    weft__source_release(source); /* never the last: the caller has a share of its own */
}

static int join(struct weft__hub *hub, struct weft__source *source) {
    weft__spin_lock(&hub->lock);
    int index = weft__slot_take(&hub->slots, source, WEFT__RING_POLL);
    if (index >= 0) weft__source_hold(source);
    weft__spin_unlock(&hub->lock);
    if (index < 0) return index;
    source->ring_slot = (uint32_t)index;
    int error = control_standby(hub, source, EPOLL_CTL_ADD);
    if (error) {
        vacate(hub, source);
        return error;
    }
    source->ring_hub = hub;
    return 0;
}

int weft__receive_start(struct weft__hub *hub, struct weft__source *source, bool brings_bytes) {
    assert(source->is_private && (!source->ring_hub || source->ring_hub == hub));
    if (source->ring_request != WEFT__NO_REQUEST) return 0;
    int error = source->ring_hub ? 0 : join(hub, source);
    if (error) return error;
    bool receives = brings_bytes && hub->ring->uring->buffer_ring;
    source->ring_request = receives ? WEFT__RECEIVING : WEFT__POLLING;
    weft__spin_lock(&hub->lock);
    hub->slots.at[source->ring_slot].kind = receives ? WEFT__RING_RECEIVE : WEFT__RING_POLL;
    weft__ring_queue(hub, source->ring_slot, WEFT__WANTED);
    weft__spin_unlock(&hub->lock);
    weft__ring_tell_owner(hub);
    return 0;
}

void weft__receive_cancel(struct weft__source *source) {
    if (source->ring_request == WEFT__NO_REQUEST || source->is_cancelling) return;
    struct weft__hub *hub = source->ring_hub;
    weft__spin_lock(&hub->lock);
    struct weft__slot *slot = &hub->slots.at[source->ring_slot];
    bool is_started = slot->state & WEFT__STARTED;
    if (slot->state & WEFT__WANTED) {
        slot->state &= (uint8_t)~WEFT__WANTED;
        source->ring_request = WEFT__NO_REQUEST;
    } else {
        source->is_cancelling = true; /* unless it is started, its last event is on its way */
        weft__fetch_add(&hub->ring->cancels, 1);
    }
    if (is_started) weft__ring_queue(hub, source->ring_slot, WEFT__CANCELLING);
    weft__spin_unlock(&hub->lock);
    if (is_started) weft__ring_tell_owner(hub);
}

static void forget_request(struct weft__source *source) {
    if (source->is_cancelling) weft__fetch_sub(&source->ring_hub->ring->cancels, 1);
    source->ring_request = WEFT__NO_REQUEST;
    source->is_cancelling = false;
}

/* For a source that has no request, or whose cancelled one can take nothing more. */
static void leave_now(struct weft__source *source) {
    struct weft__hub *hub = source->ring_hub;
    assert(hub && (source->ring_request == WEFT__NO_REQUEST || source->is_cancelling));
    control_standby(hub, source, EPOLL_CTL_DEL);
    weft__spin_lock(&hub->lock);
    bool polls_hangup = hub->slots.at[source->ring_slot].state & WEFT__HANGUP_POLLED;
    if (polls_hangup) weft__ring_queue(hub, source->ring_slot, WEFT__HANGUP_CANCELLING);
    weft__spin_unlock(&hub->lock);
    if (polls_hangup) weft__ring_tell_owner(hub);
    forget_request(source);
    source->ring_hub = NULL;
    source->is_leaving = false;
    vacate(hub, source);
}

/* Becomes the reaper of the source's hub, if the source has then been given all that was taken. */
static bool try_to_become_reaper(struct weft__source *source) {
    struct weft__hub *hub = source->ring_hub;
    if (!weft__spin_try_lock(&hub->reaper)) return false;
    bool is_current = weft__ring_is_settled(hub->ring);
    for (size_t i = 0; i < hub->deferred_count && is_current; i++)
        is_current = hub->deferred[i].source != source;
    if (!is_current) weft__spin_unlock(&hub->reaper);
    return is_current;
}

bool weft__receive_leave(struct weft__source *source) {
    struct weft__hub *hub = source->ring_hub;
    weft__receive_cancel(source);
    if (source->ring_request == WEFT__NO_REQUEST) {
        leave_now(source);
        return true;
    }
    source->is_leaving = true;
    if (!try_to_become_reaper(source)) return false;
    leave_now(source);
    weft__spin_unlock(&hub->reaper);
    return true;
}

/* The reaper of a settled ring: does what the source's request would have done. */
static void take_over(struct weft__event *event) {
    struct weft__source *source = event->source;
    if (source->is_cancelling) {
        leave_now(source);
        return;
    }
    if (source->ring_request != WEFT__RECEIVING) return;
    struct weft__ring *ring = event->hub->ring;
    ssize_t count;
    do count = recv(source->fd, ring->scratch, WEFT__RECEIVE_SIZE, MSG_DONTWAIT);
    while (count < 0 && errno == EINTR);
    event->bytes = ring->scratch;
    event->result = count < 0 ? -errno : (int)count;
    event->received = event->result != -EAGAIN;
    if (event->received && ring->stale_receives < weft__peek(&event->hub->slots.used))
        ring->stale_receives++;
}

int weft__receive_catch_up(struct weft__source *source, struct weft__tasks *woken) {
    struct weft__hub *hub = source->ring_hub;
    if (!try_to_become_reaper(source)) return -EBUSY;
    struct weft__event event = {hub, source, .origin = WEFT__FROM_STANDBY, .ready[WEFT__IN] = true};
    take_over(&event);
    if (event.received || !source->ring_hub) weft__source_notify(&event, woken);
    if (source->is_cancelling) leave_now(source); /* so that the caller can read the rest */
    weft__spin_unlock(&hub->reaper);
    return event.received;
}

void weft__receive_apply(struct weft__event *event) {
    struct weft__source *source = event->source;
    if (event->origin == WEFT__FROM_STANDBY) {
        assert(weft__ring_is_settled(event->hub->ring));
        if (source->ring_hub == event->hub) take_over(event);
        return;
    }
    if (!event->is_last) return;
    assert(source->ring_hub == event->hub && source->ring_request != WEFT__NO_REQUEST);
    forget_request(source);
    if (source->is_leaving) leave_now(source);
}

void weft__receive_remind(struct weft__hub *hub, struct weft__source *source) {
    if (source->ring_hub == hub) control_standby(hub, source, EPOLL_CTL_MOD);
}

size_t weft__receive_collect_cancels(struct weft__hub *hub, uint32_t *cursor,
                                     struct weft__event events[], size_t room) {
    if (!weft__peek(&hub->ring->cancels)) return 0; /* the next rescue looks again */
    size_t count = 0;
    weft__spin_lock(&hub->lock);
    for (; *cursor < hub->slots.touched && count < room; ++*cursor) {
        const struct weft__slot *slot = &hub->slots.at[*cursor];
        if (!slot->subject || !(slot->state & WEFT__CANCELLING)) continue;
        weft__source_hold(slot->subject);
        events[count++] = (struct weft__event){hub, slot->subject, .origin = WEFT__FROM_STANDBY,
                                               .ready[WEFT__IN] = true};
    }
    weft__spin_unlock(&hub->lock);
    return count;
}
