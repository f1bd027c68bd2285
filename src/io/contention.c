/* Parking on a source's lock.
 *
 * The lock is mostly held for a few instructions, and others spin. A holder that is about to make a
 * system call or run a layer marks it HELD_LONG. A task that finds that mark adds CONTENDED and
 * parks, so the holder unlocks a marked lock with an atomic swap, and wakes one if it finds
 * CONTENDED. That task sets both marks once it has the lock, and so wakes the next in its turn.
 *
 * The source may be freed as soon as it is unlocked. So the tasks wait in a table, by its address.
 */
#include "io/source.h"
#include "wait/wait.h"

enum { BUCKETS = 128, SPIN_ROUNDS = 4 /* of weft__backoff: about what a park and a wake cost */ };

static struct WEFT__OWN_LINE bucket {
    weft__spin lock;
    struct weft__link *waiters;
} buckets[BUCKETS];

static struct bucket *bucket_of(const void *source) {
    return &buckets[(uintptr_t)source * 0x9e3779b97f4a7c15U >> 32 & (BUCKETS - 1)];
}

static bool is_worth_a_try(struct weft__op *op) {
    const struct weft__source *source = op->object;
    op->result = 0;
    return !(weft__peek(&source->lock) & WEFT__HELD_LONG);
}

static bool enlist(struct weft__op *op) {
    struct weft__source *source = op->object;
    struct bucket *bucket = bucket_of(source);
    weft__spin_lock(&bucket->lock);
    uint32_t state = weft__peek(&source->lock);
    bool waits =
        state & WEFT__HELD_LONG && weft__cas(&source->lock, &state, state | WEFT__CONTENDED);
    if (waits) weft__waiters_add(&bucket->waiters, op);
    weft__spin_unlock(&bucket->lock);
    return waits;
}

static void withdraw(struct weft__op *op) {
    struct bucket *bucket = bucket_of(op->object);
    weft__waiters_withdraw(&bucket->lock, &bucket->waiters, op);
}

void weft__source_lock_or_park(struct weft__source *source, const char *call) {
    const struct weft__op_type unlocking = {call, is_worth_a_try, enlist, withdraw,
                                            .may_wake = weft__may_always_wake};
    bool has_parked = false;
    for (unsigned rounds = 0; !weft__source_try_lock(source); weft__backoff(&rounds)) {
        if (rounds < SPIN_ROUNDS || !(weft__peek(&source->lock) & WEFT__HELD_LONG)) continue;
        /* With a shield, since it may be the one that has to wake the next. */
        weft__wait_shielded(&unlocking, source, NULL);
        has_parked = true;
        rounds = 0;
    }
    if (has_parked && !weft__on_background_thread())
        weft__poke(&source->lock, WEFT__LOCKED | WEFT__HELD_LONG | WEFT__CONTENDED);
}

void weft__source_unlock_marked(struct weft__source *source) {
    struct bucket *bucket = bucket_of(source);
    if (!(weft__swap(&source->lock, 0) & WEFT__CONTENDED)) return;
    struct weft__tasks woken = {0};
    weft__spin_lock(&bucket->lock);
    for (struct weft__link *at = bucket->waiters, *next; at; at = next) {
        next = weft__list_next(bucket->waiters, at);
        struct weft__op *op = weft__op_of(at);
        weft_task *task = weft__op_task(op);
        /* A claim fails only for a task that is about to withdraw and look again. */
        if (op->object != source || !weft__task_claim(task)) continue;
        bool will_wake_the_next = weft__wakes_promptly(task);
        weft__list_remove(&bucket->waiters, at);
        weft__op_finish(op, 0, &woken);
        if (will_wake_the_next) break;
    }
    weft__spin_unlock(&bucket->lock);
    weft__wake_all(&woken);
}
