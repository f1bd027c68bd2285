/* What the parts of the model checker share. */
#ifndef WEFT_MODEL_ENGINE_H
#define WEFT_MODEL_ENGINE_H

#include "model/model.h"
#include "sched/task.h"

enum { MOST_THREADS = 8 };

/* For each thread, a count of its steps. Counts go on from run to run, so that nothing which holds
 * one needs clearing. */
struct clock {
    uint32_t of[MOST_THREADS];
};

struct knowledge {
    struct clock before;  /* the steps that happen before this point */
    struct clock visible; /* those whose stores cannot be missed; fences add to it too */
};

static inline void merge(struct clock *into, const struct clock *from) {
    for (unsigned i = 0; i < MOST_THREADS; i++) into->of[i] = WEFT__MAX(into->of[i], from->of[i]);
}

static inline void learn(struct knowledge *into, const struct knowledge *from) {
    merge(&into->before, &from->before);
    merge(&into->visible, &from->visible);
}

enum thread_state { READY, SPINNING, COMPUTING, ASLEEP, ENDED };

struct thread {
    unsigned id;
    enum thread_state state;
    const void *awaited;
    int64_t deadline;
    unsigned point; /* before its latest step */
    bool is_nice;

    struct knowledge knows;
    struct clock at_last_change; /* `visible` at its last read-modify-write */
    uint64_t fenced_at;          /* in the count of all stores */

    /* Since its last weft__backoff. */
    unsigned steps;
    bool disturbed;   /* another thread has run, or it has read an old value */
    unsigned repeats; /* steps to come that only repeat the last round */

    void *(*body)(void *);
    void *arg;
    void *sp, *top;
    int saved_errno;
    char locals[256];
    weft_task *task; /* weft__thread_task */
};

/* search.c */

extern bool model_has_begun, model_traces;
extern unsigned model_point; /* the latest at which the schedule could have deviated */

/* Passes such a point. If it returns true, call model_deviate with the mask of the options. That
 * gives the one to take, or -1. Options that `are_wanted` need no conflict to be tried. */
bool model_may_deviate(void);
int model_deviate(unsigned options, bool are_wanted);
/* Asks for a schedule in which `thread` runs at an earlier point of this one. */
void model_want(unsigned point, const struct thread *thread);
WEFT__PRINTF(1) void model_trace(const char *format, ...);

/* threads.c */

extern struct thread model_threads[MOST_THREADS], *model_self; /* NULL between runs */
extern unsigned model_thread_count;
extern uint32_t model_epoch; /* counts up to this one are from earlier runs */
extern int64_t model_now;

/* Runs `body` as the first thread, until it returns or model_stop is called. */
void model_run(void *(*body)(void *));
_Noreturn void model_stop(void);
struct thread *model_spawn(void *(*body)(void *), void *arg);
/* Another thread may run first. */
void model_step(void);
/* Until model_wake of `awaited`, or `deadline`. False if the deadline has passed. */
bool model_wait(enum thread_state state, const void *awaited, int64_t deadline);
void model_wake(const void *awaited);
/* Something has changed that a spinning thread may be waiting for. */
void model_stir(void);

/* atomics.c */

void model_reset_atomics(void);
void model_fence_all(void);
/* A step on something that is no atomic variable, such as the kernel. */
void model_touch(const void *object, bool changes, const char *what);

/* heap.c */

/* Where the caller is in the code. */
#define SITE __builtin_return_address(0)

void model_reset_heap(void);
/* Fails if the access is to freed memory, or in a race with an earlier one. */
void model_access(const void *at, size_t size, bool writes, const void *site);
/* Fails if the memory is freed. */
void model_check_allocated(const void *at);

/* kernel.c */

void model_reset_kernel(void);
/* Finishes the requests of the calling thread, and with `interrupts` of all, as Linux does. */
void model_enter_kernel(bool interrupts);

#endif
