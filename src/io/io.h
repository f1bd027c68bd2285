/* What the I/O layer offers to the layers above: waits on descriptors, and one-shot requests. */
#ifndef WEFT_IO_IO_H
#define WEFT_IO_IO_H

#include "io/source.h"
#include "sched/worker.h"

struct io_uring_sqe;

/* Before any thread exists: settles config.backend and sets runtime->poller. Logs a failure. */
int weft__io_start(weft_runtime *runtime);
/* After all threads have ended, whether or not the start succeeded. */
void weft__io_free(weft_runtime *runtime);

/* Any thread: whether the user asked for io_uring or for the I/O thread, and so wants all file
 * calls on its ring, whatever that costs. */
bool weft__io_is_all_on_rings(weft_runtime *runtime);

struct weft__io_counts {
    uint64_t submitted, completed;
    uint64_t completed_by_io_thread; /* rescues included */
};

/* Any thread: sums over all the pollers. */
struct weft__io_counts weft__io_counts(weft_runtime *runtime);

/* Any thread: notes the start of a stop that has a grace, and tells how long ago that was, or 0. */
void weft__io_note_stop(weft_runtime *runtime);
int64_t weft__io_stopping_for(weft_runtime *runtime);

/* Where the calling worker's new watches go. NULL on any other thread. */
struct weft__hub *weft__hub_for_watches(void);

/* Charges the calling task for a system call that moved `size` bytes. A turn then reads 128 KiB:
 * about as long as a tick, and still in the cache for whoever handles it next. */
WEFT__INLINE void weft__io_spend(size_t size) {
    enum { BYTES_PER_UNIT = 256 };
    struct weft__worker *worker = weft__this_worker();
    if (worker) weft__worker_spend(worker, WEFT__SYSTEM_CALL_COST + (int)(size / BYTES_PER_UNIT));
}

/* Tasks only. Runs `sqe`, which the caller has zeroed and filled with an io_uring_prep_* call, on
 * the I/O thread's ring, and returns its result once the kernel is done with its memory. It is a
 * whole wait: it gives -ECANCELED or -ETIMEDOUT only if the request took no effect. Raise a shield
 * for one that must run. On epoll, or without the memory to queue it, it gives WEFT__NOT_REQUESTED,
 * which no request does. */
#define WEFT__NOT_REQUESTED INT32_MIN
int weft__io_request(const struct io_uring_sqe *sqe, const char *call);

#endif
