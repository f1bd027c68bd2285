/* The io_uring backend. Each watch is one request: a receive into a buffer that the ring provides,
 * or a poll. None is multishot: such a receive misses the end of a Unix socket when that comes with
 * the last bytes, and once guarded against that it is no faster.
 *
 * Any thread may queue a slot, to be started or cancelled, but only the holder of `reaper` touches
 * the ring. So a batch costs one system call, the queue cannot overflow, and a request never comes
 * to depend on a thread that merely asked for it. */
#include <liburing.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/system.h"
#include "io/hub.h"

enum { SUBMISSIONS = 128, COMPLETIONS = 1024, FIRST_BUFFERS = 16, MOST_BUFFERS = 256 };
enum { QUEUED = 1, STARTED = 2, CANCELLED = 4 }; /* a slot's state */

/* Linux 6.15 can keep an idle ring out of the iowait figure. Older headers lack the names. */
enum { FEATURE_NO_IOWAIT = 1 << 17, ENTER_NO_IOWAIT = 1 << 7 };

/* A completion's user_data is a slot's index, perhaps with one of these. */
#define TAG_CANCEL (UINT64_C(1) << 32)
#define TAG_WAKE (UINT64_C(1) << 33)

#define OFFERS_SIZE (MOST_BUFFERS * sizeof(struct io_uring_buf))
#define BUFFERS_SIZE (OFFERS_SIZE + (size_t)MOST_BUFFERS * WEFT__RECEIVE_SIZE)

struct uring {
    struct weft__hub hub;
    struct io_uring ring;
    unsigned sleep_flags;
    bool hears_wakes;
    bool can_receive;
    struct io_uring_buf_ring *offers; /* then the buffers; mapped at the first receive */
    unsigned buffer_count;            /* in use so far: only a burst makes more of them resident */
    bool ran_out;
    unsigned withheld_count;
    uint16_t withheld[MOST_BUFFERS];

    /* Under the hub's lock. */
    _Atomic uint32_t first_queued;
    uint32_t last_queued;
};

static struct uring *uring_of(struct weft__hub *hub) {
    return (struct uring *)hub;
}

static int set_up(struct io_uring *ring, unsigned flags) {
    struct io_uring_params params = {.flags = flags | IORING_SETUP_CQSIZE,
                                     .cq_entries = COMPLETIONS};
    return io_uring_queue_init_params(SUBMISSIONS, ring, &params);
}

static int uring_open(struct weft__hub **out, int wake_fd) {
    (void)wake_fd;
    enum { NEEDED = IORING_FEAT_NODROP | IORING_FEAT_EXT_ARG | IORING_FEAT_RSRC_TAGS };
    struct io_uring ring;
    int error = -EINVAL;
    if (weft__kernel_allows(5, 19))
        error = set_up(&ring, IORING_SETUP_COOP_TASKRUN | IORING_SETUP_TASKRUN_FLAG |
                                  IORING_SETUP_SUBMIT_ALL);
    bool is_recent = error == 0;
    if (error == -EINVAL) error = set_up(&ring, 0);
    if (error) return error;

    /* A filter may allow the set-up and yet refuse this. */
    error = (ring.features & NEEDED) == NEEDED ? io_uring_get_events(&ring) : -ENOSYS;
    if (!error) error = io_uring_ring_dontfork(&ring);
    struct uring *uring = error ? NULL : aligned_alloc(_Alignof(struct uring), sizeof *uring);
    if (!uring) {
        io_uring_queue_exit(&ring);
        return error ? error : -ENOMEM;
    }
    *uring = (struct uring){.ring = ring, .can_receive = is_recent, .first_queued = WEFT__NO_SLOT};
    uring->sleep_flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
    if (ring.features & FEATURE_NO_IOWAIT && weft__kernel_allows(6, 15))
        uring->sleep_flags |= ENTER_NO_IOWAIT;
    *out = &uring->hub;
    return 0;
}

static void uring_close(struct weft__hub *hub) {
    struct uring *uring = uring_of(hub);
    io_uring_queue_exit(&uring->ring);
    if (uring->offers) munmap(uring->offers, BUFFERS_SIZE);
    free(uring);
}

static char *buffer_at(struct uring *uring, size_t id) {
    return (char *)uring->offers + OFFERS_SIZE + id * WEFT__RECEIVE_SIZE;
}

static void offer(struct uring *uring, size_t id) {
    io_uring_buf_ring_add(uring->offers, buffer_at(uring, id), WEFT__RECEIVE_SIZE,
                          (unsigned short)id, MOST_BUFFERS - 1, 0);
    io_uring_buf_ring_advance(uring->offers, 1);
}

static void offer_more(struct uring *uring) {
    unsigned count = WEFT__MIN(WEFT__MAX(2 * uring->buffer_count, FIRST_BUFFERS), MOST_BUFFERS);
    while (uring->buffer_count < count) offer(uring, uring->buffer_count++);
}

/* Without buffers, a receive is a poll. */
static WEFT__COLD void provide_buffers(struct uring *uring) {
    void *memory = weft__map(BUFFERS_SIZE, 0);
    struct io_uring_buf_reg offers = {.ring_addr = (uintptr_t)memory, .ring_entries = MOST_BUFFERS};
    if (memory) {
        madvise(memory, BUFFERS_SIZE, MADV_NOHUGEPAGE);
        madvise(memory, BUFFERS_SIZE, MADV_DONTFORK);
        if (io_uring_register_buf_ring(&uring->ring, &offers, 0) == 0) {
            uring->offers = memory;
            offer_more(uring);
            return;
        }
        munmap(memory, BUFFERS_SIZE);
    }
    uring->can_receive = false;
}

/* With the hub's lock held. */
static void enqueue(struct uring *uring, uint32_t index) {
    struct weft__slot *slots = uring->hub.slots;
    if (slots[index].state & QUEUED) return;
    slots[index].state |= QUEUED;
    slots[index].next = WEFT__NO_SLOT;
    if (weft__peek(&uring->first_queued) == WEFT__NO_SLOT)
        weft__poke(&uring->first_queued, index);
    else
        slots[uring->last_queued].next = index;
    uring->last_queued = index;
}

static void tell_owner(struct weft__hub *hub) {
    if (hub != weft__own_hub()) hub->poller.calls->wake(&hub->poller);
}

int weft__uring_queue(struct weft__hub *hub, void *subject, enum weft__interest interest) {
    weft__spin_lock(&hub->lock);
    int index = weft__slot_take(hub, subject, interest);
    if (index >= 0) {
        if (interest != WEFT__REQUEST) weft__source_hold(subject);
        enqueue(uring_of(hub), (uint32_t)index);
    }
    weft__spin_unlock(&hub->lock);
    tell_owner(hub);
    return index;
}

void weft__uring_cancel(struct weft__hub *hub, uint32_t index, const void *subject) {
    weft__spin_lock(&hub->lock);
    if (hub->slots[index].subject == subject) {
        hub->slots[index].state |= CANCELLED;
        enqueue(uring_of(hub), index);
    }
    weft__spin_unlock(&hub->lock);
    tell_owner(hub);
}

static int uring_watch(struct weft__hub *hub, struct weft__source *source,
                       enum weft__interest interest) {
    enum weft__direction direction = interest == WEFT__WATCH_OUT ? WEFT__OUT : WEFT__IN;
    if (source->hubs[direction]) return 0;
    int index = weft__uring_queue(hub, source, interest);
    if (index < 0) return index;
    source->hubs[direction] = hub;
    source->slots[direction] = (uint32_t)index;
    return interest == WEFT__RECEIVE;
}

static void uring_forget(struct weft__hub *hub, struct weft__source *source,
                         enum weft__direction direction) {
    weft__uring_cancel(hub, source->slots[direction], source);
}

static void prepare(struct uring *uring, struct weft__slot *slot, struct io_uring_sqe *sqe) {
    if (slot->interest == WEFT__REQUEST) {
        *sqe = *((struct weft__request *)slot->subject)->sqe;
        return;
    }
    int fd = ((struct weft__source *)slot->subject)->fd;
    if (slot->interest == WEFT__RECEIVE && !uring->offers) slot->interest = WEFT__WATCH_IN;
    if (slot->interest != WEFT__RECEIVE) {
        io_uring_prep_poll_add(sqe, fd, slot->interest == WEFT__WATCH_IN ? POLLIN : POLLOUT);
        return;
    }
    io_uring_prep_recv(sqe, fd, NULL, WEFT__RECEIVE_SIZE, 0);
    sqe->flags = IOSQE_BUFFER_SELECT;
    sqe->buf_group = 0;
    sqe->ioprio = IORING_RECVSEND_POLL_FIRST;
}

/* Turns queued slots into submissions, and returns whether that was all of them. */
static bool fill(struct uring *uring) {
    struct weft__hub *hub = &uring->hub;
    uint32_t index = weft__peek(&uring->first_queued); /* whoever queues later also wakes */
    if (index == WEFT__NO_SLOT) return true;
    weft__spin_lock(&hub->lock);
    while (index != WEFT__NO_SLOT && io_uring_sq_space_left(&uring->ring) >= 2) {
        if (hub->slots[index].interest == WEFT__RECEIVE && uring->can_receive && !uring->offers) {
            weft__spin_unlock(&hub->lock);
            provide_buffers(uring);
            weft__spin_lock(&hub->lock);
        }
        struct weft__slot *slot = &hub->slots[index];
        uint32_t next = slot->next;
        if (!slot->subject) {
            weft__slot_give(hub, index);
        } else {
            if (!(slot->state & STARTED)) {
                struct io_uring_sqe *sqe = io_uring_get_sqe(&uring->ring);
                prepare(uring, slot, sqe);
                sqe->user_data = index;
            }
            if (slot->state & CANCELLED) {
                struct io_uring_sqe *sqe = io_uring_get_sqe(&uring->ring);
                io_uring_prep_cancel64(sqe, index, 0);
                sqe->user_data = index | TAG_CANCEL;
            }
            slot->state = (slot->state & CANCELLED) | STARTED;
        }
        index = next;
    }
    weft__poke(&uring->first_queued, index);
    weft__spin_unlock(&hub->lock);
    return index == WEFT__NO_SLOT;
}

/* Leaves the last batch for the caller to submit. False if the kernel takes no more for now, as it
 * may until completions are reaped. */
static bool submit_all_but_last(struct uring *uring) {
    while (!fill(uring))
        if (io_uring_submit(&uring->ring) <= 0) return false;
    return true;
}

static void describe_receive(struct uring *uring, const struct io_uring_cqe *cqe,
                             struct weft__event *event) {
    if (cqe->flags & IORING_CQE_F_BUFFER)
        event->bytes = buffer_at(uring, cqe->flags >> IORING_CQE_BUFFER_SHIFT);
    event->more = cqe->flags & IORING_CQE_F_SOCK_NONEMPTY;
    uring->ran_out |= cqe->res == -ENOBUFS;
    /* These say nothing of the socket, and took nothing from it. */
    event->received = cqe->res != -ENOBUFS && cqe->res != -ECANCELED && cqe->res != -EAGAIN &&
                      cqe->res != -EINTR && cqe->res != -ENOMEM;
}

/* With the hub's lock held. Returns whether the completion makes an event. */
static bool describe(struct uring *uring, const struct io_uring_cqe *cqe,
                     struct weft__event *event) {
    if (cqe->user_data == TAG_WAKE) {
        if (!(cqe->flags & IORING_CQE_F_MORE)) uring->hears_wakes = false;
        return false;
    }
    uint32_t index = (uint32_t)cqe->user_data;
    struct weft__slot *slot = &uring->hub.slots[index];
    if (cqe->user_data & TAG_CANCEL) {
        /* A watch that the kernel was retrying is in none of its lists for a moment. */
        if (cqe->res == -ENOENT && slot->state & CANCELLED && slot->interest != WEFT__REQUEST)
            enqueue(uring, index);
        return false;
    }
    *event = (struct weft__event){.hub = &uring->hub, .result = cqe->res, .last = true};
    if (slot->interest == WEFT__REQUEST) {
        event->request = slot->subject;
    } else {
        event->source = slot->subject;
        event->ready[slot->interest == WEFT__WATCH_OUT ? WEFT__OUT : WEFT__IN] = true;
        if (slot->interest == WEFT__RECEIVE) describe_receive(uring, cqe, event);
        __builtin_prefetch(event->source, 1);
        __builtin_prefetch(event->source + 1, 1); /* the rest of a stream */
    }
    slot->subject = NULL;
    if (!(slot->state & QUEUED)) weft__slot_give(&uring->hub, index);
    return true;
}

static size_t uring_collect(struct weft__hub *hub, struct weft__event events[], size_t room) {
    struct uring *uring = uring_of(hub);
    struct io_uring *ring = &uring->ring;
    /* With nothing to submit and nothing to finish, this makes no system call. */
    if (submit_all_but_last(uring)) io_uring_submit(ring);
    if (!io_uring_cq_ready(ring)) return 0;

    size_t count = 0;
    unsigned seen = 0;
    unsigned head;
    struct io_uring_cqe *cqe;
    weft__spin_lock(&hub->lock);
    io_uring_for_each_cqe(ring, head, cqe) {
        seen++;
        count += describe(uring, cqe, &events[count]);
        if (count == room) break;
    }
    weft__spin_unlock(&hub->lock);
    io_uring_cq_advance(ring, seen);
    return count;
}

static bool has_long_queue(struct weft__hub *hub) {
    enum { LONG_QUEUE = 256 };
    return (hub->owner ? weft__deque_size(&hub->owner->deque)
                       : weft__peek(&hub->runtime->idle.inbox_size)) > LONG_QUEUE;
}

/* What a receive brings is held in memory until its task's turn. Behind a long queue, the buffers
 * of all but short messages are withheld, so that further ones stay with the kernel. */
static void uring_recycle(struct weft__hub *hub, const struct weft__event events[], size_t count) {
    enum { SHORT_MESSAGE = 200 };
    struct uring *uring = uring_of(hub);
    bool is_behind = has_long_queue(hub);
    while (!is_behind && uring->withheld_count)
        offer(uring, uring->withheld[--uring->withheld_count]);
    for (size_t i = 0; i < count; i++) {
        const char *bytes = events[i].bytes;
        if (!bytes) continue;
        size_t id = (size_t)(bytes - buffer_at(uring, 0)) / WEFT__RECEIVE_SIZE;
        if (is_behind && events[i].result > SHORT_MESSAGE)
            uring->withheld[uring->withheld_count++] = (uint16_t)id;
        else
            offer(uring, id);
    }
    if (uring->ran_out && !uring->withheld_count) offer_more(uring);
    uring->ran_out = false;
}

static void uring_sleep(struct weft__hub *hub, int64_t timeout) {
    struct uring *uring = uring_of(hub);
    struct io_uring *ring = &uring->ring;
    if (!uring->hears_wakes && io_uring_sq_space_left(ring)) {
        /* Each write is an edge, so the eventfd is never read. */
        struct io_uring_sqe *sqe = io_uring_get_sqe(ring);
        io_uring_prep_poll_multishot(sqe, hub->wake_fd, POLLIN);
        sqe->user_data = TAG_WAKE;
        uring->hears_wakes = true;
    }
    if (!submit_all_but_last(uring) || !uring->hears_wakes) return;

    /* liburing 2.3 has no call that submits and waits with flags of the caller's choice. */
    ring->sq.sqe_head = ring->sq.sqe_tail;
    IO_URING_WRITE_ONCE(*ring->sq.ktail, ring->sq.sqe_tail);
    struct timespec span = weft__timespec(timeout);
    struct __kernel_timespec limit = {span.tv_sec, span.tv_nsec};
    struct io_uring_getevents_arg arg = {.ts = timeout == WEFT_FOREVER ? 0 : (uintptr_t)&limit};
    io_uring_enter2((unsigned)ring->ring_fd, io_uring_sq_ready(ring), 1, uring->sleep_flags,
                    (sigset_t *)&arg, sizeof arg);
}

static bool uring_needs_owner(struct weft__hub *hub) {
    return IO_URING_READ_ONCE(*uring_of(hub)->ring.sq.kflags) & IORING_SQ_TASKRUN;
}

const struct weft__backend weft__uring_backend = {
    .open = uring_open,
    .close = uring_close,
    .watch = uring_watch,
    .forget = uring_forget,
    .collect = uring_collect,
    .recycle = uring_recycle,
    .sleep = uring_sleep,
    .needs_owner = uring_needs_owner,
};
