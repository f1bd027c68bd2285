/* The one wait protocol. Blocking calls, weft_select and weft_then are all this loop:
 *
 *     attempt; while (nothing happened) { if (suspend) park; settle; }
 *
 * `suspend` opens the task's claim, enlists each op and arms a timer. Whoever closes the claim, be
 * it a primitive, a cancel, the timer or the task itself, has ended the wait, and all others leave
 * the task alone. A primitive claims before it hands anything over, so a wait that ends otherwise
 * took nothing. `settle` withdraws the rest. The races:
 *
 * - A primitive becomes ready after the try: `enlist` sees that under its lock, and the task claims
 *   itself and tries again.
 * - A cancel comes before the claim is open: the canceller writes `life` and then reads `claim`;
 *   the task writes `claim` and then reads `life`. With a fence in each, one sees the other.
 * - The task is woken before it has left its stack: it is queued at once, and the worker that picks
 *   it waits for `place` to say that it has left.
 * - The timer wins while the kernel has what the task waits for, as after the process was stopped:
 *   `settle` asks the kernel itself, through `try_last`. So timers need not wait for any poller.
 * - The primitive is freed while a loser withdraws: see waiters.h. */
#ifndef WEFT_WAIT_STEPS_H
#define WEFT_WAIT_STEPS_H

#include <weft/time.h>

#include "base/clock.h"
#include "sched/run.h"
#include "wait/scope.h"
#include "wait/wait.h"

/* A step gives this, the index of the op that took effect, -ECANCELED or -ETIMEDOUT. */
enum { WEFT__PENDING = -EINPROGRESS };

struct weft__wait {
    weft_task *task;
    struct weft__op *ops; /* as far apart as in an array of weft_op */
    int count;
    bool clockless;  /* known to have no op that waits for the clock, which saves looking */
    bool opens_late; /* and so readies each op only as its first attempt comes to it */
    bool retains;    /* it has retained its ops, as `retain` in sched/op.h describes */
    int sleeper;     /* the op that waits for the earliest time, or -1 */
    int64_t deadline;
    uint16_t shield;
    struct weft__scope *group;
    struct weft__timer *timer; /* NULL on a plain thread, and where there can be no limit */
};

WEFT__INLINE struct weft__op *weft__op_at(struct weft__op *ops, size_t index) {
    return (struct weft__op *)((char *)ops + index * sizeof(weft_op));
}

WEFT__INLINE struct weft__op *weft__wait_op(const struct weft__wait *wait, int index) {
    return weft__op_at(wait->ops, (size_t)index);
}

WEFT__INLINE bool weft__waits_for_clock(const struct weft__wait *wait, const struct weft__op *op) {
    return !wait->clockless && op->type->due;
}

/* `worker` is NULL on a plain thread, here and below. */
WEFT__INLINE int64_t weft__cached_now(struct weft__worker *worker) {
    return worker ? worker->now : weft__clock();
}

WEFT__INLINE bool weft__is_cancelled(weft_task *task, unsigned shield, struct weft__scope *group) {
    uint32_t life = weft__load(&task->life, seq_cst);
    if (WEFT__LIKELY(!(life & (WEFT__CANCELLED | WEFT__GROUP_FAILED)))) return false;
    return (life & WEFT__CANCELLED && !shield) || weft__scope_has_failed(group, shield);
}

WEFT__INLINE void weft__wait_note_sleeper(struct weft__wait *wait, int index) {
    if (wait->sleeper < 0 ||
        weft__wait_op(wait, index)->due < weft__wait_op(wait, wait->sleeper)->due)
        wait->sleeper = index;
}

WEFT__INLINE void weft__wait_open_op(struct weft__wait *wait, struct weft__op *op) {
    weft__poke(&op->state, WEFT__OP_IDLE);
    op->embedded = op == &wait->task->op;
    op->retried = false;
    op->task = wait->task;
}

/* Readies the ops for a new wait. */
WEFT__INLINE void weft__wait_open(struct weft__wait *wait) {
    wait->sleeper = -1;
    for (int i = 0; i < wait->count && !wait->opens_late; i++) {
        struct weft__op *op = weft__wait_op(wait, i);
        weft__wait_open_op(wait, op);
        if (!weft__waits_for_clock(wait, op)) continue;
        op->due = op->type->due(op);
        weft__wait_note_sleeper(wait, i);
    }
}

/* When the clock ends the wait. */
WEFT__INLINE int64_t weft__wait_limit(const struct weft__wait *wait) {
    if (wait->sleeper < 0) return wait->deadline;
    return WEFT__MIN(wait->deadline, weft__wait_op(wait, wait->sleeper)->due);
}

WEFT__INLINE bool weft__wait_sleeper_is_due(const struct weft__wait *wait, int64_t now) {
    return wait->sleeper >= 0 &&
           weft__wait_op(wait, wait->sleeper)->due <= WEFT__MIN(now, wait->deadline);
}

WEFT__INLINE int weft__wait_attempt(struct weft__wait *wait, struct weft__worker *worker) {
    if (weft__is_cancelled(wait->task, wait->shield, wait->group)) return -ECANCELED;
    int64_t now = weft__cached_now(worker);
    if (wait->deadline <= now) return -ETIMEDOUT;
    int index = 0;
    if (wait->count > 1 && worker) index = (int)weft__random_below(worker, (uint32_t)wait->count);
    for (int left = wait->count; left > 0; left--) {
        struct weft__op *op = weft__wait_op(wait, index);
        if (wait->opens_late) weft__wait_open_op(wait, op);
        bool may = !weft__waits_for_clock(wait, op) || (index == wait->sleeper && op->due <= now);
        if (may && op->type->try_now(op)) return index;
        if (++index == wait->count) index = 0;
    }
    wait->opens_late = false;
    return WEFT__PENDING;
}

WEFT__INLINE void weft__wait_retain(struct weft__wait *wait, bool retained) {
    if (wait->retains == retained) return;
    wait->retains = retained;
    for (int i = 0; i < wait->count; i++) {
        struct weft__op *op = weft__wait_op(wait, i);
        if (op->type->retain) op->type->retain(op, retained);
    }
}

/* Whether the task must park. Either way it settles next. */
WEFT__INLINE bool weft__wait_suspend(struct weft__wait *wait, struct weft__worker *worker) {
    weft_task *task = wait->task;
    int64_t limit = weft__wait_limit(wait);
    bool timed = wait->timer && limit != WEFT_FOREVER;
    bool ready = false;
    if (WEFT__LIKELY(worker)) weft__time_turn(worker, task);
    if (wait->count > 1) weft__wait_retain(wait, true);
    /* Release: pairs with the claim, after which the winner writes `next`. */
    weft__store(&task->claim, (uint16_t)(WEFT__WAITING + wait->shield), release);
    for (int i = 0; i < wait->count && !ready; i++) {
        struct weft__op *op = weft__wait_op(wait, i);
        ready = !weft__waits_for_clock(wait, op) && !op->type->enlist(op);
    }
    if (timed) {
        wait->timer->deadline = limit;
        wait->timer->task = task;
        weft__wheel_arm(&worker->wheel, wait->timer, worker->now);
    }
    if (wait->sleeper >= 0 && !timed)
        weft__fence(); /* there may have been no lock */
    else
        weft__fence_after_lock();
    if (ready || weft__is_cancelled(task, wait->shield, wait->group))
        return !weft__task_claim(task);
    return true;
}

/* For a wait that has parked, whose limit has passed. */
WEFT__INLINE int weft__wait_expire(struct weft__wait *wait, int64_t now) {
    if (weft__is_cancelled(wait->task, wait->shield, wait->group)) return -ECANCELED;
    for (int i = 0; i < wait->count; i++) {
        struct weft__op *op = weft__wait_op(wait, i);
        if (op->type->try_last && op->type->try_last(op)) return i;
    }
    /* A sleeper that came before the deadline wins, though both may have passed by now. */
    if (!weft__wait_sleeper_is_due(wait, now)) return -ETIMEDOUT;
    struct weft__op *op = weft__wait_op(wait, wait->sleeper);
    return op->type->try_now(op) ? wait->sleeper : WEFT__PENDING;
}

WEFT__INLINE int weft__wait_find_outcome(struct weft__wait *wait, struct weft__worker *worker) {
    /* The timer may have fired on a worker whose cached time is later than this one's. */
    if (worker && weft__wait_limit(wait) != WEFT_FOREVER && wait->timer &&
        !weft__wheel_disarm(wait->timer))
        worker->now = WEFT__MAX(worker->now, wait->timer->deadline);

    int winner = -1;
    for (int i = 0; i < wait->count; i++) {
        struct weft__op *op = weft__wait_op(wait, i);
        uint8_t state = weft__load(&op->state, acquire); /* pairs with weft__waiters_drop */
        if (state == WEFT__OP_LISTED)
            op->type->withdraw(op);
        else if (state != WEFT__OP_IDLE)
            winner = i;
    }
    if (WEFT__LIKELY(winner >= 0)) {
        struct weft__op *op = weft__wait_op(wait, winner);
        if (!weft__op_is_retry(op)) return winner;
        weft__wait_retain(wait, true);
        if (op->type->try_now(op)) return winner;
        weft__poke(&op->state, WEFT__OP_IDLE);
        op->retried = true;
    }
    int64_t now = weft__cached_now(worker);
    return weft__wait_limit(wait) <= now ? weft__wait_expire(wait, now)
                                         : weft__wait_attempt(wait, worker);
}

WEFT__INLINE int weft__wait_settle(struct weft__wait *wait, struct weft__worker *worker) {
    /* A wait without a stack has forgotten this while it was parked. */
    wait->retains = wait->count > 1 || wait->ops->retried;
    int outcome = weft__wait_find_outcome(wait, worker);
    if (outcome != WEFT__PENDING) weft__wait_retain(wait, false);
    return outcome;
}

/* The ops of a task that is parked in a wait, with or without its stack. */
WEFT__INLINE struct weft__op *weft__parked_ops(weft_task *task, enum weft__place place,
                                               size_t *count) {
    if (place == WEFT__ON_STACK) {
        *count = WEFT__MAX(task->arms, 1U);
        return (struct weft__op *)task->awaits;
    }
    *count = task->op.type ? 1 : (size_t)task->op.number;
    return task->op.type ? &task->op : task->op.object;
}

/* Around a wait on ops that the user made. It is misuse of `call` if no weft_op_ call made one.
 * Holding tells what kinds it met. */
enum { WEFT__SOME_HELD = 1, WEFT__SOME_CLOCKED = 2, WEFT__SOME_LOCKING = 4 };
unsigned weft__hold_ops(weft_op ops[], size_t count, const char *call);
void weft__release_ops(struct weft__op *ops, size_t count);

#endif
