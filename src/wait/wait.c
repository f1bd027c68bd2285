/* Waits that keep their stack, in tasks and on plain threads. */
#include "wait/wait.h"

#include <limits.h>

#include "base/spin_wait.h"
#include "base/system.h"
#include "sched/class.h"
#include "sched/run.h"
#include "sched/scheduler.h"
#include "wait/steps.h"

/* A deadline that was seen to pass stays passed, whatever another worker's cached time says. */
#define EXPIRED INT64_MIN

/* The coarse clock costs a quarter of the fine one, and lags by a tick of the kernel's: at most
 * 10 ms. */
#define COARSE_MARGIN WEFT_MS(100)

/* What other threads touch while a task with a stack waits. */
struct WEFT__OVERLAY parked {
    struct weft__op op; /* unless it is a select */
    struct weft__timer timer;
};

_Static_assert(sizeof(struct parked) <= sizeof((struct weft__stack *)0)->wait, "a stack has room");

WEFT__INLINE struct parked *parked_of(weft_task *task) {
    return (struct parked *)task->stack->wait;
}

weft_task *weft__thread_task(void) {
    static _Thread_local weft_task thread = {.life = WEFT__THREAD, .deadline = WEFT_FOREVER};
    return &thread;
}

int weft__wait_error(weft_task *task, int64_t now) {
    if (weft__is_cancelled(task, task->shield, task->group)) return -ECANCELED;
    if (task->deadline > now) return 0;
    task->deadline = EXPIRED;
    return -ETIMEDOUT;
}

void weft__look_at_clock(struct weft__worker *worker, int64_t deadline) {
    if (deadline == WEFT_FOREVER || deadline <= worker->now || worker->runtime->config.virtual_time)
        return;
    if (deadline - worker->now < COARSE_MARGIN ||
        deadline - weft__clock_of(CLOCK_MONOTONIC_COARSE) < COARSE_MARGIN)
        worker->now = weft__clock();
}

static int error_now(struct weft__worker *worker, weft_task *task) {
    weft__look_at_clock(worker, task->deadline);
    return weft__wait_error(task, worker->now);
}

int weft__wait_spend(struct weft__worker *worker, const char *call, int cost) {
    if (weft__wait_begins_at_once(worker, cost)) return 0;
    if (!worker) {
        weft_task *thread = weft__thread_task();
        return thread->deadline == WEFT_FOREVER ? 0 : weft__wait_error(thread, weft__clock());
    }
    weft__check_may_park(worker, call);
    weft__tally(&worker->budget, -cost);
    return error_now(worker, weft__peek(&worker->current));
}

ssize_t weft__wait_end(ssize_t result) {
    struct weft__worker *worker = weft__this_worker();
    if (worker && WEFT__UNLIKELY(!weft__worker_has_budget(worker)))
        weft__give_way(worker, weft__peek(&worker->current));
    return result;
}

int weft__wait_begin_slowly(const char *call, int cost) {
    struct weft__worker *worker = weft__this_worker();
    int error = weft__wait_spend(worker, call, cost);
    if (!worker || weft__worker_has_budget(worker)) return error;
    weft_task *task = weft__peek(&worker->current);
    return error_now(weft__give_way(worker, task), task);
}

int weft_yield(void) {
    struct weft__worker *worker = weft__task_worker(__func__);
    weft_task *task = weft__peek(&worker->current);
    weft__check_may_park(worker, __func__);
    worker = weft__yield(worker, task);
    return WEFT__UNLIKELY(weft__task_is_alerted(task)) ? error_now(worker, task) : 0;
}

static void sleep_until_woken(weft_task *thread, int64_t limit) {
    while (weft__load(&thread->woken, acquire) != WEFT__THREAD_WOKEN) { /* pairs with wake_thread */
        if (limit != WEFT_FOREVER && weft__clock() >= limit) {
            if (weft__task_claim(thread)) return;
            limit = WEFT_FOREVER; /* the winner of the claim is about to wake it */
        }
        weft__futex_wait(&thread->woken, WEFT__THREAD_SLEEPS, limit);
    }
}

static bool is_woken(void *thread) {
    return weft__peek(&((weft_task *)thread)->woken);
}

static void park_thread(weft_task *thread, int64_t limit) {
    static _Thread_local struct weft__spin_history spins;
    weft__spin_wait(&spins, is_woken, thread);
    uint32_t state = WEFT__THREAD_WAITS;
    if (weft__cas(&thread->woken, &state, WEFT__THREAD_SLEEPS)) sleep_until_woken(thread, limit);
    weft__poke(&thread->woken, WEFT__THREAD_WAITS);
}

/* What is known of a wait's ops. One that was tried is clockless, and needs no first attempt. */
enum known { NOTHING, CLOCKLESS, TRIED };

/* The loop of wait/steps.h. */
WEFT__INLINE int run_wait(struct weft__worker *worker, struct weft__op *ops, int count,
                          const char *call, enum known known) {
    weft_task *task = weft__caller_on(worker);
    struct weft__wait wait = {.task = task,
                              .ops = ops,
                              .count = count,
                              .clockless = known != NOTHING,
                              .opens_late = known == CLOCKLESS,
                              .deadline = task->deadline,
                              .shield = task->shield,
                              .group = task->group,
                              .timer = worker ? &parked_of(task)->timer : NULL};
    weft__wait_open(&wait);
    int outcome = known == TRIED ? WEFT__PENDING : weft__wait_attempt(&wait, worker);
    if (WEFT__LIKELY(worker) && outcome == WEFT__PENDING) {
        weft__check_may_park(worker, call);
        task->awaits = ops;
        if (!ops->type->joins) weft__leave_tree(worker);
    }
    while (outcome == WEFT__PENDING) {
        if (weft__wait_suspend(&wait, worker)) {
            if (WEFT__LIKELY(worker))
                worker = weft__park(worker, task);
            else
                park_thread(task, weft__wait_limit(&wait));
        }
        outcome = weft__wait_settle(&wait, worker);
    }
    if (outcome == -ETIMEDOUT) task->deadline = EXPIRED;
    return outcome;
}

WEFT__INLINE int wait_for_one(struct weft__worker *worker, const struct weft__op_type *type,
                              void *object, void *data, bool tried) {
    struct weft__op on_thread;
    struct weft__op *op = worker ? &parked_of(weft__caller_on(worker))->op : &on_thread;
    op->result = 0;
    op->type = type;
    op->object = object;
    op->data = data;
    int outcome = run_wait(worker, op, 1, type->call, tried ? TRIED : NOTHING);
    return outcome < 0 ? outcome : op->result;
}

static int wait_untried(const struct weft__op_type *type, void *object, void *data) {
    return wait_for_one(weft__this_worker(), type, object, data, false);
}

/* The same steps, compiled apart for a task and with no clock: this is the hot one. */
int weft__wait_parked(const struct weft__op_type *type, void *object, void *data) {
    struct weft__worker *worker = weft__this_worker();
    return WEFT__LIKELY(worker) ? wait_for_one(worker, type, object, data, true)
                                : wait_untried(type, object, data);
}

int weft__wait(const struct weft__op_type *type, void *object, void *data) {
    int error = weft__wait_spend(weft__this_worker(), type->call, 1);
    return (int)weft__wait_end(error ? error : wait_untried(type, object, data));
}

int weft__wait_shielded(const struct weft__op_type *type, void *object, void *data) {
    WEFT_SHIELD();
    return wait_untried(type, object, data);
}

static int wait_for_any(weft_op ops[], size_t count, const char *call, bool clockless) {
    int error = weft__wait_spend(weft__this_worker(), call, 1);
    if (error) return error;
    weft_task *task = weft__caller();
    task->arms = (uint16_t)WEFT__MIN(count, UINT16_MAX);
    int outcome = run_wait(weft__this_worker(), (struct weft__op *)ops, (int)count, call,
                           clockless ? CLOCKLESS : NOTHING);
    task->arms = 0;
    return outcome;
}

int weft__wait_any(weft_op ops[], size_t count, const char *call) {
    return (int)weft__wait_end(wait_for_any(ops, count, call, false));
}

unsigned weft__hold_ops(weft_op ops[], size_t count, const char *call) {
    static const struct weft__op_type none;
    const struct weft__op_type *seen = &none; /* the last that needs no hold */
    unsigned kinds = 0;
    for (size_t i = 0; i < count; i++) {
        struct weft__op *op = (struct weft__op *)&ops[i];
        if (WEFT__LIKELY(op->type == seen)) continue;
        if (!op->type) weft__misuse(call, "an op was not made by a weft_op_ call");
        if (op->type->due) kinds |= WEFT__SOME_CLOCKED;
        if (op->type->locks) kinds |= WEFT__SOME_LOCKING;
        if (op->type->hold) {
            op->type->hold(op, true);
            kinds |= WEFT__SOME_HELD;
        } else {
            seen = op->type;
        }
    }
    return kinds;
}

void weft__release_ops(struct weft__op *ops, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct weft__op *op = weft__op_at(ops, i);
        if (op->type->hold) op->type->hold(op, false);
    }
}

int weft_select(weft_op ops[], size_t count) {
    weft__task_worker(__func__);
    if (count == 0 || count > INT_MAX) return -EINVAL;
    unsigned kinds = weft__hold_ops(ops, count, __func__);
    if (kinds & WEFT__SOME_LOCKING) weft__raise(weft__this_worker());
    int outcome = wait_for_any(ops, count, __func__, !(kinds & WEFT__SOME_CLOCKED));
    if (kinds & WEFT__SOME_HELD) weft__release_ops((struct weft__op *)ops, count);
    if (kinds & WEFT__SOME_LOCKING) weft__lower(weft__this_worker());
    return (int)weft__wait_end(outcome);
}

int weft_check(void) {
    weft_task *task = weft__caller();
    return weft__wait_error(task, task->deadline == WEFT_FOREVER ? 0 : weft_now());
}
