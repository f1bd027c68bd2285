#include "sched/tick.h"

#include "base/clock.h"
#include "sched/balance.h"
#include "sched/mail.h"
#include "sched/run.h"
#include "sched/supply.h"
#include "sched/wake.h"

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

/* Events beyond the next few turns are better left in the kernel. */
static void complete_io(struct weft__worker *worker) {
    weft__run_queue_lock(&worker->queue);
    size_t room = weft__run_queue_room(&worker->queue, WEFT__EVENTS_AHEAD, worker->pace.last_batch);
    weft__run_queue_unlock(&worker->queue);
    weft__poke(&worker->event_room, room);
    struct weft__poller *poller = weft__worker_poller(worker);
    if (!poller) return;
    size_t before = weft__worker_ready_count(worker);
    poller->calls->poll(poller, room);
    size_t after = weft__worker_ready_count(worker);
    if (room) worker->pace.last_batch = after - WEFT__MIN(before, after);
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
    weft__end_stretch(worker);
    int64_t now = weft__clock();
    int64_t elapsed = now - pace->began;
    weft__tally(&worker->counts.busy_time, elapsed);
    review_biases(worker, elapsed);
    pace->began = pace->ended = now;
    if (!worker->runtime->config.virtual_time) worker->now = now;

    complete_io(worker);
    if (weft__wheel_may_be_due(&worker->wheel, worker->now))
        weft__fire_timers(&worker->wheel, worker->now);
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
