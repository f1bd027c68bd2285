#include "sched/steal.h"

#include <weft/time.h>

#include "base/clock.h"
#include "sched/wake.h"

/* What a steal costs the two workers: a wake and a visit, and cache misses for each task. */
#define STEAL_COST WEFT_US(15)
#define COST_PER_TASK 600
#define DRAINED_WITHIN WEFT_US(100)
/* A worker that keeps switching runs its one waiting task sooner than this. */
#define LONE_TASK_GRACE WEFT_US(3)

/* With the worker's deque locked. What it has no memory for goes to `unqueued`. */
static void deposit(struct weft__worker *worker, weft_task *tasks[], size_t count,
                    struct weft__tasks *unqueued) {
    struct weft__deque *deque = &worker->deque;
    for (size_t i = 0; i < count; i++) {
        if (weft__peek(&tasks[i]->place) != WEFT__UNSTARTED) {
            if (!weft__deque_push(deque, tasks[i])) weft__tasks_push(unqueued, tasks[i]);
        } else {
            weft__deque_push_child(deque, &worker->home, tasks[i]);
        }
    }
}

static bool steal_from(struct weft__worker *thief, struct weft__worker *victim) {
    weft_task *loot[WEFT__MOST_STOLEN];
    weft__biased_visit(&victim->deque.lock);
    size_t count = weft__deque_steal(&victim->deque, loot);
    weft__biased_depart(&victim->deque.lock);

    size_t kept = 0;
    for (size_t i = 0; i < count; i++) __builtin_prefetch(loot[i], 1);
    for (size_t i = 0; i < count; i++) {
        if (weft__task_pinned_to(loot[i]))
            weft__idle_mail(victim, loot[i]);
        else
            loot[kept++] = loot[i];
    }
    if (!kept) return false;

    struct weft__tasks unqueued = {0};
    weft__biased_enter(&thief->deque.lock);
    deposit(thief, loot, kept, &unqueued);
    weft__biased_exit(&thief->deque.lock);
    if (unqueued.count) weft__idle_inject(thief->runtime, &unqueued);

    weft__tally(&thief->counts.stolen, kept);
    weft__trace(thief, WEFT__TRACE_STEAL, victim);
    thief->loot_size = kept;
    thief->stole_at = weft__clock();
    weft__poke(&victim->robbed_at, thief->stole_at);
    return true;
}

static bool has_work_to_spare(struct weft__worker *victim) {
    size_t size = weft__deque_size(&victim->deque);
    if (size != 1 || weft__peek(&victim->stuck)) return size != 0;
    uint64_t switches = weft__peek(&victim->switches);
    for (int64_t end = weft__clock() + LONE_TASK_GRACE; weft__clock() < end;) continue;
    return weft__peek(&victim->switches) == switches;
}

static bool is_stuck(struct weft__worker *victim) {
    return weft__peek(&victim->stuck) && weft__deque_size(&victim->deque);
}

/* Returns the worker that it stole from, or NULL. */
static struct weft__worker *steal(struct weft__worker *thief, bool (*fit)(struct weft__worker *)) {
    weft_runtime *runtime = thief->runtime;
    unsigned count = weft__slot_count(runtime);
    if (count == 1) return NULL; /* and draw no number, so that a shuffled run repeats */
    unsigned first = weft__random_below(thief, count);
    for (unsigned i = 0; i < count; i++) {
        struct weft__worker *victim = runtime->workers[(first + i) % count];
        if (victim != thief && fit(victim) && steal_from(thief, victim)) return victim;
    }
    return NULL;
}

/* Judges the last steals, now that the worker has run dry. */
static bool sharing_was_in_vain(struct weft__worker *worker) {
    int64_t now = worker->pace.ended;
    int64_t loot_size = (int64_t)worker->loot_size;
    worker->loot_size = 0;
    /* The thief's tasks have woken all the others, so the work has only changed cores. */
    if (now - weft__peek(&worker->robbed_at) < DRAINED_WITHIN) return true;
    if (!loot_size) return false;
    if (now - worker->stole_at < STEAL_COST + loot_size * COST_PER_TASK) return true;
    weft__idle_paid_off(worker->runtime);
    return false;
}

enum weft__search weft__search(struct weft__worker *thief) {
    bool was_woken = thief->searching;
    if (sharing_was_in_vain(thief) && !weft__peek(&thief->runtime->stuck_count))
        return WEFT__NOT_WORTH_IT;
    if (!weft__idle_begin_search(thief)) return WEFT__FOUND_NOTHING;
    struct weft__worker *victim = steal(thief, has_work_to_spare);
    if (!victim) return was_woken ? WEFT__NOT_WORTH_IT : WEFT__FOUND_NOTHING;
    weft__idle_end_search(thief, weft__deque_size(&victim->deque) || thief->loot_size > 1);
    return WEFT__FOUND_WORK;
}

static bool is_at_work(struct weft__worker *other) {
    return weft__peek(&other->duty) == WEFT__AWAKE && !weft__peek(&other->stuck);
}

bool weft__retreat(struct weft__worker *worker) {
    struct weft__worker *heir = NULL;
    for (unsigned i = WEFT__MIN(worker->index, worker->runtime->worker_count); !heir && i-- > 0;)
        if (is_at_work(worker->runtime->workers[i])) heir = worker->runtime->workers[i];
    if (!heir || weft__peek(&worker->pinned_count)) return false;
    weft_task *tasks[WEFT__MOST_STOLEN];
    struct weft__tasks unqueued = {0};
    while (weft__deque_size(&worker->deque)) {
        weft__biased_enter(&worker->deque.lock);
        size_t count = 0;
        while (count < WEFT__MOST_STOLEN && (tasks[count] = weft__deque_pop(&worker->deque, false)))
            count++;
        weft__biased_exit(&worker->deque.lock);
        weft__biased_visit(&heir->deque.lock);
        deposit(heir, tasks, count, &unqueued);
        weft__biased_depart(&heir->deque.lock);
    }
    if (unqueued.count) weft__idle_inject(worker->runtime, &unqueued);
    weft__idle_mail(heir, NULL); /* it may have lain down meanwhile */
    worker->loot_size = 0;
    return true;
}

void weft__relieve_stuck(struct weft__worker *thief) {
    steal(thief, is_stuck);
}
