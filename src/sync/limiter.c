/* Tokens leave the bucket only for a call that succeeds; nothing is reserved, so nothing has to be
 * given back. Waiters sleep in a list with no timer of their own. The first to enlist starts the
 * dispenser, a task that sleeps until the first waiter's tokens are there and hands them over. It
 * ends when the list is empty. A waiter that leaves sets `changed`, so that the dispenser looks
 * again. */
#include <weft/limiter.h>

#include <stdlib.h>
#include <weft/time.h>

#include "sync/waiting.h"
#include "task/spawn.h"
#include "wait/latch.h"

/* A token is `period` credits, and each nanosecond adds `count`, so no rate needs rounding. */
typedef __int128 credit;

struct weft_limiter {
    weft__spin lock;
    bool dispensing;
    bool freed; /* by its user, and left for the dispenser to free */
    unsigned count, burst;
    int64_t period;
    int64_t refilled_at;
    credit level;
    struct weft__link *waiters; /* each op's `number` is the tokens that it wants */
    struct weft__latch changed;
};

static const struct weft__op_type changed_op = WEFT__LATCH_OP("weft_limiter_take");

/* From here to `dispense`, the lock is held. */

static credit cost_of(const weft_limiter *limiter, int64_t tokens) {
    return (credit)tokens * limiter->period;
}

static void refill(weft_limiter *limiter) {
    int64_t now = weft_now();
    /* Time can go back only from one runtime's virtual clock to another clock. */
    int64_t elapsed = WEFT__MAX(now - limiter->refilled_at, 0);
    limiter->level = WEFT__MIN(limiter->level + (credit)elapsed * limiter->count,
                               cost_of(limiter, limiter->burst));
    limiter->refilled_at = now;
}

static bool can_take(weft_limiter *limiter, int64_t tokens) {
    if (limiter->waiters) return !tokens;
    refill(limiter);
    return limiter->level >= cost_of(limiter, tokens);
}

/* Hands out what is there. Returns when there will be enough for the first waiter that is left. */
static int64_t serve_waiters(weft_limiter *limiter, struct weft__tasks *woken) {
    refill(limiter);
    for (struct weft__op *op; (op = weft__waiters_first(&limiter->waiters));) {
        credit cost = cost_of(limiter, op->number);
        if (cost > limiter->level) {
            credit delay = (cost - limiter->level + limiter->count - 1) / limiter->count;
            return (int64_t)WEFT__MIN(limiter->refilled_at + delay, WEFT_FOREVER);
        }
        if (!weft__waiters_claim_first(&limiter->waiters)) continue;
        limiter->level -= cost;
        weft__op_finish(op, 0, woken);
    }
    return WEFT_FOREVER;
}

static int dispense(void *arg);

/* The first waiter's runtime is alive, since that task cannot leave while it is listed. */
static weft_runtime *runtime_of_first(const weft_limiter *limiter) {
    return weft__runtime_of(weft__op_task(weft__op_of(limiter->waiters)));
}

static bool start_dispenser(weft_limiter *limiter) {
    static const weft_task_options options = {.name = "weft_limiter",
                                              .priority = WEFT_PRIORITY_NORMAL};
    struct weft__spawn spawn = {
        .fn = dispense, .arg = limiter, .options = &options, .must_run = true, .is_chore = true};
    weft_task *task;
    if (weft__spawn(runtime_of_first(limiter), &spawn, &task)) return false;
    weft_detach(task);
    return true;
}

static int dispense(void *arg) {
    weft_limiter *limiter = arg;
    WEFT_SHIELD(); /* a runtime that stops may still have shielded waiters */
    for (;;) {
        struct weft__tasks woken = {0};
        weft__latch_clear(&limiter->changed);
        weft__spin_lock(&limiter->lock);
        int64_t due = serve_waiters(limiter, &woken);
        limiter->dispensing = limiter->waiters != NULL;
        bool ends = !limiter->dispensing;
        /* It follows its waiters, so that those of one runtime cannot keep another from stopping.
         */
        if (!ends && runtime_of_first(limiter) != weft_runtime_current())
            ends = start_dispenser(limiter);
        bool frees = limiter->freed && !limiter->dispensing;
        weft__spin_unlock_as(&limiter->lock, 0);
        weft__wake_all(&woken);
        if (ends) {
            if (frees) free(limiter);
            return 0;
        }
        WEFT_DEADLINE(due);
        weft__wait(&changed_op, &limiter->changed, NULL);
    }
}

weft_limiter *weft_limiter_new(unsigned count, int64_t period, unsigned burst) {
    if (!count || period <= 0 || !burst)
        weft__misuse(__func__, "the count, the period and the burst must all be positive");
    weft_limiter *limiter = malloc(sizeof *limiter);
    if (!limiter) return NULL;
    *limiter = (weft_limiter){.count = count, .burst = burst, .period = period};
    limiter->level = cost_of(limiter, burst);
    return limiter;
}

int weft_limiter_try_take(weft_limiter *limiter, unsigned tokens) {
    if (tokens > limiter->burst) return -EINVAL;
    weft__spin_lock(&limiter->lock);
    bool taken = can_take(limiter, tokens);
    if (taken) limiter->level -= cost_of(limiter, tokens);
    weft__spin_unlock_as(&limiter->lock, 0);
    return taken ? 0 : -EAGAIN;
}

static bool take_try(struct weft__op *op) {
    op->result = weft_limiter_try_take(op->object, (unsigned)op->number);
    return op->result != -EAGAIN;
}

static bool take_enlist(struct weft__op *op) {
    weft_limiter *limiter = op->object;
    struct weft__tasks woken = {0};
    weft__spin_lock(&limiter->lock);
    bool waits = !can_take(limiter, op->number);
    if (waits) weft__waiters_add(&limiter->waiters, op);
    if (waits && !limiter->dispensing) {
        limiter->dispensing = start_dispenser(limiter);
        if (!limiter->dispensing) weft__waiters_finish_all(&limiter->waiters, -ENOMEM, &woken);
    }
    weft__spin_unlock_as(&limiter->lock, 0);
    weft__wake_all(&woken);
    return waits;
}

static void take_withdraw(struct weft__op *op) {
    weft_limiter *limiter = op->object;
    if (!weft__waiters_leave(&limiter->lock, &limiter->waiters, op)) return;
    struct weft__tasks woken = {0};
    serve_waiters(limiter, &woken);
    weft__latch_set_into(&limiter->changed, &woken);
    weft__spin_unlock_as(&limiter->lock, 0);
    weft__wake_all(&woken);
}

static const struct weft__op_type take_op = {.call = "weft_limiter_take",
                                             .try_now = take_try,
                                             .enlist = take_enlist,
                                             .withdraw = take_withdraw};

int weft_limiter_take(weft_limiter *limiter, unsigned tokens) {
    weft__task_worker(__func__);
    return weft__wait(&take_op, limiter, weft__number_as_data(tokens));
}

weft_op weft_op_take(weft_limiter *limiter, unsigned tokens) {
    return weft__op_new(&take_op, limiter, weft__number_as_data(tokens));
}

void weft_limiter_free(weft_limiter *limiter) {
    if (!limiter) return;
    weft__spin_lock(&limiter->lock);
    limiter->freed = true;
    bool frees = !limiter->dispensing;
    weft__spin_unlock_as(&limiter->lock, 0);
    if (frees) free(limiter);
}
