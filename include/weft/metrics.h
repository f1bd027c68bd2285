/** @file
 * Counts of what a runtime has done and holds. They are always kept, and reading them stops
 * nothing. So the figures of a busy runtime are each true, but not of quite the same instant. */
#ifndef WEFT_METRICS_H
#define WEFT_METRICS_H

#include <weft/runtime.h>

WEFT_BEGIN_

/** The length of weft_worker_metrics::delays. */
#define WEFT_DELAY_BUCKETS 22

/** The media type of weft_metrics_text(), for a `Content-Type` header. */
#define WEFT_METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/** One worker's figures, or their sums. All but `queued` and `timers` count from the start. */
typedef struct weft_worker_metrics {
    uint64_t spawned;  /**< Tasks that its tasks spawned. */
    uint64_t started;  /**< Tasks that first ran on it. */
    uint64_t ended;    /**< Tasks that ended on it. */
    uint64_t stolen;   /**< Tasks that it took from other workers. */
    uint64_t turns;    /**< Times that it started or resumed a task. */
    uint64_t stalls;   /**< Times that a task held it for over 100 ms. */
    uint64_t queued;   /**< Ready tasks in its queue now. */
    uint64_t timers;   /**< Sleeps and deadlines armed on it now. */
    int64_t busy_time; /**< Nanoseconds for which it was not idle. */
    /** A sample of the delays from a task's wake to its turn. Entry `i` counts those of up to 2^i
     * microseconds that no earlier entry counts, and the last counts all the rest. */
    uint64_t delays[WEFT_DELAY_BUCKETS];
    int64_t delay_sum;       /**< The sampled delays together, in nanoseconds. */
    int64_t urgent_time;     /**< Nanoseconds in turns of urgent tasks. */
    int64_t background_time; /**< The same for background tasks. */
    uint64_t reserved_[6];   /**< Zero. */
} weft_worker_metrics;

/** One pool of threads for calls that block. */
typedef struct weft_pool_metrics {
    uint64_t threads;      /**< Threads now. */
    uint64_t running;      /**< Jobs that run now. */
    uint64_t queued;       /**< Jobs that wait for a thread now. */
    uint64_t completed;    /**< Jobs since the start. */
    uint64_t reserved_[2]; /**< Zero. */
} weft_pool_metrics;

/** A runtime's figures. */
typedef struct weft_metrics {
    weft_backend backend; /**< The I/O thread's; never ::WEFT_BACKEND_AUTO. */
    weft_io_mode io;      /**< The mode in use. */
    unsigned workers;     /**< Not counting spares. */
    unsigned spares;      /**< Threads that stand in for blocked or stuck workers now. */
    /** The workers, then the most other threads that have run tasks: see weft_metrics_get_worker().
     */
    unsigned slots;
    weft_backend socket_backend; /**< The one that serves sockets: the same as `backend`. */

    uint64_t tasks_alive;      /**< Spawned and not ended. */
    uint64_t tasks_spawned;    /**< Since the start, by tasks and by other threads. */
    uint64_t inbox;            /**< Ready tasks from other threads that no worker has taken yet. */
    weft_worker_metrics total; /**< The sums over all slots. */

    uint64_t io_submitted;              /**< Requests and waits handed to the kernel. */
    uint64_t io_completed;              /**< Completions, by any thread. */
    uint64_t io_completed_by_io_thread; /**< The I/O thread's share; workers reaped the rest. */

    uint64_t stacks;      /**< Stacks that hold memory now: in use, or kept for reuse. */
    uint64_t stack_bytes; /**< Their sizes together. Only touched pages are resident. */

    weft_pool_metrics blocking;  /**< The pool of weft_blocking(). */
    weft_pool_metrics files;     /**< The pool for file calls. */
    weft_pool_metrics names;     /**< The pool for name look-ups. */
    uint64_t background_threads; /**< Threads for background tasks now. */
    uint64_t reserved_[15];      /**< Zero. */
} weft_metrics;

/** Takes a snapshot of `runtime`. **Any thread.** */
WEFT_API void weft_metrics_get(weft_runtime *runtime, weft_metrics *out);

/** Takes a snapshot of one worker or spare. **Any thread.**
 * @return 0, or `-EINVAL` unless `slot` is below weft_metrics::slots. */
WEFT_API int weft_metrics_get_worker(weft_runtime *runtime, unsigned slot,
                                     weft_worker_metrics *out);

/** Sets `*text` to a snapshot in Prometheus's text format, which the caller frees with free(). The
 * spares and background threads are summed as one worker, named `spare`. **Any thread.**
 * @return Its length, or `-ENOMEM`, with `*text` NULL. */
WEFT_API WEFT_MUST_USE ssize_t weft_metrics_text(weft_runtime *runtime, char **text);

WEFT_END_

#endif
