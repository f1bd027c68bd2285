#include "base/biased_lock.h"

#include "base/clock.h"
#include "base/fence_budget.h"
#include "base/system.h"

enum {
    /* Rounds of weft__backoff: a few microseconds, about what the fence would cost. */
    ANSWER_ROUNDS = 6,
    /* Reviews that a lock sits out after a fence: about a millisecond of ticks. */
    PENALTY = 20,
    /* Nanoseconds between entries, on average. An owner this busy answers within ANSWER_ROUNDS. */
    LONGEST_SILENCE = 500,
    /* Fewer in one review say too little about the time between them. */
    FEWEST_ENTRIES = 32,
    /* Nanoseconds: two ticks of the slowest kernel timer. */
    STORE_DRAIN_TIME = 20000000
};

static _Atomic bool fence_refused;

void weft__biased_enter_shared(struct weft__biased_lock *lock) {
    weft__biased_step_out(lock);
    weft__biased_resign(lock);
    weft__spin_lock(&lock->word);
}

void weft__biased_resign(struct weft__biased_lock *lock) {
    /* Release: pairs with the loads of a visitor. */
    if (weft__peek(&lock->mode) != WEFT__SHARED) weft__store(&lock->mode, WEFT__SHARED, release);
}

static void take_bias(struct weft__biased_lock *lock) {
    if (weft__peek(&lock->mode) == WEFT__BIASED || !weft__spin_try_lock(&lock->word)) return;
    weft__poke(&lock->mode, WEFT__BIASED);
    weft__spin_unlock_as(&lock->word, 0);
}

static bool can_afford_fence(void) {
    return !weft__peek(&fence_refused) && !weft__fence_budget_is_overdrawn(weft__clock());
}

void weft__biased_review(struct weft__biased_lock *lock, uint64_t entries, int64_t elapsed) {
    uint8_t penalty = weft__peek(&lock->penalty);
    if (penalty) weft__poke(&lock->penalty, (uint8_t)(penalty - 1));
    bool is_busy = elapsed <= (int64_t)entries * LONGEST_SILENCE;
    if (penalty || !is_busy || !can_afford_fence())
        weft__biased_resign(lock);
    else if (entries >= FEWEST_ENTRIES)
        take_bias(lock);
}

static bool has_answered(struct weft__biased_lock *lock) {
    return weft__load(&lock->mode, acquire) == WEFT__SHARED; /* pairs with weft__biased_resign */
}

/* For when the fence is refused after all, as by a seccomp filter that came late. The owner may
 * never answer: it may be blocked, or visiting the caller's own lock. But all that the fence had to
 * do was to make the owner's store to `inside` visible. Processors drain a store within
 * microseconds, and at the latest at an interrupt or a switch of threads. No lock gets a bias after
 * this, so each pays for it once at most. */
static void outwait_owner(struct weft__biased_lock *lock) {
    weft__poke(&fence_refused, true);
    int64_t drained_at = weft__clock() + STORE_DRAIN_TIME;
    for (unsigned rounds = 0; !has_answered(lock) && weft__clock() < drained_at;)
        weft__backoff(&rounds);
    weft__fence();
}

/* Returns the mode that the lock has come to: shared or revoked. */
static uint8_t revoke(struct weft__biased_lock *lock) {
    uint8_t mode = WEFT__BIASED;
    if (!weft__cas(&lock->mode, &mode, WEFT__REVOKING)) return mode;
    unsigned rounds = 0;
    for (unsigned tries = 0; tries < ANSWER_ROUNDS; tries++) {
        weft__backoff(&rounds);
        if (has_answered(lock)) return WEFT__SHARED;
    }
    if (weft__fence_all_threads())
        weft__fence_budget_charge(weft__clock());
    else
        outwait_owner(lock);
    weft__poke(&lock->penalty, PENALTY);
    weft__poke(&lock->mode, WEFT__REVOKED);
    return WEFT__REVOKED;
}

bool weft__biased_try_visit(struct weft__biased_lock *lock) {
    if (!weft__spin_try_lock(&lock->word)) return false;
    uint8_t mode = weft__load(&lock->mode, acquire); /* pairs with weft__biased_resign */
    if (mode == WEFT__BIASED) mode = revoke(lock);
    /* Acquire: pairs with weft__biased_step_out. */
    if (mode == WEFT__SHARED || (mode == WEFT__REVOKED && !weft__load(&lock->inside, acquire)))
        return true;
    weft__biased_depart(lock);
    return false;
}

void weft__biased_visit(struct weft__biased_lock *lock) {
    for (unsigned rounds = 0; !weft__biased_try_visit(lock);) weft__backoff(&rounds);
}
