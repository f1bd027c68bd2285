#include <weft/future.h>

#include <stdlib.h>

#include "wait/wait.h"

enum { RESOLVED = 1 << 1 };

struct weft_future {
    weft__spin word; /* once it says RESOLVED, `result` and `value` never change */
    int result;
    void *value;
    struct weft__link *waiters;
    void (*drop)(void *value);
    _Atomic size_t references;
    _Atomic bool taken;
};

/* For a resolved future. A value that somebody asked for is not dropped at the last release. */
static int take_outcome(weft_future *future, void **value) {
    if (value) {
        *value = future->value;
        weft__store(&future->taken, true, relaxed); /* published by giving up a reference */
    }
    return future->result;
}

static bool wait_try(struct weft__op *op) {
    if (!weft_future_done(op->object)) return false;
    op->result = op->object ? take_outcome(op->object, (void **)op->data) : -ENOMEM;
    return true;
}

static bool wait_enlist(struct weft__op *op) {
    weft_future *future = op->object;
    bool pending = !(weft__spin_lock(&future->word) & RESOLVED);
    if (pending) weft__waiters_add(&future->waiters, op);
    weft__spin_unlock(&future->word);
    return pending;
}

static void wait_withdraw(struct weft__op *op) {
    weft_future *future = op->object;
    weft__waiters_withdraw(&future->word, &future->waiters, op);
}

static const struct weft__op_type wait_op = {.call = "weft_future_wait",
                                             .try_now = wait_try,
                                             .enlist = wait_enlist,
                                             .withdraw = wait_withdraw};

weft_future *weft_future_new(void (*drop)(void *value)) {
    weft_future *future = malloc(sizeof *future);
    if (future) *future = (weft_future){.drop = drop, .references = 1};
    return future;
}

weft_future *weft_future_retain(weft_future *future) {
    if (future) weft__fetch_add(&future->references, 1);
    return future;
}

void weft_future_release(weft_future *future) {
    if (!future || weft__fetch_sub(&future->references, 1) > 1) return;
    if (future->drop && future->value && !weft__peek(&future->taken)) future->drop(future->value);
    free(future);
}

int weft_future_resolve(weft_future *future, int result, void *value) {
    if (weft__spin_lock(&future->word) & RESOLVED) {
        weft__spin_unlock(&future->word);
        return -EALREADY;
    }
    future->result = result;
    future->value = value;
    struct weft__tasks woken = {0};
    for (struct weft__op *op; (op = weft__waiters_claim(&future->waiters));)
        weft__op_finish(op, take_outcome(future, (void **)op->data), &woken);
    weft__spin_unlock_as(&future->word, RESOLVED);
    weft__wake_all(&woken);
    return 0;
}

int weft_future_wait(weft_future *future, void **value) {
    return weft__wait(&wait_op, future, (void *)value);
}

int weft_future_result(weft_future *future, void **value) {
    if (!future) return -ENOMEM;
    return weft_future_done(future) ? take_outcome(future, value) : -EINPROGRESS;
}

bool weft_future_done(const weft_future *future) {
    return !future || weft__spin_read(&future->word) & RESOLVED;
}

weft_op weft_op_future(weft_future *future, void **value) {
    return weft__op_new(&wait_op, future, (void *)value);
}
