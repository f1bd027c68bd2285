/* The kernel's io_uring object, and the buffers that it receives into. It knows nothing of hubs.
 *
 * From Linux 6.1 it is set up with IORING_SETUP_DEFER_TASKRUN: only one thread may enter it, and it
 * takes bytes from a socket only while that thread is inside weft__uring_enter. */
#ifndef WEFT_IO_URING_H
#define WEFT_IO_URING_H

#include <liburing.h>

#include "base/compiler.h"

struct weft__uring {
    struct io_uring ring;
    pid_t thread;          /* of a thread's own */
    unsigned enter_flags;  /* for every call */
    bool is_disabled;      /* until the thread that is to own it first enters */
    bool can_limit;        /* the total that one receive takes, as far as is known */
    bool ran_out;          /* of buffers */
    unsigned buffer_count; /* offered so far: only a burst makes more of them resident */
    struct io_uring_buf_ring *buffer_ring; /* then the buffers; NULL before Linux 6.1 */
};

/* One for the first thread that enters it, which need not be the caller. With `may_be_old`,
 * one that cannot receive will do. 0 or a negative errno. */
int weft__uring_open(struct weft__uring **out, bool may_be_old);
void weft__uring_close(struct weft__uring *uring);

/* The calling thread's own, which lasts until the thread ends. Leave no request on it. */
int weft__uring_of_thread(struct weft__uring **out);

/* Submits what is prepared. Returns whether the kernel took it all. */
bool weft__uring_submit(struct weft__uring *uring);
/* The same, and then the kernel completes some of what is ready. If nothing is, this waits for up
 * to `timeout`, which may be 0 or WEFT_FOREVER. */
void weft__uring_enter(struct weft__uring *uring, int64_t timeout);

/* The kernel's IORING_SQ_ flags. */
WEFT__INLINE unsigned weft__uring_flags(const struct weft__uring *uring) {
    return IO_URING_READ_ONCE(*uring->ring.sq.kflags);
}

/* A receive that goes on until the end, an error, a shortage of buffers or its limit. */
void weft__uring_prepare_receive(struct weft__uring *uring, struct io_uring_sqe *sqe, int fd);
/* The bytes that a completion brought, or NULL. The buffer must be recycled. */
const void *weft__uring_bytes(struct weft__uring *uring, const struct io_uring_cqe *cqe);
void weft__uring_recycle(struct weft__uring *uring, const void *bytes);

#endif
