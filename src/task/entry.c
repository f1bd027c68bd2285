#include "task/entry.h"

#include "base/clock.h"
#include "sched/class.h"
#include "sched/run.h"
#include "task/group.h"
#include "task/join.h"
#include "task/local.h"
#include "task/pin.h"
#include "task/spawn.h"
#include "wait/then.h"
#include "wait/wait.h"

/* Destructors must be able to wait, even in a task that was cancelled. */
static void destroy_locals(weft_task *task) {
    task->deadline = WEFT_FOREVER;
    task->shield = 1;
    weft__locals_destroy(task->extras);
    task->shield = 0;
}

/* Runs what the task left to do at its end. It may wait, unless the task never `ran`. */
static WEFT__NOINLINE void clean_up(weft_task *task, int result, bool ran) {
    struct weft__extras *extras = task->extras;
    if (ran) destroy_locals(task);
    if (extras->at_end) extras->at_end(extras->at_end_arg, result, ran);
    /* A destructor of either kind may set values of the other, and use the original ones. */
    while (extras->locals || extras->inherited || extras->original) {
        if (ran) destroy_locals(task);
        struct weft__inherited **next = extras->inherited ? &extras->inherited : &extras->original;
        struct weft__inherited *values = *next;
        *next = NULL;
        weft__inherited_release(values);
    }
    if (extras->pinned_to) weft__fetch_sub(&extras->pinned_to->remote.pinned_count, 1);
}

/* A lock knows its holder by address, so the record is never used again. */
static WEFT__COLD void abandon_locks(weft_task *task) {
    weft__log(WEFT_LOG_ERROR, "%s ended while it held a lock, which stays locked",
              weft__task_label(task).text);
    weft_task_retain(task);
}

/* Virtual time often stands still between two failures, but it has only one worker. */
static WEFT__NOINLINE void note_failure(struct weft__worker *worker, weft_task *task) {
    bool is_virtual = worker->runtime->config.virtual_time;
    task->failed_at = is_virtual ? (int64_t)weft__peek(&worker->counts.ended) : weft__clock();
}

/* Publishes the result, claims those who wait for it, and drops the task's own reference. */
WEFT__INLINE void end_task(struct weft__worker *worker, weft_task *task, int result,
                           struct weft__tasks *woken) {
    /* Release: pairs with weft__tasks_alive. */
    weft__store(&worker->counts.ended, weft__peek(&worker->counts.ended) + 1, release);
    task->result = result;
    if (WEFT__UNLIKELY(result < 0)) note_failure(worker, task);
    uint32_t life = weft__spin_lock(&task->life) | WEFT__DONE;
    if (task->waiters) weft__tell_watchers(task, woken);

    bool in_group = life & WEFT__HAS_EXTRAS && task->extras->parent;
    if (WEFT__UNLIKELY(in_group || (result < 0 && life & WEFT__DETACHED))) {
        weft__spin_unlock_as(&task->life, life);
        if (in_group)
            weft__group_child_ended(task, life, woken);
        else
            weft__task_log_failure(task);
        life = weft__spin_lock(&task->life);
    }
    weft__task_drop_reference(task, life);
}

void weft__end_unrun(struct weft__worker *worker, weft_task *task) {
    struct weft__tasks woken = {0};
    if (weft__task_extras(task)) clean_up(task, -ENOMEM, false);
    end_task(worker, task, -ENOMEM, &woken);
    weft__wake_all(&woken);
}

/* Returns the argument for the task's function. */
WEFT__INLINE void *move_in(struct weft__worker *worker, weft_task *task,
                           struct weft__stack *stack) {
    weft__carrier_reset(&worker->carrier);
    worker->occupant = task;
    task->shield = 0;
    task->arms = 0;
    task->deadline = WEFT_FOREVER;
    task->stack = stack;
    task->group = NULL;
    weft__poke(&task->place, WEFT__RUNNING);
    struct weft__extras *extras = weft__task_extras(task);
    return extras ? extras->arg : task->arg;
}

static WEFT__NOINLINE void prepare_rare_start(struct weft__worker *worker, weft_task *task) {
    if (weft__peek(&worker->runtime->cancelling)) weft__cancel_unless_in_group(task, NULL);
    if (weft__peek(&task->life) & WEFT__PINNED) weft__pin(worker, task);
}

/* Calls the step that follows a wait, which gave `result`. */
WEFT__INLINE int run_step(struct weft__worker *worker, weft_task *task, struct weft__stack *stack,
                          int result) {
    void *arg = move_in(worker, task, stack);
    if (WEFT__UNLIKELY(!weft__worker_has_budget(worker) || weft__belongs_elsewhere(worker, task)))
        worker = weft__give_way(worker, task);
    weft__lower(worker);
    return ((weft_step *)task->body)(arg, result);
}

/* The worker on which a task's function or step has returned. */
WEFT__INLINE struct weft__worker *after_body(void) {
    struct weft__worker *worker = weft__this_worker();
    if (WEFT__UNLIKELY(!worker))
        weft__misuse("fork", "a task returned in a forked child, which must exec or exit instead");
    return worker;
}

/* Runs a task that has no stack on `stack`, until it ends or gives the stack back. Those that its
 * end has claimed go to `woken`. */
WEFT__INLINE struct weft__worker *run_task(struct weft__worker *worker, weft_task *task,
                                           struct weft__stack *stack, struct weft__tasks *woken) {
    int result;
    if (weft__peek(&task->place) == WEFT__UNSTARTED) {
        weft__tally(&worker->counts.started, 1);
        weft__change_traits(task, WEFT__NEW, 0);
        worker->running = (struct weft__running){.lineage.tree = task->tree};
        void *arg = move_in(worker, task, stack);
        /* `cancelling` is ordered by the run queue's lock: see weft__scheduler_cancel. */
        if (WEFT__UNLIKELY(weft__peek(&task->life) & WEFT__PINNED ||
                           weft__peek(&worker->runtime->cancelling)))
            prepare_rare_start(worker, task);
        result = ((weft_fn *)task->body)(arg);
    } else {
        if (!weft__then_resume(worker, task, &result)) return worker;
        result = run_step(worker, task, stack, result);
    }
    while (WEFT__UNLIKELY((worker = after_body())->then.step)) {
        if (!weft__then_begin(worker, task, &result)) return worker;
        result = run_step(worker, task, stack, result);
    }
    if (WEFT__UNLIKELY(task->group))
        weft__misuse("weft_group_open", "the task returned with a group still open");
    if (WEFT__UNLIKELY(weft__task_extras(task))) {
        clean_up(task, result, true);
        worker = weft__this_worker();
    }
    if (WEFT__UNLIKELY(worker->running.locks)) abandon_locks(task);
    worker->occupant = NULL;
    weft__poke(&worker->current, &worker->home);
    end_task(worker, task, result, woken);
    return worker;
}

/* Wakes those, and begins the next turn. `family` is the one that the last task came from. */
WEFT__INLINE weft_task *wake_and_pick(struct weft__worker *worker, struct weft__tasks *woken,
                                      uint64_t family) {
    weft_task *joiner = NULL;
    if (woken->count == 1 && weft__is_plain_wake(worker, woken->first) &&
        weft__place_of(woken->first) == WEFT__ON_STACK) {
        joiner = woken->first;
        weft__trace(worker, WEFT__TRACE_WAKE, joiner);
    } else {
        weft__wake_all(woken);
    }
    weft__run_queue_lock(&worker->queue);
    if (joiner) weft__run_queue_push_joiner(&worker->queue, joiner, family);
    return weft__pick_and_unlock(worker);
}

/* Runs tasks on one stack for as long as they need one. Returns the task to go on with. */
static WEFT__NOINLINE weft_task *run_tasks(struct weft__worker **at) {
    struct weft__worker *worker = *at;
    struct weft__stack *stack = worker->stack;
    bool usual = stack->pool == &worker->runtime->stacks[0];
    worker->stack = NULL;
    weft__arrive(worker, NULL);
    weft__carrier_enter_stack(&worker->carrier, stack);
    weft_task *next = weft__peek(&worker->current);
    enum weft__place place;
    do {
        struct weft__tasks woken;
        woken.count = 0;
        uint64_t family = weft__peek(&next->place) == WEFT__UNSTARTED ? next->family : 0;
        worker = run_task(worker, next, stack, &woken);
        if (WEFT__UNLIKELY(!usual)) weft__wake_all(&woken);
        next = WEFT__LIKELY(usual) ? wake_and_pick(worker, &woken, family) : NULL;
        place = next ? weft__place_of(next) : WEFT__RUNNING;
    } while (weft__needs_usual_stack(next, place));

    weft__carrier_leave_stack(&worker->carrier);
    if (usual)
        weft__stacks_push(&worker->stacks, stack);
    else
        worker->stack = stack; /* it is still in use, so home gives it back */
    *at = worker;
    return place == WEFT__ON_STACK ? next : weft__via_home(worker, next);
}

WEFT__STACK_ENTRY struct weft__resume weft__stack_entry(void *pass) {
    WEFT__AFTER_SWITCH(NULL);
    struct weft__worker *worker = pass;
    weft_task *next = run_tasks(&worker);
    WEFT__BEFORE_SWITCH(NULL, next->stack);
    return (struct weft__resume){next->sp, worker};
}
