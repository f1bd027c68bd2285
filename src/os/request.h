/* Calls on files, made away from the workers. Each is described once, as an io_uring request: the
 * I/O thread's ring runs it, or a thread of the file lane makes the same call.
 *
 * A ring needs no thread to wait for a disk. But most other calls it passes to a thread of the
 * kernel's, and that is two wake-ups more than the lane takes. */
#ifndef WEFT_OS_REQUEST_H
#define WEFT_OS_REQUEST_H

#include <liburing.h>

/* Tasks only. A whole wait for the public `call`: gives the system call's result or negative errno,
 * and -ECANCELED or -ETIMEDOUT only if it took no effect. `sqe` was zeroed, and then prepared as an
 * OPENAT, READ, WRITE, FSYNC, STATX, RENAMEAT or UNLINKAT. */
int weft__file_request(struct io_uring_sqe *sqe, const char *call);

/* The same, for a call that mostly waits: for a disk, or for something that may never come. It goes
 * to the ring if there is one, which can also break it off. */
int weft__ring_request(struct io_uring_sqe *sqe, const char *call);

/* Any thread. close(2), which nothing cuts short. */
int weft__file_request_close(int fd, const char *call);

#endif
