/* An unlock frees the mutex and wakes an heir, as sync/wait_line.h describes. For a waiter that is
 * overdue it leaves the mutex reserved instead, and then only the heir can take it.
 *
 * While the mutex is open, a lock and an unlock are one compare-and-swap each. While its state is
 * GUARDED, that changes only under the lease. It is so while an unlock must wake somebody, and
 * while one worker keeps using it, since the lease's tenant needs no atomic step at all. Only a new
 * holder opens it. So nobody can take and free the mutex while an unlock is still inside the lease.
 *
 * Between workers, each further read or write of the mutex would move its cache line again. So a
 * worker remembers the last one that it found open, and swaps that with no look. Now and then it
 * goes through the lease anyway, whose streak tells whether others still use the mutex.
 *
 * A task that finds it held parks at once. A park costs less than a spin on another core's cache
 * line, and it gathers tasks that do little between their locks on one worker, where they are
 * fastest. */
#include "sync/mutex.h"

#include "sync/holder.h"

/* The first stands in the place of a holder, and the second beside one. */
enum { RESERVED = 2, GUARDED = 4 };

/* After this many, a worker's next lock goes through the lease. The cycle, one longer, is prime, so
 * that a loop over several mutexes gets to each. */
enum { MOST_OPEN_USES = 250 };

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
    struct weft__tenant *tenant = weft__tenant_of(worker);
    bool stays_guarded = (tenant && mutex->lease.streak) || weft__line_needs_heir(&mutex->line);
    weft__poke(&mutex->state, stays_guarded ? caller | GUARDED : caller);
    weft__count_lock(worker);
    if (tenant) tenant->last_open = stays_guarded ? NULL : mutex;
}

WEFT__INLINE bool take_if_open(struct weft__mutex *mutex, struct weft__worker *worker) {
    struct weft__tenant *tenant = weft__tenant_of(worker);
    if (tenant && tenant->open_uses == MOST_OPEN_USES) return false;
    if (!weft__cas(&mutex->state, &(weft__holder){0}, weft__holder_on(worker))) return false;
    weft__count_lock(worker);
    if (!tenant) return true;
    tenant->last_open = mutex;
    tenant->open_uses++;
    return true;
}

/* 0, -EAGAIN, or -EDEADLK if the caller holds it. */
WEFT__INLINE int take(struct weft__mutex *mutex, struct weft__worker *worker) {
    weft__holder caller = weft__holder_on(worker), state = weft__peek(&mutex->state);
    if (WEFT__UNLIKELY(holder_in(state))) return holder_in(state) == caller ? -EDEADLK : -EAGAIN;
    if (!state && take_if_open(mutex, worker)) return 0;
    if (!state && worker) weft__tenant_of(worker)->open_uses = 0;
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

/* The shortest paths, which call nothing, are for a task that has no class to change. */
WEFT__INLINE bool has_shortest_paths(struct weft__worker *worker) {
    return worker &&
           !(weft__traits_of(weft__caller_on(worker)) & (WEFT__BACKGROUND | WEFT__RAISED));
}

static WEFT__NOINLINE int lock_slowly(struct weft__mutex *mutex, bool has_begun) {
    struct weft__worker *worker = weft__raise(weft__this_worker());
    if (!has_begun && !weft__wait_begins_at_once(worker, 1)) {
        int error = weft__lock_begin(&worker, lock_op.call, holder_of(mutex) != 0);
        if (error) return weft__lower_priority_on_failure(error);
    }
    int result = take(mutex, worker);
    if (WEFT__LIKELY(!result)) return 0;
    if (result == -EDEADLK) return refuse_second_lock(lock_op.call);
    return weft__lower_priority_on_failure(weft__wait_parked(&lock_op, mutex, NULL));
}

WEFT__INLINE bool take_as_tenant(struct weft__mutex *mutex, struct weft__worker *worker) {
    if (!weft__lease_step_in(&mutex->lease, weft__tenant_of(worker))) return false;
    bool takes = weft__peek(&mutex->state) == GUARDED;
    if (WEFT__LIKELY(takes)) {
        weft__poke(&mutex->state, weft__holder_on(worker) | GUARDED);
        weft__count_lock(worker);
    }
    weft__lease_step_out(weft__tenant_of(worker));
    return takes;
}

int weft_mutex_lock(weft_mutex *public) {
    struct weft__mutex *mutex = (struct weft__mutex *)public;
    struct weft__worker *worker = weft__this_worker();
    if (!has_shortest_paths(worker) || !weft__wait_begins_at_once(worker, 1))
        return lock_slowly(mutex, false);
    bool was_open = weft__tenant_of(worker)->last_open == mutex;
    if (was_open ? take_if_open(mutex, worker) : take_as_tenant(mutex, worker)) return 0;
    return lock_slowly(mutex, true);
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

WEFT__INLINE bool release_if_open(struct weft__mutex *mutex, struct weft__worker *worker) {
    if (!weft__cas(&mutex->state, &(weft__holder){weft__holder_on(worker)}, 0)) return false;
    weft__count_unlock(worker);
    return true;
}

WEFT__INLINE int release(struct weft__mutex *mutex, struct weft__worker *worker) {
    weft__holder caller = weft__holder_on(worker), state = weft__peek(&mutex->state);
    if (WEFT__UNLIKELY(holder_in(state) != caller))
        return weft__mistake(-EPERM, "weft_mutex_unlock",
                             holder_in(state) ? "another task holds this mutex"
                                              : "this mutex is not locked");
    if (state == caller && release_if_open(mutex, worker)) return 0;
    weft__count_unlock(worker);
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

WEFT__INLINE bool release_as_tenant(struct weft__mutex *mutex, struct weft__worker *worker) {
    if (!weft__lease_step_in(&mutex->lease, weft__tenant_of(worker))) return false;
    bool frees = weft__peek(&mutex->state) == (weft__holder_on(worker) | GUARDED) &&
                 !weft__line_needs_heir(&mutex->line);
    if (WEFT__LIKELY(frees)) {
        weft__poke(&mutex->state, GUARDED);
        weft__count_unlock(worker);
    }
    weft__lease_step_out(weft__tenant_of(worker));
    return frees;
}

int weft_mutex_unlock(weft_mutex *public) {
    struct weft__mutex *mutex = (struct weft__mutex *)public;
    struct weft__worker *worker = weft__this_worker();
    if (!has_shortest_paths(worker)) return unlock_slowly(mutex, worker);
    bool was_open = weft__tenant_of(worker)->last_open == mutex;
    if (was_open ? release_if_open(mutex, worker) : release_as_tenant(mutex, worker)) return 0;
    return unlock_slowly(mutex, worker);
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
