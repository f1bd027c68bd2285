/* A hub is a poller: one ring or epoll set, and a table of what it watches. hub.c has the logic
 * that the backends share, and each backend has only its dealings with the kernel.
 *
 * Locks, outermost first: `reaper`, a source's lock, `lock`. */
#ifndef WEFT_IO_HUB_H
#define WEFT_IO_HUB_H

#include <weft/time.h>

#include "io/blocks.h"
#include "io/io.h"
#include "sched/scheduler.h"

/* The most that a watch brings at once: a little over a page, so that a page-sized message is seen
 * to be whole, and neighbouring buffers fall into different cache sets. */
enum { WEFT__RECEIVE_SIZE = 4096 + 64 };

enum weft__interest {
    WEFT__WATCH_IN = WEFT__IN,
    WEFT__WATCH_OUT = WEFT__OUT,
    WEFT__RECEIVE, /* input, and the bytes with it if the backend can */
    WEFT__REQUEST
};

struct weft__request {
    const struct io_uring_sqe *sqe;
    struct weft__latch done;
    int result;
};

/* Something that the kernel reported. It holds its source. */
struct weft__event {
    struct weft__hub *hub;
    struct weft__source *source; /* NULL for a request */
    struct weft__request *request;
    const void *bytes; /* those received, valid while the event is delivered */
    int result;        /* of the request; with `received`, a count, 0 at the end, or an error */
    bool ready[2];     /* worth another attempt, by direction */
    bool last;         /* the watch is over */
    bool received;
    bool more; /* a short read may leave something behind that no new event will announce */
};

/* The kernel knows a watch or a request by its slot's index, never by an address. */
struct weft__slot {
    void *subject; /* a source, which the slot holds, or a request; NULL once it is over */
    uint32_t next; /* in the free list, or in the backend's queue */
    uint8_t interest;
    uint8_t state; /* the backend's */
};

#define WEFT__NO_SLOT UINT32_MAX

enum { WEFT__MOST_DEFERRED = 32 };

struct weft__backend {
    /* A hub with its kernel object, and the rest zero; or a negative errno. */
    int (*open)(struct weft__hub **out, int wake_fd);
    void (*close)(struct weft__hub *hub);

    /* Any thread, with the source locked, just after an attempt failed: makes sure that an event
     * follows once another might not. Returns 1 if it may bring bytes, 0, or a negative errno. */
    int (*watch)(struct weft__hub *hub, struct weft__source *source, enum weft__interest interest);
    /* Any thread, with the source locked: ends its watch, at once or with a last event. */
    void (*forget)(struct weft__hub *hub, struct weft__source *source,
                   enum weft__direction direction);

    /* The rest is for the holder of `reaper`. */

    /* Submits what is queued, and gives up to `room` events without blocking. */
    size_t (*collect)(struct weft__hub *hub, struct weft__event events[], size_t room);
    /* May be NULL. Takes back what delivered events had borrowed. */
    void (*recycle)(struct weft__hub *hub, const struct weft__event events[], size_t count);
    /* The owner: submits, then blocks until an event, a write to `wake_fd`, or `timeout`. */
    void (*sleep)(struct weft__hub *hub, int64_t timeout);
    /* NULL if any thread can complete all. Whether completions wait for the owner to run. */
    bool (*needs_owner)(struct weft__hub *hub);

    /* NULL if a watch always does so. Any thread, with a watched source locked: makes an event
     * follow if it is ready already. */
    void (*remind)(struct weft__hub *hub, struct weft__source *source);
};

extern const struct weft__backend weft__uring_backend, weft__epoll_backend;

struct weft__hub {
    struct weft__poller poller;
    const struct weft__backend *backend;
    weft_runtime *runtime;
    struct weft__worker *owner; /* NULL for the I/O thread's */
    int wake_fd;

    /* The I/O thread's hub only: what all of the runtime's hubs share. */
    const struct weft__backend *workers_backend;
    _Atomic(struct weft__hub *) others; /* linked through this same field */
    _Atomic int64_t diverted_until;     /* 0, or until when all new watches come here */
    int64_t diversion;                  /* how long the last one was */
    _Atomic int64_t refused_at;         /* 0, or when a worker last failed to get a hub */

    WEFT__OWN_LINE weft__spin lock; /* guards the slots; never held across a system call */
    struct weft__slot *slots;
    uint32_t capacity, first_free;
    _Atomic uint32_t used;
    bool retiring; /* set under `reaper` too */
    _Atomic uint32_t sleep_state;
    _Atomic uint64_t submitted;

    WEFT__OWN_LINE weft__spin reaper; /* held to submit, to complete and to sleep */
    _Atomic uint64_t completed, rescued;
    _Atomic bool is_excused; /* see weft__io_excuse_stall */
    int64_t held_up_since;   /* the owner's processor time, when completions began to wait for it */
    size_t deferred_count;
    struct weft__event deferred[WEFT__MOST_DEFERRED];
};

int weft__hub_open(struct weft__hub **out, const struct weft__backend *backend,
                   weft_runtime *runtime, struct weft__worker *owner);
void weft__hub_close(struct weft__hub *hub);

WEFT__INLINE struct weft__hub *weft__hub_of(struct weft__poller *poller) {
    return (struct weft__hub *)poller;
}

/* The hub that the calling thread owns as a worker, or NULL. */
WEFT__INLINE struct weft__hub *weft__own_hub(void) {
    struct weft__worker *worker = weft__this_worker();
    return worker ? weft__hub_of(weft__peek(&worker->poller)) : NULL;
}

/* Where the calling worker's new watches go. NULL on any other thread. */
struct weft__hub *weft__hub_for_watches(void);

/* With `lock` held. Taking gives an index, -ENOMEM, or -ESHUTDOWN once the hub retires. */
int weft__slot_take(struct weft__hub *hub, void *subject, enum weft__interest interest);
void weft__slot_give(struct weft__hub *hub, uint32_t index);

/* With the source locked: the backend's `watch`, on `hub` or else on one that will have it. */
int weft__source_watch(struct weft__source *source, struct weft__hub *hub,
                       enum weft__interest interest);
/* With the source locked: tells it, unlocks it, and drops the event's hold. */
void weft__source_deliver(const struct weft__event *event, struct weft__tasks *woken);
/* With the source locked: ends its watches, at once or with a last event. */
void weft__source_forget(struct weft__source *source);

/* io_uring only, any thread. Queueing gives the index to cancel by, or a negative errno. */
int weft__uring_queue(struct weft__hub *hub, void *subject, enum weft__interest interest);
void weft__uring_cancel(struct weft__hub *hub, uint32_t index, const void *subject);

/* Charges the calling task for a system call that moved `size` bytes. A turn is then 128 KiB: about
 * as long as a tick, and still in the cache for whoever handles it next. */
WEFT__INLINE void weft__io_spend(size_t size) {
    enum { BYTES_PER_UNIT = 256 };
    struct weft__worker *worker = weft__this_worker();
    if (worker && weft__peek(&worker->budget) > 0)
        weft__tally(&worker->budget, -WEFT__SYSTEM_CALL_COST - (int)(size / BYTES_PER_UNIT));
}

#endif
