/* All that the scheduler knows of I/O, and all that I/O needs from the scheduler besides waits. */
#ifndef WEFT_SCHED_DRIVER_H
#define WEFT_SCHED_DRIVER_H

#include <weft/common.h>

struct weft__poller;

/* A poller is a ring or an epoll set that one thread owns: the I/O thread, or a worker. It hands
 * the tasks that it completes to weft__wake_all. */
struct weft__poller_calls {
    /* The owner: submits what is queued and completes what is ready, without blocking. It stops at
     * about `room` events, since completing a read long before its task's turn costs memory and
     * cache. SIZE_MAX is all. A worker calls it between tasks, some tens of microseconds apart,
     * whenever it runs out of them, and after each `wait`. */
    void (*poll)(struct weft__poller *poller, size_t room);

    /* The owner: submits, then blocks until `poll` has something to complete, until `wake`, or for
     * `timeout`, which may be WEFT_FOREVER. It may return early, and wakes no task. */
    void (*wait)(struct weft__poller *poller, int64_t timeout);

    /* Any thread: ends the current `wait`, or else the next one. */
    void (*wake)(struct weft__poller *poller);

    /* The I/O thread, on each tick that finds the owning worker inside the same task: does `poll`
     * for it, or has another thread do so, so that many rescues run side by side. */
    void (*rescue)(struct weft__poller *poller, size_t room);

    /* The owner, before a virtual clock jumps: a `poll` that asks the kernel whatever the hints
     * say. Returns whether there was any event. One may cause another, and wake no task. */
    bool (*drain)(struct weft__poller *poller);

    /* The owner's last call, when all tasks have ended: gets back all that the kernel holds. The
     * workers retire first, the I/O thread last. `wake` may still be called afterwards. */
    void (*retire)(struct weft__poller *poller);
};

struct weft__poller {
    const struct weft__poller_calls *calls;
};

#endif
