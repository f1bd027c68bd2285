/* Threads for calls that block. Each runtime has its own, made on demand. */
#ifndef WEFT_BLOCKING_BLOCKING_H
#define WEFT_BLOCKING_BLOCKING_H

#include <weft/blocking.h>

/* Each lane has its own queues, threads and cap, so that a full one holds up no other. */
enum weft__lane {
    WEFT__LANE_USER,  /* weft_blocking: 512 threads */
    WEFT__LANE_FILES, /* 64 threads or 4 for each worker, with all signals blocked */
    WEFT__LANE_NAMES, /* the same */
    WEFT__LANE_COUNT
};

/* The next four work on any thread: outside tasks, `fn` runs on the caller's own. `call` names the
 * public call for dumps, and must be a literal. */

/* weft_blocking in a lane: the result of `fn`, or -ECANCELED, -ETIMEDOUT, -ENOMEM or -EAGAIN (the
 * host allows no thread) if it did not run. */
int weft__blocking(enum weft__lane lane, const char *call, weft_fn *fn, void *arg);

/* For work whose thread must live on: the kernel sends a child its parent-death signal when the
 * thread that started it ends. If `fn` runs on a pool thread, `*thread` is set, and that thread
 * lasts until weft__blocking_release, even past the runtime's stop. It takes other jobs meanwhile.
 */
struct weft__pool_thread;
int weft__blocking_retaining(enum weft__lane lane, const char *call, weft_fn *fn, void *arg,
                             struct weft__pool_thread **thread);
/* Any thread. NULL is ignored. */
void weft__blocking_release(struct weft__pool_thread *thread);

/* For work that must happen, such as a close: neither cancellation nor the deadline stops it, and
 * if the host allows no thread, it runs on the caller's. Returns the result of `fn`. */
int weft__blocking_shielded(enum weft__lane lane, const char *call, weft_fn *fn, void *arg);

/* For work that may be stuck for good. Cancellation and the deadline end the wait even after `fn`
 * has begun, and the job then holds up neither the runtime's stop nor the process's exit. So `arg`
 * must be on the heap, and `fn` and `discard` must touch nothing else.
 *
 * Returns 0 if `fn` ran: `*result` is set, and `arg` is still the caller's. After any error of
 * weft__blocking, `arg` is the pool's: `discard` gets it, now or once `fn` has returned. */
int weft__blocking_abandonable(enum weft__lane lane, const char *call, weft_fn *fn, void *arg,
                               void (*discard)(void *arg), int *result);

struct weft__lane_counts {
    const char *name; /* "user", "files" or "names" */
    unsigned most_threads;
    unsigned threads;
    unsigned running; /* jobs, abandoned ones included */
    size_t queued;
    uint64_t completed, abandoned; /* since the start */
};

/* Any thread. */
struct weft__lane_counts weft__blocking_counts(weft_runtime *runtime, enum weft__lane index);

struct weft__blocking_pool;

/* Starts no thread. NULL without memory. */
struct weft__blocking_pool *weft__blocking_new(void);
/* Once no task is left, and before the rest of the runtime goes: joins the threads. One that is
 * retained, or inside an abandoned job, is left to end by itself. NULL is ignored. */
void weft__blocking_free(struct weft__blocking_pool *pool);

#endif
