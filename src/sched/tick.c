#include "sched/tick.h"

#include "base/clock.h"
#include "sched/mail.h"
#include "sched/run.h"
#include "sched/steal.h"
#include "sched/supply.h"
#include "sched/wake.h"

#define NO_TIMERS INT64_MIN

/* With the time in system calls at home, since the worker answers no visitor there either. A thread
 * that can lose its core for long takes no bias, so that it never holds a visitor up. */
static void review_biases(struct weft__worker *worker, int64_t elapsed) {
    uint64_t turns = weft__peek(&worker->turns) - worker->pace.tick_turns;
    if (!turns || !worker->runtime->can_bias || worker->role == WEFT__BACKGROUND_THREAD) return;
    weft__biased_review(weft__run_queue_lock_of(&worker->queue), turns, elapsed);
    weft__biased_review(&worker->tenant->lock, worker->tenant->entries, elapsed);
    worker->tenant->entries = 0;
}

static void sample_delay(struct weft__worker *worker) {
    weft__run_queue_lock(&worker->queue);
    int64_t delay = weft__run_queue_sample_delay(&worker->queue, worker->pace.began);
    weft__run_queue_unlock(&worker->queue);
    if (delay < 0) return;
    uint64_t micros = (uint64_t)WEFT__MAX(delay - 1, 0) / 1000;
    int bucket = micros ? 64 - __builtin_clzll(micros) : 0;
    weft__tally(&worker->counts.delays[WEFT__MIN(bucket, WEFT_DELAY_BUCKETS - 1)], 1);
    weft__tally(&worker->counts.delay_sum, delay);
}

/* How many I/O events to complete. Those beyond the next few turns are better left in the kernel.
 */
static size_t room_for_events(struct weft__worker *worker) {
    weft__run_queue_lock(&worker->queue);
    size_t room = weft__run_queue_room(&worker->queue, WEFT__EVENTS_AHEAD);
    weft__run_queue_unlock(&worker->queue);
    return room;
}

static void ask_for_poll(struct weft__worker *worker) {
    weft_runtime *runtime = worker->runtime;
    uint64_t ticket = weft__fetch_add(&runtime->polls_asked, 1) + 1;
    worker->catch_up = (struct weft__catch_up){ticket, worker->now};
    runtime->poller->calls->wake(runtime->poller);
}

/* The time up to which timers may fire, or NO_TIMERS.
 *
 * Timers that are very late may mean that the whole process was stopped. The I/O thread then has
 * events for the same waits, so they are held back until it has polled, unless it is stuck too. */
static int64_t timer_limit(struct weft__worker *worker) {
    weft_runtime *runtime = worker->runtime;
    struct weft__catch_up *catch_up = &worker->catch_up;
    int64_t now = worker->now;
    if (!weft__wheel_may_be_due(&worker->wheel, now)) {
        catch_up->ticket = 0;
        return NO_TIMERS;
    }
    if (!catch_up->ticket) {
        if (runtime->config.virtual_time || now - catch_up->time < WEFT__MONITOR_TIME ||
            weft__wheel_next(&worker->wheel) > now - WEFT__MONITOR_TIME)
            return now;
        ask_for_poll(worker);
    }
    int64_t asked_at = catch_up->time;
    bool is_answered = weft__load(&runtime->polls_done, seq_cst) >= catch_up->ticket;
    if (!is_answered && now - asked_at < WEFT__STALL_TIME) {
        if (!weft__worker_ready_count(worker)) weft__backoff(&catch_up->rounds);
        return NO_TIMERS;
    }
    if (is_answered && now - asked_at >= WEFT__MONITOR_TIME) {
        ask_for_poll(worker); /* an old answer says nothing of the deadlines since */
        return asked_at;
    }
    *catch_up = (struct weft__catch_up){.time = now};
    return now;
}

static void plan_next(struct weft__worker *worker) {
    struct weft__pace *pace = &worker->pace;
    if (!worker->runtime->config.virtual_time) pace->clock = pace->ended;
    bool shares_core = weft__peek(&worker->runtime->stand_in) != NULL;
    pace->cpu_time = shares_core ? weft__clock_of(CLOCK_THREAD_CPUTIME_ID) : 0;
    pace->tick_at = pace->clock + WEFT__TICK_TIME;
    pace->stretch_turns = pace->tick_turns = weft__peek(&worker->turns);
}

void weft__tick(struct weft__worker *worker) {
    assert(weft__is_at_home(worker));
    struct weft__pace *pace = &worker->pace;
    weft__end_stretch(worker, NULL);
    int64_t now = weft__clock();
    int64_t elapsed = now - pace->began;
    weft__tally(&worker->counts.busy_time, elapsed);
    review_biases(worker, elapsed);
    pace->began = pace->ended = now;
    if (!worker->runtime->config.virtual_time) worker->now = now;

    /* I/O comes before timers, so that a wait whose bytes have come does not time out. */
    int64_t limit = timer_limit(worker);
    bool timers_are_due = limit != NO_TIMERS;
    struct weft__poller *poller = weft__worker_poller(worker);
    if (poller) poller->calls->poll(poller, timers_are_due ? SIZE_MAX : room_for_events(worker));
    if (timers_are_due) weft__fire_timers(&worker->wheel, limit);
    struct weft__tasks mail = {0};
    weft__mail_collect(worker, &mail);
    worker->thief.was_fed |= mail.count != 0;
    weft__wake_all(&mail);

    weft__balance(worker);
    sample_delay(worker);
    weft__trim(worker, now);
    pace->ended = weft__clock();
    plan_next(worker);
}

void weft__tick_extend(struct weft__worker *worker) {
    worker->pace.ended = weft__clock();
    plan_next(worker);
}

void weft__tick_restart(struct weft__worker *worker) {
    weft__tick_extend(worker);
    worker->pace.began = worker->pace.ended;
}
