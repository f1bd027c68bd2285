/* A hub's ring: the requests that it holds, and their completions.
 *
 * Any thread may queue a slot, to be started or cancelled, but only the owner enters the ring. So a
 * batch costs one system call, and no request comes to depend on a thread that merely asked for it.
 * receive.c has what the ring does for a connection. */
#ifndef WEFT_IO_RING_H
#define WEFT_IO_RING_H

#include "io/set.h"
#include "io/uring.h"

/* The bits of a slot's state. */
enum {
    WEFT__QUEUED = 1,     /* the owner has yet to look at it */
    WEFT__WANTED = 2,     /* its request is to be started */
    WEFT__STARTED = 4,    /* the kernel has its request, whose last completion is still to come */
    WEFT__CANCELLING = 8, /* that request is to be cancelled, or has been */
    WEFT__LIMITED = 16,   /* it is a receive with a limit, which an older kernel refuses */
    WEFT__HANGUP_POLLED = 32,    /* the kernel has a poll for the peer's hang-up too */
    WEFT__HANGUP_CANCELLING = 64 /* that poll is to be cancelled, or has been */
};

struct weft__ring {
    struct weft__uring *uring;
    struct weft__set *standby; /* on a worker: all its connections, for whoever covers for it */

    /* Under the hub's lock. */
    _Atomic uint32_t first_queued;
    uint32_t last_queued;

    _Atomic uint32_t cancels; /* how many of its sources have `is_cancelling` */

    /* The reaper's. */
    bool is_polling[2];    /* the hub's wake_fd, and its set */
    unsigned quiet_polls;  /* in a row, that did not ask the kernel for completions */
    size_t stale_receives; /* about how many receives the kernel will run in vain after takeovers */
    char scratch[WEFT__RECEIVE_SIZE];
};

/* Gives a new hub a ring, before any other thread knows of it. 0 or a negative errno. */
int weft__ring_attach(struct weft__hub *hub, struct weft__uring *uring);
/* The same with a new ring, for an I/O thread. See weft__uring_open. */
int weft__ring_attach_new(struct weft__hub *hub, bool may_be_old);
/* The owner, once no slot is in use: leaves no request on the ring. */
void weft__ring_retire(struct weft__hub *hub);
void weft__ring_free(struct weft__hub *hub);

/* Any thread, with the hub's lock held: adds `bits` to a slot's state, for the owner to act on. */
void weft__ring_queue(struct weft__hub *hub, uint32_t index, unsigned bits);
/* Any thread, after that and without the lock: makes sure that the owner will look. */
void weft__ring_tell_owner(struct weft__hub *hub);
/* With the hub's lock held: the slot's subject has left. It is free once the kernel is done too. */
void weft__ring_vacate(struct weft__hub *hub, uint32_t index);

/* Any thread. Starting gives the index to cancel by, or a negative errno. */
int weft__ring_start_request(struct weft__hub *hub, struct weft__request *request);
void weft__ring_cancel_request(struct weft__hub *hub, uint32_t index,
                               const struct weft__request *request);

/* The reaper: gives up to `room` of the completions that are there. It makes no system call. */
size_t weft__ring_collect(struct weft__hub *hub, struct weft__event events[], size_t room);

/* The reaper: whether the kernel has taken all that was prepared, and all that it has completed has
 * been collected. The owner leaves it so before it runs a task. */
bool weft__ring_is_settled(struct weft__ring *ring);

/* The rest is for the owner, as the reaper. */

/* Whether the kernel may have something to complete. It counts as one poll. */
bool weft__ring_may_complete(struct weft__ring *ring);
/* Just after it has completed a batch: whether there may be another. */
bool weft__ring_has_left_more(struct weft__ring *ring);
/* Submits what is queued. With `completes`, the kernel then completes a batch, if need be after
 * waiting for up to `timeout`. With nothing to do, it makes no system call. */
void weft__ring_enter(struct weft__hub *hub, bool completes, int64_t timeout);

#endif
