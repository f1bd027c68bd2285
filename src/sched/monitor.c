/* The I/O thread. It serves the runtime's own poller and, while any worker is awake, is the
 * monitor: it looks at each worker once a millisecond. One that is still in the same turn is stuck.
 * The monitor then polls its I/O, fires its timers and offers its tasks to the others. */
#include "sched/monitor.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/system.h"
#include "sched/helpers.h"
#include "sched/idle.h"
#include "sched/loop.h"
#include "sched/mail.h"
#include "sched/sleep.h"
#include "sched/wake.h"

/* With one worker and no helper there is nobody to hand work to; only stalls are watched for. */
#define LONE_TIME (10 * WEFT__MONITOR_TIME)
/* The shortest that the kernel allows. */
#define TIME_SLICE WEFT_US(100)

/* A worker with more turns than this between two looks has no time to sleep inside them. */
enum { FEW_TURNS = WEFT__MONITOR_TIME / WEFT__STRETCH_TIME };

/* A short slice lets this thread preempt busy workers on time. Older kernels ignore it. */
static void ask_for_short_slice(void) {
    enum { RESET_ON_FORK = 1 };
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.flags = RESET_ON_FORK;
    attributes.runtime = TIME_SLICE;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

/* Tells a worker that computes from one that is asleep in the kernel. A task that blocks again and
 * again, each time briefly, holds its worker as one long call would. */
static void measure(struct weft__worker *worker, bool same_turn) {
    struct weft__monitored *seen = &worker->monitored;
    int64_t cpu_time = weft__clock_of(weft__peek(&worker->cpu_clock));
    bool is_first = !seen->cpu_time;
    int64_t used = cpu_time - seen->cpu_time;
    seen->cpu_time = cpu_time;
    if (!seen->first_cpu_time) seen->first_cpu_time = cpu_time;

    bool may_be_asleep = is_first ? same_turn : used < WEFT__MONITOR_TIME / 2;
    bool is_asleep = (seen->asleep && !used) ||
                     (may_be_asleep && weft__thread_is_asleep(weft__peek(&worker->thread_id)));
    seen->asleep = is_asleep ? seen->asleep + 1 : 0;
    seen->starved = !used;
}

/* Not just asleep for a moment, as in a page fault. */
static bool is_blocked(const struct weft__monitored *seen) {
    return seen->asleep >= 2;
}

/* A thread that the host has kept off its cores, as under a CPU quota, is not its task's fault. */
static bool has_been_held_for(const struct weft__monitored *seen, int64_t cpu_time) {
    return is_blocked(seen) || seen->cpu_time - seen->first_cpu_time >= cpu_time;
}

static void report_if_stalled(struct weft__worker *worker, weft_task *task, int64_t now) {
    struct weft__monitored *seen = &worker->monitored;
    const struct weft__observer *observer = &worker->runtime->observer;
    if (!seen->reported && observer->stall && worker->role != WEFT__BACKGROUND_THREAD &&
        now - seen->since >= WEFT__STALL_TIME && has_been_held_for(seen, WEFT__STALL_TIME / 4))
        seen->reported = observer->stall(worker, task, seen->turns, now - seen->since);
}

/* Fires the timers that stuck and blocked workers cannot, and returns when the next one is due. */
static int64_t keep_timers(weft_runtime *runtime, int64_t now) {
    int64_t next = WEFT_FOREVER;
    for (unsigned i = 0; i < weft__slot_count(runtime); i++) {
        struct weft__worker *worker = runtime->workers[i];
        struct weft__wheel *wheel = &worker->wheel;
        if (!weft__worker_is_stuck(worker) && !is_blocked(&worker->monitored)) continue;
        /* A thread that has lost its core may hold the wheel's lock. */
        while (weft__wheel_may_be_due(wheel, now) && !weft__wheel_is_locked(wheel))
            weft__fire_timers(wheel, now);
        int64_t soonest = weft__wheel_soonest(wheel);
        if (soonest > now) next = WEFT__MIN(next, soonest);
    }
    return next;
}

/* Returns whether the worker has done anything since the last look. */
static bool look_at(struct weft__worker *worker, int64_t now) {
    struct weft__monitored *seen = &worker->monitored;
    bool awake = weft__peek(&worker->remote.state) == WEFT__AWAKE;
    uint64_t new_turns = weft__worker_turns(worker) - seen->turns;
    weft_task *task = weft__peek(&worker->current);
    bool in_task = awake && task != &worker->home;
    bool same_turn = awake && !new_turns;
    if (!same_turn) {
        seen->turns += new_turns;
        seen->since = now;
        seen->first_cpu_time = 0;
        seen->reported = false;
    }
    if (in_task && new_turns < FEW_TURNS) {
        measure(worker, same_turn);
    } else {
        seen->cpu_time = seen->first_cpu_time = 0;
        seen->asleep = 0;
        seen->starved = same_turn;
    }
    if (in_task && same_turn) report_if_stalled(worker, task, now);
    if (worker->runtime->config.virtual_time) return awake || new_turns;

    /* The worker reads the clock at its next switch, and after a whole look in one turn, the task's
     * next wait gives way. */
    if (awake) weft__poke(&worker->stretch_end, 0);
    if (in_task && same_turn) weft__poke(&worker->budget, 0);
    bool will_be_long = in_task && weft__peek(&worker->long_turn) == seen->turns;
    bool stuck = same_turn || will_be_long;
    bool held = will_be_long || (stuck && has_been_held_for(seen, WEFT__HELD_TURN / 2));
    if (weft__peek(&seen->held) != held) weft__poke(&seen->held, held);
    int64_t stuck_since = stuck ? seen->since : 0;
    if (weft__peek(&seen->stuck_since) != stuck_since) weft__poke(&seen->stuck_since, stuck_since);
    return awake || new_turns;
}

/* Its poller, if it is stuck inside a task. */
static struct weft__poller *poller_to_rescue(struct weft__worker *worker) {
    bool is_away = weft__worker_is_stuck(worker) && weft__peek(&worker->current) != &worker->home;
    return is_away ? weft__worker_poller(worker) : NULL;
}

/* How many events the workers that are not stuck could serve before the next look. */
static size_t room_of_others(weft_runtime *runtime, unsigned count) {
    size_t room = 0;
    for (unsigned i = 0; i < count; i++) {
        struct weft__worker *worker = runtime->workers[i];
        if (worker->role != WEFT__BACKGROUND_THREAD && weft__worker_is_on_duty(worker) &&
            !weft__worker_is_stuck(worker)) {
            size_t own = weft__peek(&worker->event_room);
            room += WEFT__MIN(own, WEFT__EVENTS_AHEAD) * WEFT__RESCUE_BATCHES;
        }
    }
    return room;
}

/* As on a tick, events beyond the next turns are better left in the kernel: each read would hold a
 * buffer, and its task would stand ahead of the sockets of the worker that gets it. */
static void rescue_pollers(weft_runtime *runtime, unsigned count) {
    unsigned stuck = 0;
    for (unsigned i = 0; i < runtime->worker_count; i++)
        stuck += poller_to_rescue(runtime->workers[i]) != NULL;
    if (!stuck) return;
    size_t share = room_of_others(runtime, count) / stuck;
    share = WEFT__MAX(share, WEFT__LEAST_RESCUE);
    for (unsigned i = 0; i < runtime->worker_count; i++) {
        struct weft__worker *worker = runtime->workers[i];
        struct weft__poller *poller = poller_to_rescue(worker);
        bool wants_all = weft__peek(&worker->event_room) == SIZE_MAX; /* it has urgent tasks */
        if (poller) poller->calls->rescue(poller, wants_all ? SIZE_MAX : share);
    }
}

static struct weft__headcount *headcount_of(struct weft__census *census,
                                            struct weft__worker *worker) {
    if (worker->role == WEFT__BACKGROUND_THREAD) return &census->background;
    return weft__is_stand_in(worker) ? &census->stand_ins : &census->workers;
}

static void count_and_offer(struct weft__census *census, struct weft__worker *worker) {
    size_t waiting = weft__worker_ready_count(worker) + weft__mail_count(worker);
    bool needs_relief = waiting && weft__worker_is_stuck(worker);
    if (needs_relief)
        weft__set_add(&worker->crew->stuck, worker->index);
    else
        weft__set_remove(&worker->crew->stuck, worker->index);
    /* The thief that was woken for an offer may be slow to come, and the sets are only hints. */
    if (waiting && weft__peek(&worker->remote.offered))
        weft__idle_repeat_offer(worker);
    else if (needs_relief)
        weft__idle_offer(worker);
    if (!weft__worker_is_on_duty(worker)) return;
    struct weft__headcount *headcount = headcount_of(census, worker);
    headcount->on_duty++;
    headcount->idle += weft__state_is_idle(weft__peek(&worker->remote.state));
    headcount->stuck += weft__worker_is_stuck(worker);
    headcount->held += weft__peek(&worker->monitored.held);
    headcount->endless += weft__peek(&worker->monitored.held) &&
                          census->now - worker->monitored.since >= WEFT__ENDLESS_TURN;
    headcount->blocked += is_blocked(&worker->monitored);
    headcount->newly_asleep +=
        worker->monitored.asleep && worker->monitored.asleep <= WEFT__INVERSION_LOOKS;
    headcount->starved += worker->monitored.starved;
    headcount->waiting += waiting;
}

/* Returns whether another look is needed. It sets `*timer` as keep_timers gives it. */
static bool look(weft_runtime *runtime, struct weft__staffing *staffing, int64_t now,
                 int64_t *timer) {
    bool active = false;
    unsigned count = weft__slot_count(runtime);
    for (unsigned i = 0; i < count; i++) active |= look_at(runtime->workers[i], now);
    rescue_pollers(runtime, count);
    if (!runtime->has_helpers) return active;

    *timer = keep_timers(runtime, now);
    struct weft__census census = {.now = now};
    for (unsigned i = 0; i < count; i++) count_and_offer(&census, runtime->workers[i]);
    return weft__staff(runtime, staffing, &census) || active;
}

void *weft__monitor_thread(void *arg) {
    weft_runtime *runtime = arg;
    struct weft__poller *poller = runtime->poller;
    struct weft__staffing staffing = {0};
    int64_t period = runtime->has_helpers ? WEFT__MONITOR_TIME : LONE_TIME;
    weft__thread_name("weft-io");
    ask_for_short_slice();

    bool asleep = false;
    int64_t look_at_time = weft__clock() + period, timer = WEFT_FOREVER;
    while (!weft__load(&runtime->monitor_exits, seq_cst)) {
        int64_t timeout = asleep ? WEFT_FOREVER : WEFT__MIN(look_at_time, timer) - weft__clock();
        if (timeout > 0) poller->calls->wait(poller, timeout);
        poller->calls->poll(poller, SIZE_MAX);
        int64_t now = weft__clock();
        if (asleep || now >= look_at_time) {
            asleep = !look(runtime, &staffing, now, &timer) && weft__monitor_may_sleep(runtime);
            look_at_time = weft__clock() + period;
        } else if (now >= timer) {
            timer = keep_timers(runtime, now);
        }
    }
    /* A spawn that is about to be refused may still be starting background threads. */
    pthread_mutex_lock(&runtime->hiring);
    for (unsigned i = runtime->worker_count; i < weft__slot_count(runtime); i++)
        weft__worker_join(runtime->workers[i]);
    pthread_mutex_unlock(&runtime->hiring);
    poller->calls->retire(poller);
    return NULL;
}
