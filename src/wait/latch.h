/* A flag that tasks and threads wait for: the public event, and the library's own completions. */
#ifndef WEFT_WAIT_LATCH_H
#define WEFT_WAIT_LATCH_H

#include "wait/waiters.h"

/* The steps of an op whose `object` is a latch. Its result is 0. */
bool weft__latch_try(struct weft__op *op);
bool weft__latch_enlist(struct weft__op *op);
void weft__latch_withdraw(struct weft__op *op);

/* The initialiser of an op type that waits for a latch on behalf of the public call `name`. */
#define WEFT__LATCH_OP(name)                                                                       \
    {                                                                                              \
        .call = (name), .try_now = weft__latch_try, .enlist = weft__latch_enlist,                  \
        .withdraw = weft__latch_withdraw                                                           \
    }

/* All of these: any thread. */
bool weft__latch_is_set(const struct weft__latch *latch);
void weft__latch_set_into(struct weft__latch *latch, struct weft__tasks *woken);
void weft__latch_set(struct weft__latch *latch);
void weft__latch_clear(struct weft__latch *latch);

#endif
