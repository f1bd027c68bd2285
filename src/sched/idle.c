/* One lock guards the inbox, the mailboxes and who is awake, so no wake is lost: a worker checks
 * its inbox and lies down in one step, and a sender adds a task and picks a sleeper in one step. A
 * sender wakes nobody while a worker searches, since each searcher looks at the inbox under the
 * lock when it stops. Sleeping is a wait on `duty`, or in a poller whose wakes are remembered.
 *
 * Sharing a deque is a matter of speed, not of safety, and is not always a gain: tasks that talk
 * through a lock or a queue are faster on one core. So a worker that was woken in vain, or whose
 * steal kept it busy only briefly, rests, for longer each time, up to a limit. During a
 * rest, busy workers wake nobody for short tasks. */
#include "sched/idle.h"

#include <weft/time.h>

#include "base/clock.h"
#include "base/system.h"
#include "sched/scheduler.h"

#define SHORTEST_REST WEFT_US(25)
#define LONGEST_REST WEFT_MS(8)
#define REST_FORGOTTEN (3 * LONGEST_REST)
#define SPARE_LIFETIME WEFT_SECONDS(2)

/* A wake that has been decided under the lock, and is delivered outside it. */
struct call {
    struct weft__worker *worker;
    enum weft__duty was;
};

static void lock_idle(struct weft__idle *idle) {
    weft__spin_lock(&idle->lock);
}

static void set_hint(_Atomic bool *hint, bool value) {
    if (weft__peek(hint) != value) weft__poke(hint, value);
}

static void unlock_idle(struct weft__idle *idle) {
    set_hint(&idle->wants_work, idle->sleepers && !idle->searchers && !idle->rester);
    set_hint(&idle->has_rester, idle->rester != NULL);
    if (weft__peek(&idle->inbox_size) != idle->inbox.count)
        weft__poke(&idle->inbox_size, idle->inbox.count);
    weft__spin_unlock_as(&idle->lock, 0);
}

static void deliver(struct call call) {
    if (call.was == WEFT__ASLEEP_IN_POLLER) {
        struct weft__poller *poller = weft__load(&call.worker->poller, acquire); /* see `poller` */
        poller->calls->wake(poller);
    } else {
        weft__futex_wake(&call.worker->duty);
    }
}

/* The runtime may end as soon as the lock is free, but is not freed while `wakers` is raised. */
static void unlock_and_deliver(struct weft__idle *idle, struct call call) {
    if (call.worker) weft__fetch_add(&idle->wakers, 1);
    unlock_idle(idle);
    if (!call.worker) return;
    deliver(call);
    weft__fetch_sub(&idle->wakers, 1);
}

static void set_searching(struct weft__idle *idle, struct weft__worker *worker, bool searching) {
    idle->searchers += (unsigned)searching - (unsigned)worker->searching;
    worker->searching = searching;
}

static void set_duty(struct weft__idle *idle, struct weft__worker *worker, enum weft__duty duty) {
    enum weft__duty was = weft__peek(&worker->duty);
    if (was > WEFT__AWAKE) weft__list_remove(&idle->sleepers, &worker->idle_link);
    if (duty > WEFT__AWAKE) weft__list_prepend(&idle->sleepers, &worker->idle_link);
    if (idle->rester == worker) idle->rester = NULL;
    if (duty != WEFT__AWAKE) set_searching(idle, worker, false);
    weft__poke(&idle->awake,
               weft__peek(&idle->awake) + (duty == WEFT__AWAKE) - (was == WEFT__AWAKE));
    weft__poke(&worker->duty, duty);
}

static struct call wake_up(struct weft__idle *idle, struct weft__worker *worker) {
    struct call call = {worker, weft__peek(&worker->duty)};
    if (call.was <= WEFT__AWAKE) return (struct call){0};
    set_duty(idle, worker, WEFT__AWAKE);
    return call;
}

static struct call find_searcher(struct weft__idle *idle) {
    if (idle->searchers || !idle->sleepers) return (struct call){0};
    struct weft__worker *worker = idle->rester;
    if (!worker) worker = WEFT__CONTAINER_OF(idle->sleepers, struct weft__worker, idle_link);
    set_searching(idle, worker, true);
    return wake_up(idle, worker);
}

void weft__idle_inject(weft_runtime *runtime, struct weft__tasks *tasks) {
    struct weft__idle *idle = &runtime->idle;
    lock_idle(idle);
    weft__tasks_splice(&idle->inbox, tasks);
    unlock_and_deliver(idle, find_searcher(idle));
}

bool weft__idle_admit(weft_runtime *runtime, weft_task *task, bool may_refuse) {
    struct weft__idle *idle = &runtime->idle;
    lock_idle(idle);
    if (may_refuse && (idle->exiting || weft__peek(&runtime->cancelling))) {
        unlock_idle(idle);
        return false;
    }
    weft__tally(&idle->spawned_outside, 1);
    weft__tasks_push(&idle->inbox, task);
    unlock_and_deliver(idle, find_searcher(idle));
    return true;
}

void weft__idle_mail(struct weft__worker *worker, weft_task *task) {
    struct weft__idle *idle = &worker->runtime->idle;
    lock_idle(idle);
    if (task) weft__tasks_push(&worker->mailbox, task);
    weft__poke(&worker->has_mail, true);
    weft__poke(&worker->next_tick, 0);
    unlock_and_deliver(idle, wake_up(idle, worker));
}

void weft__idle_rouse(weft_runtime *runtime) {
    lock_idle(&runtime->idle);
    unlock_and_deliver(&runtime->idle, find_searcher(&runtime->idle));
}

uint64_t weft__tasks_alive(weft_runtime *runtime) {
    uint64_t ended = 0;
    unsigned count = weft__slot_count(runtime);
    for (unsigned i = 0; i < count; i++) ended += weft__peek(&runtime->workers[i]->counts.ended);
    uint64_t spawned = weft__peek(&runtime->idle.spawned_outside);
    for (unsigned i = 0; i < count; i++)
        spawned += weft__peek(&runtime->workers[i]->counts.spawned);
    return spawned > ended ? spawned - ended : 0;
}

/* With the lock held, which it gives up. The caller keeps the runtime alive. */
static void unlock_and_exit(weft_runtime *runtime) {
    struct weft__idle *idle = &runtime->idle;
    idle->exiting = true;
    for (unsigned i = 0; i < weft__slot_count(runtime); i++) {
        struct call call = {runtime->workers[i], weft__peek(&runtime->workers[i]->duty)};
        if (call.was == WEFT__OFF_DUTY || call.was == WEFT__AWAKE) continue;
        set_duty(idle, call.worker, WEFT__AWAKE);
        unlock_and_deliver(idle, call);
        lock_idle(idle);
    }
    unlock_idle(idle);
    weft__latch_set(&runtime->ended);
}

/* After a worker has stopped being awake. With none awake, the counts of tasks stand still. */
static void unlock_or_exit(weft_runtime *runtime) {
    struct weft__idle *idle = &runtime->idle;
    if (idle->draining && !idle->exiting && !weft__peek(&idle->awake) &&
        !weft__tasks_alive(runtime))
        unlock_and_exit(runtime);
    else
        unlock_and_deliver(idle, idle->inbox.count ? find_searcher(idle) : (struct call){0});
}

void weft__idle_drain(weft_runtime *runtime) {
    lock_idle(&runtime->idle);
    runtime->idle.draining = true;
    unlock_or_exit(runtime);
}

void weft__idle_exit(weft_runtime *runtime) {
    lock_idle(&runtime->idle);
    unlock_and_exit(runtime);
}

void weft__idle_await_wakers(weft_runtime *runtime) {
    lock_idle(&runtime->idle);
    unlock_idle(&runtime->idle);
    for (unsigned rounds = 0; weft__load(&runtime->idle.wakers, seq_cst);) weft__backoff(&rounds);
}

void weft__idle_collect(struct weft__worker *worker, struct weft__tasks *tasks) {
    struct weft__idle *idle = &worker->runtime->idle;
    if (!weft__peek(&worker->has_mail) && !weft__peek(&idle->inbox_size)) return;
    lock_idle(idle);
    weft__poke(&worker->has_mail, false);
    weft__tasks_splice(tasks, &worker->mailbox);
    size_t share = WEFT__MIN(idle->inbox.count / weft__peek(&idle->awake) + 1, WEFT__MOST_STOLEN);
    if (share >= idle->inbox.count) weft__tasks_splice(tasks, &idle->inbox);
    for (; share && idle->inbox.count; share--)
        weft__tasks_push(tasks, weft__tasks_pop(&idle->inbox));
    unlock_idle(idle);
}

bool weft__idle_begin_search(struct weft__worker *worker) {
    struct weft__idle *idle = &worker->runtime->idle;
    if (worker->searching) return true;
    if (weft__peek(&idle->awake) < 2 || weft__peek(&idle->has_rester)) return false;
    lock_idle(idle);
    set_searching(idle, worker, 2 * idle->searchers < weft__peek(&idle->awake));
    unlock_idle(idle);
    return worker->searching;
}

void weft__idle_end_search(struct weft__worker *worker, bool more) {
    struct weft__idle *idle = &worker->runtime->idle;
    lock_idle(idle);
    set_searching(idle, worker, false);
    bool pass_on = idle->inbox.count || (more && !idle->rester);
    unlock_and_deliver(idle, pass_on ? find_searcher(idle) : (struct call){0});
}

static bool has_post(void *arg) {
    struct weft__worker *worker = arg;
    return weft__peek(&worker->has_mail) || weft__peek(&worker->runtime->idle.inbox_size);
}

bool weft__idle_linger(struct weft__worker *worker) {
    struct weft__idle *idle = &worker->runtime->idle;
    lock_idle(idle);
    set_searching(idle, worker, idle->searchers == worker->searching);
    unlock_idle(idle);
    return worker->searching && weft__linger(&worker->pace.patience, has_post, worker);
}

void weft__idle_paid_off(weft_runtime *runtime) {
    int64_t rest = weft__peek(&runtime->idle.rest);
    if (rest) weft__poke(&runtime->idle.rest, rest / 16);
}

/* Returns when the rest ends. */
static int64_t begin_rest(struct weft__idle *idle, struct weft__worker *worker) {
    int64_t now = worker->pace.ended;
    int64_t rest = now - idle->rested_at > REST_FORGOTTEN ? 0 : 4 * weft__peek(&idle->rest);
    rest = WEFT__MIN(WEFT__MAX(rest, SHORTEST_REST), LONGEST_REST);
    weft__poke(&idle->rest, rest);
    idle->rested_at = now;
    idle->rester = worker;
    return now + rest;
}

/* With the lock held, which it gives up. False when it is time to exit. */
static bool get_up(struct weft__worker *worker) {
    weft_runtime *runtime = worker->runtime;
    struct weft__idle *idle = &runtime->idle;
    bool exiting = idle->exiting;
    bool wake_monitor = idle->monitor_asleep && !exiting;
    set_duty(idle, worker, exiting ? WEFT__OFF_DUTY : WEFT__AWAKE);
    if (wake_monitor) idle->monitor_asleep = false;
    weft__tally(&worker->switches, 1); /* so that the monitor does not take it for stuck */
    unlock_idle(idle);
    if (wake_monitor) runtime->poller->calls->wake(runtime->poller);
    return !exiting;
}

bool weft__idle_sleep(struct weft__worker *worker, int64_t deadline, bool rest) {
    struct weft__idle *idle = &worker->runtime->idle;
    struct weft__poller *poller = weft__peek(&worker->poller);
    lock_idle(idle);
    if (idle->exiting || idle->inbox.count || weft__peek(&worker->has_mail)) return get_up(worker);
    set_duty(idle, worker, poller ? WEFT__ASLEEP_IN_POLLER : WEFT__ASLEEP_ON_FUTEX);
    if (rest && !idle->rester && weft__peek(&idle->awake)) {
        int64_t end = begin_rest(idle, worker);
        deadline = WEFT__MIN(deadline, end);
    }
    unlock_or_exit(worker->runtime);

    if (!poller)
        weft__futex_wait(&worker->duty, WEFT__ASLEEP_ON_FUTEX, deadline);
    else if (deadline == WEFT_FOREVER)
        poller->calls->wait(poller, WEFT_FOREVER);
    else if ((deadline -= weft__clock()) > 0)
        poller->calls->wait(poller, deadline);
    lock_idle(idle);
    return get_up(worker);
}

bool weft__idle_lie_dormant(struct weft__worker *spare) {
    struct weft__idle *idle = &spare->runtime->idle;
    lock_idle(idle);
    if (idle->exiting || spare->mailbox.count) return get_up(spare);
    set_duty(idle, spare, WEFT__DORMANT);
    unlock_or_exit(spare->runtime);

    int64_t end = weft__clock() + SPARE_LIFETIME;
    while (weft__peek(&spare->duty) == WEFT__DORMANT && weft__clock() < end)
        weft__futex_wait(&spare->duty, WEFT__DORMANT, end);
    lock_idle(idle);
    if (weft__peek(&spare->duty) != WEFT__DORMANT) return get_up(spare);
    set_duty(idle, spare, WEFT__OFF_DUTY);
    unlock_idle(idle);
    return false;
}

bool weft__idle_call_up(struct weft__worker *worker) {
    struct weft__idle *idle = &worker->runtime->idle;
    lock_idle(idle);
    enum weft__duty was = idle->exiting ? WEFT__AWAKE : weft__peek(&worker->duty);
    if (was < WEFT__AWAKE) {
        set_duty(idle, worker, WEFT__AWAKE);
        set_searching(idle, worker, true);
    }
    unlock_and_deliver(idle, (struct call){was == WEFT__DORMANT ? worker : NULL, was});
    return was == WEFT__OFF_DUTY;
}

void weft__idle_stand_down(struct weft__worker *worker) {
    lock_idle(&worker->runtime->idle);
    set_duty(&worker->runtime->idle, worker, WEFT__OFF_DUTY);
    unlock_or_exit(worker->runtime);
}

bool weft__idle_monitor_may_sleep(weft_runtime *runtime) {
    struct weft__idle *idle = &runtime->idle;
    lock_idle(idle);
    bool asleep = idle->monitor_asleep = !weft__peek(&idle->awake);
    unlock_idle(idle);
    return asleep;
}
