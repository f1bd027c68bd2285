#include "io/ring.h"

#include <assert.h>
#include <poll.h>
#include <stdlib.h>

#include "io/source.h"

/* A completion's user_data is a slot's index, perhaps with one of these. */
#define TAG_CANCEL (UINT64_C(1) << 32)
#define TAG_HANGUP (UINT64_C(1) << 33)
#define TAG_OWN_POLL (UINT64_C(1) << 34) /* with an index of `is_polling` instead */

enum { WAKE_POLL, SET_POLL };

enum {
    SQES_PER_SLOT = 2, /* the most that one slot needs at a time */
    /* From Linux 6.13 one enter runs this many requests at most. IORING_SQ_TASKRUN is only a hint
     * of more: it may be left set in vain, and some versions clear it too soon. So a ring that
     * seems quiet is still asked now and then. */
    KERNEL_BATCH = 20,
    MOST_QUIET_POLLS = 8
};

int weft__ring_attach(struct weft__hub *hub, struct weft__uring *uring) {
    struct weft__ring *ring = malloc(sizeof *ring);
    if (!ring) return -ENOMEM;
    *ring = (struct weft__ring){.uring = uring, .first_queued = WEFT__NO_SLOT};
    int error = hub->owner ? weft__set_open(&ring->standby) : 0;
    if (error) {
        free(ring);
        return error;
    }
    /* From now on a wake reaches the ring directly. */
    weft__set_control(hub->set, EPOLL_CTL_DEL, hub->wake_fd, 0, 0);
    hub->ring = ring;
    return 0;
}

int weft__ring_attach_new(struct weft__hub *hub, bool may_be_old) {
    struct weft__uring *uring;
    int error = weft__uring_open(&uring, may_be_old);
    if (error) return error;
    error = weft__ring_attach(hub, uring);
    if (error) weft__uring_close(uring);
    return error;
}

void weft__ring_free(struct weft__hub *hub) {
    struct weft__ring *ring = hub->ring;
    if (!ring) return;
    if (!hub->owner) weft__uring_close(ring->uring); /* a worker's belongs to its thread */
    weft__set_close(ring->standby);
    free(ring);
}

void weft__ring_queue(struct weft__hub *hub, uint32_t index, unsigned bits) {
    struct weft__ring *ring = hub->ring;
    struct weft__slot *slots = hub->slots.at;
    bool was_queued = slots[index].state & WEFT__QUEUED;
    slots[index].state |= (uint8_t)(bits | WEFT__QUEUED);
    if (was_queued) return;
    slots[index].next = WEFT__NO_SLOT;
    if (weft__peek(&ring->first_queued) == WEFT__NO_SLOT)
        weft__poke(&ring->first_queued, index);
    else
        slots[ring->last_queued].next = index;
    ring->last_queued = index;
}

void weft__ring_tell_owner(struct weft__hub *hub) {
    if (hub != weft__own_hub()) hub->poller.calls->wake(&hub->poller);
}

static void free_if_unused(struct weft__hub *hub, uint32_t index) {
    const struct weft__slot *slot = &hub->slots.at[index];
    if (!slot->subject && !slot->state) weft__slot_give(&hub->slots, index);
}

void weft__ring_vacate(struct weft__hub *hub, uint32_t index) {
    assert(!(hub->slots.at[index].state & WEFT__WANTED));
    hub->slots.at[index].subject = NULL;
    free_if_unused(hub, index);
}

int weft__ring_start_request(struct weft__hub *hub, struct weft__request *request) {
    weft__spin_lock(&hub->lock);
    int index = weft__slot_take(&hub->slots, request, WEFT__RING_REQUEST);
    if (index >= 0) weft__ring_queue(hub, (uint32_t)index, WEFT__WANTED);
    weft__spin_unlock(&hub->lock);
    weft__ring_tell_owner(hub);
    return index;
}

void weft__ring_cancel_request(struct weft__hub *hub, uint32_t index,
                               const struct weft__request *request) {
    weft__spin_lock(&hub->lock);
    if (hub->slots.at[index].subject == request) weft__ring_queue(hub, index, WEFT__CANCELLING);
    weft__spin_unlock(&hub->lock);
    weft__ring_tell_owner(hub);
}

static struct io_uring_sqe *next_sqe(struct weft__ring *ring) {
    struct io_uring_sqe *sqe = io_uring_get_sqe(&ring->uring->ring);
    assert(sqe);
    return sqe;
}

static void prepare_poll(struct weft__ring *ring, int fd, unsigned events, uint64_t user_data) {
    struct io_uring_sqe *sqe = next_sqe(ring);
    io_uring_prep_poll_add(sqe, fd, events);
    sqe->user_data = user_data;
}

static void prepare_cancel(struct weft__ring *ring, uint64_t target) {
    struct io_uring_sqe *sqe = next_sqe(ring);
    io_uring_prep_cancel64(sqe, target, 0);
    sqe->user_data = target | TAG_CANCEL;
}

static void prepare_start(struct weft__ring *ring, struct weft__slot *slot, uint32_t index) {
    slot->state = (uint8_t)((slot->state & ~WEFT__WANTED) | WEFT__STARTED);
    if (slot->kind == WEFT__RING_REQUEST) {
        struct io_uring_sqe *sqe = next_sqe(ring);
        *sqe = *((struct weft__request *)slot->subject)->sqe;
        sqe->user_data = index;
        return;
    }
    int fd = ((struct weft__source *)slot->subject)->fd;
    if (slot->kind == WEFT__RING_POLL) {
        prepare_poll(ring, fd, POLLIN | POLLRDHUP, index);
        return;
    }
    struct io_uring_sqe *sqe = next_sqe(ring);
    weft__uring_prepare_receive(ring->uring, sqe, fd);
    sqe->user_data = index;
    if (ring->uring->can_limit) slot->state |= WEFT__LIMITED;
    /* A multishot receive misses a reset that arrives together with the last bytes. */
    if (!(slot->state & WEFT__HANGUP_POLLED)) prepare_poll(ring, fd, POLLRDHUP, index | TAG_HANGUP);
    slot->state |= WEFT__HANGUP_POLLED;
}

static bool has_room(struct weft__ring *ring) {
    return io_uring_sq_space_left(&ring->uring->ring) >= SQES_PER_SLOT;
}

/* Turns queued slots into submissions, and returns whether that was all of them. */
static bool prepare_queued(struct weft__hub *hub, struct weft__ring *ring) {
    uint32_t index = weft__peek(&ring->first_queued); /* whoever queues later also wakes */
    if (index == WEFT__NO_SLOT) return true;
    weft__spin_lock(&hub->lock);
    while (index != WEFT__NO_SLOT && has_room(ring)) {
        struct weft__slot *slot = &hub->slots.at[index];
        uint32_t next = slot->next;
        if (slot->state & WEFT__WANTED) prepare_start(ring, slot, index);
        if (slot->state & WEFT__CANCELLING) prepare_cancel(ring, index);
        if (slot->state & WEFT__HANGUP_CANCELLING) prepare_cancel(ring, index | TAG_HANGUP);
        slot->state &= (uint8_t)~WEFT__QUEUED;
        free_if_unused(hub, index);
        index = next;
    }
    weft__poke(&ring->first_queued, index);
    weft__spin_unlock(&hub->lock);
    return index == WEFT__NO_SLOT;
}

static bool prepare_own_polls(struct weft__hub *hub, struct weft__ring *ring) {
    if (WEFT__LIKELY(ring->is_polling[WAKE_POLL] && ring->is_polling[SET_POLL])) return true;
    if (!has_room(ring)) return false;
    const int fds[] = {[WAKE_POLL] = hub->wake_fd, [SET_POLL] = hub->set->fd};
    for (unsigned i = WAKE_POLL; i <= SET_POLL; i++) {
        if (ring->is_polling[i]) continue;
        /* Each write is an edge, so the eventfd is never read. */
        struct io_uring_sqe *sqe = next_sqe(ring);
        io_uring_prep_poll_multishot(sqe, fds[i], POLLIN);
        sqe->user_data = TAG_OWN_POLL | i;
        ring->is_polling[i] = true;
    }
    return true;
}

/* All cancels reach the kernel before it is asked to complete anything. So a receive takes no more
 * bytes once its cancel is queued and its owner is outside the ring. */
void weft__ring_enter(struct weft__hub *hub, bool completes, int64_t timeout) {
    struct weft__ring *ring = hub->ring;
    while (!prepare_queued(hub, ring) || !prepare_own_polls(hub, ring))
        if (!weft__uring_submit(ring->uring)) return;
    if (completes)
        weft__uring_enter(ring->uring, timeout);
    else if (io_uring_sq_ready(&ring->uring->ring))
        weft__uring_submit(ring->uring);
    if (completes) ring->quiet_polls = 0;
}

bool weft__ring_may_complete(struct weft__ring *ring) {
    /* What is submitted may complete at once: a cancel, or a socket that is ready already. */
    bool submits = weft__peek(&ring->first_queued) != WEFT__NO_SLOT || !ring->is_polling[SET_POLL];
    return submits || weft__uring_flags(ring->uring) & IORING_SQ_TASKRUN ||
           ++ring->quiet_polls > MOST_QUIET_POLLS;
}

bool weft__ring_has_left_more(struct weft__ring *ring) {
    unsigned completed = io_uring_cq_ready(&ring->uring->ring);
    bool had_stale = ring->stale_receives;
    ring->stale_receives -= WEFT__MIN(ring->stale_receives, KERNEL_BATCH);
    return had_stale || completed >= KERNEL_BATCH ||
           (completed && weft__uring_flags(ring->uring) & IORING_SQ_TASKRUN);
}

bool weft__ring_is_settled(struct weft__ring *ring) {
    struct io_uring *kernel = &ring->uring->ring;
    return !io_uring_sq_ready(kernel) && !io_uring_cq_ready(kernel) &&
           !(weft__uring_flags(ring->uring) & IORING_SQ_CQ_OVERFLOW);
}

static void describe_receive(struct weft__uring *uring, const struct io_uring_cqe *cqe,
                             bool was_limited, struct weft__event *event) {
    int result = cqe->res;
    uring->ran_out |= result == -ENOBUFS;
    /* EINVAL with no limit means that this socket takes no such receive, so it goes to the set. */
    event->exceptional = result == -EINVAL && !was_limited;
    uring->can_limit &= result != -EINVAL;
    /* These say nothing of the socket, and took nothing from it. */
    event->received = result != -ENOBUFS && result != -ECANCELED && result != -EAGAIN &&
                      result != -EINTR && result != -ENOMEM && result != -EINVAL;
}

/* Like the three below, it needs the hub's lock, and returns whether there is an event. */
static bool describe_input(struct weft__hub *hub, const struct io_uring_cqe *cqe,
                           struct weft__event *event) {
    struct weft__uring *uring = hub->ring->uring;
    struct weft__slot *slot = &hub->slots.at[(uint32_t)cqe->user_data];
    event->bytes = weft__uring_bytes(uring, cqe);
    event->is_last = !(cqe->flags & IORING_CQE_F_MORE);
    bool was_limited = slot->state & WEFT__LIMITED;
    if (event->is_last)
        slot->state &= (uint8_t) ~(WEFT__STARTED | WEFT__CANCELLING | WEFT__LIMITED);
    if (!slot->subject) {
        assert(slot->kind == WEFT__RING_POLL || cqe->res <= 0); /* or bytes would be lost */
        if (event->bytes) weft__uring_recycle(uring, event->bytes);
        return false;
    }
    if (slot->kind == WEFT__RING_RECEIVE)
        describe_receive(uring, cqe, was_limited, event);
    else
        event->exceptional = cqe->res > 0 && cqe->res & (POLLERR | POLLHUP | POLLRDHUP);
    return true;
}

static bool describe_hangup(struct weft__slot *slot, const struct io_uring_cqe *cqe,
                            struct weft__event *event) {
    slot->state &= (uint8_t) ~(WEFT__HANGUP_POLLED | WEFT__HANGUP_CANCELLING);
    event->exceptional = true;
    return slot->subject && cqe->res != -ECANCELED;
}

static bool describe_request(struct weft__slot *slot, struct weft__event *event) {
    event->request = slot->subject;
    slot->subject = NULL;
    slot->state &= WEFT__QUEUED;
    return true;
}

static bool describe(struct weft__hub *hub, const struct io_uring_cqe *cqe,
                     struct weft__event *event) {
    uint32_t index = (uint32_t)cqe->user_data;
    if (cqe->user_data & TAG_CANCEL) return false;
    if (cqe->user_data & TAG_OWN_POLL) {
        if (!(cqe->flags & IORING_CQE_F_MORE)) hub->ring->is_polling[index] = false;
        if (index == SET_POLL) hub->set->may_have_more = true;
        return false;
    }
    struct weft__slot *slot = &hub->slots.at[index];
    *event = (struct weft__event){hub, .result = cqe->res, .origin = WEFT__FROM_RING};
    bool has_event;
    if (slot->kind == WEFT__RING_REQUEST)
        has_event = describe_request(slot, event);
    else if (cqe->user_data & TAG_HANGUP)
        has_event = describe_hangup(slot, cqe, event);
    else
        has_event = describe_input(hub, cqe, event);

    if (has_event && !event->request) {
        event->source = slot->subject;
        event->ready[WEFT__IN] = true;
        __builtin_prefetch(event->source + 1, 1); /* the rest of a stream */
        weft__source_hold(event->source);
    }
    free_if_unused(hub, index);
    return has_event;
}

size_t weft__ring_collect(struct weft__hub *hub, struct weft__event events[], size_t room) {
    struct io_uring *kernel = &hub->ring->uring->ring;
    if (!io_uring_cq_ready(kernel)) return 0;
    size_t count = 0;
    unsigned seen = 0;
    unsigned head;
    struct io_uring_cqe *cqe;
    weft__spin_lock(&hub->lock);
    io_uring_for_each_cqe(kernel, head, cqe) {
        seen++;
        count += describe(hub, cqe, &events[count]);
        if (count == room) break;
    }
    weft__spin_unlock(&hub->lock);
    io_uring_cq_advance(kernel, seen);
    return count;
}

void weft__ring_retire(struct weft__hub *hub) {
    struct weft__ring *ring = hub->ring;
    assert(!weft__peek(&hub->slots.used));
    while (ring->is_polling[WAKE_POLL] || ring->is_polling[SET_POLL] ||
           !weft__ring_is_settled(ring)) {
        for (unsigned i = WAKE_POLL; i <= SET_POLL; i++)
            if (ring->is_polling[i] && has_room(ring)) prepare_cancel(ring, TAG_OWN_POLL | i);
        weft__uring_enter(ring->uring, 0);
        weft__ring_collect(hub, &(struct weft__event){0}, 1);
    }
}
