#include "sched/run.h"

#include <weft/time.h>

#include "sched/wake.h"
#include "task/pin.h"
#include "task/spawn.h"
#include "wait/then.h"
#include "wait/wait.h"

static struct weft__resume stack_entry(void *pass);

void weft__cannot_park(struct weft__worker *worker, const char *call) {
    weft__misuse(call, worker->then.step ? "it waits after weft_then, whose result must be returned"
                                         : "it waits outside a task");
}

/* Unlocks the deque. NULL means that the worker goes home. */
WEFT__INLINE weft_task *pick_and_unlock(struct weft__worker *worker, bool hand_over) {
    weft_task *next = NULL;
    if (WEFT__LIKELY(weft__peek(&worker->switches) < weft__peek(&worker->next_tick)))
        next = weft__deque_pop(&worker->deque, hand_over);
    weft__begin_turn(worker, next);
    weft__biased_exit(&worker->deque.lock);
    return next;
}

WEFT__INLINE weft_task *pick(struct weft__worker *worker) {
    weft__biased_enter(&worker->deque.lock);
    return pick_and_unlock(worker, worker->woken == 1);
}

/* Leaves a picked task, if any, for home to start, which may have to wait or map a stack. */
static weft_task *via_home(struct weft__worker *worker, weft_task *next) {
    worker->pending = next;
    weft__poke(&worker->current, &worker->home);
    return &worker->home;
}

WEFT__INLINE bool needs_usual_stack(weft_task *task, enum weft__place place) {
    if (place > WEFT__STACKLESS) return false;
    struct weft__extras *extras = weft__task_extras(task);
    return !extras || !extras->stack_class;
}

/* The first step on the new stack: only now may another worker resume the task that was left. */
WEFT__INLINE void arrive(struct weft__worker *worker, weft_task *task) {
    weft_task *left = worker->occupant;
    worker->occupant = task;
    worker->previous = left;
    if (left) weft__store(&left->place, WEFT__ON_STACK, release); /* pairs with weft__place_of */
}

/* Goes on in `next`, on the empty `stack` unless that is NULL. */
WEFT__INLINE struct weft__worker *switch_to(struct weft__worker *worker, weft_task *task,
                                            weft_task *next, struct weft__stack *stack) {
    struct weft__carried carried = {0};
    weft__carry_off(&worker->carrier, &carried);
    void *frames = NULL;
    WEFT__NOTE_FRAMES(task->stack);
    if (stack) {
        worker->stack = stack;
        WEFT__BEFORE_SWITCH(&frames, stack);
        worker = weft__context_start(&task->sp, stack->top, worker, stack_entry);
    } else {
        void *sp = next->sp;
        WEFT__BEFORE_SWITCH(&frames, next->stack);
        worker = weft__context_switch(&task->sp, sp, worker);
    }
    WEFT__AFTER_SWITCH(frames);
    arrive(worker, task);
    weft__poke(&task->place, WEFT__RUNNING);
    weft__carry_on(&worker->carrier, &carried);
    return worker;
}

WEFT__INLINE struct weft__worker *leave(struct weft__worker *worker, weft_task *task,
                                        weft_task *next) {
    if (next == task) return worker;
    struct weft__stack *stack = NULL;
    enum weft__place place = next ? weft__place_of(next) : WEFT__RUNNING;
    if (WEFT__UNLIKELY(place != WEFT__ON_STACK)) {
        if (needs_usual_stack(next, place)) stack = weft__stacks_pop(&worker->stacks);
        if (!stack) next = via_home(worker, next);
    }
    return switch_to(worker, task, next, stack);
}

struct weft__worker *weft__park(struct weft__worker *worker, weft_task *task) {
    return leave(worker, task, pick(worker));
}

WEFT__INLINE struct weft__worker *requeue(struct weft__worker *worker, weft_task *task,
                                          bool after_children) {
    struct weft__deque *deque = &worker->deque;
    task->awaits = NULL;
    weft__biased_enter(&deque->lock);
    bool queued = (!after_children || WEFT__LIKELY(!deque->brood_count) ||
                   weft__deque_release_brood(deque, task)) &&
                  weft__deque_push(deque, task);
    weft_task *next = pick_and_unlock(worker, false);
    if (WEFT__UNLIKELY(!queued)) weft__idle_mail(worker, task);
    return leave(worker, task, next);
}

struct weft__worker *weft__take_turns(struct weft__worker *worker, weft_task *task) {
    return requeue(worker, task, false);
}

struct weft__worker *weft__move_to(struct weft__worker *worker, weft_task *task,
                                   struct weft__worker *target) {
    task->awaits = NULL;
    weft__idle_mail(target, task);
    return weft__park(worker, task);
}

int weft_yield(void) {
    struct weft__worker *worker = weft__task_worker(__func__);
    weft_task *task = weft__peek(&worker->current);
    weft__check_may_park(worker, __func__);
    worker = requeue(worker, task, true);
    return WEFT__UNLIKELY(weft__task_is_alerted(worker, task)) ? weft__wait_error(task, worker->now)
                                                               : 0;
}

void weft__run_from_home(struct weft__worker *worker, struct weft__stack *stack) {
    switch_to(worker, &worker->home, weft__peek(&worker->current), stack);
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

/* The worker on which a task's function or step has returned. */
WEFT__INLINE struct weft__worker *after_body(void) {
    struct weft__worker *worker = weft__this_worker();
    if (WEFT__UNLIKELY(!worker))
        weft__misuse("fork", "a task returned in a forked child, which must exec or exit instead");
    return worker;
}

/* Runs a task that has no stack on `stack`, until it ends or gives the stack back. */
WEFT__INLINE struct weft__worker *run_task(struct weft__worker *worker, weft_task *task,
                                           struct weft__stack *stack) {
    int result;
    if (weft__peek(&task->place) == WEFT__UNSTARTED) {
        weft__tally(&worker->counts.started, 1);
        void *arg = move_in(worker, task, stack);
        /* `cancelling` is ordered by the deque's lock: see weft__scheduler_cancel. */
        if (WEFT__UNLIKELY(weft__peek(&task->life) & WEFT__PINNED ||
                           weft__peek(&worker->runtime->cancelling)))
            prepare_rare_start(worker, task);
        result = ((weft_fn *)task->body)(arg);
    } else {
        if (!weft__then_resume(worker, task, &result)) return worker;
        void *arg = move_in(worker, task, stack);
        result = ((weft_step *)task->body)(arg, result);
    }
    while (WEFT__UNLIKELY((worker = after_body())->then.step)) {
        if (!weft__then_begin(&worker, task, &result)) return worker;
        void *arg = move_in(worker, task, stack);
        result = ((weft_step *)task->body)(arg, result);
    }
    if (WEFT__UNLIKELY(task->group))
        weft__misuse("weft_group_open", "the task returned with a group still open");
    if (WEFT__UNLIKELY(weft__task_extras(task))) {
        weft__task_clean_up(task, result, true);
        worker = weft__this_worker();
    }
    worker->occupant = NULL;
    weft__poke(&worker->current, &worker->home);
    weft__task_end(worker, task, result);
    return worker;
}

/* Runs tasks on one stack for as long as they need one. Returns the task to go on with. */
static WEFT__NOINLINE weft_task *run_tasks(struct weft__worker **at) {
    struct weft__worker *worker = *at;
    struct weft__stack *stack = worker->stack;
    bool usual = stack->pool == &worker->runtime->stacks[0];
    worker->stack = NULL;
    arrive(worker, NULL);
    weft__carrier_enter_stack(&worker->carrier, stack);
    weft_task *next = weft__peek(&worker->current);
    enum weft__place place;
    do {
        worker = run_task(worker, next, stack);
        next = usual ? pick(worker) : NULL;
        place = next ? weft__place_of(next) : WEFT__RUNNING;
    } while (needs_usual_stack(next, place));

    weft__carrier_leave_stack(&worker->carrier);
    if (usual)
        weft__stacks_push(&worker->stacks, stack);
    else
        worker->stack = stack; /* it is still in use, so home gives it back */
    *at = worker;
    return place == WEFT__ON_STACK ? next : via_home(worker, next);
}

WEFT__STACK_ENTRY static struct weft__resume stack_entry(void *pass) {
    WEFT__AFTER_SWITCH(NULL);
    struct weft__worker *worker = pass;
    weft_task *next = run_tasks(&worker);
    WEFT__BEFORE_SWITCH(NULL, next->stack);
    return (struct weft__resume){next->sp, worker};
}
