/* A run is a turn that passes from caller to caller until one succeeds. The bits of `word` say
 * whether the turn is out, and whether a run has succeeded. */
#include <weft/once.h>

#include "sync/holder.h"

enum { RUNNING = 1 << 1, DONE = 1 << 2 };

/* The result of a caller's wait, beside 0 for a run that has succeeded. */
enum { YOUR_TURN = 1 };

struct WEFT__OVERLAY once {
    weft__spin word;
    _Atomic weft__holder runner; /* only to find a call from inside the run */
    struct weft__link *callers;  /* who would run it */
    struct weft__link *watchers; /* ops that only wait for a success */
};

_Static_assert(sizeof(struct once) <= sizeof(weft_once), "it fits its public type");

bool weft_once_done(const weft_once *once) {
    return weft__spin_read(&((const struct once *)once)->word) & DONE;
}

static bool turn_try(struct weft__op *op) {
    struct once *once = op->object;
    op->result = 0;
    if (weft_once_done(op->object)) return true;
    op->result = YOUR_TURN;
    return weft__cas(&once->word, &(uint32_t){0}, RUNNING);
}

static bool turn_enlist(struct weft__op *op) {
    struct once *once = op->object;
    bool waits = weft__spin_lock(&once->word) & RUNNING;
    if (waits) weft__waiters_add(&once->callers, op);
    weft__spin_unlock(&once->word);
    return waits;
}

static void turn_withdraw(struct weft__op *op) {
    struct once *once = op->object;
    weft__waiters_withdraw(&once->word, &once->callers, op);
}

static const struct weft__op_type turn_op = {
    .call = "weft_once_run", .try_now = turn_try, .enlist = turn_enlist, .withdraw = turn_withdraw};

static void end_turn(struct once *once, bool succeeded) {
    struct weft__tasks woken = {0};
    uint32_t state = DONE;
    weft__spin_lock(&once->word);
    if (succeeded) {
        weft__waiters_finish_all(&once->callers, 0, &woken);
        weft__waiters_finish_all(&once->watchers, 0, &woken);
    } else {
        struct weft__op *next = weft__waiters_claim(&once->callers);
        if (next) weft__op_finish(next, YOUR_TURN, &woken);
        state = next ? RUNNING : 0;
    }
    weft__spin_unlock_as(&once->word, state);
    weft__wake_all(&woken);
}

int weft_once_run(weft_once *public, weft_fn *fn, void *arg) {
    struct once *once = (struct once *)public;
    if (!fn) weft__misuse(__func__, "the function is NULL");
    if (WEFT__LIKELY(weft_once_done(public))) return weft__wait_begin(__func__, 1);
    weft__holder caller = weft__holder_on(weft__this_worker());
    if (weft__peek(&once->runner) == caller)
        return weft__mistake(-EDEADLK, __func__, "it is inside this run, and would wait for ever");
    /* Others wait for a run as for a lock, so it counts as one. */
    struct weft__worker *worker = weft__raise(weft__this_worker());
    weft__count_lock(worker);
    int result = weft__wait(&turn_op, once, NULL);
    if (result == YOUR_TURN) {
        weft__poke(&once->runner, caller);
        result = fn(arg);
        weft__poke(&once->runner, 0);
        end_turn(once, result >= 0);
    }
    worker = weft__this_worker();
    weft__count_unlock(worker);
    weft__lower(worker);
    return WEFT__MIN(result, 0);
}

static bool watch_try(struct weft__op *op) {
    op->result = 0;
    return weft_once_done(op->object);
}

static bool watch_enlist(struct weft__op *op) {
    struct once *once = op->object;
    bool waits = !(weft__spin_lock(&once->word) & DONE);
    if (waits) weft__waiters_add(&once->watchers, op);
    weft__spin_unlock(&once->word);
    return waits;
}

static void watch_withdraw(struct weft__op *op) {
    struct once *once = op->object;
    weft__waiters_withdraw(&once->word, &once->watchers, op);
}

static const struct weft__op_type watch_op = {.call = "weft_op_once",
                                              .try_now = watch_try,
                                              .enlist = watch_enlist,
                                              .withdraw = watch_withdraw};

weft_op weft_op_once(weft_once *once) {
    return weft__op_new(&watch_op, once, NULL);
}
