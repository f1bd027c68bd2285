/* A switch does not read the clock. So a worker counts switches, and sets the count from how long
 * the last ones took, to come home about every TICK_TIME. */
#include "sched/tick.h"

#include <weft/time.h>

#include "base/clock.h"
#include "sched/run.h"
#include "sched/steal.h"
#include "sched/supply.h"
#include "sched/wake.h"

#define TICK_TIME WEFT_US(50)
/* Tasks whose turns are this long are worth the wake of another worker. */
#define SLOW_TURN WEFT_US(10)
/* A backlog that is cleared this soon is not. */
#define WAKE_TIME WEFT_US(50)
/* Tasks whose turns are this short lose more at a contended lock than a second core gains. */
#define TINY_TURN WEFT_US(4)

enum {
    MOST_KEPT = 32,
    COLLISION_RATIO = 32, /* turns for each meeting at a lock */
    LONGEST_INTERVAL = 256,
    VIRTUAL_INTERVAL = 64, /* fixed, so that runs repeat */
    /* Ticks, for each brood: the deeper a tree, the more stacks a turn costs. */
    BROOD_PATIENCE = 16,
    SHUFFLED_BUDGET = 4
};

static void adapt(struct weft__worker *worker, int64_t now) {
    struct weft__pace *pace = &worker->pace;
    weft__tally(&worker->counts.busy_time, now - pace->began);
    int64_t turns = (int64_t)(weft__peek(&worker->switches) - pace->switches);
    if (!turns) return;
    int64_t turn = (now - pace->ended) / turns + 1;
    int64_t longest = WEFT__MIN(2 * pace->interval, LONGEST_INTERVAL);
    pace->interval = (unsigned)WEFT__MIN(TICK_TIME / turn + 1, longest);
    int64_t kept = WAKE_TIME * turns / (now - pace->began + 1) + 1;
    worker->kept = turn > SLOW_TURN ? 0 : (size_t)WEFT__MIN(kept, MOST_KEPT);
    bool crowded =
        weft__collisions * COLLISION_RATIO > turns && now - pace->began < turns * TINY_TURN;
    pace->crowded_ticks = crowded ? pace->crowded_ticks + 1 : 0;
    weft__collisions = 0;

    if (!worker->runtime->can_bias) return;
    /* With the time in system calls at home, since the worker answers no visitor there either. */
    weft__biased_review(&worker->deque.lock, (uint64_t)turns, now - pace->began);
    weft__biased_review(&worker->tenant->lock, worker->tenant->entries, now - pace->began);
    worker->tenant->entries = 0;
}

/* With the deque locked. Follows one ready task at a time through the ring. */
static void sample_delay(struct weft__worker *worker) {
    struct weft__pace *pace = &worker->pace;
    struct weft__deque *deque = &worker->deque;
    if (pace->probe_began && (deque->head >= pace->probe || deque->tail < pace->probe)) {
        int64_t delay = pace->ended - pace->probe_began;
        uint64_t micros = (uint64_t)WEFT__MAX(delay - 1, 0) / 1000;
        int bucket = micros ? 64 - __builtin_clzll(micros) : 0;
        weft__tally(&worker->counts.delays[WEFT__MIN(bucket, WEFT_DELAY_BUCKETS - 1)], 1);
        weft__tally(&worker->counts.delay_sum, delay);
        pace->probe_began = 0;
    }
    if (!pace->probe_began && deque->head != deque->tail) {
        pace->probe = deque->tail;
        pace->probe_began = pace->began;
    }
}

void weft__tick(struct weft__worker *worker) {
    weft_runtime *runtime = worker->runtime;
    struct weft__pace *pace = &worker->pace;
    int64_t now = weft__clock();
    adapt(worker, now);
    pace->began = pace->ended = now;
    pace->switches = weft__peek(&worker->switches);
    if (runtime->config.virtual_time)
        pace->interval = runtime->config.shuffle ? 1 : VIRTUAL_INTERVAL;
    else
        worker->now = now;
    weft__poke(&worker->next_tick, pace->switches + pace->interval);

    struct weft__tasks ready = {0};
    if (weft__wheel_may_be_due(&worker->wheel, worker->now))
        weft__wheel_expire(&worker->wheel, worker->now, &ready);
    size_t timers = ready.count;
    weft__idle_collect(worker, &ready);
    pace->had_mail |= ready.count != timers;
    weft__wake_all(&ready);
    struct weft__poller *poller = weft__peek(&worker->poller);
    if (poller) {
        poller->calls->poll(poller, SIZE_MAX);
        pace->ended = weft__clock();
    }
    if (weft__peek(&runtime->stuck_count)) weft__relieve_stuck(worker);
    weft__trim(worker, now);

    weft__share_work(worker);
    /* A rest was for the sake of short tasks. */
    if (!worker->kept && weft__deque_size(&worker->deque) > 1 &&
        weft__peek(&runtime->idle.has_rester))
        weft__idle_rouse(runtime);
}

/* With the deque locked. Whether the oldest brood has a turn; it gets twice as many each time. */
static bool is_oldest_broods_turn(struct weft__pace *pace, const struct weft__deque *deque) {
    if (deque->brood_count < 2 || pace->aged_brood != deque->oldest) {
        pace->aged_brood = deque->oldest;
        pace->brood_turns = pace->turns_left = 0;
    }
    if (deque->brood_count < 2) return false;
    if (!pace->turns_left && ++pace->brood_age >= BROOD_PATIENCE * deque->brood_count) {
        pace->brood_age = 0;
        pace->turns_left = pace->brood_turns = WEFT__MIN(2 * pace->brood_turns + 1, UINT16_MAX);
    }
    if (!pace->turns_left) return false;
    pace->turns_left--;
    return true;
}

weft_task *weft__tick_pick(struct weft__worker *worker) {
    struct weft__deque *deque = &worker->deque;
    bool shuffled = worker->runtime->config.shuffle;
    weft_task *task;
    weft__biased_enter(&deque->lock);
    if (shuffled) {
        /* How often an idle worker looks depends on real time, so that must draw no number. */
        task = weft__deque_size(deque) ? weft__deque_pop_any(deque, weft__random(worker)) : NULL;
    } else if (is_oldest_broods_turn(&worker->pace, deque)) {
        task = weft__deque_pop_oldest(deque);
        if (worker->pace.turns_left) weft__poke(&worker->next_tick, 0);
    } else {
        task = weft__deque_pop(deque, false);
    }
    sample_delay(worker);
    weft__begin_turn(worker, task);
    weft__biased_exit(&deque->lock);
    if (shuffled && task)
        weft__poke(&worker->budget, 1 + (int)weft__random_below(worker, SHUFFLED_BUDGET));
    return task;
}

void weft__tick_restart(struct weft__worker *worker) {
    worker->pace.began = worker->pace.ended = weft__clock();
    worker->pace.switches = weft__peek(&worker->switches);
}
