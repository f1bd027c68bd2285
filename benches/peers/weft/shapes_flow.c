/* Work that flows through queues, a mutex or a fan-out. */
#include "shapes.h"

struct stage {
    weft_queue *from, *to;
};

static long items;

/* Divides the rounds of the whole run among `tasks` that each work on every item. */
static void count_items(long tasks) {
    CHECK(given.rounds > 0 && given.count > 0);
    items = (given.last ? given.last : 200000000) / given.rounds / tasks;
    CHECK(items > 0);
}

static int produce(void *queue) {
    for (uint64_t i = 1; i <= (uint64_t)items; i++) MUST(weft_queue_put(queue, &i));
    weft_queue_close(queue);
    return 0;
}

static int run_stage(void *arg) {
    struct stage *stage = arg;
    for (uint64_t x; weft_queue_get(stage->from, &x) == 0;) {
        x = work(x, (uint64_t)given.rounds);
        MUST(weft_queue_put(stage->to, &x));
    }
    weft_queue_close(stage->to);
    return 0;
}

static double run_pipeline(void) {
    int64_t start = weft_now();
    count_items(given.count);
    struct stage *stages = allocate(given.count, sizeof *stages);
    weft_queue *last = new_queue(sizeof(uint64_t), 64);
    WEFT_GROUP(tasks, 0);
    MUST(weft_group_spawn(&tasks, produce, last));
    for (long i = 0; i < given.count; i++) {
        stages[i] = (struct stage){last, new_queue(sizeof(uint64_t), 64)};
        last = stages[i].to;
        MUST(weft_group_spawn(&tasks, run_stage, &stages[i]));
    }
    long seen = 0;
    for (uint64_t x; weft_queue_get(last, &x) == 0; seen++) CHECK(x != 0);
    CHECK(seen == items);
    double cost = per_operation(start, items);
    MUST(weft_group_join(&tasks));
    for (long i = 0; i < given.count; i++) weft_queue_free(stages[i].from);
    weft_queue_free(last);
    free(stages);
    return cost;
}

static int consume(void *queue) {
    for (uint64_t x; weft_queue_get(queue, &x) == 0;) CHECK(work(x, (uint64_t)given.rounds) != 0);
    return 0;
}

static double run_pool(void) {
    int64_t start = weft_now();
    count_items(1);
    weft_queue *queue = new_queue(sizeof(uint64_t), 64);
    weft_task *producer = weft_spawn(produce, queue);
    MUST(each(given.count, consume, queue));
    MUST(weft_join(producer));
    weft_queue_free(queue);
    return per_operation(start, items);
}

struct guarded {
    weft_mutex mutex;
    uint64_t value;
};

static int work_and_lock(void *arg) {
    struct guarded *shared = arg;
    uint64_t rounds = (uint64_t)given.rounds;
    for (uint64_t i = 1; i <= (uint64_t)items; i++) {
        CHECK(work(i, rounds) != 0);
        MUST(weft_mutex_lock(&shared->mutex));
        shared->value = work(shared->value, rounds / 20);
        weft_mutex_unlock(&shared->mutex);
    }
    return 0;
}

static double run_guarded(void) {
    int64_t start = weft_now();
    count_items(given.count);
    struct guarded shared = {.value = 1};
    MUST(each(given.count, work_and_lock, &shared));
    double cost = per_operation(start, items * given.count);
    CHECK(shared.value == work(1, (uint64_t)(given.rounds / 20 * items * given.count)));
    return cost;
}

static void scatter_once(void) {
    MUST(each(given.count, work_once, as_arg(given.rounds)));
}

static double run_scatter(void) {
    CHECK(given.rounds > 0 && given.count > 0);
    long repeats = given.last ? given.last / given.rounds / given.count : 301;
    if (repeats > 301) repeats = 301;
    return median_time((int)repeats | 1, WEFT_MS(1), scatter_once);
}

const struct shape flow_shapes[] = {
    {"pipeline", run_pipeline}, {"pool", run_pool}, {"guarded", run_guarded},
    {"scatter", run_scatter},   {NULL, NULL},
};
