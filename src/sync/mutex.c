/* Handing the mutex to the first waiter on each unlock would cost a switch per lock. So an unlock
 * frees it, and wakes that waiter, the heir, to try again. Until the heir has done so, no other is
 * woken, and running tasks may take the mutex. Each time they do is counted; at the bound they must
 * queue up, and the next unlock hands the mutex over. An heir that fails goes back to the front. */
#include "sync/mutex.h"

#include "sched/wait.h"

enum {
    HELD = 1 << 1,
    QUEUED = 1 << 2, /* the list may have waiters */
    HEIR = 1 << 3,
    ONE_OVERTAKE = 1 << 4,
    OVERTAKES = 255 * ONE_OVERTAKE
};

struct WEFT__OVERLAY mutex {
    weft__spin word;
    struct weft__link *waiters;
    _Atomic(weft_task *) holder; /* only to catch mistakes: a task compares it with itself */
};

_Static_assert(sizeof(struct mutex) <= sizeof(weft_mutex), "weft_mutex holds a mutex");

WEFT__INLINE bool is_open(uint32_t state) {
    return !(state & HELD) && (state & OVERTAKES) != OVERTAKES;
}

WEFT__INLINE bool try_take(struct mutex *mutex, weft_task *caller) {
    uint32_t state = weft__peek(&mutex->word);
    while (is_open(state)) {
        uint32_t unlocked = state & ~(uint32_t)WEFT__LOCKED;
        uint32_t next = (unlocked | HELD) + (state & (QUEUED | HEIR) ? ONE_OVERTAKE : 0);
        if (WEFT__LIKELY(weft__spin_change(&mutex->word, &state, next))) {
            weft__poke(&mutex->holder, caller);
            return true;
        }
        state = weft__spin_read(&mutex->word);
    }
    return false;
}

static bool try_as_heir(struct mutex *mutex, weft_task *heir) {
    uint32_t state = weft__spin_lock(&mutex->word) & ~(uint32_t)HEIR;
    bool taken = !(state & HELD);
    if (taken) {
        state = (state | HELD) & ~(uint32_t)OVERTAKES;
        weft__poke(&mutex->holder, heir);
    }
    weft__spin_unlock_as(&mutex->word, state);
    return taken;
}

static int relocked(const char *call) {
    return weft__mistake(-EDEADLK, call, "it holds this mutex already, and would wait for ever");
}

static bool try_lock(struct weft__op *op) {
    struct mutex *mutex = op->object;
    weft_task *caller = weft__op_task(op);
    op->result = 0;
    if (weft__op_is_retry(op) ? try_as_heir(mutex, caller) : try_take(mutex, caller)) return true;
    if (weft__peek(&mutex->holder) != caller) return false;
    op->result = relocked("weft_op_lock");
    return true;
}

static bool enlist(struct weft__op *op) {
    struct mutex *mutex = op->object;
    uint32_t state = weft__spin_lock(&mutex->word);
    bool waits = !is_open(state);
    if (waits) weft__waiters_add(&mutex->waiters, op);
    weft__spin_unlock_as(&mutex->word, state | (waits ? QUEUED : 0));
    return waits;
}

static void withdraw(struct weft__op *op) {
    struct mutex *mutex = op->object;
    weft__waiters_withdraw(&mutex->word, &mutex->waiters, op);
}

static const struct weft__op_type lock_op = {"weft_mutex_lock", try_lock, enlist, withdraw};

int weft_mutex_lock(weft_mutex *public) {
    struct mutex *mutex = (struct mutex *)public;
    weft_task *caller;
    int error = weft__wait_begin(__func__, 1, &caller);
    if (WEFT__UNLIKELY(error) || WEFT__LIKELY(try_take(mutex, caller))) return error;
    if (weft__peek(&mutex->holder) == caller) return relocked(__func__);
    return weft__wait_parked(&lock_op, mutex, NULL);
}

int weft_mutex_try_lock(weft_mutex *mutex) {
    return try_take((struct mutex *)mutex, weft__caller()) ? 0 : -EAGAIN;
}

static WEFT__NOINLINE void unlock_and_wake(struct mutex *mutex) {
    struct weft__tasks woken = {0};
    uint32_t state = weft__spin_lock(&mutex->word) & ~(uint32_t)HELD;
    struct weft__op *op = state & HEIR ? NULL : weft__waiters_claim(&mutex->waiters);
    if (op && is_open(state)) {
        state |= HEIR;
        weft__op_retry(op, &woken);
    } else if (op) {
        state = (state | HELD) & ~(uint32_t)OVERTAKES;
        weft__poke(&mutex->holder, weft__op_task(op));
        weft__op_finish(op, 0, &woken);
    } else if (!(state & HEIR)) {
        state = 0;
    }
    weft__spin_unlock_as(&mutex->word, mutex->waiters ? state : state & ~(uint32_t)QUEUED);
    weft__wake_all(&woken);
}

int weft_mutex_unlock(weft_mutex *public) {
    struct mutex *mutex = (struct mutex *)public;
    weft_task *holder = weft__peek(&mutex->holder);
    if (WEFT__UNLIKELY(holder != weft__caller()))
        return weft__mistake(-EPERM, __func__,
                             holder ? "another task holds this mutex" : "this mutex is not locked");
    weft__poke(&mutex->holder, NULL);
    uint32_t state = weft__peek(&mutex->word) & ~(uint32_t)WEFT__LOCKED;
    if (!(state == HELD || state & HEIR) ||
        !weft__spin_change(&mutex->word, &state, state & ~(uint32_t)HELD))
        unlock_and_wake(mutex);
    return 0;
}

bool weft__mutex_is_mine(weft_mutex *mutex) {
    return weft__peek(&((struct mutex *)mutex)->holder) == weft__caller();
}

weft_op weft_op_lock(weft_mutex *mutex) {
    return weft__op_new(&lock_op, mutex, NULL);
}
