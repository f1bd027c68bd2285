#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "support/rng.h"
#include "support/run.h"

struct job {
    int priority, serial;
    char padding[5];
};

static int by_priority(const void *one, const void *other) {
    return ((const struct job *)one)->priority - ((const struct job *)other)->priority;
}

enum kind { FIFO, LIFO, PRIORITY };

/* The plain way to find the next item. */
static size_t next_in_model(enum kind kind, const struct job *jobs, size_t count) {
    size_t next = kind == LIFO ? count - 1 : 0;
    for (size_t i = 0; kind == PRIORITY && i < count; i++)
        if (jobs[i].priority < jobs[next].priority) next = i;
    return next;
}

static void compare_with_model(enum kind kind, weft_queue *queue, size_t capacity) {
    static struct job model[4000];
    struct rng rng = {capacity + kind};
    size_t count = 0;
    for (int step = 0; step < 4000; step++) {
        struct job job = {(int)rng_below(&rng, 8), step, "text"};
        if (rng_below(&rng, 10) < (step / 1000 % 2 ? 3U : 7U)) {
            CHECK_EQ(weft_queue_try_put(queue, &job), count < capacity ? 0 : -EAGAIN);
            if (count < capacity) model[count++] = job;
        } else if (!count) {
            CHECK_EQ(weft_queue_try_get(queue, &job), -EAGAIN);
        } else {
            size_t next = next_in_model(kind, model, count);
            CHECK_OK(weft_queue_try_get(queue, &job));
            CHECK_EQ(job.serial, model[next].serial);
            memmove(&model[next], &model[next + 1], (--count - next) * sizeof job);
        }
        CHECK_EQ(weft_queue_size(queue), count);
    }
    weft_queue_free(queue);
}

Test(queue, each_kind_matches_its_model) {
    const size_t capacities[] = {1, 3, 100, WEFT_UNBOUNDED};
    for (size_t i = 0; i < 4; i++) {
        size_t size = sizeof(struct job);
        compare_with_model(FIFO, weft_queue_new(size, capacities[i]), capacities[i]);
        compare_with_model(LIFO, weft_queue_new_lifo(size, capacities[i]), capacities[i]);
        compare_with_model(PRIORITY, weft_queue_new_priority(size, capacities[i], by_priority),
                           capacities[i]);
    }
}

Test(queue, items_of_any_size_survive_growing_and_shrinking) {
    const size_t sizes[] = {0, 1, 4, 8, 1000};
    for (size_t i = 0; i < 5; i++) {
        weft_queue *queue = weft_queue_new(sizes[i], WEFT_UNBOUNDED - 2);
        unsigned char in[1000];
        unsigned char out[1000];
        for (int put = 0, got = 0; got < 5000;) {
            if (put < 5000) CHECK_OK(weft_queue_put(queue, memset(in, put++, sizes[i])));
            if (put < 5000 && put % 5) continue;
            CHECK_OK(weft_queue_get(queue, out));
            CHECK_OK(memcmp(out, memset(in, got++, sizes[i]), sizes[i]));
        }
        weft_queue_free(queue);
    }
    CHECK(!weft_queue_new(SIZE_MAX, 1));
}

enum { PRODUCERS = 8, ITEMS = 1500 };

struct traffic {
    weft_queue *queue;
    atomic_int producers;
    atomic_char seen[PRODUCERS * ITEMS];
};

static int produce(void *arg) {
    struct traffic *traffic = arg;
    int first = traffic->producers++ * ITEMS;
    for (int item = first; item < first + ITEMS; item++)
        CHECK_OK(weft_queue_put(traffic->queue, &item));
    return 0;
}

static int consume(void *arg) {
    struct traffic *traffic = arg;
    int latest[PRODUCERS] = {0};
    for (int item; weft_queue_get(traffic->queue, &item) == 0;) {
        CHECK_GE(item, latest[item / ITEMS]);
        latest[item / ITEMS] = item;
        traffic->seen[item]++;
        CHECK_OK(weft_queue_task_done(traffic->queue));
    }
    return 0;
}

TASK_TEST(queue, many_to_many_delivers_each_item_once_and_in_order) {
    const size_t capacities[] = {WEFT_RENDEZVOUS, 1, 64, WEFT_UNBOUNDED};
    for (size_t i = 0; i < 4; i++) {
        struct traffic traffic = {.queue = weft_queue_new(sizeof(int), capacities[i])};
        WEFT_GROUP(consumers, 0);
        WEFT_GROUP(producers, 0);
        for (int j = 0; j < 3; j++) CHECK_OK(weft_group_spawn(&consumers, consume, &traffic));
        for (int j = 0; j < PRODUCERS; j++)
            CHECK_OK(weft_group_spawn(&producers, produce, &traffic));
        CHECK_OK(weft_group_join(&producers));
        CHECK_OK(weft_queue_join(traffic.queue));
        for (int j = 0; j < PRODUCERS * ITEMS; j++) CHECK_EQ(traffic.seen[j], 1);
        weft_queue_close(traffic.queue);
        CHECK_OK(weft_group_join(&consumers));
        weft_queue_free(traffic.queue);
    }
}

static weft_queue *the_queue;

static int put_number(void *arg) {
    return weft_queue_put(the_queue, &(int){(int)(intptr_t)arg});
}

static int get_number(void *arg) {
    (void)arg;
    int item;
    int error = weft_queue_get(the_queue, &item);
    return error ? error : item;
}

VIRTUAL_TEST(queue, waiting_putters_keep_their_order_and_are_overtaken_only_so_often) {
    the_queue = weft_queue_new(sizeof(int), 1);
    CHECK_OK(put_number(NULL));
    WEFT_GROUP(group, 0);
    for (intptr_t i = 1; i <= 3; i++) CHECK_OK(weft_group_spawn(&group, put_number, (void *)i));
    settle();
    for (int expected = 1, overtakes = 0; expected <= 3; overtakes++) {
        CHECK_LE(overtakes, 3 * 1026);
        int item = get_number(NULL);
        if (item) CHECK_EQ(item, expected++);
        (void)!weft_queue_try_put(the_queue, &(int){0});
    }
    CHECK_OK(weft_group_join(&group));
    weft_queue_free(the_queue);
}

VIRTUAL_TEST(queue, a_close_fails_putters_and_lets_getters_drain) {
    the_queue = weft_queue_new(sizeof(int), 1);
    CHECK_OK(put_number((void *)7));
    weft_task *putter = weft_spawn(put_number, (void *)8);
    settle();
    weft_queue_close(the_queue);
    CHECK_EQ(weft_join(putter), -EPIPE);
    CHECK_EQ(put_number((void *)9), -EPIPE);
    CHECK_EQ(get_number(NULL), 7);
    CHECK_EQ(get_number(NULL), -EPIPE);
    weft_queue_free(the_queue);
}

VIRTUAL_TEST(queue, it_may_be_freed_under_calls_that_were_woken) {
    the_queue = weft_queue_new(sizeof(int), 1);
    CHECK_OK(put_number((void *)7));
    weft_task *putters[] = {weft_spawn(put_number, NULL), weft_spawn(put_number, NULL)};
    settle();
    CHECK_EQ(get_number(NULL), 7);
    weft_queue_close(the_queue);
    weft_queue_free(the_queue);
    for (int i = 0; i < 2; i++) CHECK_EQ(weft_join(putters[i]), -EPIPE);
}

static int join_queue(void *queue) {
    return weft_queue_join(queue);
}

VIRTUAL_TEST(queue, it_may_be_freed_under_a_join_that_was_cancelled) {
    the_queue = weft_queue_new(sizeof(int), 1);
    CHECK_OK(put_number((void *)7));
    weft_task *joiners[] = {weft_spawn(join_queue, the_queue), weft_spawn(join_queue, the_queue)};
    settle();
    weft_cancel(joiners[0]);
    weft_queue_free(the_queue);
    CHECK_EQ(weft_join(joiners[0]), -ECANCELED);
    CHECK_EQ(weft_join(joiners[1]), -EPIPE);
}

VIRTUAL_TEST(queue, a_rendezvous_needs_a_partner_other_than_oneself) {
    the_queue = weft_queue_new(sizeof(int), WEFT_RENDEZVOUS);
    int item = 5;
    CHECK_EQ(weft_queue_try_put(the_queue, &item), -EAGAIN);
    weft_op ops[] = {weft_op_put(the_queue, &item), weft_op_get(the_queue, &item),
                     weft_op_sleep(1)};
    CHECK_EQ(weft_select(ops, 3), 2);
    weft_task *getter = weft_spawn(get_number, NULL);
    CHECK_EQ(weft_select(ops, 2), 0);
    CHECK_EQ(weft_join(getter), 5);
    weft_queue_free(the_queue);
}

VIRTUAL_TEST(queue, a_crowd_of_getters_is_served_in_order_even_across_a_close) {
    enum { GETTERS = 100, PUT = 60 };
    for (int closes_at_once = 0; closes_at_once < 2; closes_at_once++) {
        the_queue = weft_queue_new(sizeof(int), WEFT_UNBOUNDED);
        weft_task *getters[GETTERS];
        for (int i = 0; i < GETTERS; i++) getters[i] = weft_spawn(get_number, NULL);
        settle();
        for (intptr_t i = 0; i < PUT; i++) CHECK_OK(put_number((void *)i));
        if (!closes_at_once) settle();
        weft_queue_close(the_queue);
        weft_queue_free(the_queue);
        int sum = 0;
        for (int i = 0; i < GETTERS; i++) {
            int result = weft_join(getters[i]);
            CHECK(i < PUT ? result == i || (closes_at_once && result >= 0) : result == -EPIPE);
            sum += i < PUT ? result : 0;
        }
        CHECK_EQ(sum, PUT * (PUT - 1) / 2);
    }
}

static int put_words(void *arg) {
    for (long i = 0; i < 20000; i++) CHECK_OK(weft_queue_put(arg, &i));
    return 0;
}

static void *put_words_on_thread(void *arg) {
    put_words(arg);
    return NULL;
}

TASK_TEST(queue, a_busy_one_loses_nothing_to_a_thread_that_joins_in) {
    weft_queue *queue = weft_queue_new(sizeof(long), 128);
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 4; i++) CHECK_OK(weft_group_spawn(&group, put_words, queue));
    pthread_t thread;
    long sum = 0;
    for (long i = 0, item; i < 5L * 20000; i++) {
        if (i == 40000) CHECK_OK(pthread_create(&thread, NULL, put_words_on_thread, queue));
        CHECK_OK(weft_queue_get(queue, &item));
        sum += item;
    }
    CHECK_EQ(sum, 5L * 20000 * 19999 / 2);
    CHECK_OK(weft_group_join(&group));
    pthread_join(thread, NULL);
    weft_queue_free(queue);
}

enum { BORROWERS = 10 };

static bool borrows_room;

/* The queue holds one item, and the turn is either that item or the room for it. */
static int borrow_and_sleep(void *unused) {
    (void)unused;
    for (int i = 0, item = 0; i < 20; i++) {
        int64_t began = weft_now();
        CHECK_OK(borrows_room ? weft_queue_put(the_queue, &item)
                              : weft_queue_get(the_queue, &item));
        CHECK_LE(weft_now() - began, BORROWERS * WEFT_MS(1));
        CHECK_OK(weft_sleep(WEFT_MS(1)));
        CHECK_OK(borrows_room ? weft_queue_get(the_queue, &item)
                              : weft_queue_put(the_queue, &item));
    }
    return 0;
}

VIRTUAL_TEST(queue, overtaking_is_bounded_in_time_on_both_sides) {
    for (int side = 0; side < 2; side++) {
        borrows_room = side;
        the_queue = weft_queue_new(sizeof(int), 1);
        if (!borrows_room) CHECK_OK(put_number(NULL));
        WEFT_GROUP(group, 0);
        for (int i = 0; i < BORROWERS; i++)
            CHECK_OK(weft_group_spawn(&group, borrow_and_sleep, NULL));
        CHECK_OK(weft_group_join(&group));
        weft_queue_free(the_queue);
    }
}

enum { PINNED_GETTERS = 12 };

/* Thereafter it blocks its runtime's only worker until the test lets it go. */
static int park_getters_and_block(void *barrier) {
    WEFT_GROUP(group, 0);
    for (int i = 0; i < PINNED_GETTERS; i++)
        CHECK_OK(weft_group_spawn_with(&group, &(weft_task_options){.pinned = true}, get_number,
                                       NULL, NULL));
    CHECK_OK(weft_yield());
    for (int i = 0; i < 2; i++) pthread_barrier_wait(barrier);
    return weft_group_join(&group);
}

static int get_behind_pinned_getters(void *unused) {
    (void)unused;
    weft_task *getter = weft_spawn(get_number, NULL);
    CHECK_OK(weft_yield());
    for (intptr_t i = 0; i <= PINNED_GETTERS; i++) CHECK_OK(put_number((void *)i));
    CHECK_EQ(weft_join(getter), PINNED_GETTERS);
    return 0;
}

Test(queue, getters_that_are_pinned_to_a_blocked_worker_hold_up_no_other) {
    the_queue = weft_queue_new(sizeof(int), WEFT_UNBOUNDED);
    pthread_barrier_t barrier;
    CHECK_OK(pthread_barrier_init(&barrier, NULL, 2));
    weft_runtime *blocked;
    CHECK_OK(weft_runtime_start(&blocked, &(weft_config){.workers = 1}));
    weft_task *blocker = weft_runtime_spawn(blocked, park_getters_and_block, &barrier);
    pthread_barrier_wait(&barrier);
    run_virtual(get_behind_pinned_getters, NULL);
    pthread_barrier_wait(&barrier);
    CHECK_OK(weft_join(blocker));
    weft_runtime_free(blocked);
    weft_queue_free(the_queue);
}

static int get_batch(void *items) {
    return weft_queue_get_many(the_queue, items, 4);
}

VIRTUAL_TEST(queue, a_batch_takes_what_has_gathered_by_the_time_it_wakes) {
    the_queue = weft_queue_new(sizeof(int), 8);
    int items[4];
    CHECK_EQ(weft_queue_get_many(the_queue, items, 0), -EINVAL);
    CHECK_EQ(weft_queue_try_get_many(the_queue, items, 4), -EAGAIN);
    weft_task *getter = weft_spawn(get_batch, items);
    settle();
    for (int i = 0; i < 6; i++) CHECK_OK(weft_queue_try_put(the_queue, &i));
    CHECK_EQ(weft_join(getter), 4);
    for (int i = 0; i < 4; i++) CHECK_EQ(items[i], i);
    weft_queue_close(the_queue);
    CHECK_EQ(get_batch(items), 2);
    CHECK_EQ(items[1], 5);
    CHECK_EQ(get_batch(items), -EPIPE);
    weft_queue_free(the_queue);
}

static int consume_batches(void *arg) {
    struct traffic *traffic = arg;
    for (int items[7], count; (count = weft_queue_get_many(traffic->queue, items, 7)) != -EPIPE;) {
        CHECK_GE(count, 1);
        while (count) traffic->seen[items[--count]]++;
    }
    return 0;
}

TASK_TEST(queue, batches_deliver_each_item_once) {
    const size_t capacities[] = {WEFT_RENDEZVOUS, 3, 64};
    for (size_t i = 0; i < 3; i++) {
        struct traffic traffic = {.queue = weft_queue_new(sizeof(int), capacities[i])};
        WEFT_GROUP(consumers, 0);
        WEFT_GROUP(producers, 0);
        for (int j = 0; j < 3; j++)
            CHECK_OK(weft_group_spawn(&consumers, j ? consume_batches : consume, &traffic));
        for (int j = 0; j < 3; j++) CHECK_OK(weft_group_spawn(&producers, produce, &traffic));
        CHECK_OK(weft_group_join(&producers));
        weft_queue_close(traffic.queue);
        CHECK_OK(weft_group_join(&consumers));
        for (int j = 0; j < 3 * ITEMS; j++) CHECK_EQ(traffic.seen[j], 1);
        weft_queue_free(traffic.queue);
    }
}

struct arms {
    weft_mutex mutex;
    weft_op ops[2];
    bool stackless;
};

static int report_get(void *arg, int winner) {
    CHECK_EQ(winner, 1);
    return ((struct arms *)arg)->ops[1].result;
}

static int lock_or_get(void *arg) {
    struct arms *arms = arg;
    if (arms->stackless) return weft_then_select(arms->ops, 2, report_get, arms);
    return report_get(arms, weft_select(arms->ops, 2));
}

VIRTUAL_TEST(queue, it_may_be_freed_under_a_select_that_another_arm_woke_in_vain) {
    for (int stackless = 0; stackless < 2; stackless++) {
        struct arms arms = {.stackless = stackless};
        weft_queue *queue = weft_queue_new(0, 1);
        arms.ops[0] = weft_op_lock(&arms.mutex);
        arms.ops[1] = weft_op_get(queue, NULL);
        CHECK_OK(weft_mutex_lock(&arms.mutex));
        weft_task *selector = weft_spawn(lock_or_get, &arms);
        settle();
        CHECK_OK(weft_mutex_unlock(&arms.mutex));
        CHECK_OK(weft_mutex_try_lock(&arms.mutex));
        weft_queue_free(queue);
        CHECK_EQ(weft_join(selector), -EPIPE);
        CHECK_OK(weft_mutex_unlock(&arms.mutex));
    }
}
