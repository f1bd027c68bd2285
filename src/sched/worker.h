/* A worker: one thread that runs tasks. Between ticks it switches from task to task directly. For a
 * tick, or when it has nothing to run, it goes home: to its thread's own stack.
 *
 * Its parts are grouped by who writes them, and each group has its own cache lines. */
#ifndef WEFT_SCHED_WORKER_H
#define WEFT_SCHED_WORKER_H

#include <pthread.h>
#include <weft/metrics.h>
#include <weft/select.h>

#include "base/buffers.h"
#include "base/lease.h"
#include "base/records.h"
#include "base/spin_wait.h"
#include "context/carry.h"
#include "context/switch.h"
#include "sched/driver.h"
#include "sched/run_queue.h"

enum { WEFT__STACK_CLASSES = 16 }; /* class n is 2^n times the runtime's stack size */

/* Written by the worker alone, read by anyone. */
struct weft__worker_counts {
    _Atomic uint64_t spawned, started, ended, stolen;
    _Atomic int64_t busy_time, urgent_time, background_time;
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

/* The worker's own record of its stretches and ticks. */
struct weft__pace {
    /* The end of the last stretch or tick. Under virtual time it is not real, but counts turns. */
    int64_t clock;
    int64_t tick_at;        /* by that clock */
    uint64_t stretch_turns; /* its count of turns as the stretch began */
    uint64_t tick_turns;    /* likewise at the last tick */
    int64_t cpu_time;       /* its thread's at the last tick, while there is a stand-in; else 0 */
    bool long_turns_hold;   /* the last long turn here was a WEFT__HELD_TURN */
    size_t last_batch;      /* how many tasks the last poll with any room woke */
    int64_t began, ended;   /* the last tick, by the real clock */
};

/* Its own record as a thief. */
struct weft__thief {
    int64_t back_off;               /* the last, or 0 after a steal */
    int64_t compare_at;             /* when it next compares its backlog with another's */
    unsigned compared;              /* with how many it has done so */
    int64_t relieve_at;             /* when it may next look at stuck workers */
    int64_t split_at;               /* when it may next take a buried family while it is busy */
    _Atomic uint64_t borrowed;      /* a stand-in: the family whose child it has, or 0 */
    _Atomic uint64_t standing_loan; /* the last such family whose child ran long */
    struct weft__worker *caller;    /* whose offer it was woken for, and has not answered yet */
    bool was_fed;                   /* by another thread, since it last ran out of tasks */
    struct weft__spin_history spins;
};

/* Its own record of giving memory back. */
struct weft__trim {
    int64_t at;
    bool under_way;
};

enum weft__role {
    WEFT__FIXED,  /* one of the runtime's `worker_count` */
    WEFT__HELPER, /* a spare or a stand-in, which the monitor calls up and dismisses */
    WEFT__BACKGROUND_THREAD
};

enum weft__state {
    WEFT__OFF_DUTY, /* it has no thread, or its thread is ending */
    WEFT__DORMANT,  /* a helper that is not needed now */
    WEFT__ASLEEP_ON_FUTEX,
    WEFT__ASLEEP_IN_POLLER,
    WEFT__SPINNING,
    WEFT__AWAKE
};

/* What other threads write. idle.c has the protocol. */
struct weft__remote {
    weft__spin lock; /* held to change any field down to `pinned_mail` */
    _Atomic uint32_t state;
    _Atomic bool notified;       /* it must tick before it sleeps */
    bool backs_off;              /* it sleeps, and hears no offers */
    struct weft__worker *caller; /* whose offer it is woken for */
    _Atomic bool collects_soon;  /* it was woken for its mail, and has not taken that yet */
    _Atomic size_t mail_count;
    struct weft__tasks mail, pinned_mail;

    _Atomic unsigned wakers;     /* threads that have unlocked, but will still touch the runtime */
    _Atomic bool offered;        /* no thief has answered its last offer yet */
    _Atomic size_t pinned_count; /* with those that are on their way to it */
};

/* What the monitor writes. */
struct weft__monitored {
    _Atomic int64_t stuck_since; /* or 0; it has been in one turn for a whole look, or soon will */
    _Atomic bool held;           /* it is stuck, and not just kept off its core by the host */
    _Atomic bool dismissed;      /* a helper that is to lie dormant */
    _Atomic bool stands_in, ignores_loans;
    _Atomic uint64_t stalls;
    /* The rest is the monitor's alone. */
    uint64_t turns;
    int64_t since, first_cpu_time; /* when it first saw that count of turns */
    int64_t cpu_time;              /* at the last look, or 0 */
    unsigned asleep;               /* at how many looks in a row it was so, inside a task */
    bool starved;                  /* see helpers.h */
    bool reported;
};

enum weft__trace_kind {
    WEFT__TRACE_RUN,  /* `subject` is the task; NULL when the worker stops running one */
    WEFT__TRACE_WAKE, /* `subject` is the task made ready */
    WEFT__TRACE_STEAL /* `subject` is the victim, a worker */
};
/* Called on the worker's own thread, perhaps with its run queue locked. */
typedef void weft__tracer(struct weft__worker *worker, enum weft__trace_kind kind, void *subject);

struct WEFT__OWN_LINE weft__worker {
    /* The worker writes these. `current` becomes a task only with the run queue locked, so whoever
     * visits all queues may read every switched-out task that is no worker's `current`. */
    _Atomic(weft_task *) current; /* &home between tasks */
    int64_t now;                  /* a time that has come, virtual or real */
    _Atomic int budget;           /* the monitor zeroes it to end a long turn */
    _Atomic uint8_t refused;      /* the traits of tasks that belong on other threads */
    _Atomic uint64_t turns;
    _Atomic uint64_t stretch_end; /* in turns; the monitor zeroes it to have the clock read */
    /* Whose stack it is on, if that outlasts a switch. It lags behind `current`. */
    weft_task *occupant;
    weft_task *previous;       /* the occupant before; only to compare with */
    weft_task *pending;        /* picked, but it takes the home stack to get it going */
    struct weft__stack *stack; /* being entered, or left for home to give back */
    struct weft__running running;
    weft_runtime *runtime;
    struct weft__tenant *tenant;
    struct weft__resume (*stack_entry)(void *worker);
    struct weft__carrier carrier;
    _Atomic(weft__tracer *) tracer;
    struct weft__cache stacks, records, extras;
    struct weft__worker_counts counts;
    struct weft__then then;
    weft_task home;
    struct weft__stack home_stack;
    struct weft__cache buffers[WEFT__BUFFER_CLASSES];
    struct weft__cache large_stacks[WEFT__STACK_CLASSES - 1]; /* empty; only their depots count */
    struct weft__pace pace;
    struct weft__thief thief;
    struct weft__trim trim;
    _Atomic uint64_t long_turn; /* the latest turn that is expected to hold it */
    _Atomic size_t event_room;  /* how many I/O events it wanted at its last tick */
    uint64_t random;
    weft__spin in_group_spawn; /* see task/shards.h */
    unsigned cursor;           /* the fixed worker that it last chose in turn */

    /* These are set once. */
    WEFT__OWN_LINE _Atomic(struct weft__poller *) poller;
    struct weft__crew *crew;
    unsigned index;
    enum weft__role role;
    void *signal_stack;
    pthread_t thread;
    bool has_thread;
    _Atomic pid_t thread_id;
    _Atomic clockid_t cpu_clock; /* unlike `thread`, harmless to use after the join */

    WEFT__OWN_LINE struct weft__remote remote;
    WEFT__OWN_LINE struct weft__monitored monitored;
    WEFT__OWN_LINE struct weft__wheel wheel;
    WEFT__OWN_LINE struct weft__run_queue queue;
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
    return worker->role == WEFT__FIXED;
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
    return weft__peek(&worker->remote.state) >= WEFT__SPINNING;
}

/* A hint: how many tasks wait in its run queue. */
WEFT__INLINE size_t weft__worker_ready_count(struct weft__worker *worker) {
    return weft__run_queue_size(&worker->queue);
}

/* A hint: whether one task has held it for so long that others should do its work. */
WEFT__INLINE bool weft__worker_is_stuck(struct weft__worker *worker) {
    return weft__peek(&worker->monitored.stuck_since) != 0;
}

/* A hint: how long a task that came to it at the real time `now` would wait. A turn that has held
 * it is expected to go on for as long again. */
WEFT__INLINE int64_t weft__worker_delay(struct weft__worker *worker, int64_t now) {
    int64_t stuck_since = weft__peek(&worker->monitored.stuck_since);
    int64_t held_for = stuck_since ? WEFT__MAX(now - stuck_since, WEFT__MONITOR_TIME) : 0;
    return weft__run_queue_backlog(&worker->queue) + held_for;
}

/* False for a helper that is not needed now. */
WEFT__INLINE bool weft__worker_is_on_duty(struct weft__worker *worker) {
    return weft__peek(&worker->remote.state) > WEFT__DORMANT;
}

/* It changes with each turn, so the same count later means the same turn. */
WEFT__INLINE uint64_t weft__worker_turns(struct weft__worker *worker) {
    return weft__peek(&worker->turns);
}

/* The rest is for the worker's own thread. */

WEFT__INLINE void weft__worker_set_poller(struct weft__worker *worker,
                                          struct weft__poller *poller) {
    weft__store(&worker->poller, poller, release); /* pairs with weft__worker_poller */
}

/* For how long it has not been idle, up to its last tick. */
WEFT__INLINE int64_t weft__worker_busy_time(struct weft__worker *worker) {
    return weft__peek(&worker->counts.busy_time);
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

/* How many locks the running task holds. The task alone changes that. */
WEFT__INLINE uint32_t *weft__locks_held(struct weft__worker *worker) {
    return &worker->running.locks;
}

/* For a task that does I/O, or waits for anything but children. What it spawns later is new work,
 * not a step of the recursion that it came from. */
WEFT__INLINE void weft__leave_tree(struct weft__worker *worker) {
    worker->running.lineage.tree = 0;
}

WEFT__INLINE bool weft__worker_has_budget(struct weft__worker *worker) {
    return weft__peek(&worker->budget) > 0;
}

/* Charges I/O that is done already. If the budget is gone, the task's next wait gives way. */
WEFT__INLINE void weft__worker_spend(struct weft__worker *worker, int cost) {
    weft__leave_tree(worker);
    if (weft__worker_has_budget(worker)) weft__tally(&worker->budget, -cost);
}

/* The rest is for this folder. */

/* NULL without memory. */
struct weft__worker *weft__worker_new(weft_runtime *runtime, unsigned index, enum weft__role role);
void weft__worker_free(struct weft__worker *worker);
/* Makes the calling thread this worker, or with NULL none. */
void weft__worker_bind(struct weft__worker *worker);

/* For assertions: the caller is this worker's thread, on its home stack. */
WEFT__INLINE bool weft__is_at_home(struct weft__worker *worker) {
    return worker == weft__this_worker() && worker->occupant == &worker->home;
}

/* A helper that takes no offers, but only what waits behind stuck workers. */
WEFT__INLINE bool weft__is_stand_in(struct weft__worker *worker) {
    return weft__peek(&worker->monitored.stands_in);
}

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
