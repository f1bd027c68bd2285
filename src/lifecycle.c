#include "lifecycle.h"

#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "blocking/blocking.h"
#include "sched/idle.h"
#include "sched/loop.h"
#include "sched/monitor.h"
#include "sched/run.h"
#include "sched/sleep.h"
#include "sched/stop.h"
#include "sched/supply.h"
#include "task/entry.h"
#include "task/records.h"
#include "task/spawn.h"
#include "wait/latch.h"
#include "wait/steps.h"

static bool init_crew(struct weft__crew *crew, unsigned slots, unsigned members) {
    crew->members = calloc(members, sizeof(void *));
    return crew->members && weft__set_init(&crew->sleepers, slots) &&
           weft__set_init(&crew->offers, slots) && weft__set_init(&crew->stuck, slots);
}

static void destroy_crew(struct weft__crew *crew) {
    free(crew->members);
    weft__set_destroy(&crew->sleepers);
    weft__set_destroy(&crew->offers);
    weft__set_destroy(&crew->stuck);
}

static void free_workers(weft_runtime *runtime) {
    for (unsigned i = 0; i < weft__slot_count(runtime); i++) {
        weft__give_caches_back(runtime->workers[i]);
        weft__worker_free(runtime->workers[i]);
    }
    weft__poke(&runtime->slot_count, 0);
    free(runtime->workers);
    runtime->workers = NULL;
    destroy_crew(&runtime->foreground);
    destroy_crew(&runtime->background);
    for (size_t i = 0; i < WEFT__STACK_CLASSES; i++) weft__pool_destroy(&runtime->stacks[i]);
    for (size_t i = 0; i < WEFT__BUFFER_CLASSES; i++) weft__pool_destroy(&runtime->buffers[i]);
}

/* The one worker has no ready task, so each that has started is in a wait. Its ops stay until the
 * worker runs it, so this also sees one that another thread is in the middle of waking. */
static void note_if_it_may_wake(weft_task *task, void *any_may_wake) {
    bool *found = any_may_wake;
    enum weft__place place = weft__place_of(task);
    if (place != WEFT__ON_STACK && place != WEFT__STACKLESS) return;
    size_t count;
    struct weft__op *ops = weft__parked_ops(task, place, &count);
    for (size_t i = 0; i < count && !*found; i++) {
        struct weft__op *op = weft__op_at(ops, i);
        *found = op->type->may_wake && op->type->may_wake(op);
    }
}

static bool end_deadlock(weft_runtime *runtime) {
    bool any_may_wake = false;
    weft__each_task(runtime, note_if_it_may_wake, &any_may_wake);
    if (any_may_wake || !weft__all_tasks_wait(runtime)) return false;
    if (!runtime->deadlocked) {
        weft__log(WEFT_LOG_ERROR, "deadlock: every task waits, and nothing can wake any of them");
        if (runtime->observer.deadlock) runtime->observer.deadlock(runtime);
    }
    runtime->deadlocked = true;
    if (weft__peek(&runtime->cancelling)) {
        weft__exit_now(runtime); /* cancelling did not help, so they are left where they stand */
        return false;
    }
    weft__scheduler_drain(runtime);
    weft__scheduler_cancel(runtime);
    return true;
}

static void tell_of_exit(weft_runtime *runtime) {
    weft__latch_set(&runtime->ended);
}

static const struct weft__upcalls upcalls = {.stack_entry = weft__stack_entry,
                                             .end_unrun = weft__end_unrun,
                                             .end_deadlock = end_deadlock,
                                             .exited = tell_of_exit};

static bool make_workers(weft_runtime *runtime) {
    unsigned count = runtime->worker_count;
    unsigned background = WEFT__BACKGROUND_THREADS_PER_WORKER * count;
    unsigned helpers = WEFT__MOST_SPARES + WEFT__STAND_INS_PER_WORKER * count + background;
    unsigned slots = runtime->slot_capacity = count + (runtime->has_helpers ? helpers : 0);
    runtime->workers = calloc(slots, sizeof(void *));
    if (!runtime->workers || !init_crew(&runtime->foreground, slots, count) ||
        !init_crew(&runtime->background, slots, background))
        return false;
    for (unsigned i = 0; i < count; i++) {
        struct weft__worker *worker = weft__worker_new(runtime, i, WEFT__FIXED);
        if (!worker) return false;
        runtime->workers[i] = runtime->foreground.members[i] = worker;
        weft__poke(&runtime->slot_count, i + 1);
        if (!weft__add_depots(worker)) return false;
    }
    weft__poke(&runtime->foreground.count, count);
    return true;
}

weft_runtime *weft__scheduler_new(const weft_config *config, bool with_helpers) {
    weft_runtime *runtime = aligned_alloc(_Alignof(weft_runtime), sizeof *runtime);
    if (!runtime) return NULL;
    memset(runtime, 0, sizeof *runtime);
    runtime->config = *config;
    runtime->worker_count = config->workers;
    runtime->has_helpers = with_helpers;
    runtime->upcalls = &upcalls;
    runtime->can_bias = weft__fence_all_threads_works();
    pthread_sigmask(SIG_BLOCK, NULL, &runtime->signal_mask);
    sigdelset(&runtime->signal_mask, SIGSEGV);
    pthread_mutex_init(&runtime->joining, NULL);
    pthread_mutex_init(&runtime->hiring, NULL);
    weft__supply_init(runtime);

    if (make_workers(runtime)) runtime->blocking = weft__blocking_new();
    if (runtime->blocking) return runtime;
    weft__records_orphan(runtime, free_workers);
    return NULL;
}

int weft__scheduler_start(weft_runtime *runtime, bool with_caller) {
    struct weft__worker *first = runtime->workers[0];
    if (with_caller) {
        first->thread = pthread_self();
        weft__call_up(first);
    }
    int error = 0;
    for (unsigned i = with_caller; !error && i < runtime->worker_count; i++)
        error = weft__worker_start(runtime->workers[i]);
    if (!error) error = weft__thread_start(&runtime->monitor, true, weft__monitor_thread, runtime);
    runtime->has_monitor = !error;
    if (error && with_caller) weft__stand_down(first);
    return error;
}

void weft__scheduler_drain(weft_runtime *runtime) {
    weft__latch_set(&runtime->draining);
    weft__exit_when_done(runtime);
}

void weft__scheduler_cancel(weft_runtime *runtime) {
    if (weft__swap(&runtime->cancelling, true)) return;
    /* A task that is picked after its run queue was locked here sees the flag as it starts. One
     * that was picked before is visible to the walk. */
    for (unsigned i = 0; i < weft__slot_count(runtime); i++) {
        struct weft__biased_lock *lock = weft__run_queue_lock_of(&runtime->workers[i]->queue);
        if (runtime->workers[i] == weft__this_worker()) continue;
        weft__biased_visit(lock);
        weft__biased_depart(lock);
    }
    weft__each_task(runtime, weft__cancel_unless_in_group, NULL);
}

void weft__scheduler_join(weft_runtime *runtime) {
    pthread_mutex_lock(&runtime->joining);
    for (unsigned i = 0; i < runtime->worker_count; i++) weft__worker_join(runtime->workers[i]);
    if (runtime->has_monitor) {
        weft__store(&runtime->monitor_exits, true, seq_cst);
        runtime->poller->calls->wake(runtime->poller);
        pthread_join(runtime->monitor, NULL);
        runtime->has_monitor = false;
    }
    weft__idle_await_wakers(runtime);
    pthread_mutex_unlock(&runtime->joining);
}

/* Tasks that a deadlock left standing are listed in their primitives, so their stacks stay. */
static void abandon(weft_runtime *runtime) {
    static _Atomic(weft_runtime *) abandoned; /* so that leak checkers see that it is meant */
    runtime->next_abandoned = weft__swap(&abandoned, runtime);
}

void weft__scheduler_free(weft_runtime *runtime) {
    weft__blocking_free(runtime->blocking);
    if (weft__tasks_alive(runtime))
        abandon(runtime);
    else
        weft__records_orphan(runtime, free_workers);
}
