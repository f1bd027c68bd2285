/* A wait for many tasks is one select with an op on each. Those ops share a tally, and an ending
 * task claims the waiter only if its end decides the wait. So n tasks cost one wake, not n. */
#include "task/join.h"

#include <limits.h>
#include <stdlib.h>
#include <weft/group.h>

#include "wait/wait.h"

enum { OPS_ON_STACK = 16 };

struct tally {
    weft_until until;
    _Atomic size_t running;
};

static bool is_decisive(weft_until until, int result) {
    return until == WEFT_FIRST_COMPLETED || (until == WEFT_FIRST_FAILED && result < 0) ||
           (until == WEFT_FIRST_SUCCEEDED && result >= 0);
}

/* An op's `result` is 1 until its task's end is in the tally, and then 0 if that decided. */
static bool ends_wait(struct weft__op *op) {
    weft_task *task = op->object;
    struct tally *tally = op->data;
    if (!tally) return true;
    if (op->result == 1) {
        bool last = weft__fetch_sub(&tally->running, 1) == 1;
        op->result = last || is_decisive(tally->until, task->result) ? 0 : -EAGAIN;
    }
    return op->result == 0;
}

static int result_of(struct weft__op *op) {
    return op->data ? 0 : weft_task_result(op->object);
}

static bool try_done(struct weft__op *op) {
    if (!weft_task_done(op->object) || !ends_wait(op)) return false;
    op->result = result_of(op);
    return true;
}

static bool enlist(struct weft__op *op) {
    weft_task *task = op->object;
    if (!task) return false;
    uint32_t life = weft__spin_lock(&task->life);
    if (!(life & WEFT__DONE)) weft__waiters_add(&task->waiters, op);
    weft__spin_unlock_as(&task->life, life);
    return !(life & WEFT__DONE) || !ends_wait(op);
}

static void withdraw(struct weft__op *op) {
    weft_task *task = op->object;
    weft__waiters_withdraw(&task->life, &task->waiters, op);
}

static const struct weft__op_type done_op = {"weft_op_done", try_done, enlist, withdraw,
                                             .joins = true};
static const struct weft__op_type join_op = {"weft_join", try_done, enlist, withdraw,
                                             .joins = true};
static const struct weft__op_type wait_op = {"weft_wait", try_done, enlist, withdraw,
                                             .joins = true};
static const struct weft__op_type gather_op = {"weft_gather", try_done, enlist, withdraw,
                                               .joins = true};

void weft__tell_watchers(weft_task *task, struct weft__tasks *woken) {
    while (task->waiters) {
        struct weft__op *op = weft__op_of(task->waiters);
        if (ends_wait(op) && weft__task_claim(weft__op_task(op))) {
            weft__list_remove(&task->waiters, &op->link);
            weft__op_finish(op, op->data ? 0 : task->result, woken);
        } else {
            weft__waiters_drop(&task->waiters, op);
        }
    }
}

weft_op weft_op_done(weft_task *task) {
    return weft__op_new(&done_op, task, NULL);
}

int weft__await_end(weft_task *task, bool shielded) {
    if (shielded) {
        weft__wait_shielded(&join_op, task, NULL);
        return 0;
    }
    int error = weft__wait_begin(join_op.call, 1);
    if (!error) error = weft__wait_parked(&join_op, task, NULL);
    return weft_task_done(task) ? 0 : error;
}

/* The index of the first task that has decided the wait already, or of the last if all have ended.
 * Otherwise -EAGAIN, or -EINVAL if there is no task. */
static ssize_t find_decider(weft_task *const tasks[], size_t count, weft_until until) {
    bool any_runs = false;
    ssize_t last = -EINVAL;
    for (size_t i = 0; i < count; i++) {
        if (!tasks[i]) continue;
        last = (ssize_t)i;
        if (!weft_task_done(tasks[i]))
            any_runs = true;
        else if (is_decisive(until, tasks[i]->result))
            return last;
    }
    return any_runs ? -EAGAIN : last;
}

/* Returns the index of the task that ended the wait. */
static ssize_t watch(const struct weft__op_type *type, weft_task *const tasks[], size_t count,
                     weft_until until) {
    ssize_t decider = find_decider(tasks, count, until);
    /* weft_wait must tell which task ended first, and only enlisting shows that. */
    if (decider == -EAGAIN && type == &gather_op) {
        weft__join_directly();
        decider = find_decider(tasks, count, until);
    }
    if (decider != -EAGAIN) return decider;

    weft_op few[OPS_ON_STACK];
    weft_op *ops = count <= OPS_ON_STACK ? few : count <= INT_MAX ? malloc(count * sizeof *ops) : 0;
    if (!ops) return -ENOMEM;
    struct tally tally = {.until = until};
    size_t watched = 0;
    for (size_t i = 0; i < count; i++) {
        if (!tasks[i]) continue;
        ops[watched] = weft__op_new(type, tasks[i], &tally);
        ops[watched++].result = 1;
    }
    weft__poke(&tally.running, watched);
    ssize_t index = weft__wait_any(ops, watched, type->call);
    if (ops != few) free(ops);
    for (ssize_t i = 0; i <= index; i++) index += !tasks[i];
    return index;
}

ssize_t weft_wait(weft_task *const tasks[], size_t count, weft_until until) {
    int error = weft__wait_begin(__func__, 1);
    if (error) return error;
    if ((unsigned)until > WEFT_FIRST_SUCCEEDED) return -EINVAL;
    return watch(&wait_op, tasks, count, until);
}

/* Without memory to watch them all, a failure is seen only once the tasks before it have ended. */
static ssize_t watch_in_turn(weft_task *const tasks[], size_t count, weft_until until) {
    for (size_t i = 0; i < count; i++) {
        if (!tasks[i]) continue;
        int error = weft__await_end(tasks[i], false);
        if (error) return error;
        if (is_decisive(until, tasks[i]->result)) return (ssize_t)i;
    }
    return -EINVAL;
}

/* Others than `first` may have failed unwatched, as while they ran directly. */
static int earliest_failure(weft_task *const tasks[], size_t count, const weft_task *first) {
    for (size_t i = 0; i < count; i++)
        if (tasks[i] && weft_task_done(tasks[i]) && tasks[i]->result < 0 &&
            tasks[i]->failed_at < first->failed_at)
            first = tasks[i];
    return first->result;
}

int weft_gather(weft_task *const tasks[], size_t count, int results[], unsigned flags) {
    if (flags & ~(unsigned)WEFT_KEEP_GOING) weft__misuse(__func__, "a flag is unknown");
    int failure = 0;
    for (size_t i = 0; i < count; i++) {
        if (tasks[i])
            weft__task_check_joinable(tasks[i], __func__);
        else
            failure = -ENOMEM;
    }

    /* Why the tasks are cut short: 0, a task's failure, or the caller's own cancel or deadline. */
    int cut = flags & WEFT_KEEP_GOING ? 0 : failure;
    bool own_reason = false;
    for (weft_until until = WEFT_FIRST_FAILED; !cut; until = WEFT_ALL_COMPLETED) {
        ssize_t index = watch(&gather_op, tasks, count, until);
        if (index == -ENOMEM) index = watch_in_turn(tasks, count, until);
        own_reason = index == -ECANCELED || index == -ETIMEDOUT;
        if (own_reason) cut = (int)index;
        if (index < 0 || until == WEFT_ALL_COMPLETED || tasks[index]->result >= 0) break;
        if (!failure) failure = earliest_failure(tasks, count, tasks[index]);
        if (!(flags & WEFT_KEEP_GOING)) cut = failure;
    }

    for (size_t i = 0; cut && i < count; i++) weft_cancel(tasks[i]);
    int reason = 0;
    for (size_t i = 0; i < count; i++) {
        int result = -ENOMEM;
        if (tasks[i]) {
            if (!weft_task_done(tasks[i])) weft__await_end(tasks[i], true);
            bool caused = cut && weft_task_cancelled(tasks[i]) && tasks[i]->result == -ECANCELED;
            result = weft__task_collect(tasks[i], __func__);
            if (caused && own_reason) result = reason = cut;
            if (!caused && !failure && result < 0) failure = result;
        }
        if (results) results[i] = result;
    }
    return failure ? failure : reason;
}
