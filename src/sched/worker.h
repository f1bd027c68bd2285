/* A worker: one thread that runs tasks. Between ticks it switches from task to task directly. For a
 * tick, or when it has nothing to run, it goes home: to its thread's own stack. */
#ifndef WEFT_SCHED_WORKER_H
#define WEFT_SCHED_WORKER_H

#include <pthread.h>
#include <weft/metrics.h>
#include <weft/select.h>

#include "base/buffers.h"
#include "base/lease.h"
#include "base/linger.h"
#include "base/records.h"
#include "context/carry.h"
#include "context/switch.h"
#include "sched/deque.h"
#include "sched/driver.h"

/* How much a task may do without parking before it must yield. */
enum { WEFT__BUDGET = 512, WEFT__SYSTEM_CALL_COST = 16 };

enum { WEFT__STACK_CLASSES = 16 }; /* class n is 2^n times the runtime's stack size */

/* Written by the worker alone, read by anyone. */
struct weft__worker_counts {
    _Atomic uint64_t spawned, started, ended, stolen;
    _Atomic int64_t busy_time;
    _Atomic uint64_t delays[WEFT_DELAY_BUCKETS]; /* sampled: from ready to running */
    _Atomic int64_t delay_sum;
};

/* What weft_then leaves for the moment when the task's function returns. */
struct weft__then {
    weft_step *step; /* NULL unless one is pending */
    void *arg;
    struct weft__op op;
    int64_t deadline;
    uint16_t shield;
    int budget; /* set aside, so that a later wait takes the slow path and is caught */
};

/* The worker's own record of its ticks. */
struct weft__pace {
    int64_t began, ended; /* the last tick, by the real clock */
    uint64_t switches;    /* at that tick */
    unsigned interval;    /* switches from one tick to the next */
    unsigned brood_age;   /* ticks since the oldest brood had its turns */
    unsigned aged_brood, brood_turns, turns_left;
    size_t probe; /* the place in the ring of the task whose delay is being sampled */
    int64_t probe_began;
    unsigned crowded_ticks; /* in a row, in which it kept meeting other workers at locks */
    bool had_mail;          /* since it last ran dry */
    struct weft__patience patience;
    int64_t trim_at;
    bool trimming;
};

/* The monitor's own record of the worker. */
struct weft__watch {
    uint64_t switches;
    int64_t since, first_cpu_time, cpu_time;
    bool asleep, reported;
};

enum weft__duty {
    WEFT__OFF_DUTY, /* a spare with no thread, or one whose thread is ending */
    WEFT__DORMANT,  /* a spare that is not needed now */
    WEFT__AWAKE,
    WEFT__ASLEEP_ON_FUTEX,
    WEFT__ASLEEP_IN_POLLER
};

enum weft__trace_kind {
    WEFT__TRACE_RUN,  /* `subject` is the task; NULL when the worker stops running one */
    WEFT__TRACE_WAKE, /* `subject` is the task made ready */
    WEFT__TRACE_STEAL /* `subject` is the victim, a worker */
};
/* Called on the worker's own thread, perhaps with its deque locked. */
typedef void weft__tracer(struct weft__worker *worker, enum weft__trace_kind kind, void *subject);

struct WEFT__OWN_LINE weft__worker {
    /* `current` becomes a task only with the deque locked: whoever visits all deques may read every
     * switched-out task that is no worker's `current`. */
    _Atomic(weft_task *) current; /* &home between tasks */
    int64_t now;                  /* a time that has come, virtual or real */
    _Atomic int budget;
    unsigned woken; /* tasks that the current one has made ready */
    _Atomic uint64_t switches;
    _Atomic uint64_t next_tick; /* in switches; any thread may zero it to call the worker home */
    /* Whose stack it is on, if that outlasts a switch. It lags behind `current`. */
    weft_task *occupant;
    weft_task *previous;       /* the occupant before; only to compare with */
    weft_task *pending;        /* picked, but it takes the home stack to get it going */
    struct weft__stack *stack; /* being entered, or left for home to give back */
    weft_runtime *runtime;
    struct weft__tenant *tenant;
    struct weft__carrier carrier;
    _Atomic(weft__tracer *) tracer;
    /* How many ready tasks it runs sooner than a sleeping worker could; 0 if they are slow. */
    size_t kept;
    struct weft__cache stacks, records, extras;
    struct weft__worker_counts counts;
    struct weft__then then;
    weft_task home;
    struct weft__stack home_stack;
    struct weft__cache buffers[WEFT__BUFFER_CLASSES];
    struct weft__cache large_stacks[WEFT__STACK_CLASSES - 1]; /* empty; only their depots count */
    void *signal_stack;
    struct weft__pace pace;
    uint64_t random;
    unsigned pin_cursor; /* the worker that it last compared itself with */
    int64_t stole_at;
    size_t loot_size; /* of the steal that it is living on, or 0 */

    /* The I/O layer sets it, with release, on the worker's thread. Spares never get one. */
    _Atomic(struct weft__poller *) poller;
    unsigned index; /* spares come after the runtime's `worker_count` */
    pthread_t thread;
    bool has_thread, is_fixed;
    _Atomic pid_t thread_id;
    _Atomic clockid_t cpu_clock; /* unlike `thread`, harmless to use after the join */

    /* Under the runtime's idle lock. */
    WEFT__OWN_LINE _Atomic uint32_t duty;
    bool searching;
    struct weft__link idle_link;
    _Atomic int64_t robbed_at;  /* but for this, which thieves write */
    struct weft__tasks mailbox; /* its pinned tasks, woken elsewhere */
    _Atomic bool has_mail;
    _Atomic size_t pinned_count; /* with those that are on their way to it */

    /* The monitor writes these. */
    WEFT__OWN_LINE struct weft__watch watch;
    _Atomic bool stuck;     /* and has ready tasks, which busy workers should take too */
    _Atomic bool dismissed; /* a spare that is to lie dormant */
    _Atomic uint64_t stalls;

    WEFT__OWN_LINE struct weft__deque deque;
    WEFT__OWN_LINE struct weft__wheel wheel;
};

/* The calling thread's worker, or NULL. Ask again after anything that may wait: the volatile asm
 * keeps the compiler from reusing an earlier answer, or the thread-local's address. */
#if defined(__x86_64__) && !defined(WEFT__ATOMIC_SHIM)
WEFT__INLINE struct weft__worker *weft__this_worker(void) {
    struct weft__worker *worker;
    __asm__ volatile("mov weft__worker_of_thread@gottpoff(%%rip), %0; mov %%fs:(%0), %0"
                     : "=r"(worker)
                     :
                     : "memory");
    return worker;
}
#else
struct weft__worker *weft__this_worker(void);
#define WEFT__WORKER_BY_CALL
#endif

/* What other folders may ask of a worker, from any thread. They do not touch its fields. */

WEFT__INLINE weft_runtime *weft__worker_runtime(const struct weft__worker *worker) {
    return worker->runtime;
}

/* The fixed workers come first, from 0; the runtime's other threads follow. */
WEFT__INLINE unsigned weft__worker_index(const struct weft__worker *worker) {
    return worker->index;
}

/* Whether it lasts as long as its runtime. Only such a worker may own a poller. */
WEFT__INLINE bool weft__worker_is_fixed(const struct weft__worker *worker) {
    return worker->is_fixed;
}

WEFT__INLINE struct weft__tenant *weft__worker_tenant(const struct weft__worker *worker) {
    return worker->tenant;
}

/* NULL until it is given one. */
WEFT__INLINE struct weft__poller *weft__worker_poller(struct weft__worker *worker) {
    return weft__load(&worker->poller, acquire); /* pairs with weft__worker_set_poller */
}

/* A hint: whether it is running tasks or looking for some. */
WEFT__INLINE bool weft__worker_is_awake(struct weft__worker *worker) {
    return weft__peek(&worker->duty) == WEFT__AWAKE;
}

/* A hint: how many tasks wait in its run queue. */
WEFT__INLINE size_t weft__worker_ready_count(struct weft__worker *worker) {
    return weft__deque_size(&worker->deque);
}

/* The rest is for the worker's own thread. */

WEFT__INLINE void weft__worker_set_poller(struct weft__worker *worker,
                                          struct weft__poller *poller) {
    weft__store(&worker->poller, poller, release); /* pairs with weft__worker_poller */
}

/* The task that it is running, or NULL between tasks. */
WEFT__INLINE weft_task *weft__worker_task(struct weft__worker *worker) {
    weft_task *task = weft__peek(&worker->current);
    return task == &worker->home ? NULL : task;
}

/* A time that has come, by the runtime's clock. It may be a tick old. */
WEFT__INLINE int64_t weft__worker_now(const struct weft__worker *worker) {
    return worker->now;
}

WEFT__INLINE bool weft__worker_has_budget(struct weft__worker *worker) {
    return weft__peek(&worker->budget) > 0;
}

/* Charges work that is done already. If the budget is gone, the task's next wait yields. */
WEFT__INLINE void weft__worker_spend(struct weft__worker *worker, int cost) {
    if (weft__worker_has_budget(worker)) weft__tally(&worker->budget, -cost);
}

/* NULL without memory. */
struct weft__worker *weft__worker_new(weft_runtime *runtime, unsigned index);
/* Puts it on duty, on a new thread if it has none. 0 or a negative errno. */
int weft__worker_start(struct weft__worker *worker);
/* Makes the calling thread this worker, which is on duty, until the runtime exits. */
void weft__worker_run(struct weft__worker *worker);
void weft__worker_join(struct weft__worker *worker);
void weft__worker_free(struct weft__worker *worker);

WEFT__INLINE void weft__trace(struct weft__worker *worker, enum weft__trace_kind kind,
                              void *subject) {
    /* Relaxed: a tracer acquires what it needs itself. */
    weft__tracer *tracer = weft__load(&worker->tracer, relaxed);
    if (WEFT__UNLIKELY(tracer)) tracer(worker, kind, subject);
}

/* Repeatable from the seed, and no good for secrets. */
WEFT__INLINE uint32_t weft__random(struct weft__worker *worker) {
    worker->random = worker->random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(worker->random >> 32);
}

WEFT__INLINE uint32_t weft__random_below(struct weft__worker *worker, uint32_t bound) {
    return (uint32_t)((uint64_t)weft__random(worker) * bound >> 32);
}

#endif
