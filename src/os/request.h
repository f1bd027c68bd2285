/* Calls on files, made away from the workers. Each is described once, as an io_uring request: the
 * I/O thread's ring runs it, or a thread of the file lane makes the same call.
 *
 * A ring needs no thread to wait for a disk. But most other calls it passes to a thread of the
 * kernel's, and that is two wake-ups more than the lane takes.
 *
 * A ring first tries a request inside its submission, and on some file systems, such as FUSE, some
 * kernels wait there. That would stop the I/O thread, so every request is marked for the kernel's
 * threads, except a transfer on a file that is known to honour RWF_NOWAIT. */
#ifndef WEFT_OS_REQUEST_H
#define WEFT_OS_REQUEST_H

#include <liburing.h>
#include <stdbool.h>

/* Tasks only. A whole wait for the public `call`: gives the system call's result or negative errno,
 * and -ECANCELED or -ETIMEDOUT only if it took no effect. `sqe` was zeroed, and then prepared as an
 * OPENAT, READ, WRITE, FSYNC, STATX, RENAMEAT or UNLINKAT. */
int weft__file_request(struct io_uring_sqe *sqe, const char *call);

/* The same, for a call that mostly waits: for a disk, or for something that may never come. It goes
 * to the ring if there is one, which can also break it off. `cannot_block` is for a transfer on a
 * file that honours RWF_NOWAIT. */
int weft__ring_request(struct io_uring_sqe *sqe, bool cannot_block, const char *call);

/* Tasks only. Asks the ring whether the file of a READ or WRITE honours RWF_NOWAIT, and moves no
 * bytes. 0 if it does, -EOPNOTSUPP if not; any other result leaves that open. */
int weft__ring_probe_nowait(const struct io_uring_sqe *transfer, const char *call);

/* weft__file_request for an OPENAT, but it gives -ESPIPE for a FIFO without opening it. An open
 * would let a waiting writer go on, and the close would then drop what that wrote. */
int weft__file_request_open(struct io_uring_sqe *opening, const char *call);

/* Any thread. close(2), which nothing cuts short. */
int weft__file_request_close(int fd, const char *call);

#endif
