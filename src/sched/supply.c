#include "sched/supply.h"

#include <weft/time.h>

#include "sched/idle.h"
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

enum { ENDED_AT_ONCE = 128 };

void weft__supply_init(weft_runtime *runtime) {
    struct weft__heap *heap = &runtime->heap;
    weft__heap_init(heap, runtime);
    weft__record_pool_init(&runtime->records, heap, sizeof(weft_task));
    weft__record_pool_init(&runtime->extras, heap, sizeof(struct weft__extras));
    for (size_t i = 0; i < WEFT__STACK_CLASSES; i++)
        weft__stack_pool_init(&runtime->stacks[i], heap, runtime->config.stack_size << i, i > 0);
    weft__buffer_pools_init(runtime->buffers, heap);
}

static unsigned stack_class_of(const weft_task *task) {
    struct weft__extras *extras = weft__task_extras(task);
    return extras ? extras->stack_class : 0;
}

/* NULL if the host refuses. */
static struct weft__stack *take_stack(struct weft__worker *worker, unsigned index) {
    struct weft__cache *cache = index ? &worker->large_stacks[index - 1] : &worker->stacks;
    return weft__pool_take(&worker->runtime->stacks[index], cache);
}

static void unlock_starved(weft_runtime *runtime) {
    bool has_any = false;
    for (size_t i = 0; i < WEFT__STACK_CLASSES; i++)
        has_any |= runtime->starved.classes[i].tasks.count != 0;
    weft__poke(&runtime->has_starved, has_any);
    weft__spin_unlock(&runtime->starved.lock);
}

struct weft__stack *weft__find_stack(struct weft__worker *worker, weft_task *task) {
    weft_runtime *runtime = worker->runtime;
    struct weft__stack *stack = take_stack(worker, stack_class_of(task));
    if (stack) return stack;

    struct weft__starved_class *class = &runtime->starved.classes[stack_class_of(task)];
    weft__spin_lock(&runtime->starved.lock);
    bool is_first = !class->tasks.count;
    if (is_first) class->give_up_at = worker->now + STARVED_PATIENCE;
    runtime->starved.retry_at = worker->now + STARVED_RETRY;
    weft__tasks_push(&class->tasks, task);
    unlock_starved(runtime);
    /* A worker may be asleep beside a few stacks in its cache. */
    for (unsigned i = 0; is_first && i < weft__slot_count(runtime); i++)
        if (runtime->workers[i] != worker) weft__idle_notify(runtime->workers[i]);
    return NULL;
}

static bool may_end_unrun(weft_task *task) {
    struct weft__extras *extras = weft__task_extras(task);
    return weft__peek(&task->place) == WEFT__UNSTARTED && !(extras && extras->must_run);
}

/* With the lock held, after another try in vain. Moves some tasks whose time is up to `unrun`.
 * Those that must run go to the back. Returns whether this is the time to log that. */
static bool take_overdue(struct weft__starved_class *class, int64_t now,
                         struct weft__tasks *unrun) {
    if (!class->overdue && now >= class->give_up_at) {
        class->overdue = class->tasks.count;
        class->give_up_at = now + STARVED_PATIENCE;
        class->has_logged = false;
    }
    size_t before = unrun->count;
    for (size_t i = 0; class->overdue && i < ENDED_AT_ONCE; i++, class->overdue--) {
        weft_task *task = weft__tasks_pop(&class->tasks);
        weft__tasks_push(may_end_unrun(task) ? unrun : &class->tasks, task);
    }
    bool is_news = unrun->count > before && !class->has_logged;
    class->has_logged |= is_news;
    return is_news;
}

static void end_unrun(struct weft__worker *worker, struct weft__tasks *unrun, bool logs) {
    if (logs)
        weft__log(WEFT_LOG_ERROR,
                  "no stack came free under the limits on memory, address space "
                  "and mappings: the tasks that wait for one end unrun, with -ENOMEM");
    if (unrun->count) weft__idle_notify(worker); /* so that a tick sees the freed records */
    while (unrun->count) worker->runtime->upcalls->end_unrun(worker, weft__tasks_pop(unrun));
}

static bool may_run_on(struct weft__worker *worker, const weft_task *task) {
    struct weft__worker *pinned_to = weft__task_pinned_to(task);
    if (pinned_to) return pinned_to == worker;
    return !(weft__traits_of(task) & weft__peek(&worker->refused));
}

/* A background thread may lose its core for long, so it must not hold the lock while it maps. */
static bool feeds_the_starved(const struct weft__worker *worker) {
    return worker->role != WEFT__BACKGROUND_THREAD;
}

/* Each class waits by itself, so a size that cannot be had holds up no other. */
weft_task *weft__feed_starved(struct weft__worker *worker, struct weft__stack **stack) {
    if (!feeds_the_starved(worker)) {
        weft__cache_flush(&worker->stacks);
        return NULL;
    }
    struct weft__starved *starved = &worker->runtime->starved;
    weft_task *task = NULL;
    struct weft__tasks unrun = {0};
    bool logs = false;
    weft__spin_lock(&starved->lock);
    starved->retry_at = worker->now + STARVED_RETRY;
    for (unsigned i = 0; !task && i < WEFT__STACK_CLASSES; i++) {
        struct weft__starved_class *class = &starved->classes[i];
        if (!class->tasks.count) continue;
        *stack = take_stack(worker, i);
        if (*stack) {
            task = weft__tasks_pop(&class->tasks);
            class->give_up_at = worker->now + STARVED_PATIENCE;
            class->overdue = 0;
        } else {
            logs |= take_overdue(class, worker->now, &unrun);
        }
    }
    unlock_starved(worker->runtime);

    end_unrun(worker, &unrun, logs);
    if (!task || may_run_on(worker, task)) return task;
    weft__depot_give((*stack)->depot, *stack);
    weft__wake_all(&(struct weft__tasks){task, task, 1});
    return NULL;
}

int64_t weft__starved_deadline(struct weft__worker *worker) {
    weft_runtime *runtime = worker->runtime;
    if (!weft__peek(&runtime->has_starved) || !feeds_the_starved(worker)) return WEFT_FOREVER;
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

static struct weft__pool *pool_at(weft_runtime *runtime, size_t index) {
    struct weft__pool *const others[] = {&runtime->stacks[0], &runtime->records, &runtime->extras};
    if (index < WEFT__BUFFER_CLASSES) return &runtime->buffers[index];
    return others[index - WEFT__BUFFER_CLASSES];
}

bool weft__add_depots(struct weft__worker *worker) {
    for (size_t i = 0; i < CACHE_COUNT; i++)
        if (!weft__cache_add_depot(pool_at(worker->runtime, i), cache_at(worker, i))) return false;
    return true;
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

/* A trim takes the locks of all depots, which a thread that may lose its core must not hold. */
static void leave_trim_to_workers(struct weft__worker *worker, int64_t real_now) {
    if (real_now >= worker->trim.at) {
        begin_trim(worker);
        weft__idle_rouse(worker->runtime);
        worker->trim.at = WEFT_FOREVER;
    } else if (worker->trim.at == WEFT_FOREVER && needs_trim(worker)) {
        worker->trim.at = real_now + TRIM_PERIOD;
    }
}

void weft__trim(struct weft__worker *worker, int64_t real_now) {
    weft__cache_send_foreign(&worker->stacks);
    weft__cache_send_foreign(&worker->records);
    weft__cache_send_foreign(&worker->extras);

    struct weft__trim *trim = &worker->trim;
    if (worker->role == WEFT__BACKGROUND_THREAD) {
        leave_trim_to_workers(worker, real_now);
        return;
    }
    if (real_now >= trim->at) {
        if (!trim->under_way) begin_trim(worker);
        /* A little less, since the heap began its period just after the tick that planned this. */
        trim->under_way =
            weft__heap_trim(&worker->runtime->heap, TRIM_PERIOD - TRIM_SLICE, TRIM_SLICE);
        trim->at = trim->under_way ? real_now + TRIM_SLICE + TRIM_PAUSE : WEFT_FOREVER;
    }
    if (trim->at == WEFT_FOREVER && needs_trim(worker)) trim->at = real_now + TRIM_PERIOD;
}
