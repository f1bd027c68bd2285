/* What the I/O layer offers to the layers above: waits on descriptors, and one-shot requests. */
#ifndef WEFT_IO_IO_H
#define WEFT_IO_IO_H

#include "io/source.h"

struct io_uring_sqe;

/* Before any thread exists: settles config.backend and sets runtime->poller. Logs a failure. */
int weft__io_start(weft_runtime *runtime);
/* After all threads have ended, whether or not the start succeeded. */
void weft__io_free(weft_runtime *runtime);

/* Any thread: whether the user asked for io_uring, or for the I/O thread, whatever they cost. */
bool weft__io_is_all_on_rings(weft_runtime *runtime);

struct weft__io_counts {
    uint64_t submitted, completed;
    uint64_t completed_by_io_thread; /* rescues included */
};

/* Any thread: sums over all the pollers. */
struct weft__io_counts weft__io_counts(weft_runtime *runtime);

/* Any thread: true before a call that makes a descriptor, false after it. The kernel sleeps for
 * milliseconds each time that it doubles its table of them, which is no reason to divert I/O. */
void weft__io_excuse_stall(bool excused);

/* Tasks only. Runs `sqe`, which the caller has zeroed and filled with an io_uring_prep_* call, on
 * the I/O thread's ring, and returns its result once the kernel is done with its memory. It is a
 * whole wait: it gives -ECANCELED or -ETIMEDOUT only if the request took no effect. Raise a shield
 * for one that must run. On epoll, or without the memory to queue it, it gives WEFT__NOT_REQUESTED,
 * which no request does. */
#define WEFT__NOT_REQUESTED INT32_MIN
int weft__io_request(const struct io_uring_sqe *sqe, const char *call);

#endif
