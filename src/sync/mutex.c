/* An unlock frees the mutex and wakes an heir, as sync/wait_line.h describes. For a waiter that is
 * overdue it leaves the mutex reserved instead, and then only the heir can take it.
 *
 * Between workers, a lock and an unlock are one compare-and-swap each, so that a use moves one
 * cache line once. While the state is GUARDED, it changes only under the lease instead. That is so
 * while an unlock must wake somebody, and while the lease has a tenant, which needs no atomic step
 * at all. Only a new holder clears that bit. So nobody can take and free the mutex while an unlock
 * is still inside the lease.
 *
 * A task that finds it held parks at once. A park costs less than a spin on another core's cache
 * line, and it gathers tasks that do little between their locks on one worker, where they are
 * fastest. */
#include "sync/mutex.h"

#include "sync/holder.h"

/* The first stands in the place of a holder, and the second beside one. */
enum { RESERVED = 2, GUARDED = 4 };

WEFT__INLINE weft__holder holder_in(weft__holder state) {
    return state & ~(weft__holder)GUARDED;
}

/* A hint, unless it is the caller: only that stores its own name there, or takes it away. */
WEFT__INLINE weft__holder holder_of(struct weft__mutex *mutex) {
    return holder_in(weft__peek(&mutex->state));
}

/* Locks the lease, and returns the holder, which stays until that is unlocked. */
WEFT__INLINE weft__holder guard(struct weft__mutex *mutex, struct weft__worker *worker) {
    weft__lease_lock(&mutex->lease, weft__tenant_of(worker));
    weft__holder state = weft__peek(&mutex->state);
    return holder_in(WEFT__LIKELY(state & GUARDED) ? state
                                                   : weft__fetch_or(&mutex->state, GUARDED));
}

/* Under the guard. */
WEFT__INLINE void become_holder(struct weft__mutex *mutex, struct weft__worker *worker,
                                weft__holder caller) {
    bool stays_guarded = weft__peek(&mutex->lease.tenant) || weft__line_needs_heir(&mutex->line);
    weft__poke(&mutex->state, stays_guarded ? caller | GUARDED : caller);
    weft__count_lock(worker);
}

/* 0, -EAGAIN, or -EDEADLK if the caller holds it. */
WEFT__INLINE int take(struct weft__mutex *mutex, struct weft__worker *worker) {
    weft__holder caller = weft__holder_on(worker), state = weft__peek(&mutex->state);
    if (!state && !weft__lease_is_earned(&mutex->lease) &&
        weft__cas(&mutex->state, &state, caller)) {
        weft__lease_count_use(&mutex->lease, weft__tenant_of(worker));
        weft__count_lock(worker);
        return 0;
    }
    if (WEFT__UNLIKELY(holder_in(state))) return holder_in(state) == caller ? -EDEADLK : -EAGAIN;
    bool takes = !guard(mutex, worker);
    if (WEFT__LIKELY(takes)) become_holder(mutex, worker, caller);
    weft__lease_unlock(&mutex->lease);
    return takes ? 0 : -EAGAIN;
}

static int take_as_heir(struct weft__mutex *mutex, struct weft__worker *worker) {
    weft__holder heir = weft__holder_on(worker), holder = guard(mutex, worker);
    bool takes = !holder || holder == RESERVED;
    weft__line_heir_has_tried(&mutex->line, takes, weft__recent_time(worker));
    if (takes) become_holder(mutex, worker, heir);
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
    struct weft__mutex *mutex = op->object;
    struct weft__worker *worker = weft__this_worker();
    bool waits = guard(mutex, worker) != 0;
    if (waits) weft__line_add(&mutex->line, op, weft__recent_time(worker));
    weft__lease_unlock_and_fence(&mutex->lease);
    return waits;
}

static void lock_withdraw(struct weft__op *op) {
    struct weft__mutex *mutex = op->object;
    weft__waiters_withdraw_leased(&mutex->lease, &mutex->line.waiters, op);
}

static const struct weft__op_type lock_op = {.call = "weft_mutex_lock",
                                             .try_now = lock_try,
                                             .enlist = lock_enlist,
                                             .withdraw = lock_withdraw,
                                             .locks = true};

/* For the shortest paths, which call nothing: those of a tenant whose task has no class to change.
 * After true, the caller steps out of the lease. */
WEFT__INLINE bool step_in(struct weft__mutex *mutex, struct weft__worker *worker) {
    return worker &&
           !(weft__traits_of(weft__caller_on(worker)) & (WEFT__BACKGROUND | WEFT__RAISED)) &&
           weft__lease_step_in(&mutex->lease, weft__tenant_of(worker));
}

static WEFT__NOINLINE int lock_slowly(struct weft__mutex *mutex) {
    struct weft__worker *worker = weft__raise(weft__this_worker());
    if (!weft__wait_begins_at_once(worker, 1)) {
        int error = weft__lock_begin(&worker, lock_op.call, holder_of(mutex) != 0);
        if (error) return weft__lower_priority_on_failure(error);
    }
    int result = take(mutex, worker);
    if (WEFT__LIKELY(!result)) return 0;
    if (result == -EDEADLK) return refuse_second_lock(lock_op.call);
    return weft__lower_priority_on_failure(weft__wait_parked(&lock_op, mutex, NULL));
}

int weft_mutex_lock(weft_mutex *public) {
    struct weft__mutex *mutex = (struct weft__mutex *)public;
    struct weft__worker *worker = weft__this_worker();
    if (!step_in(mutex, worker)) return lock_slowly(mutex);
    bool takes = weft__peek(&mutex->state) == GUARDED && weft__wait_begins_at_once(worker, 1);
    if (WEFT__LIKELY(takes)) {
        weft__poke(&mutex->state, weft__holder_on(worker) | GUARDED);
        weft__count_lock(worker);
    }
    weft__lease_step_out(weft__tenant_of(worker));
    return takes ? 0 : lock_slowly(mutex);
}

int weft_mutex_try_lock(weft_mutex *mutex) {
    struct weft__worker *worker = weft__raise(weft__this_worker());
    return weft__lower_priority_on_failure(take((struct weft__mutex *)mutex, worker) ? -EAGAIN : 0);
}

static WEFT__NOINLINE void pass_on_and_unlock(struct weft__mutex *mutex) {
    struct weft__tasks woken = {0};
    while (weft__line_needs_heir(&mutex->line)) {
        bool overdue = weft__line_is_overdue_now(&mutex->line);
        if (weft__line_wake_heir(&mutex->line, &woken) && overdue)
            weft__poke(&mutex->state, RESERVED | GUARDED);
    }
    weft__lease_unlock(&mutex->lease);
    weft__wake_all(&woken);
}

WEFT__INLINE int release(struct weft__mutex *mutex, struct weft__worker *worker) {
    weft__holder caller = weft__holder_on(worker), state = weft__peek(&mutex->state);
    if (WEFT__UNLIKELY(holder_in(state) != caller))
        return weft__mistake(-EPERM, "weft_mutex_unlock",
                             holder_in(state) ? "another task holds this mutex"
                                              : "this mutex is not locked");
    weft__count_unlock(worker);
    if (state == caller && weft__cas(&mutex->state, &state, 0)) return 0;
    weft__lease_lock(&mutex->lease, weft__tenant_of(worker));
    assert(weft__peek(&mutex->state) == (caller | GUARDED));
    weft__poke(&mutex->state, GUARDED);
    if (weft__line_needs_heir(&mutex->line))
        pass_on_and_unlock(mutex);
    else
        weft__lease_unlock(&mutex->lease);
    return 0;
}

static WEFT__NOINLINE int unlock_slowly(struct weft__mutex *mutex, struct weft__worker *worker) {
    int result = release(mutex, worker);
    weft__lower(worker);
    return result;
}

int weft_mutex_unlock(weft_mutex *public) {
    struct weft__mutex *mutex = (struct weft__mutex *)public;
    struct weft__worker *worker = weft__this_worker();
    if (!step_in(mutex, worker)) return unlock_slowly(mutex, worker);
    bool frees = weft__peek(&mutex->state) == (weft__holder_on(worker) | GUARDED) &&
                 !weft__line_needs_heir(&mutex->line);
    if (WEFT__LIKELY(frees)) {
        weft__poke(&mutex->state, GUARDED);
        weft__count_unlock(worker);
    }
    weft__lease_step_out(weft__tenant_of(worker));
    return frees ? 0 : unlock_slowly(mutex, worker);
}

void weft__mutex_release(weft_mutex *mutex) {
    release((struct weft__mutex *)mutex, weft__this_worker());
}

bool weft__mutex_is_mine(weft_mutex *mutex) {
    return holder_of((struct weft__mutex *)mutex) == weft__holder_on(weft__this_worker());
}

weft_op weft_op_lock(weft_mutex *mutex) {
    return weft__op_new(&lock_op, mutex, NULL);
}
