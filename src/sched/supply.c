#include "sched/supply.h"

#include <weft/time.h>

#include "sched/scheduler.h"
#include "sched/wake.h"

/* Memory goes back once it has been unused for between one and two of these. */
#define TRIM_PERIOD WEFT_MS(400)
/* A trim runs in slices of about this length, with pauses between them for the worker's tasks. */
#define TRIM_SLICE WEFT_US(200)
#define TRIM_PAUSE WEFT_US(600)
/* How long tasks wait while no stack at all comes free. */
#define STARVED_PATIENCE WEFT_SECONDS(3)
/* Nothing announces that the host has memory again. */
#define STARVED_RETRY WEFT_MS(5)

void weft__supply_init(weft_runtime *runtime) {
    struct weft__heap *heap = &runtime->heap;
    weft__heap_init(heap, runtime);
    weft__record_pool_init(&runtime->records, heap, sizeof(weft_task));
    weft__record_pool_init(&runtime->extras, heap, sizeof(struct weft__extras));
    for (size_t i = 0; i < WEFT__STACK_CLASSES; i++)
        weft__stack_pool_init(&runtime->stacks[i], heap, runtime->config.stack_size << i, i > 0);
    weft__buffer_pools_init(runtime->buffers, heap);
}

/* NULL if the host refuses. */
static struct weft__stack *take_stack(struct weft__worker *worker, weft_task *task) {
    struct weft__extras *extras = weft__task_extras(task);
    unsigned index = extras ? extras->stack_class : 0;
    struct weft__cache *cache = index ? &worker->large_stacks[index - 1] : &worker->stacks;
    return weft__pool_take(&worker->runtime->stacks[index], cache);
}

static void unlock_starved(weft_runtime *runtime) {
    weft__poke(&runtime->has_starved, runtime->starved.tasks.count != 0);
    weft__spin_unlock(&runtime->starved.lock);
}

struct weft__stack *weft__find_stack(struct weft__worker *worker, weft_task *task) {
    struct weft__starved *starved = &worker->runtime->starved;
    struct weft__stack *stack = take_stack(worker, task);
    if (stack) return stack;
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
static void give_up(struct weft__worker *worker, struct weft__tasks *tasks) {
    struct weft__tasks kept = {0};
    struct weft__tasks unrun = {0};
    for (weft_task *task; (task = weft__tasks_pop(tasks));)
        weft__tasks_push(may_end_unrun(task) ? &unrun : &kept, task);
    if (unrun.count)
        weft__log(WEFT_LOG_ERROR,
                  "no stack came free under the limits on memory, address space and mappings: "
                  "%zu tasks end unrun, with -ENOMEM",
                  unrun.count);
    while (unrun.count) worker->runtime->upcalls->end_unrun(worker, weft__tasks_pop(&unrun));
    weft__wake_all(&kept);
}

weft_task *weft__feed_starved(struct weft__worker *worker, struct weft__stack **stack) {
    struct weft__starved *starved = &worker->runtime->starved;
    weft__spin_lock(&starved->lock);
    weft_task *task = weft__tasks_pop(&starved->tasks);
    unlock_starved(worker->runtime);
    if (!task) return NULL;

    *stack = take_stack(worker, task);
    struct weft__tasks tasks = {0};
    weft__tasks_push(&tasks, task);
    weft__spin_lock(&starved->lock);
    starved->retry_at = worker->now + STARVED_RETRY;
    bool hopeless = !*stack && worker->now >= starved->give_up_at;
    if (!*stack) weft__tasks_splice(&tasks, &starved->tasks);
    if (*stack)
        starved->give_up_at = worker->now + STARVED_PATIENCE;
    else if (!hopeless)
        starved->tasks = tasks;
    unlock_starved(worker->runtime);

    if (hopeless) give_up(worker, &tasks);
    if (!*stack) return NULL;
    struct weft__extras *extras = weft__task_extras(task);
    if (!extras || !extras->pinned_to || extras->pinned_to == worker) return task;
    weft__depot_give((*stack)->depot, *stack);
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

enum { CACHE_COUNT = 3 + WEFT__BUFFER_CLASSES };

/* Those that hold items between ticks. */
static struct weft__cache *cache_at(struct weft__worker *worker, size_t index) {
    struct weft__cache *const others[] = {&worker->stacks, &worker->records, &worker->extras};
    if (index < WEFT__BUFFER_CLASSES) return &worker->buffers[index];
    return others[index - WEFT__BUFFER_CLASSES];
}

void weft__give_caches_back(struct weft__worker *worker) {
    for (size_t i = 0; i < CACHE_COUNT; i++) weft__cache_flush(cache_at(worker, i));
}

static bool needs_trim(struct weft__worker *worker) {
    for (size_t i = 0; i < CACHE_COUNT; i++)
        if (weft__cache_needs_trim(cache_at(worker, i))) return true;
    return weft__peek(&worker->runtime->heap.needs_trim);
}

static void begin_trim(struct weft__worker *worker) {
    for (size_t i = 0; i < CACHE_COUNT; i++)
        if (weft__cache_needs_trim(cache_at(worker, i))) weft__cache_flush(cache_at(worker, i));
}

void weft__trim(struct weft__worker *worker, int64_t real_now) {
    weft__cache_send_foreign(&worker->stacks);
    weft__cache_send_foreign(&worker->records);
    weft__cache_send_foreign(&worker->extras);

    struct weft__trim *trim = &worker->trim;
    if (real_now >= trim->at) {
        if (!trim->under_way) begin_trim(worker);
        trim->under_way = weft__heap_trim(&worker->runtime->heap, TRIM_PERIOD, TRIM_SLICE);
        trim->at = trim->under_way ? real_now + TRIM_SLICE + TRIM_PAUSE : WEFT_FOREVER;
    }
    if (trim->at == WEFT_FOREVER && needs_trim(worker)) trim->at = real_now + TRIM_PERIOD;
}
