/* The task record. It is 88 bytes, and is all that a task costs while it waits without a stack. */
#ifndef WEFT_SCHED_TASK_H
#define WEFT_SCHED_TASK_H

#include <assert.h>
#include <weft/task.h>

#include "base/list.h"
#include "base/log.h"
#include "base/spin.h"
#include "sched/op.h"
#include "time/wheel.h"

struct weft__group;
struct weft__inherited;
struct weft__locals;
struct weft__scope;
struct weft__stack;
struct weft__worker;

/* The state bits of `life`. A free record has none. */
enum {
    WEFT__CANCELLED = 1 << 1,
    WEFT__GROUP_FAILED = 1 << 2, /* a group that the task has open has a failed child */
    WEFT__DONE = 1 << 3,
    WEFT__JOINABLE = 1 << 4, /* the handle from the spawn is still out */
    WEFT__DETACHED = 1 << 5, /* nobody will collect the result */
    WEFT__HAS_EXTRAS = 1 << 6,
    WEFT__PINNED = 1 << 7, /* `pinned_to` is set, or will be as the task starts */
    WEFT__THREAD = 1 << 8, /* not a task: it stands in for a plain thread that waits */
    WEFT__HAS_ID = 1 << 9,
    WEFT__ONE_REF = 1 << 10 /* the rest counts handles, and one more until the task is done */
};

/* What the scheduler knows of a task. Whoever holds it, to run it or to wake it, may change them.
 */
enum {
    WEFT__URGENT = 1 << 0, /* exactly one of these three */
    WEFT__NORMAL = 1 << 1,
    WEFT__BACKGROUND = 1 << 2,
    WEFT__ANY_CLASS = WEFT__URGENT | WEFT__NORMAL | WEFT__BACKGROUND,
    WEFT__NEW = 1 << 3,    /* it has not run yet */
    WEFT__SLOW = 1 << 4,   /* a guess that its last turn was a WEFT__SLOW_TURN */
    WEFT__LONG = 1 << 5,   /* likewise a WEFT__LONG_TURN */
    WEFT__RAISED = 1 << 6, /* a background task that counts as normal for now */
    WEFT__SPREAD = 1 << 7  /* it is to go to another worker, and must not be stolen back */
};

/* Where a task's next child goes in a forest. All zero is a valid start. */
struct weft__lineage {
    uint64_t family, tree;
    uint32_t nested; /* how many families it has put on top of a tree */
};

/* What the record has no room for. The worker holds it during a turn, and the stack between turns.
 */
struct weft__running {
    struct weft__lineage lineage;
    uint32_t locks; /* how many it holds */
};

/* `claim` decides who ends a wait; wait/steps.h has the protocol. */
enum { WEFT__NOT_WAITING = 0, WEFT__WAITING = 1 /* plus the wait's shield level */ };

/* `woken`, of a plain thread. */
enum { WEFT__THREAD_WAITS, WEFT__THREAD_WOKEN, WEFT__THREAD_SLEEPS };

/* Where the task's state is. Only the worker that runs the task changes it. */
enum weft__place {
    WEFT__UNSTARTED,
    WEFT__STACKLESS, /* parked in weft_then; `op` is valid */
    WEFT__ON_STACK,  /* switched out; `sp` is valid */
    /* In the last two a worker is still inside it, though it may be in a run queue already. */
    WEFT__BETWEEN_STEPS, /* entering or leaving weft_then's wait; `op` is valid */
    WEFT__RUNNING
};

struct weft_task {
    weft__spin life; /* its lock guards `waiters` */
    _Atomic uint16_t claim;
    _Atomic uint8_t place;
    _Atomic uint8_t traits;
    union {
        struct weft__op op; /* while stackless */
        struct {            /* while it has a stack, and `result` afterwards */
            int result;
            uint16_t shield; /* 0, or 1 + the groups that were open when it was raised */
            uint16_t arms;   /* for dumps: how many ops a wait on an array has, or else 0 */
            void *sp;
            union {
                int64_t deadline;
                uint64_t tree;     /* before it starts: the one that it came from */
                int64_t failed_at; /* once it has failed: less than for any later failure */
            };
            struct weft__stack *stack;
            struct weft__scope *group; /* the innermost that it has open */
            union {
                _Atomic uint32_t woken;        /* the futex of a plain thread */
                const struct weft__op *awaits; /* while it is parked: the first op of its wait */
                uint64_t family; /* likewise; in a joiner that is ready, its child's */
                weft_task *skip; /* in a family: NULL, or the sibling WEFT__SKIP places on */
                struct {
                    uint32_t woken, started;
                } after; /* while it yields: positions in the run queue that must pass first */
            };
            weft_task *next; /* in a list of ready tasks; an embedded op does not use this word */
        };
    };
    void (*body)(void); /* a weft_fn at first, then each weft_step */
    union {
        void *arg;
        struct weft__extras *extras; /* with WEFT__HAS_EXTRAS; it holds `arg` then */
    };
    struct weft__link *waiters; /* ops that wait for its end */
};

_Static_assert(offsetof(weft_task, next) == offsetof(weft_task, op.task), "next shares op.task");
_Static_assert(sizeof(weft_task) == 88, "the size of a parked task is a promise");

/* Told that a task is over. `ran` is false if it never got a stack: the call then comes from the
 * scheduler and must not wait. Otherwise it is the task's last act, and may. */
typedef void weft__at_end(void *arg, int result, bool ran);

/* What few tasks need. Once a task has extras, they stay until its record is freed. */
struct weft__extras {
    void *arg;
    char *name;
    struct weft__locals *locals;
    struct weft__inherited *inherited;
    struct weft__inherited *original; /* what it inherited, once it `has_set_inherited` */
    struct weft__worker *pinned_to;   /* the task alone changes this and `pin_depth` */
    weft__at_end *at_end;
    void *at_end_arg;
    struct weft__group *parent;
    struct weft__link siblings; /* under the parent's lock */
    weft_task *task;
    struct weft__timer timer; /* this and the next two: the scope of a stackless wait */
    int64_t deadline;
    uint16_t shield;
    uint8_t stack_class;
    bool must_run;
    uint16_t shard; /* of its group, from 1; 0 if it went into the group's own list */
    bool has_set_inherited;
    unsigned pin_depth;
    struct weft__running running; /* during a stackless wait */
};

/* Any thread that holds a reference. */
WEFT__INLINE struct weft__extras *weft__task_extras(const weft_task *task) {
    /* Acquire: pairs with the change that sets WEFT__HAS_EXTRAS. */
    return weft__load(&task->life, acquire) & WEFT__HAS_EXTRAS ? task->extras : NULL;
}

WEFT__INLINE unsigned weft__traits_of(const weft_task *task) {
    return weft__peek(&task->traits);
}

/* A pinned or background task may wait long for a thread, so no other should count on it. */
WEFT__INLINE bool weft__wakes_promptly(const weft_task *task) {
    return !(weft__peek(&task->life) & WEFT__PINNED) && !(weft__traits_of(task) & WEFT__BACKGROUND);
}

WEFT__INLINE void weft__change_traits(weft_task *task, unsigned lost, unsigned gained) {
    weft__poke(&task->traits, (uint8_t)((weft__traits_of(task) & ~lost) | gained));
}

/* The worker that a task must run on, or NULL. */
WEFT__INLINE struct weft__worker *weft__task_pinned_to(const weft_task *task) {
    return WEFT__UNLIKELY(weft__peek(&task->life) & WEFT__PINNED) ? task->extras->pinned_to : NULL;
}

/* Whether a ready task may go to another worker, which refuses some traits. */
WEFT__INLINE bool weft__task_may_move(const weft_task *task, unsigned refused) {
    return !(weft__traits_of(task) & refused) && !weft__task_pinned_to(task);
}

/* Extras for a task that has none, which does not point to them yet. NULL without memory. */
struct weft__extras *weft__extras_new(weft_task *task);
/* The task itself only. NULL without memory. */
struct weft__extras *weft__task_need_extras(weft_task *task);

/* The task that waits on an enlisted op. */
WEFT__INLINE weft_task *weft__op_task(struct weft__op *op) {
    return op->embedded ? WEFT__CONTAINER_OF(op, weft_task, op) : op->task;
}

/* Tasks in order, linked through `next`. All zero is empty. */
struct weft__tasks {
    weft_task *first, *last;
    size_t count;
};

WEFT__INLINE void weft__tasks_push(struct weft__tasks *tasks, weft_task *task) {
    if (tasks->count++)
        tasks->last->next = task;
    else
        tasks->first = task;
    tasks->last = task;
}

WEFT__INLINE weft_task *weft__tasks_pop(struct weft__tasks *tasks) {
    if (!tasks->count) return NULL;
    weft_task *task = tasks->first;
    if (--tasks->count) tasks->first = task->next;
    return task;
}

/* Moves all of `from` to the end of `tasks`. */
WEFT__INLINE void weft__tasks_splice(struct weft__tasks *tasks, struct weft__tasks *from) {
    if (!from->count) return;
    size_t count = tasks->count + from->count;
    weft__tasks_push(tasks, from->first);
    tasks->last = from->last;
    tasks->count = count;
    from->count = 0;
}

/* Whether the task's wait is still open. Only a claim makes that certain. */
WEFT__INLINE bool weft__task_is_waiting(weft_task *task) {
    return weft__load(&task->claim, seq_cst) != WEFT__NOT_WAITING;
}

/* Wins the right, and takes on the duty, to wake a waiting task. */
WEFT__INLINE bool weft__task_claim(weft_task *task) {
    return weft__swap(&task->claim, WEFT__NOT_WAITING) != WEFT__NOT_WAITING;
}

/* Takes a reference unless the task has ended. The record may be free, but must be mapped. */
bool weft__task_try_retain(weft_task *task);

/* Makes sure that the handle from the spawn is still out; else it is misuse of `call`. */
void weft__task_check_joinable(weft_task *task, const char *call);
/* Gives up that handle to an ended task, and returns its result. */
int weft__task_collect(weft_task *task, const char *call);

/* Sets `bits` in the task's life, and ends its wait unless a shield above `level` hides it. Level
 * 0 is the task's own cancellation; level n is that of the nth group that it has open. */
void weft__task_interrupt(weft_task *task, uint32_t bits, unsigned level,
                          struct weft__tasks *woken);

/* Its id, or 0 if nobody has asked for one. It takes no lock. */
uint64_t weft__task_id_if_any(const weft_task *task);

/* How messages call a task: by its name or else its address, and by its id if it has one. */
struct weft__label {
    char text[176];
};
struct weft__label weft__task_label(const weft_task *task);

/* Logs the result of an ended task that nobody will collect, if it is a failure. */
void weft__task_log_failure(const weft_task *task);

/* Logs a mistake that `call` refuses, naming the calling task, and returns `error`. */
WEFT__COLD int weft__mistake(int error, const char *call, const char *what);
/* Logs misuse of `call`, naming the calling task, and aborts. */
WEFT__COLD _Noreturn void weft__misuse(const char *call, const char *what);

#endif
