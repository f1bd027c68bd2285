/* The loop on a worker's home stack: tick, run tasks, steal, sleep. */
#include "sched/loop.h"

#include <unistd.h>

#include "base/affinity.h"
#include "base/clock.h"
#include "base/inversion.h"
#include "base/system.h"
#include "context/crash.h"
#include "sched/balance.h"
#include "sched/mail.h"
#include "sched/quota.h"
#include "sched/run.h"
#include "sched/sleep.h"
#include "sched/supply.h"
#include "sched/tick.h"

/* For a task whose turn has begun already. `current` says why this takes the lock. */
static void make_current(struct weft__worker *worker, weft_task *task) {
    weft__run_queue_lock(&worker->queue);
    weft__poke(&worker->current, task);
    weft__run_queue_unlock(&worker->queue);
}

/* Runs the current task. */
static void run(struct weft__worker *worker, weft_task *task, struct weft__stack *stack) {
    enum weft__place place;
    for (unsigned rounds = 0; (place = weft__place_of(task)) > WEFT__ON_STACK;)
        weft__backoff(&rounds);
    if (place != WEFT__ON_STACK && !stack) {
        weft__poke(&worker->current, &worker->home); /* it may starve, and go to another worker */
        stack = weft__find_stack(worker, task);
        if (!stack) return;
        make_current(worker, task);
    }
    weft__run_from_home(worker, stack);
    if (!worker->stack) return;
    weft__depot_give(worker->stack->depot, worker->stack);
    worker->stack = NULL;
    weft__trace(worker, WEFT__TRACE_RUN, NULL);
}

/* Begins the turn of the first task after a tick. Those that found no stack earlier come first. */
static weft_task *pick_first(struct weft__worker *worker, struct weft__stack **stack) {
    bool has_starved = weft__peek(&worker->runtime->has_starved);
    weft_task *task = WEFT__UNLIKELY(has_starved) ? weft__feed_starved(worker, stack) : NULL;
    weft__run_queue_lock(&worker->queue);
    if (task) {
        weft__begin_turn(worker, task);
        weft__run_queue_unlock(&worker->queue);
    } else {
        *stack = NULL;
        task = weft__next_stretch(worker);
    }
    if (has_starved) { /* it comes home after each turn, so that each freed stack goes to them */
        weft__poke(&worker->stretch_end, 0);
        worker->pace.tick_at = worker->pace.clock;
    }
    return task;
}

/* Runs tasks up to the next tick. False if there was none. */
static bool run_until_tick(struct weft__worker *worker) {
    struct weft__stack *stack;
    weft_task *task = pick_first(worker, &stack);
    if (!task) return false;
    weft__pass_call_on(worker);
    run(worker, task, stack);
    while (worker->pending) {
        task = worker->pending;
        worker->pending = NULL;
        if (task == worker->previous) { /* it has just left, and is to go elsewhere */
            assert(weft__place_of(task) == WEFT__ON_STACK);
            weft__mail_anyone(worker->runtime, &(struct weft__tasks){task, task, 1});
            break;
        }
        make_current(worker, task);
        run(worker, task, NULL);
    }
    return true;
}

static int64_t next_deadline(struct weft__worker *worker) {
    int64_t timer =
        weft__peek(&worker->wheel.count) ? weft__wheel_next(&worker->wheel) : WEFT_FOREVER;
    int64_t starved = weft__starved_deadline(worker);
    return WEFT__MIN(timer, starved);
}

/* Every task waits. False if only something outside can change that. */
static bool pass_virtual_time(struct weft__worker *worker) {
    weft_runtime *runtime = worker->runtime;
    /* In this order: what stops being outstanding has woken its task by then. */
    if (weft__load(&runtime->outside_jobs, seq_cst)) return false;
    struct weft__poller *poller = weft__worker_poller(worker);
    if (poller && poller->calls->drain(poller)) return true;
    if (weft__load(&worker->remote.notified, seq_cst)) return true;

    int64_t next = next_deadline(worker);
    if (next != WEFT_FOREVER) {
        worker->now = WEFT__MAX(worker->now, next);
        return true;
    }
    return runtime->ends_on_deadlock && runtime->upcalls->end_deadlock(runtime);
}

/* Before it waits for anything. It would not answer a visitor meanwhile. */
static void fall_silent(struct weft__worker *worker) {
    weft__biased_resign(weft__run_queue_lock_of(&worker->queue));
    weft__biased_resign(&worker->tenant->lock);
    weft__tally(&worker->counts.busy_time, worker->pace.ended - worker->pace.began);
}

/* Returns when the back-off ends. */
static int64_t back_off(struct weft__worker *worker) {
    struct weft__thief *thief = &worker->thief;
    thief->back_off = WEFT__MAX(2 * thief->back_off, WEFT__SHORTEST_BACK_OFF);
    thief->back_off = WEFT__MIN(thief->back_off, WEFT__LONGEST_BACK_OFF);
    return worker->pace.ended + thief->back_off;
}

/* False, here and below, when the thread is to end. */
static bool wait_for_work(struct weft__worker *worker, bool backs_off) {
    int64_t deadline = worker->trim.at;
    if (!worker->runtime->config.virtual_time) {
        int64_t next = next_deadline(worker);
        deadline = WEFT__MIN(deadline, next);
    } else if (pass_virtual_time(worker)) {
        return true;
    }
    if (deadline <= worker->pace.ended) return true;
    if (backs_off) {
        int64_t end = back_off(worker);
        deadline = WEFT__MIN(deadline, end);
    }
    fall_silent(worker);
    /* Work that came from another thread is often followed by more. A stand-in has no core to spin
     * on. */
    bool spins = worker->thief.was_fed && !backs_off && !weft__is_stand_in(worker);
    worker->thief.was_fed = false;
    bool stays = spins ? weft__spin_for_work(worker) : weft__sleep(worker, deadline, backs_off);
    weft__tick_restart(worker);
    return stays;
}

static enum weft__search search_for_work(struct weft__worker *worker) {
    if (!weft__is_stand_in(worker)) return weft__follow_offers(worker);
    return weft__relieve(worker) ? WEFT__FOUND_WORK : WEFT__FOUND_NOTHING;
}

static bool steal_or_wait(struct weft__worker *worker) {
    enum weft__search search = search_for_work(worker);
    if (search != WEFT__FOUND_WORK) return wait_for_work(worker, search == WEFT__SEARCHED_IN_VAIN);
    worker->thief.back_off = 0;
    worker->thief.was_fed = true;
    weft__tick_extend(worker);
    run_until_tick(worker);
    return true;
}

/* A helper hands on all that it holds. */
static bool step_aside(struct weft__worker *helper) {
    weft_runtime *runtime = helper->runtime;
    weft__poke(&helper->monitored.dismissed, false);
    weft__pass_call_on(helper);
    if (weft__peek(&helper->remote.pinned_count)) return true;

    fall_silent(helper);
    struct weft__tasks tasks = {0};
    unsigned stride;
    weft__run_queue_lock(&helper->queue);
    for (weft_task *task; (task = weft__run_queue_begin(&helper->queue, &stride));)
        weft__tasks_push(&tasks, task);
    weft__run_queue_unlock(&helper->queue);
    weft__mail_anyone(runtime, &tasks);

    struct weft__worker *heir = runtime->workers[helper->index % runtime->worker_count];
    weft__wheel_move(&helper->wheel, &heir->wheel);
    weft__give_caches_back(helper);
    weft__idle_notify(heir);
    bool stays = weft__lie_dormant(helper);
    weft__tick_restart(helper);
    return stays;
}

/* It has no ring, no pinned task and no bias, and has never used a lease. */
__attribute__((unused)) static bool owns_nothing_shared(struct weft__worker *worker) {
    return !weft__worker_poller(worker) && !weft__peek(&worker->remote.pinned_count) &&
           weft__peek(&weft__run_queue_lock_of(&worker->queue)->mode) == WEFT__SHARED &&
           !worker->tenant->entries;
}

/* Leaves the core to other threads if that is called for: see base/inversion.h and quota.h. */
static void make_way(struct weft__worker *worker) {
    bool is_background = worker->role == WEFT__BACKGROUND_THREAD;
    assert(!is_background || owns_nothing_shared(worker));
    enum weft__stage stage = is_background ? WEFT__NICE_THREADS_PAUSE : WEFT__WORKERS_PAUSE;
    if (weft__pause_asked_at(stage) > worker->pace.began) {
        int64_t pause = is_background ? WEFT__BACKGROUND_PAUSE : WEFT__WORKER_PAUSE;
        _Atomic uint32_t never = 0;
        weft__futex_wait(&never, 0, weft__clock() + pause);
    }
    if (is_background) weft__await_quota(worker->runtime);
}

static void work(struct weft__worker *worker) {
    weft__tick_restart(worker);
    for (bool stays = true; stays;) {
        make_way(worker);
        weft__tick(worker);
        if (WEFT__UNLIKELY(weft__peek(&worker->monitored.dismissed)))
            stays = step_aside(worker);
        else if (!run_until_tick(worker))
            stays = steal_or_wait(worker);
    }
}

static void pin_if_asked(struct weft__worker *worker, struct weft__cores *earlier) {
    if (!worker->runtime->config.pin_workers || !weft__worker_is_fixed(worker)) return;
    int error = weft__pin_thread(worker->index, earlier);
    if (error)
        weft__log(WEFT_LOG_WARNING, "worker %u is not pinned to a core: %s", worker->index,
                  weft__error_text(error));
}

void weft__worker_run(struct weft__worker *worker) {
    weft__worker_bind(worker);
    weft__carrier_init(&worker->carrier);
    weft__poke(&worker->thread_id, gettid());
    clockid_t clock;
    if (pthread_getcpuclockid(pthread_self(), &clock) == 0) weft__poke(&worker->cpu_clock, clock);
    weft__stack_of_thread(&worker->home_stack);
    bool lends_signal_stack = weft__signal_stack_use(worker->signal_stack);
    sigset_t earlier_mask;
    pthread_sigmask(SIG_SETMASK, &worker->runtime->signal_mask, &earlier_mask);
    struct weft__cores earlier_cores;
    pin_if_asked(worker, &earlier_cores);

    work(worker);

    weft__unpin_thread();
    struct weft__poller *poller = weft__worker_poller(worker);
    if (poller) poller->calls->retire(poller);
    pthread_sigmask(SIG_SETMASK, &earlier_mask, NULL);
    if (lends_signal_stack) weft__signal_stack_stop_using();
    weft__worker_bind(NULL);
}

static void *worker_thread(void *arg) {
    struct weft__worker *worker = arg;
    if (worker->role == WEFT__BACKGROUND_THREAD) {
        weft__thread_name("weft-back-%u", worker->index);
        weft__become_nice(WEFT__BACKGROUND_NICE);
        worker->tenant->declines = true;
    } else {
        weft__thread_name(worker->role == WEFT__HELPER ? "weft-spare-%u" : "weft-%u",
                          worker->index);
    }
    weft__worker_run(worker);
    weft__stop_pacing();
    weft__nice_thread_rests(true);
    return NULL;
}

int weft__worker_start(struct weft__worker *worker) {
    if (!weft__call_up(worker)) return 0;
    weft__worker_join(worker);
    int error = weft__thread_start(&worker->thread, true, worker_thread, worker);
    worker->has_thread = !error;
    if (error) weft__stand_down(worker);
    return error;
}

void weft__worker_join(struct weft__worker *worker) {
    if (worker->has_thread) pthread_join(worker->thread, NULL);
    worker->has_thread = false;
}
