/* What a runtime's workers share. */
#ifndef WEFT_SCHED_SCHEDULER_H
#define WEFT_SCHED_SCHEDULER_H

#include <signal.h>
#include <weft/runtime.h>

#include "sched/worker.h"
#include "sched/worker_set.h"

enum { WEFT__SMALLEST_STACK = 32 * 1024, WEFT__LARGEST_STACK = 1024 * 1024 * 1024 };

/* What the layers above plug in. Any may be NULL. */
struct weft__observer {
    /* The monitor: `task` has held `worker` for `duration`, in the given turn, and may have ended
     * by now. Returns false to be told again at the next look. */
    bool (*stall)(struct weft__worker *worker, weft_task *task, uint64_t turn, int64_t duration);
    /* The worker, at home: under virtual time, no task can ever wake. */
    void (*deadlock)(weft_runtime *runtime);
    struct weft__inspector *inspector;
};

/* What the scheduler needs from the layers that give tasks and runtimes their lives. */
struct weft__upcalls {
    /* Runs the worker's current task, and others after it, on an empty stack. */
    struct weft__resume (*stack_entry)(void *worker);
    /* Ends a task that will never get a stack. */
    void (*end_unrun)(struct weft__worker *worker, weft_task *task);
    /* Under virtual time, every task waits and there is no timer. If that is a deadlock, it ends
     * the waits. Returns whether the worker has tasks again. */
    bool (*end_deadlock)(weft_runtime *runtime);
    /* The workers have been told to exit. */
    void (*exited)(weft_runtime *runtime);
};

/* Workers that share tasks: the background threads are one crew, and all the others are one. */
struct weft__crew {
    struct weft__worker **members; /* those that last, and so always take mail */
    _Atomic unsigned count;        /* release: the member is filled in first */
    /* A worker leaves these two only when it is found there, and is often there in vain. */
    struct weft__worker_set sleepers, offers;
    struct weft__worker_set stuck; /* the monitor's: stuck workers that have ready tasks */
    WEFT__OWN_LINE _Atomic(struct weft__worker *) last_woken; /* for mail from outside */
};

/* Decides between a spawn from outside and the runtime's end. */
struct weft__gate {
    weft__spin lock;
    _Atomic uint64_t admitted;
};

/* Tasks that found no stack of one class. */
struct weft__starved_class {
    struct weft__tasks tasks;
    int64_t give_up_at;
    size_t overdue;  /* how many, from the first, have waited in vain */
    bool has_logged; /* about those */
};

struct weft__starved {
    weft__spin lock;
    int64_t retry_at;
    struct weft__starved_class classes[WEFT__STACK_CLASSES];
};

struct weft_runtime {
    /* Fixed at start. */
    weft_config config; /* with the defaults filled in; the I/O layer settles `backend` */
    unsigned worker_count;
    unsigned slot_capacity;
    bool has_helpers; /* it may run tasks on other threads than its fixed workers */
    bool can_bias;
    bool ends_on_deadlock;
    struct weft__poller *poller; /* the I/O thread's */
    struct weft__blocking_pool *blocking;
    const struct weft__upcalls *upcalls;
    struct weft__observer observer;
    struct weft__worker **workers; /* the fixed ones first, then others up to `slot_count` */
    sigset_t signal_mask;          /* the workers': that of the thread that started them */
    pthread_t monitor;
    bool has_monitor;

    /* Read often, written rarely. */
    WEFT__OWN_LINE _Atomic unsigned slot_count; /* release: the slot is filled first */
    weft__spin roster; /* held to add a slot, and to act on all workers with none missed */
    _Atomic(struct weft__worker *) stand_in; /* while all other workers are stuck */
    _Atomic bool has_starved;
    _Atomic bool cancelling; /* tasks outside groups start cancelled */
    _Atomic bool stopping;   /* the workers exit once no task is left */
    _Atomic bool exiting;
    _Atomic bool monitor_asleep, monitor_exits;
    _Atomic unsigned quota; /* weft__binding_quota, from the start of the background threads */
    _Atomic uint32_t quota_is_spent;
    pthread_mutex_t hiring; /* held to start background threads */
    bool lacks_background;  /* that has failed, and has been logged */

    WEFT__OWN_LINE struct weft__crew foreground;
    WEFT__OWN_LINE struct weft__crew background;
    WEFT__OWN_LINE struct weft__gate gate;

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

/* The calling thread's worker, or NULL unless it is one of `runtime`. */
WEFT__INLINE struct weft__worker *weft__worker_in(const weft_runtime *runtime) {
    struct weft__worker *worker = weft__this_worker();
    return worker && worker->runtime == runtime ? worker : NULL;
}

/* Whether a claimed task simply joins the woken ones of `worker`. */
WEFT__INLINE bool weft__is_plain_wake(struct weft__worker *worker, const weft_task *task) {
    return !(weft__peek(&task->life) & (WEFT__THREAD | WEFT__PINNED)) &&
           !(weft__traits_of(task) & (WEFT__NEW | weft__peek(&worker->refused))) &&
           weft__runtime_of(task) == worker->runtime;
}

/* How many entries of `workers` are filled. */
WEFT__INLINE unsigned weft__slot_count(weft_runtime *runtime) {
    return weft__load(&runtime->slot_count, acquire); /* pairs with add_slot */
}

WEFT__INLINE unsigned weft__crew_count(struct weft__crew *crew) {
    return weft__load(&crew->count, acquire); /* pairs with the start of a background thread */
}

/* How many fixed workers the runtime has. */
WEFT__INLINE unsigned weft__worker_count(const weft_runtime *runtime) {
    return runtime->worker_count;
}

/* The fixed worker after the one that `worker` chose last. It may be `worker` itself. */
WEFT__INLINE struct weft__worker *weft__next_in_turn(struct weft__worker *worker) {
    worker->cursor = (worker->cursor + 1) % worker->runtime->worker_count;
    return worker->runtime->workers[worker->cursor];
}

#endif
