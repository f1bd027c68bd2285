/* The life of a scheduler, from its first worker to its last handle. */
#include "sched/scheduler.h"

#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "blocking/blocking.h"
#include "sched/monitor.h"
#include "sched/supply.h"
#include "task/spawn.h"

enum { ORPHANED = 1 << 1, UNJOINED_SHOWN = 10 };

static void free_workers(weft_runtime *runtime) {
    for (unsigned i = 0; i < weft__slot_count(runtime); i++) {
        weft__give_caches_back(runtime->workers[i]);
        weft__worker_free(runtime->workers[i]);
    }
    weft__poke(&runtime->slot_count, 0);
    free(runtime->workers);
    runtime->workers = NULL;
    for (size_t i = 0; i < WEFT__STACK_CLASSES; i++) weft__pool_destroy(&runtime->stacks[i]);
    for (size_t i = 0; i < WEFT__BUFFER_CLASSES; i++) weft__pool_destroy(&runtime->buffers[i]);
}

static void free_records(weft_runtime *runtime) {
    weft__pool_destroy(&runtime->records);
    weft__pool_destroy(&runtime->extras);
    weft__heap_destroy(&runtime->heap);
    pthread_mutex_destroy(&runtime->joining);
    free(runtime);
}

weft_runtime *weft__scheduler_new(const weft_config *config, bool with_spares) {
    weft_runtime *runtime = aligned_alloc(_Alignof(weft_runtime), sizeof *runtime);
    if (!runtime) return NULL;
    memset(runtime, 0, sizeof *runtime);
    runtime->config = *config;
    runtime->worker_count = config->workers;
    runtime->most_spares = with_spares ? WEFT__MOST_SPARES : 0;
    runtime->can_bias = weft__fence_all_threads_works();
    pthread_sigmask(SIG_BLOCK, NULL, &runtime->signal_mask);
    sigdelset(&runtime->signal_mask, SIGSEGV);
    pthread_mutex_init(&runtime->joining, NULL);
    weft__supply_init(runtime);

    runtime->workers = calloc(runtime->worker_count + runtime->most_spares, sizeof(void *));
    for (unsigned i = 0; runtime->workers && i < runtime->worker_count; i++) {
        if (!(runtime->workers[i] = weft__worker_new(runtime, i))) break;
        weft__poke(&runtime->slot_count, i + 1);
    }
    if (weft__slot_count(runtime) == runtime->worker_count &&
        (runtime->blocking = weft__blocking_new()))
        return runtime;
    free_workers(runtime);
    free_records(runtime);
    return NULL;
}

int weft__scheduler_start(weft_runtime *runtime, bool with_caller) {
    struct weft__worker *first = runtime->workers[0];
    if (with_caller) {
        first->thread = pthread_self();
        weft__idle_call_up(first);
    }
    int error = 0;
    for (unsigned i = with_caller; !error && i < runtime->worker_count; i++)
        error = weft__worker_start(runtime->workers[i]);
    if (!error) error = weft__thread_start(&runtime->monitor, true, weft__monitor_thread, runtime);
    runtime->has_monitor = !error;
    if (error && with_caller) weft__idle_stand_down(first);
    return error;
}

struct visit {
    void (*visit)(weft_task *task, void *arg);
    void *arg;
};

static void visit_if_alive(void *record, void *arg) {
    const struct visit *visit = arg;
    if (!weft__task_try_retain(record)) return;
    visit->visit(record, visit->arg);
    weft_task_release(record);
}

void weft__each_task(weft_runtime *runtime, void (*visit)(weft_task *task, void *arg), void *arg) {
    weft__records_walk(&runtime->records, visit_if_alive, &(struct visit){visit, arg});
}

void weft__scheduler_drain(weft_runtime *runtime) {
    weft__latch_set(&runtime->draining);
    weft__idle_drain(runtime);
}

void weft__scheduler_cancel(weft_runtime *runtime) {
    if (weft__swap(&runtime->cancelling, true)) return;
    /* A task that is picked after its deque was locked here sees the flag as it starts. One that
     * was picked before is visible to the walk. */
    for (unsigned i = 0; i < weft__slot_count(runtime); i++) {
        struct weft__biased_lock *lock = &runtime->workers[i]->deque.lock;
        if (runtime->workers[i] == weft__this_worker()) continue;
        weft__biased_visit(lock);
        weft__biased_depart(lock);
    }
    weft__each_task(runtime, weft__cancel_unless_in_group, NULL);
}

bool weft__scheduler_end_deadlock(weft_runtime *runtime) {
    /* A task is counted and put in the inbox in one step, under this lock. */
    weft__spin_lock(&runtime->idle.lock);
    bool deadlocked = weft__tasks_alive(runtime) && !runtime->idle.inbox.count;
    weft__spin_unlock(&runtime->idle.lock);
    if (!deadlocked) return false;

    if (!runtime->deadlocked) {
        weft__log(WEFT_LOG_ERROR, "deadlock: every task waits, and nothing can wake any of them");
        if (runtime->observer.deadlock) runtime->observer.deadlock(runtime);
    }
    runtime->deadlocked = true;
    if (weft__peek(&runtime->cancelling)) {
        weft__idle_exit(runtime); /* cancelling did not help, so they are left where they stand */
        return false;
    }
    weft__scheduler_drain(runtime);
    weft__scheduler_cancel(runtime);
    return true;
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

static void note_if_still_out(void *record, void *arg) {
    weft_task *task = record;
    size_t *count = arg;
    uint32_t life = weft__load(&task->life, acquire); /* pairs with weft__task_end */
    weft__runtime_of(task)->records_out += life != 0;
    if (!(life & WEFT__JOINABLE) || !(life & WEFT__DONE) || ++*count > UNJOINED_SHOWN) return;
    weft__log(WEFT_LOG_ERROR,
              "%s was never joined or detached (weft_join, weft_detach); it gave %d",
              weft__task_label(task).text, task->result);
}

/* Tasks that a deadlock left standing are listed in their primitives, so their stacks stay. */
static void abandon(weft_runtime *runtime) {
    static _Atomic(weft_runtime *) abandoned; /* so that leak checkers see that it is meant */
    runtime->next_abandoned = weft__swap(&abandoned, runtime);
}

void weft__scheduler_free(weft_runtime *runtime) {
    weft__blocking_free(runtime->blocking);
    if (weft__tasks_alive(runtime)) {
        abandon(runtime);
        return;
    }
    free_workers(runtime);
    /* While this is held, no other thread frees a record. */
    weft__spin_lock(&runtime->orphaned);
    size_t unjoined = 0;
    weft__records_walk(&runtime->records, note_if_still_out, &unjoined);
    if (unjoined > UNJOINED_SHOWN)
        weft__log(WEFT_LOG_ERROR, "%zu more tasks were never joined or detached",
                  unjoined - UNJOINED_SHOWN);
    size_t out = runtime->records_out;
    weft__spin_unlock_as(&runtime->orphaned, ORPHANED);
    if (!out) free_records(runtime);
}

void weft__scheduler_take_back(weft_task *task, uint32_t life) {
    weft_runtime *runtime = weft__runtime_of(task);
    uint32_t state = weft__spin_lock(&runtime->orphaned);
    weft__poke(&task->life, 0);
    bool needs_trim = false;
    if (life & WEFT__HAS_EXTRAS) {
        free(task->extras->name);
        needs_trim = weft__record_give_shared(task->extras);
    }
    needs_trim |= weft__record_give_shared(task);
    bool was_last = state & ORPHANED && --runtime->records_out == 0;
    if (needs_trim && !(state & ORPHANED)) weft__idle_rouse(runtime);
    weft__spin_unlock_as(&runtime->orphaned, state);
    if (was_last) free_records(runtime);
}
