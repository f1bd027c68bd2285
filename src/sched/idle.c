/* Each worker has a lock of its own over its state and its mailbox. It checks for mail and lies
 * down in one step, and a sender adds mail and wakes it in one step, so no mail waits for a
 * sleeper. That is all that safety needs: a task in a run queue has an owner that is awake, and the
 * monitor covers for an owner that is stuck.
 *
 * Sharing is a matter of speed, and takes no lock that workers have in common. A worker with a
 * backlog wakes one of its crew's sleepers, and tells it whom to steal from. If there is none, it
 * joins the set of offers, and looks for a sleeper again. A worker that lies down joins the
 * sleepers, and then looks at the offers. So one sees the other. An offer stands until a thief
 * answers it, which limits each worker to one wake at a time. A thief that leaves a backlog behind
 * offers it again, and offers its own, so the number at work doubles at each step.
 *
 * The runtime may end as soon as the last task has been handed over. It is not freed while any
 * worker's `wakers` is raised. */
#include "sched/idle.h"

#include "base/system.h"

void weft__remote_wake_and_unlock(struct weft__worker *worker) {
    struct weft__remote *remote = &worker->remote;
    enum weft__state state = weft__peek(&remote->state);
    assert(weft__peek(&remote->lock) && state != WEFT__OFF_DUTY && state != WEFT__AWAKE);
    weft__poke(&remote->state, WEFT__AWAKE);
    if (state == WEFT__SPINNING) {
        weft__remote_unlock(worker);
        return;
    }
    weft__fetch_add(&remote->wakers, 1);
    weft__remote_unlock(worker);
    if (state == WEFT__ASLEEP_IN_POLLER) {
        struct weft__poller *poller = weft__worker_poller(worker);
        poller->calls->wake(poller);
    } else {
        weft__futex_wake(&remote->state);
    }
    weft__fetch_sub(&remote->wakers, 1);
}

void weft__remote_unlock_and_offer(struct weft__worker *worker) {
    weft__fetch_add(&worker->remote.wakers, 1);
    weft__remote_unlock(worker);
    weft__idle_offer(worker);
    weft__fetch_sub(&worker->remote.wakers, 1);
}

void weft__idle_notify(struct weft__worker *worker) {
    enum weft__state state = weft__remote_lock(worker);
    weft__poke(&worker->remote.notified, true);
    if (weft__state_is_idle(state))
        weft__remote_wake_and_unlock(worker);
    else
        weft__remote_unlock(worker);
}

void weft__idle_rouse(weft_runtime *runtime) {
    weft__idle_notify(runtime->workers[0]);
}

struct weft__worker *weft__idle_take(weft_runtime *runtime, struct weft__crew *crew,
                                     unsigned index) {
    unsigned idle = weft__set_take(&crew->sleepers, index);
    return idle == WEFT__NOBODY ? NULL : runtime->workers[idle];
}

static bool call_thief(struct weft__worker *caller) {
    for (struct weft__worker *thief;
         (thief = weft__idle_take(caller->runtime, caller->crew, caller->index));) {
        enum weft__state state = weft__remote_lock(thief);
        if (weft__state_is_idle(state) && !thief->remote.backs_off && !weft__is_stand_in(thief)) {
            thief->remote.caller = caller;
            weft__remote_wake_and_unlock(thief);
            return true;
        }
        weft__remote_unlock(thief);
    }
    return false;
}

void weft__idle_repeat_offer(struct weft__worker *worker) {
    if (call_thief(worker)) return;
    weft__set_add(&worker->crew->offers, worker->index);
    call_thief(worker);
}

void weft__idle_offer(struct weft__worker *worker) {
    if (!weft__load(&worker->remote.offered, seq_cst) && !weft__swap(&worker->remote.offered, true))
        weft__idle_repeat_offer(worker);
}

void weft__idle_await_wakers(weft_runtime *runtime) {
    for (unsigned i = 0; i < weft__slot_count(runtime); i++) {
        struct weft__worker *worker = runtime->workers[i];
        weft__remote_lock(worker);
        weft__remote_unlock(worker);
        for (unsigned rounds = 0; weft__load(&worker->remote.wakers, seq_cst);)
            weft__backoff(&rounds);
    }
}
