#include "wide.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

static atomic_long counted;
static weft_event all_counted;

static void count_one_of(long size) {
    if (++counted % size == 0) weft_event_set(&all_counted);
}

static int mark(void *slot) {
    *(long *)slot = 1;
    return 0;
}

static double group(void) {
    long size = 1000 * scale, rounds = 500000 / size;
    int64_t start = weft_now();
    for (long round = 0; round < rounds; round++) {
        long *results = allocate(size, sizeof *results), sum = 0;
        WEFT_GROUP(children, 0);
        for (long i = 0; i < size; i++) MUST(weft_group_spawn(&children, mark, &results[i]));
        MUST(weft_group_join(&children));
        for (long i = 0; i < size; i++) sum += results[i];
        CHECK(sum == size);
        free(results);
    }
    return per_operation(start, rounds * size);
}

static int sleep_until_cancelled(void *size) {
    count_one_of(number_of(size));
    CHECK(weft_sleep(WEFT_SECONDS(3600)) == -ECANCELED);
    return 0;
}

static double cancel(void) {
    long size = 10000 * scale, rounds = 10 / scale;
    double cost = 0;
    for (long round = 0; round < rounds; round++) {
        WEFT_GROUP(sleepers, 0);
        for (long i = 0; i < size; i++) {
            MUST(weft_group_spawn(&sleepers, sleep_until_cancelled, as_arg(size)));
        }
        MUST(weft_event_wait(&all_counted));
        weft_event_clear(&all_counted);
        int64_t start = weft_now();
        weft_group_cancel(&sleepers);
        MUST(weft_group_join(&sleepers));
        cost += per_operation(start, size * rounds);
    }
    return cost;
}

struct table {
    weft_queue *ping, *pong;
    long trips;
    long (*get)(weft_queue *queue);
};

static long plain_get(weft_queue *queue) {
    long item;
    MUST(weft_queue_get(queue, &item));
    return item;
}

static long timed_get(weft_queue *queue) {
    WEFT_TIMEOUT(WEFT_SECONDS(10));
    return plain_get(queue);
}

static struct table new_table(long trips, long (*get)(weft_queue *queue)) {
    return (struct table){new_queue(sizeof(long), 1), new_queue(sizeof(long), 1), trips, get};
}

static void free_table(struct table *table) {
    weft_queue_free(table->ping);
    weft_queue_free(table->pong);
}

static void send_pings(struct table *table) {
    for (long i = 0; i < table->trips; i++) {
        MUST(weft_queue_put(table->ping, &i));
        CHECK(table->get(table->pong) == i + 1);
    }
}

static int return_pings(void *arg) {
    struct table *table = arg;
    for (long i = 0; i < table->trips; i++) {
        MUST(weft_queue_put(table->pong, &(long){table->get(table->ping) + 1}));
    }
    return 0;
}

static void play_with_timeouts(long id, long trips) {
    (void)id;
    struct table table = new_table(trips, timed_get);
    weft_task *other = weft_spawn(return_pings, &table);
    send_pings(&table);
    MUST(weft_join(other));
    free_table(&table);
}

static double timeout_park(void) {
    return share(100 * scale, 300000, play_with_timeouts);
}

static void *return_pings_in_thread(void *table) {
    return_pings(table);
    return NULL;
}

static void play_with_thread(long id, long trips) {
    (void)id;
    struct table table = new_table(trips, plain_get);
    pthread_t thread;
    MUST(-pthread_create(&thread, NULL, return_pings_in_thread, &table));
    send_pings(&table);
    MUST(-pthread_join(thread, NULL));
    free_table(&table);
}

static double thread_wake(void) {
    return share(scale, 5000, play_with_thread);
}

static int on_timer(void *due, int result) {
    CHECK(result == 0 && weft_now() >= number_of(due));
    count_one_of(1000000 * scale);
    return 0;
}

static int arm_timer(void *arg) {
    int64_t due = weft_now() + WEFT_US(100000 + number_of(arg) % 100000);
    return weft_then(weft_op_sleep_until(due), on_timer, as_arg(due));
}

static double timers(void) {
    long count = 1000000 * scale;
    clock_t start = clock();
    for (long i = 0; i < count; i++) weft_detach(weft_spawn(arm_timer, as_arg(i)));
    MUST(weft_event_wait(&all_counted));
    return (double)(clock() - start) * 1e9 / CLOCKS_PER_SEC / (double)count;
}

static void call_blocking(long id, long calls) {
    (void)id;
    for (long i = 0; i < calls; i++) CHECK(weft_blocking(own_number, as_arg(i)) == i);
}

static double blocking(void) {
    return share(100 * scale, 50000, call_blocking);
}

struct subtree {
    long first, size, sum;
};

static int grow_unevenly(void *arg) {
    struct subtree *tree = arg;
    if (tree->size == 1) {
        uint64_t x = (uint64_t)tree->first + 1;
        for (long i = tree->first * 7919 % 1000; i > 0; i--) x = xorshift(x);
        CHECK(x != 0);
        tree->sum = tree->first;
        return 0;
    }
    long small = tree->size < 8 ? 1 : tree->size / 8;
    struct subtree left = {tree->first, small}, right = {tree->first + small, tree->size - small};
    weft_task *tasks[] = {weft_spawn(grow_unevenly, &left), weft_spawn(grow_unevenly, &right)};
    MUST(weft_gather(tasks, 2, NULL, 0));
    tree->sum = left.sum + right.sum;
    return 0;
}

static double uneven(void) {
    struct subtree root = {0, 100000 * scale};
    int64_t start = weft_now();
    grow_unevenly(&root);
    CHECK(root.sum == root.size * (root.size - 1) / 2);
    return per_operation(start, root.size);
}

const struct workload task_workloads[] = {
    {"group", group},
    {"cancel", cancel},
    {"timeout-park", timeout_park},
    {"thread-wake", thread_wake},
    {"timers", timers},
    {"blocking", blocking},
    {"uneven", uneven},
    {0},
};
