/* Handing the mutex to the first waiter on each unlock would cost a switch per lock. So an unlock
 * frees it, and wakes that waiter, the heir, to try again. Until the heir has done so, no other is
 * woken, and running tasks may take the mutex. Each time they do is counted; at the bound they must
 * queue up, and the next unlock hands the mutex over. An heir that fails goes back to the front. */
#include "sync/mutex.h"

#include "wait/wait.h"

enum { MOST_OVERTAKES = 255 };

struct WEFT__OVERLAY mutex {
    struct weft__lease lease;
    struct weft__link *waiters;
    weft_task *holder;
    unsigned overtakes;
    bool has_heir;
};

_Static_assert(sizeof(struct mutex) <= sizeof(weft_mutex), "weft_mutex holds a mutex");

WEFT__INLINE bool is_open(const struct mutex *mutex) {
    return !mutex->holder && mutex->overtakes < MOST_OVERTAKES;
}

/* 0, -EAGAIN, or -EDEADLK if the caller holds it. */
WEFT__INLINE int take(struct mutex *mutex, struct weft__worker *worker, weft_task *caller) {
    weft__lease_lock(&mutex->lease, weft__tenant_of(worker));
    int result = 0;
    if (WEFT__LIKELY(is_open(mutex))) {
        mutex->holder = caller;
        mutex->overtakes += mutex->has_heir;
    } else {
        result = mutex->holder == caller ? -EDEADLK : -EAGAIN;
    }
    weft__lease_unlock(&mutex->lease);
    return result;
}

static void grant(struct mutex *mutex, weft_task *waiter) {
    mutex->holder = waiter;
    mutex->overtakes = 0;
}

static int take_as_heir(struct mutex *mutex, struct weft__worker *worker, weft_task *heir) {
    weft__lease_lock(&mutex->lease, weft__tenant_of(worker));
    bool free = !mutex->holder;
    mutex->has_heir = false;
    if (free) grant(mutex, heir);
    weft__lease_unlock(&mutex->lease);
    return free ? 0 : -EAGAIN;
}

static int relocked(const char *call) {
    return weft__mistake(-EDEADLK, call, "it holds this mutex already, and would wait for ever");
}

static bool try_lock(struct weft__op *op) {
    struct weft__worker *worker = weft__this_worker();
    weft_task *caller = weft__op_task(op);
    op->result = weft__op_is_retry(op) ? take_as_heir(op->object, worker, caller)
                                       : take(op->object, worker, caller);
    if (op->result == -EDEADLK) relocked("weft_op_lock");
    return op->result != -EAGAIN;
}

static bool enlist(struct weft__op *op) {
    struct mutex *mutex = op->object;
    weft__lease_lock(&mutex->lease, weft__tenant_of(weft__this_worker()));
    bool waits = !is_open(mutex);
    if (waits) weft__waiters_add(&mutex->waiters, op);
    weft__lease_unlock_and_fence(&mutex->lease);
    return waits;
}

static void withdraw(struct weft__op *op) {
    struct mutex *mutex = op->object;
    weft__waiters_withdraw_leased(&mutex->lease, &mutex->waiters, op);
}

static const struct weft__op_type lock_op = {"weft_mutex_lock", try_lock, enlist, withdraw};

int weft_mutex_lock(weft_mutex *mutex) {
    struct weft__worker *worker = weft__this_worker();
    int result = weft__wait_begin_on(&worker, __func__, 1);
    if (WEFT__UNLIKELY(result)) return result;
    result = take((struct mutex *)mutex, worker, weft__caller_on(worker));
    if (WEFT__LIKELY(!result)) return 0;
    return result == -EAGAIN ? weft__wait_parked(&lock_op, mutex, NULL) : relocked(__func__);
}

int weft_mutex_try_lock(weft_mutex *mutex) {
    struct weft__worker *worker = weft__this_worker();
    return take((struct mutex *)mutex, worker, weft__caller_on(worker)) ? -EAGAIN : 0;
}

/* With the lock held, which it gives up; the mutex is free and has no heir. */
static WEFT__NOINLINE void pass_on(struct mutex *mutex) {
    struct weft__tasks woken = {0};
    struct weft__op *op = weft__waiters_claim(&mutex->waiters);
    if (!op) {
        mutex->overtakes = 0;
    } else if (is_open(mutex)) {
        mutex->has_heir = true;
        weft__op_retry(op, &woken);
    } else {
        grant(mutex, weft__op_task(op));
        weft__op_finish(op, 0, &woken);
    }
    weft__lease_unlock(&mutex->lease);
    weft__wake_all(&woken);
}

int weft_mutex_unlock(weft_mutex *public) {
    struct mutex *mutex = (struct mutex *)public;
    struct weft__worker *worker = weft__this_worker();
    weft_task *caller = weft__caller_on(worker);
    weft__lease_lock(&mutex->lease, weft__tenant_of(worker));
    weft_task *holder = mutex->holder;
    if (WEFT__UNLIKELY(holder != caller)) {
        weft__lease_unlock(&mutex->lease);
        return weft__mistake(-EPERM, __func__,
                             holder ? "another task holds this mutex" : "this mutex is not locked");
    }
    mutex->holder = NULL;
    if (mutex->has_heir || (!mutex->waiters && !mutex->overtakes))
        weft__lease_unlock(&mutex->lease);
    else
        pass_on(mutex);
    return 0;
}

bool weft__mutex_is_mine(weft_mutex *public) {
    struct mutex *mutex = (struct mutex *)public;
    struct weft__worker *worker = weft__this_worker();
    weft__lease_lock(&mutex->lease, weft__tenant_of(worker));
    weft_task *holder = mutex->holder;
    weft__lease_unlock(&mutex->lease);
    return holder == weft__caller_on(worker);
}

weft_op weft_op_lock(weft_mutex *mutex) {
    return weft__op_new(&lock_op, mutex, NULL);
}
