#include "sched/supply.h"

#include <weft/time.h>

#include "task/spawn.h"

/* Memory goes back once it has been unused for between one and two of these. */
#define TRIM_PERIOD WEFT_MS(400)
/* How long tasks wait while no stack at all comes free. */
#define STARVED_PATIENCE WEFT_SECONDS(3)
/* Nothing announces that the host has memory again. */
#define STARVED_RETRY WEFT_MS(5)

enum { KEPT_STACKS = 4, KEPT_BATCHES = 8 };

/* Returns NULL, or the limit that was met. A task that has run already may not be dropped, so it
 * gets the reserve. */
static const char *take_stack(struct weft__worker *worker, weft_task *task,
                              struct weft__stack **out) {
    struct weft__extras *extras = weft__task_extras(task);
    unsigned stack_class = extras ? extras->stack_class : 0;
    struct weft__stack_pool *pool = &worker->runtime->stacks[stack_class];
    struct weft__stacks uncached = {0};
    struct weft__stacks *cache = stack_class ? &uncached : &worker->stacks;
    bool reserve = weft__peek(&task->place) != WEFT__UNSTARTED;
    const char *limit = cache->count ? NULL : weft__stack_pool_refill(pool, cache, reserve);
    *out = weft__stacks_pop(cache);
    weft__stack_pool_flush(pool, &uncached, 0);
    return limit;
}

static void unlock_starved(weft_runtime *runtime) {
    weft__poke(&runtime->has_starved, runtime->starved.tasks.count != 0);
    weft__spin_unlock(&runtime->starved.lock);
}

struct weft__stack *weft__find_stack(struct weft__worker *worker, weft_task *task) {
    struct weft__starved *starved = &worker->runtime->starved;
    struct weft__stack *stack;
    if (!take_stack(worker, task, &stack)) return stack;
    weft__spin_lock(&starved->lock);
    if (!starved->tasks.count) starved->give_up_at = worker->now + STARVED_PATIENCE;
    starved->retry_at = worker->now + STARVED_RETRY;
    weft__tasks_push(&starved->tasks, task);
    unlock_starved(worker->runtime);
    return NULL;
}

static bool may_end_unrun(weft_task *task) {
    struct weft__extras *extras = weft__task_extras(task);
    return weft__peek(&task->place) == WEFT__UNSTARTED && !(extras && extras->must_run);
}

/* Ends the tasks that it may. The others are picked again, and starve again if need be. */
static void give_up(struct weft__worker *worker, struct weft__tasks *tasks, const char *limit) {
    struct weft__tasks kept = {0};
    struct weft__tasks unrun = {0};
    for (weft_task *task; (task = weft__tasks_pop(tasks));)
        weft__tasks_push(may_end_unrun(task) ? &unrun : &kept, task);
    if (unrun.count)
        weft__log(WEFT_LOG_ERROR, "no stack came free under %s: %zu tasks end unrun, with -ENOMEM",
                  limit, unrun.count);
    for (weft_task *task; (task = weft__tasks_pop(&unrun));) {
        if (weft__task_extras(task)) weft__task_clean_up(task, -ENOMEM, false);
        weft__task_end(worker, task, -ENOMEM);
    }
    weft__wake_all(&kept);
}

weft_task *weft__feed_starved(struct weft__worker *worker, struct weft__stack **stack) {
    struct weft__starved *starved = &worker->runtime->starved;
    weft__spin_lock(&starved->lock);
    weft_task *task = weft__tasks_pop(&starved->tasks);
    unlock_starved(worker->runtime);
    if (!task) return NULL;

    const char *limit = take_stack(worker, task, stack);
    struct weft__tasks tasks = {0};
    weft__tasks_push(&tasks, task);
    weft__spin_lock(&starved->lock);
    starved->retry_at = worker->now + STARVED_RETRY;
    bool hopeless = limit && worker->now >= starved->give_up_at;
    if (limit) weft__tasks_splice(&tasks, &starved->tasks);
    if (!limit)
        starved->give_up_at = worker->now + STARVED_PATIENCE;
    else if (!hopeless)
        starved->tasks = tasks;
    unlock_starved(worker->runtime);

    if (hopeless) give_up(worker, &tasks, limit);
    if (limit) return NULL;
    struct weft__extras *extras = weft__task_extras(task);
    if (!extras || !extras->pinned_to || extras->pinned_to == worker) return task;
    weft__stack_pool_flush((*stack)->pool, &(struct weft__stacks){*stack, 1}, 0);
    weft__wake_all(&tasks);
    return NULL;
}

int64_t weft__starved_deadline(weft_runtime *runtime) {
    if (!weft__peek(&runtime->has_starved)) return WEFT_FOREVER;
    weft__spin_lock(&runtime->starved.lock);
    int64_t deadline = runtime->starved.retry_at;
    unlock_starved(runtime);
    return deadline;
}

void weft__give_caches_back(struct weft__worker *worker) {
    weft_runtime *runtime = worker->runtime;
    weft__stack_pool_flush(&runtime->stacks[0], &worker->stacks, 0);
    weft__pool_flush(&runtime->records, &worker->records);
    weft__pool_flush(&runtime->extras, &worker->extras);
}

static bool has_surplus(struct weft__worker *worker) {
    weft_runtime *runtime = worker->runtime;
    return worker->stacks.count > KEPT_STACKS || worker->records.batch_count > KEPT_BATCHES ||
           worker->extras.batch_count > KEPT_BATCHES ||
           worker->deque.ring != worker->deque.small_ring ||
           weft__peek(&runtime->records.has_surplus) || weft__peek(&runtime->extras.has_surplus) ||
           weft__stack_pool_has_surplus(&runtime->stacks[0]);
}

static void begin_trim(struct weft__worker *worker, int64_t real_now) {
    weft_runtime *runtime = worker->runtime;
    weft__stack_pool_flush(&runtime->stacks[0], &worker->stacks, KEPT_STACKS);
    if (worker->records.batch_count > KEPT_BATCHES)
        weft__pool_flush(&runtime->records, &worker->records);
    if (worker->extras.batch_count > KEPT_BATCHES)
        weft__pool_flush(&runtime->extras, &worker->extras);
    weft__biased_enter(&worker->deque.lock);
    weft__deque_shrink(&worker->deque);
    weft__biased_exit(&worker->deque.lock);

    int64_t aged_at = weft__peek(&runtime->aged_at);
    if (real_now - aged_at < TRIM_PERIOD || !weft__cas(&runtime->aged_at, &aged_at, real_now))
        return;
    weft__pool_trim(&runtime->records);
    weft__pool_trim(&runtime->extras);
    for (size_t i = 0; i < WEFT__STACK_CLASSES; i++) weft__stack_pool_age(&runtime->stacks[i]);
}

void weft__trim(struct weft__worker *worker, int64_t real_now) {
    struct weft__pace *pace = &worker->pace;
    bool again = false;
    if (real_now >= pace->trim_at) {
        if (!pace->trimming) begin_trim(worker, real_now);
        pace->trimming = false;
        for (size_t i = 0; i < WEFT__STACK_CLASSES; i++) {
            pace->trimming |= weft__stack_pool_trim(&worker->runtime->stacks[i]);
            again |= weft__stack_pool_has_surplus(&worker->runtime->stacks[i]);
        }
        pace->trim_at = pace->trimming ? real_now : WEFT_FOREVER;
    }
    if (pace->trim_at == WEFT_FOREVER && (again || pace->left_large_stack || has_surplus(worker)))
        pace->trim_at = real_now + TRIM_PERIOD;
    pace->left_large_stack = false;
}
