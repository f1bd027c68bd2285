/* What a runtime's workers share. */
#ifndef WEFT_SCHED_SCHEDULER_H
#define WEFT_SCHED_SCHEDULER_H

#include <signal.h>
#include <weft/runtime.h>

#include "sched/idle.h"
#include "sched/worker.h"
#include "wait/latch.h"

enum {
    WEFT__MOST_SPARES = 256,
    WEFT__SMALLEST_STACK = 32 * 1024,
    WEFT__LARGEST_STACK = 1024 * 1024 * 1024
};

/* What the layers above plug in. Any may be NULL. */
struct weft__observer {
    /* The I/O thread: `task`, which is retained, has held `worker` for `duration`. */
    void (*stall)(struct weft__worker *worker, weft_task *task, int64_t duration);
    /* The worker, at home: under virtual time, no task can ever wake. */
    void (*deadlock)(weft_runtime *runtime);
    struct weft__inspector *inspector;
};

/* Tasks that found no stack. */
struct weft__starved {
    weft__spin lock;
    struct weft__tasks tasks;
    int64_t retry_at, give_up_at;
};

struct weft_runtime {
    /* Fixed at start. */
    weft_config config; /* with the defaults filled in; the I/O layer settles `backend` */
    unsigned worker_count;
    unsigned most_spares;
    bool can_bias;
    bool ends_on_deadlock;
    struct weft__poller *poller; /* the I/O thread's */
    struct weft__blocking_pool *blocking;
    struct weft__observer observer;
    struct weft__worker **workers; /* then the spares, up to `slot_count` */
    sigset_t signal_mask;          /* the workers': that of the thread that started them */
    pthread_t monitor;
    bool has_monitor;

    /* Read often, written rarely. */
    WEFT__OWN_LINE _Atomic unsigned slot_count; /* release: the slot is filled first */
    weft__spin roster; /* held to add a slot, and to act on all workers with none missed */
    _Atomic unsigned stuck_count;
    _Atomic bool has_starved;
    _Atomic bool cancelling; /* tasks outside groups start cancelled */
    _Atomic bool monitor_exits;

    WEFT__OWN_LINE struct weft__idle idle;

    struct weft__heap heap;
    struct weft__pool records, extras;
    struct weft__pool stacks[WEFT__STACK_CLASSES];
    struct weft__pool buffers[WEFT__BUFFER_CLASSES];
    struct weft__starved starved;

    struct weft__latch draining; /* set when the stop begins: servers wait for it */
    struct weft__latch ended;
    pthread_mutex_t joining;
    bool deadlocked;
    weft_runtime *next_abandoned;
    weft__spin orphaned; /* freed by its user, but kept for the handles that are still out */
    size_t records_out;  /* under that lock, once it is orphaned */

    /* Under virtual time only: work on other threads that will wake a task. While there is any, the
     * clock stands still. Subtract after the wake, and then call weft__idle_rouse. */
    _Atomic size_t outside_jobs;
};

WEFT__INLINE weft_runtime *weft__runtime_of(const weft_task *task) {
    return weft__slab_of(task)->owner;
}

/* How many entries of `workers` are filled. */
WEFT__INLINE unsigned weft__slot_count(weft_runtime *runtime) {
    return weft__load(&runtime->slot_count, acquire); /* pairs with the monitor's new spare */
}

/* `config` has its defaults filled in. NULL without memory. */
weft_runtime *weft__scheduler_new(const weft_config *config, bool with_spares);
/* Starts the threads, once `poller` is set. On failure the caller still drains and frees it. After
 * success `with_caller`, the calling thread must go on to weft__worker_run the first worker. */
int weft__scheduler_start(weft_runtime *runtime, bool with_caller);
/* Servers drain, and the workers exit once no task is left. */
void weft__scheduler_drain(weft_runtime *runtime);
/* Cancels the tasks outside groups, and those to come. */
void weft__scheduler_cancel(weft_runtime *runtime);
/* Under virtual time, nothing can wake a task. Returns whether the worker has tasks again. */
bool weft__scheduler_end_deadlock(weft_runtime *runtime);
/* After a drain: returns when all threads have ended. */
void weft__scheduler_join(weft_runtime *runtime);
void weft__scheduler_free(weft_runtime *runtime);
/* Frees the record of an ended task, on a thread that is not one of its runtime's workers. */
void weft__scheduler_take_back(weft_task *task, uint32_t life);

/* Any thread: visits each task that has not ended, holding a reference to it. */
void weft__each_task(weft_runtime *runtime, void (*visit)(weft_task *task, void *arg), void *arg);

#endif
