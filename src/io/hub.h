/* A hub is one thread's poller: a worker's or an I/O thread's. Its parts are:
 *
 *   the set       an epoll set, which watches any descriptor and which any thread can serve;
 *   the ring      an io_uring, if there is one. It receives from private connections and runs
 *                 requests, and it polls the set, so that the thread sleeps in the ring alone;
 *   the polls     a second epoll set, inside the first, for other libraries' descriptors;
 *   the slots     a table of the watches and requests that the set and the ring hold.
 *
 * The owner is the thread whose hub it is. The reaper is whoever holds `reaper`: the owner, or
 * another thread in its place. A rescue is the I/O thread's poll for a stuck owner, and a takeover
 * is any such reaper's doing what the ring would have done (receive.c).
 *
 * Locks, outermost first: `reaper`, a source's lock, `lock`. With a source locked, `reaper` may
 * only be tried. */
#ifndef WEFT_IO_HUB_H
#define WEFT_IO_HUB_H

#include <weft/time.h>

#include "io/event.h"
#include "io/slots.h"
#include "sched/scheduler.h"

enum { WEFT__MOST_DEFERRED = 32 };

/* What packing.c knows of a worker's current period. */
struct weft__load {
    int64_t since, busy_time; /* at its start */
    int64_t sleeps;
};

struct weft__hub {
    struct weft__poller poller;
    weft_runtime *runtime;
    struct weft__worker *owner; /* NULL for an I/O thread's */
    int wake_fd;
    struct weft__set *set;
    struct weft__ring *ring;              /* or NULL */
    _Atomic(struct weft__polls *) polls;  /* NULL until its first weft_op_poll */
    _Atomic(struct weft__hub *) next_hub; /* in the runtime's list, which its poller heads */

    /* The first hub only: what all of the runtime's hubs share. */
    struct weft__io_thread *threads; /* those beyond the first */
    unsigned thread_count;
    bool files_on_ring;         /* see weft__io_is_all_on_rings */
    _Atomic int64_t stop_began; /* 0, or when weft_runtime_stop was first called */
    _Atomic int64_t refused_at; /* 0, or when a worker last failed to get a hub */
    struct weft__hub *reserved; /* under virtual time: the worker's, until it first needs it */
    WEFT__OWN_LINE _Atomic(struct weft__hub *) restless; /* see packing.c */

    WEFT__OWN_LINE weft__spin lock; /* guards the slots; never held across a system call */
    struct weft__slots slots;
    _Atomic uint32_t sleep_state;

    WEFT__OWN_LINE weft__spin reaper; /* held to submit, to complete and to sleep */
    _Atomic uint64_t completed, rescued;
    struct weft__load load;      /* the owner's alone */
    _Atomic int64_t restless_at; /* when the owner last found itself so */
    _Atomic size_t rescue_room;  /* the monitor's word to whoever rescues */
    size_t deferred_count;
    struct weft__event deferred[WEFT__MOST_DEFERRED]; /* in the order in which they came */
};

/* A hub with no ring. 0 or a negative errno. */
int weft__hub_open(struct weft__hub **out, weft_runtime *runtime, struct weft__worker *owner);
void weft__hub_close(struct weft__hub *hub);

/* An I/O thread: polls for a stuck owner, up to `rescue_room`, unless another thread is the
 * reaper just now. */
void weft__hub_rescue(struct weft__hub *hub);

WEFT__INLINE struct weft__hub *weft__hub_of(struct weft__poller *poller) {
    return (struct weft__hub *)poller;
}

/* The hub that the calling thread owns as a worker, or NULL. */
WEFT__INLINE struct weft__hub *weft__own_hub(void) {
    struct weft__worker *worker = weft__this_worker();
    return worker ? weft__hub_of(weft__worker_poller(worker)) : NULL;
}

/* The `poll` of that hub, if there is one. No source may be locked. */
WEFT__INLINE void weft__poll_own_hub(size_t room) {
    struct weft__hub *own = weft__own_hub();
    if (own) own->poller.calls->poll(&own->poller, room);
}

#endif
