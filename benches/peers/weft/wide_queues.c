#include "wide.h"

#include <stdatomic.h>

static weft_queue *queue, **links;

static int pass_on(void *arg) {
    weft_queue *from = links[number_of(arg)], *to = links[number_of(arg) + 1];
    for (long token; weft_queue_get(from, &token) == 0;)
        MUST(weft_queue_put(to, &(long){token + 1}));
    weft_queue_close(to);
    return 0;
}

static void lap(long size) {
    long token = 0;
    MUST(weft_queue_put(links[0], &token));
    MUST(weft_queue_get(links[size], &token));
    CHECK(token == size);
}

static double ring(void) {
    long size = 10000 * scale, laps = 1000000 / size;
    links = allocate(size + 1, sizeof *links);
    for (long i = 0; i <= size; i++) links[i] = new_queue(sizeof(long), 1);
    weft_task **tasks = spawn_all(size, pass_on);
    lap(size);
    int64_t start = weft_now();
    for (long i = 0; i < laps; i++) lap(size);
    double cost = per_operation(start, laps * size);
    weft_queue_close(links[0]);
    join_all(tasks, size);
    for (long i = 0; i <= size; i++) weft_queue_free(links[i]);
    free(links);
    return cost;
}

static atomic_long balance;

static void put_or_get(long id, long items) {
    long sum = 0;
    for (long i = 0; i < items; i++) {
        long item = id + i;
        MUST(id % 2 == 0 ? weft_queue_put(queue, &item) : weft_queue_get(queue, &item));
        sum += id % 2 == 0 ? item : -item;
    }
    balance += sum;
}

static double many_to_many(void) {
    queue = new_queue(sizeof(long), 128);
    double cost = 2 * share(200 * scale, 2000000, put_or_get);
    CHECK(balance == 0);
    weft_queue_free(queue);
    return cost;
}

enum { BIG_ITEMS = 500000, BIG_WORDS = 1024 / sizeof(long) };

static int put_big_items(void *arg) {
    (void)arg;
    long item[BIG_WORDS] = {0}, count = BIG_ITEMS / (10 * scale);
    for (long i = 0; i < count; i++) {
        item[0] = item[BIG_WORDS - 1] = i;
        MUST(weft_queue_put(queue, item));
    }
    return 0;
}

static double big_items(void) {
    long producers = 10 * scale, total = BIG_ITEMS / producers * producers, item[BIG_WORDS];
    int64_t start = weft_now();
    queue = new_queue(sizeof item, 128);
    weft_task **tasks = spawn_all(producers, put_big_items);
    for (long i = 0; i < total; i++) {
        MUST(weft_queue_get(queue, item));
        CHECK(item[0] == item[BIG_WORDS - 1]);
    }
    join_all(tasks, producers);
    weft_queue_free(queue);
    return per_operation(start, total);
}

enum { MOST_ARMS = 64 };
static long arm_count;

struct arm {
    weft_queue *queue;
    weft_task *producer;
    long items, next;
};

static int feed_arm(void *arg) {
    struct arm *arm = arg;
    for (long i = 0, items = arm->items; i < items; i++) MUST(weft_queue_put(arm->queue, &i));
    return 0;
}

static void select_items(long id, long items) {
    (void)id;
    struct arm arms[MOST_ARMS];
    weft_op ops[MOST_ARMS];
    long count = arm_count, item = 0;
    for (long i = 0; i < count; i++) {
        arms[i] = (struct arm){new_queue(sizeof item, 1), NULL, items / count, 0};
        arms[i].producer = weft_spawn(feed_arm, &arms[i]);
        ops[i] = weft_op_get(arms[i].queue, &item);
    }
    for (long i = items / count * count; i > 0; i--) {
        struct arm *arm = &arms[MUST(weft_select(ops, (size_t)count))];
        CHECK(item == arm->next++);
    }
    for (long i = 0; i < count; i++) {
        MUST(weft_join(arms[i].producer));
        weft_queue_free(arms[i].queue);
    }
}

static double select_2(void) {
    arm_count = 2;
    return share(scale, 640000, select_items);
}

static double select_64(void) {
    arm_count = MOST_ARMS;
    return share(scale, 64000, select_items);
}

static int ascending(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* As in a simulation: takes the earliest event, and puts a later one. */
static double hold_priorities(long size, long turns) {
    queue = weft_queue_new_priority(sizeof(uint64_t), WEFT_UNBOUNDED, ascending);
    CHECK(queue);
    uint64_t random = 1, now = 0, next;
    for (long i = 0; i < size; i++) {
        random = xorshift(random);
        MUST(weft_queue_put(queue, &(uint64_t){random >> 32}));
    }
    int64_t start = weft_now();
    for (long i = 0; i < turns; i++) {
        MUST(weft_queue_get(queue, &next));
        CHECK(next >= now);
        now = next;
        random = xorshift(random);
        MUST(weft_queue_put(queue, &(uint64_t){now + (random >> 32)}));
    }
    double cost = per_operation(start, turns);
    CHECK(weft_queue_size(queue) == (size_t)size);
    weft_queue_free(queue);
    return cost;
}

static double priority_10(void) {
    return hold_priorities(10 * scale, 1000000);
}

static double priority_1m(void) {
    return hold_priorities(1000000 * scale, 200000);
}

const struct workload queue_workloads[] = {
    {"ring", ring},
    {"many-to-many", many_to_many},
    {"big-items", big_items},
    {"select-2", select_2},
    {"select-64", select_64},
    {"priority-10", priority_10},
    {"priority-1m", priority_1m},
    {0},
};
