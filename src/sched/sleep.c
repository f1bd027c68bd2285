#include "sched/sleep.h"

#include "base/clock.h"
#include "base/system.h"
#include "sched/idle.h"
#include "sched/stop.h"

/* Release, here and below: whoever sees a state also sees the counts of tasks before it. */
static void set_state(struct weft__worker *worker, enum weft__state state) {
    assert(weft__peek(&worker->remote.lock));
    weft__store(&worker->remote.state, state, release);
}

static void wake_monitor(weft_runtime *runtime) {
    weft__fence(); /* pairs with weft__monitor_may_sleep */
    if (weft__load(&runtime->monitor_asleep, seq_cst) &&
        weft__swap(&runtime->monitor_asleep, false))
        runtime->poller->calls->wake(runtime->poller);
}

bool weft__monitor_may_sleep(weft_runtime *runtime) {
    weft__store(&runtime->monitor_asleep, true, seq_cst);
    weft__fence();
    if (!weft__any_worker_is_awake(runtime)) return true;
    weft__store(&runtime->monitor_asleep, false, seq_cst);
    return false;
}

/* With the lock held, which it gives up. */
static bool get_up(struct weft__worker *worker) {
    struct weft__remote *remote = &worker->remote;
    bool exiting = weft__peek(&worker->runtime->exiting);
    set_state(worker, exiting ? WEFT__OFF_DUTY : WEFT__AWAKE);
    assert(!worker->thief.caller);
    worker->thief.caller = remote->caller;
    remote->caller = NULL;
    remote->backs_off = false;
    weft__tally(&worker->turns, 1); /* so that the monitor does not take it for stuck */
    weft__remote_unlock(worker);
    if (!exiting) wake_monitor(worker->runtime);
    return !exiting;
}

/* False, with the lock still held, if the worker has a reason to stay up. */
static bool lie_down(struct weft__worker *worker, enum weft__state state, bool backs_off) {
    assert(weft__is_at_home(worker) && !weft__worker_ready_count(worker));
    weft__remote_lock(worker);
    if (weft__peek(&worker->remote.notified) || weft__peek(&worker->runtime->exiting)) return false;
    set_state(worker, state);
    worker->remote.backs_off = backs_off;
    weft__remote_unlock(worker);
    return true;
}

/* Joins the sleepers, among which one that spins is the cheapest to wake. False if there is an
 * offer that it should look at instead. */
static bool enlist(struct weft__worker *worker, bool spins) {
    if (weft__is_stand_in(worker)) return true;
    weft__fence(); /* whoever takes it out of the set from now on sees its state */
    if (spins)
        weft__set_add_preferred(&worker->crew->sleepers, worker->index);
    else
        weft__set_add(&worker->crew->sleepers, worker->index);
    return weft__set_next(&worker->crew->offers, 0) == WEFT__NOBODY;
}

static void block(struct weft__worker *worker, struct weft__poller *poller, int64_t deadline) {
    if (!poller) {
        weft__futex_wait(&worker->remote.state, WEFT__ASLEEP_ON_FUTEX, deadline);
        return;
    }
    int64_t timeout = deadline == WEFT_FOREVER ? WEFT_FOREVER : deadline - weft__clock();
    if (timeout > 0) poller->calls->wait(poller, timeout);
}

bool weft__sleep(struct weft__worker *worker, int64_t deadline, bool backs_off) {
    struct weft__poller *poller = weft__worker_poller(worker);
    if (!lie_down(worker, poller ? WEFT__ASLEEP_IN_POLLER : WEFT__ASLEEP_ON_FUTEX, backs_off))
        return get_up(worker);
    if (enlist(worker, false) || backs_off) {
        weft__exit_if_done(worker->runtime);
        block(worker, poller, deadline);
    }
    weft__remote_lock(worker);
    return get_up(worker);
}

static bool was_woken(void *worker) {
    return weft__peek(&((struct weft__worker *)worker)->remote.state) != WEFT__SPINNING;
}

bool weft__spin_for_work(struct weft__worker *worker) {
    if (!lie_down(worker, WEFT__SPINNING, false)) return get_up(worker);
    if (enlist(worker, true)) weft__spin_wait(&worker->thief.spins, was_woken, worker);
    weft__remote_lock(worker);
    return get_up(worker);
}

bool weft__lie_dormant(struct weft__worker *helper) {
    _Atomic uint32_t *state = &helper->remote.state;
    if (!lie_down(helper, WEFT__DORMANT, false)) return get_up(helper);
    weft__exit_if_done(helper->runtime);

    int64_t end = weft__clock() + WEFT__HELPER_LIFETIME;
    while (weft__peek(state) == WEFT__DORMANT && weft__clock() < end)
        weft__futex_wait(state, WEFT__DORMANT, end);
    if (weft__remote_lock(helper) != WEFT__DORMANT) return get_up(helper);
    set_state(helper, WEFT__OFF_DUTY);
    weft__remote_unlock(helper);
    return false;
}

bool weft__call_up(struct weft__worker *worker) {
    weft__fence(); /* pairs with the exit */
    enum weft__state state = weft__remote_lock(worker);
    bool wanted = !weft__load(&worker->runtime->exiting, seq_cst);
    if (wanted && state == WEFT__DORMANT) {
        weft__remote_wake_and_unlock(worker);
        return false;
    }
    bool needs_thread = wanted && state == WEFT__OFF_DUTY;
    if (needs_thread) set_state(worker, WEFT__AWAKE);
    weft__remote_unlock(worker);
    /* A new thread does not pass get_up before its first tasks. */
    if (needs_thread && worker->role == WEFT__BACKGROUND_THREAD) wake_monitor(worker->runtime);
    return needs_thread;
}

void weft__stand_down(struct weft__worker *worker) {
    weft__remote_lock(worker);
    set_state(worker, WEFT__OFF_DUTY);
    weft__remote_unlock(worker);
    weft__exit_if_done(worker->runtime);
}
