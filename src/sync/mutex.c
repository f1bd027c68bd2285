/* An unlock frees the mutex and wakes an heir, as sync/wait_line.h describes. For a waiter that is
 * overdue it leaves the mutex reserved instead, and then only the heir can take it.
 *
 * A task that finds it held parks at once. A park costs less than a spin on another core's cache
 * line, and it gathers tasks that do little between their locks on one worker, where they are
 * fastest. */
#include "sync/mutex.h"

#include "sync/holder.h"
#include "sync/wait_line.h"

/* In the place of a holder; no task or thread has this value. */
enum { RESERVED = 2 };

struct WEFT__OVERLAY mutex {
    struct weft__lease lease;
    struct weft__wait_line line;
    _Atomic weft__holder holder; /* changes under the lease; a caller may peek for its own name */
};

_Static_assert(sizeof(struct mutex) <= sizeof(weft_mutex), "weft_mutex holds a mutex");

WEFT__INLINE void become_holder(struct mutex *mutex, struct weft__worker *worker,
                                weft__holder caller) {
    weft__poke(&mutex->holder, caller);
    weft__count_lock(worker);
}

/* 0, -EAGAIN, or -EDEADLK if the caller holds it. */
WEFT__INLINE int take(struct mutex *mutex, struct weft__worker *worker) {
    weft__holder caller = weft__holder_on(worker);
    weft__lease_lock(&mutex->lease, weft__tenant_of(worker));
    weft__holder holder = weft__peek(&mutex->holder);
    if (WEFT__LIKELY(!holder)) become_holder(mutex, worker, caller);
    weft__lease_unlock(&mutex->lease);
    if (WEFT__LIKELY(!holder)) return 0;
    return holder == caller ? -EDEADLK : -EAGAIN;
}

static int take_as_heir(struct mutex *mutex, struct weft__worker *worker) {
    weft__holder heir = weft__holder_on(worker);
    weft__lease_lock(&mutex->lease, weft__tenant_of(worker));
    weft__holder holder = weft__peek(&mutex->holder);
    bool takes = !holder || holder == RESERVED;
    if (takes) become_holder(mutex, worker, heir);
    weft__line_heir_has_tried(&mutex->line, takes, weft__recent_time(worker));
    weft__lease_unlock(&mutex->lease);
    return takes ? 0 : -EAGAIN;
}

static int refuse_second_lock(const char *call) {
    return weft__mistake(-EDEADLK, call, "it holds this mutex already, and would wait for ever");
}

static bool lock_try(struct weft__op *op) {
    struct weft__worker *worker = weft__this_worker();
    op->result =
        weft__op_is_retry(op) ? take_as_heir(op->object, worker) : take(op->object, worker);
    if (op->result == -EDEADLK) refuse_second_lock("weft_op_lock");
    return op->result != -EAGAIN;
}

static bool lock_enlist(struct weft__op *op) {
    struct mutex *mutex = op->object;
    struct weft__worker *worker = weft__this_worker();
    weft__lease_lock(&mutex->lease, weft__tenant_of(worker));
    bool waits = weft__peek(&mutex->holder) != 0;
    if (waits) weft__line_add(&mutex->line, op, weft__recent_time(worker));
    weft__lease_unlock_and_fence(&mutex->lease);
    return waits;
}

static void lock_withdraw(struct weft__op *op) {
    struct mutex *mutex = op->object;
    weft__waiters_withdraw_leased(&mutex->lease, &mutex->line.waiters, op);
}

static const struct weft__op_type lock_op = {.call = "weft_mutex_lock",
                                             .try_now = lock_try,
                                             .enlist = lock_enlist,
                                             .withdraw = lock_withdraw,
                                             .locks = true};

int weft_mutex_lock(weft_mutex *public) {
    struct mutex *mutex = (struct mutex *)public;
    struct weft__worker *worker = weft__raise(weft__this_worker());
    if (!weft__wait_begins_at_once(worker, 1)) {
        int error = weft__lock_begin(&worker, __func__, weft__peek(&mutex->holder) != 0);
        if (error) return weft__lower_priority_on_failure(error);
    }
    int result = take(mutex, worker);
    if (WEFT__LIKELY(!result)) return 0;
    if (result == -EDEADLK) return refuse_second_lock(__func__);
    return weft__lower_priority_on_failure(weft__wait_parked(&lock_op, mutex, NULL));
}

int weft_mutex_try_lock(weft_mutex *mutex) {
    struct weft__worker *worker = weft__raise(weft__this_worker());
    return weft__lower_priority_on_failure(take((struct mutex *)mutex, worker) ? -EAGAIN : 0);
}

static WEFT__NOINLINE void pass_on_and_unlock(struct mutex *mutex) {
    struct weft__tasks woken = {0};
    while (weft__line_needs_heir(&mutex->line)) {
        bool overdue = weft__line_is_overdue_now(&mutex->line);
        if (weft__line_wake_heir(&mutex->line, &woken) && overdue)
            weft__poke(&mutex->holder, RESERVED);
    }
    weft__lease_unlock(&mutex->lease);
    weft__wake_all(&woken);
}

WEFT__INLINE int release(struct mutex *mutex, struct weft__worker *worker) {
    weft__holder caller = weft__holder_on(worker);
    weft__lease_lock(&mutex->lease, weft__tenant_of(worker));
    weft__holder holder = weft__peek(&mutex->holder);
    if (WEFT__UNLIKELY(holder != caller)) {
        weft__lease_unlock(&mutex->lease);
        return weft__mistake(-EPERM, "weft_mutex_unlock",
                             holder ? "another task holds this mutex" : "this mutex is not locked");
    }
    weft__poke(&mutex->holder, 0);
    weft__count_unlock(worker);
    if (weft__line_needs_heir(&mutex->line))
        pass_on_and_unlock(mutex);
    else
        weft__lease_unlock(&mutex->lease);
    return 0;
}

int weft_mutex_unlock(weft_mutex *mutex) {
    struct weft__worker *worker = weft__this_worker();
    int result = release((struct mutex *)mutex, worker);
    weft__lower(worker);
    return result;
}

void weft__mutex_release(weft_mutex *mutex) {
    release((struct mutex *)mutex, weft__this_worker());
}

bool weft__mutex_is_mine(weft_mutex *mutex) {
    /* Only the caller stores its own name there, or takes it away. */
    return weft__peek(&((struct mutex *)mutex)->holder) == weft__holder_on(weft__this_worker());
}

weft_op weft_op_lock(weft_mutex *mutex) {
    return weft__op_new(&lock_op, mutex, NULL);
}
