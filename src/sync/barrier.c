/* A round must pass for all of its parties or for none, but each is claimed on its own and a claim
 * cannot be undone. So the last to arrive first drops the waiters whose waits have ended, and opens
 * the barrier only if enough remain. A cancel that comes between that look and the claim has lost:
 * the waiter finds its place written, and succeeds whatever ended its wait. A select could not take
 * its choice back in that way, which is why a barrier has no public op. */
#include <weft/barrier.h>

#include <limits.h>

#include "wait/wait.h"

struct WEFT__OVERLAY barrier {
    weft__spin lock;
    unsigned last_place; /* the number of parties, less one */
    unsigned waiting;    /* the length of `waiters`: at most `last_place` */
    bool aborted;
    struct weft__link *waiters; /* each op's `data` points to its place */
};

_Static_assert(sizeof(struct barrier) <= sizeof(weft_barrier), "it fits its public type");

static void drop_those_who_left(struct barrier *barrier) {
    for (struct weft__link *link = barrier->waiters, *next; link; link = next) {
        next = weft__list_next(barrier->waiters, link);
        struct weft__op *op = weft__op_of(link);
        if (weft__task_is_waiting(weft__op_task(op))) continue;
        weft__waiters_drop(&barrier->waiters, op);
        barrier->waiting--;
    }
}

static void open_round(struct barrier *barrier, struct weft__tasks *woken) {
    /* A waiter cannot return while it is listed, and sees these once it is woken or dropped. */
    int place = 0;
    for (struct weft__link *link = barrier->waiters; link;
         link = weft__list_next(barrier->waiters, link))
        *(int *)weft__op_of(link)->data = place++;
    weft__waiters_finish_all(&barrier->waiters, 0, woken);
    barrier->waiting = 0;
}

static bool wait_try(struct weft__op *op) {
    struct barrier *barrier = op->object;
    struct weft__tasks woken = {0};
    weft__spin_lock(&barrier->lock);
    if (barrier->waiting == barrier->last_place) drop_those_who_left(barrier);
    bool is_over = barrier->aborted || barrier->waiting == barrier->last_place;
    op->result = barrier->aborted ? -EPIPE : (int)barrier->last_place;
    if (is_over) open_round(barrier, &woken);
    weft__spin_unlock(&barrier->lock);
    weft__wake_all(&woken);
    return is_over;
}

static bool wait_enlist(struct weft__op *op) {
    struct barrier *barrier = op->object;
    weft__spin_lock(&barrier->lock);
    bool waits = !barrier->aborted && barrier->waiting < barrier->last_place;
    if (waits) {
        weft__waiters_add(&barrier->waiters, op);
        barrier->waiting++;
    }
    weft__spin_unlock(&barrier->lock);
    return waits;
}

static void wait_withdraw(struct weft__op *op) {
    struct barrier *barrier = op->object;
    if (!weft__waiters_leave(&barrier->lock, &barrier->waiters, op)) return;
    barrier->waiting--;
    weft__spin_unlock(&barrier->lock);
}

static const struct weft__op_type wait_op = {.call = "weft_barrier_wait",
                                             .try_now = wait_try,
                                             .enlist = wait_enlist,
                                             .withdraw = wait_withdraw};

void weft_barrier_init(weft_barrier *barrier, unsigned parties) {
    if (parties == 0 || parties > INT_MAX)
        weft__misuse(__func__, "the number of parties must be from 1 to INT_MAX");
    *(struct barrier *)barrier = (struct barrier){.last_place = parties - 1};
}

int weft_barrier_wait(weft_barrier *barrier) {
    int place = -1;
    int result = weft__wait(&wait_op, barrier, &place);
    return place >= 0 ? place : result;
}

void weft_barrier_abort(weft_barrier *barrier) {
    struct barrier *self = (struct barrier *)barrier;
    struct weft__tasks woken = {0};
    weft__spin_lock(&self->lock);
    self->aborted = true;
    self->waiting = 0;
    weft__waiters_finish_all(&self->waiters, -EPIPE, &woken);
    weft__spin_unlock(&self->lock);
    weft__wake_all(&woken);
}
