/* Sleeping and waking workers, and the inbox for tasks that become ready on other threads. idle.c
 * has the protocol. */
#ifndef WEFT_SCHED_IDLE_H
#define WEFT_SCHED_IDLE_H

#include "sched/worker.h"

struct weft__idle {
    weft__spin lock;
    struct weft__tasks inbox;
    struct weft__link *sleepers; /* the latest first: its cache is the warmest */
    struct weft__worker *rester; /* a sleeper that will wake soon to search again */
    unsigned searchers;
    _Atomic int64_t rest; /* how long the next rest lasts */
    int64_t rested_at;
    bool monitor_asleep;
    bool draining, exiting;
    _Atomic unsigned wakers; /* threads that have unlocked, but will still touch the runtime */
    _Atomic uint64_t spawned_outside;

    /* Copies to peek at. */
    WEFT__OWN_LINE _Atomic bool wants_work; /* a worker sleeps, and none searches or rests */
    _Atomic bool has_rester;
    WEFT__OWN_LINE _Atomic size_t inbox_size;
    _Atomic unsigned awake;
};

/* Any thread: hands tasks to whichever worker comes first, and empties the list. */
void weft__idle_inject(weft_runtime *runtime, struct weft__tasks *tasks);
/* The same for one new task. False if the runtime takes no more and `may_refuse` is set. */
bool weft__idle_admit(weft_runtime *runtime, weft_task *task, bool may_refuse);
/* Any thread: hands a task, or with NULL only a wake, to one worker. */
void weft__idle_mail(struct weft__worker *worker, weft_task *task);
/* Any thread: makes sure that a worker searches for work soon, if one sleeps. */
void weft__idle_rouse(weft_runtime *runtime);
/* Any thread: from now on, the workers exit once no task is left. */
void weft__idle_drain(weft_runtime *runtime);
/* Makes the workers exit, whatever is left. */
void weft__idle_exit(weft_runtime *runtime);
/* Returns once no thread is in the middle of a wake. */
void weft__idle_await_wakers(weft_runtime *runtime);
/* Tasks that have been spawned and have not ended. Exact while no worker runs a task. */
uint64_t weft__tasks_alive(weft_runtime *runtime);

/* Puts a worker or a spare on duty. True if the caller must start its thread. */
bool weft__idle_call_up(struct weft__worker *worker);
/* Takes one whose thread could not be started off duty. */
void weft__idle_stand_down(struct weft__worker *worker);
/* For the monitor: if all workers sleep, asks for a wake of the runtime's poller when one stops. */
bool weft__idle_monitor_may_sleep(weft_runtime *runtime);

/* The rest is for a worker at home. */

/* Takes its mail and its share of the inbox. */
void weft__idle_collect(struct weft__worker *worker, struct weft__tasks *tasks);
/* Whether it may search other deques: few do at once. */
bool weft__idle_begin_search(struct weft__worker *worker);
/* It has found work. If `more` is to be had, another worker searches in its place. */
void weft__idle_end_search(struct weft__worker *worker, bool more);

/* Spins briefly for more from other threads, who meanwhile wake nobody. True if some came. */
bool weft__idle_linger(struct weft__worker *worker);

/* Reports a steal that paid off. */
void weft__idle_paid_off(weft_runtime *runtime);
/* Sleeps until there may be work, or until the real time `deadline`. With `rest`, it first leaves
 * the other workers alone for a while. False when it is time to exit. */
bool weft__idle_sleep(struct weft__worker *worker, int64_t deadline, bool rest);

/* For a spare, with an empty deque: waits to be needed again. False when its thread is to end. */
bool weft__idle_lie_dormant(struct weft__worker *spare);

#endif
