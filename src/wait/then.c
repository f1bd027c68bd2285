/* weft_then only leaves a note with the worker, since scopes are still to be restored on the way
 * out of the task's function. The wait begins once that has returned. Its op then moves into the
 * task's record; for a select, that op has no type and points to the caller's array. */
#include "wait/then.h"

#include <limits.h>
#include <string.h>

#include "sched/class.h"
#include "sched/run.h"
#include "wait/steps.h"

/* What weft_then returns: a failure, should a caller look, but no errno. */
enum { GO_ON = INT_MIN + 1 };

static bool is_in_stack(const weft_task *task, const void *address) {
    uintptr_t base = (uintptr_t)task->stack->base;
    return (uintptr_t)address - base < (uintptr_t)task->stack->top - base;
}

static bool points_into_stack(const weft_task *task, const struct weft__op *op) {
    return is_in_stack(task, op->object) ||
           (!(op->type && op->type->due) && is_in_stack(task, op->data));
}

static int leave_note(struct weft__worker *worker, const char *call, const struct weft__op *op,
                      weft_step *next, void *arg) {
    weft_task *task = weft__peek(&worker->current);
    weft__check_may_park(worker, call);
    if (!next) weft__misuse(call, "the next step is NULL");
    if (task->group) weft__misuse(call, "a group is still open");
    if (is_in_stack(task, arg) || points_into_stack(task, op))
        weft__misuse(call, "its argument or its op points into the stack that it gives back");
    struct weft__then *then = &worker->then;
    then->step = next;
    then->arg = arg;
    memcpy(&then->op, op, sizeof *op);
    then->deadline = task->deadline;
    then->shield = task->shield;
    then->budget = weft__peek(&worker->budget);
    weft__poke(&worker->budget, 0);
    return GO_ON;
}

int weft_then(weft_op op, weft_step *next, void *arg) {
    struct weft__worker *worker = weft__task_worker(__func__);
    if (weft__hold_ops(&op, 1, __func__) & WEFT__SOME_LOCKING) worker = weft__raise(worker);
    return leave_note(worker, __func__, (struct weft__op *)&op, next, arg);
}

int weft_then_select(weft_op ops[], size_t count, weft_step *next, void *arg) {
    if (count > INT_MAX) count = 0;
    struct weft__worker *worker = weft__task_worker(__func__);
    weft_task *task = weft__peek(&worker->current);
    if (weft__hold_ops(ops, count, __func__) & WEFT__SOME_LOCKING) worker = weft__raise(worker);
    for (size_t i = 0; i < count; i++)
        if (points_into_stack(task, (struct weft__op *)&ops[i]))
            weft__misuse(__func__, "an op points into the stack that it gives back");
    return leave_note(worker, __func__, &(struct weft__op){.object = ops, .number = (int64_t)count},
                      next, arg);
}

static struct weft__wait wait_of(weft_task *task) {
    struct weft__op *op = &task->op;
    struct weft__wait wait = {.task = task, .ops = op, .count = 1, .deadline = WEFT_FOREVER};
    if (!op->type) {
        wait.ops = op->object;
        wait.count = (int)op->number;
    }
    if (op->scoped) {
        assert(task->extras);
        wait.deadline = task->extras->deadline;
        wait.shield = task->extras->shield;
        wait.timer = &task->extras->timer;
    }
    return wait;
}

static bool carry_on(struct weft__worker *worker, struct weft__wait *wait, int outcome,
                     int *result) {
    weft_task *task = wait->task;
    while (outcome == WEFT__PENDING) {
        if (weft__wait_suspend(wait, worker)) {
            weft__poke(&worker->current, &worker->home);
            weft__store(&task->place, WEFT__STACKLESS, release); /* pairs with weft__place_of */
            return false;
        }
        outcome = weft__wait_settle(wait, worker);
    }
    *result = outcome >= 0 && task->op.type ? task->op.result : outcome;
    weft__release_ops(wait->ops, (size_t)wait->count);
    return true;
}

static bool needs_extras(const struct weft__then *then) {
    if (then->deadline != WEFT_FOREVER || then->shield) return true;
    if (then->op.type) return then->op.type->due != NULL;
    weft_op *ops = then->op.object;
    for (int64_t i = 0; i < then->op.number; i++)
        if (((struct weft__op *)&ops[i])->type->due) return true;
    return false;
}

/* Its later children must start after those. */
static bool has_unstarted_children(struct weft__worker *worker, weft_task *task) {
    if (!worker->running.lineage.family) return false;
    weft__run_queue_lock(&worker->queue);
    bool has = weft__run_queue_has_children(&worker->queue, &worker->running.lineage, task);
    weft__run_queue_unlock(&worker->queue);
    return has;
}

bool weft__then_begin(struct weft__worker *worker, weft_task *task, int *result) {
    struct weft__then then;
    memcpy(&then, &worker->then, sizeof then);
    worker->then.step = NULL;
    if (*result != GO_ON) weft__misuse("weft_then", "the task did not return its result");
    weft__poke(&worker->budget, then.budget - 1);
    weft__look_at_clock(worker, then.deadline);

    bool needy = needs_extras(&then);
    bool carries = worker->running.locks || has_unstarted_children(worker, task);
    struct weft__extras *extras =
        needy || carries ? weft__task_need_extras(task) : weft__task_extras(task);
    weft__leave_tree(worker);
    if (extras) extras->running = worker->running;
    task->body = (void (*)(void))then.step;
    *(extras ? &extras->arg : &task->arg) = then.arg;
    bool scoped = needy && extras;
    if (scoped) {
        extras->deadline = then.deadline;
        extras->shield = then.shield;
    }

    worker->occupant = NULL;
    weft__poke(&task->place, WEFT__BETWEEN_STEPS);
    memcpy(&task->op, &then.op, sizeof then.op);
    task->op.scoped = scoped;
    struct weft__wait wait = wait_of(task);
    if (!wait.count || ((needy || carries) && !extras))
        return carry_on(worker, &wait, wait.count ? -ENOMEM : -EINVAL, result);
    weft__wait_open(&wait);
    return carry_on(worker, &wait, weft__wait_attempt(&wait, worker), result);
}

bool weft__then_resume(struct weft__worker *worker, weft_task *task, int *result) {
    weft__poke(&task->place, WEFT__BETWEEN_STEPS);
    bool has_extras = weft__peek(&task->life) & WEFT__HAS_EXTRAS;
    worker->running = has_extras ? task->extras->running : (struct weft__running){0};
    struct weft__wait wait = wait_of(task);
    wait.sleeper = -1;
    for (int i = 0; i < wait.count; i++)
        if (weft__wait_op(&wait, i)->type->due) weft__wait_note_sleeper(&wait, i);
    return carry_on(worker, &wait, weft__wait_settle(&wait, worker), result);
}
