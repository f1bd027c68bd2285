#include <pthread.h>

#include "support/logs.h"
#include "support/run.h"
#include "sync/mutex.h"

struct counter {
    weft_mutex mutex;
    long value;
    int order[8];
};

static int count_up(void *arg) {
    struct counter *counter = arg;
    for (int i = 0; i < 2000; i++) {
        CHECK_OK(weft_mutex_lock(&counter->mutex));
        long seen = counter->value;
        if (i % 500 == 0 && weft_self()) CHECK_OK(weft_yield());
        counter->value = seen + 1;
        CHECK_OK(weft_mutex_unlock(&counter->mutex));
    }
    return 0;
}

static void *count_up_on_thread(void *arg) {
    count_up(arg);
    return NULL;
}

TASK_TEST(mutex, excludes_tasks_and_threads) {
    struct counter counter = {0};
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, count_up_on_thread, &counter));
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 19; i++) CHECK_OK(weft_group_spawn(&group, count_up, &counter));
    CHECK_OK(weft_group_join(&group));
    pthread_join(thread, NULL);
    CHECK_EQ(counter.value, 20 * 2000);
}

static int take_a_number(void *arg) {
    struct counter *counter = arg;
    CHECK_OK(weft_mutex_lock(&counter->mutex));
    int number = (int)counter->value++;
    CHECK_OK(weft_yield());
    CHECK_OK(weft_mutex_unlock(&counter->mutex));
    return number;
}

VIRTUAL_TEST(mutex, waiters_keep_their_order_and_are_overtaken_only_so_often) {
    for (int yields = 0; yields < 2; yields++) {
        struct counter counter = {0};
        weft_task *tasks[4];
        CHECK_OK(weft_mutex_lock(&counter.mutex));
        for (int i = 0; i < 4; i++) tasks[i] = weft_spawn(take_a_number, &counter);
        settle();
        for (int overtakes = 0; counter.value < 4; overtakes++) {
            CHECK_LE(overtakes, yields ? 4 * 2 : 4 * 1024);
            CHECK_OK(weft_mutex_unlock(&counter.mutex));
            CHECK_OK(weft_mutex_lock(&counter.mutex));
            if (yields) CHECK_OK(weft_yield());
        }
        CHECK_OK(weft_mutex_unlock(&counter.mutex));
        for (int i = 0; i < 4; i++) CHECK_EQ(weft_join(tasks[i]), i);
    }
}

VIRTUAL_TEST(mutex, a_try_never_waits) {
    weft_mutex mutex = {0};
    CHECK_OK(weft_mutex_try_lock(&mutex));
    CHECK_EQ(weft_mutex_try_lock(&mutex), -EAGAIN);
    CHECK_OK(weft_mutex_unlock(&mutex));
    CHECK_OK(weft_mutex_try_lock(&mutex));
    CHECK_OK(weft_mutex_unlock(&mutex));
}

enum { SLEEPERS = 10 };

static int64_t hold_time;

static int lock_and_sleep(void *mutex) {
    for (int i = 0; i < 20; i++) {
        int64_t began = weft_now();
        CHECK_OK(weft_mutex_lock(mutex));
        /* A waiter sits out one turn of each other task, or two where turns are short. */
        CHECK_LE(weft_now() - began,
                 (SLEEPERS - 1) * hold_time * (hold_time < WEFT_US(250) ? 2 : 1));
        CHECK_OK(weft_sleep(hold_time));
        CHECK_OK(weft_mutex_unlock(mutex));
    }
    return 0;
}

VIRTUAL_TEST(mutex, overtaking_is_bounded_in_time) {
    for (hold_time = WEFT_US(1); hold_time <= WEFT_SECONDS(1); hold_time *= 10) {
        weft_mutex mutex = {0};
        WEFT_GROUP(group, 0);
        for (int i = 0; i < SLEEPERS; i++)
            CHECK_OK(weft_group_spawn(&group, lock_and_sleep, &mutex));
        CHECK_OK(weft_group_join(&group));
    }
}

static void *lock_and_end(void *mutex) {
    CHECK_OK(weft_mutex_lock(mutex));
    return NULL;
}

static int expect_no_inheritance(void *mutex) {
    CHECK_EQ(weft_mutex_unlock(mutex), -EPERM);
    CHECK_EQ(weft_mutex_try_lock(mutex), -EAGAIN);
    return 0;
}

static int lock_and_return(void *mutex) {
    return weft_mutex_lock(mutex);
}

static int return_result(void *unused, int result) {
    (void)unused;
    return result;
}

static int lock_without_a_stack_and_return(void *mutex) {
    return weft_then(weft_op_lock(mutex), return_result, NULL);
}

static int abandon_both_ways(void *mutexes) {
    for (int i = 0; i < 2; i++) {
        weft_mutex *mutex = (weft_mutex *)mutexes + i;
        weft_task_options options = {.name = i ? "stackless" : "careless"};
        weft_fn *body = i ? lock_without_a_stack_and_return : lock_and_return;
        CHECK_OK(weft_join(weft_spawn_with(&options, body, mutex)));
        CHECK_LOGGED(options.name, "ended while it held a lock");
        CHECK_OK(weft_join(weft_spawn(expect_no_inheritance, mutex)));
    }
    return 0;
}

Test(mutex, a_task_that_ends_with_it_is_named_and_nobody_inherits_it) {
    logs_capture();
    weft_mutex mutexes[2] = {0};
    run_virtual(abandon_both_ways, mutexes);
    run_virtual(expect_no_inheritance, mutexes);
}

static void *expect_no_inheritance_on_thread(void *mutex) {
    expect_no_inheritance(mutex);
    return NULL;
}

Test(mutex, no_later_thread_inherits_it_from_one_that_ended) {
    logs_capture();
    weft_mutex mutex = {0};
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, lock_and_end, &mutex));
    CHECK_OK(pthread_join(thread, NULL));
    CHECK_OK(pthread_create(&thread, NULL, expect_no_inheritance_on_thread, &mutex));
    CHECK_OK(pthread_join(thread, NULL));
}

static int use_in_turn(void *arg) {
    weft_mutex *mutexes = arg;
    for (int i = 0; i < 10000; i++) {
        CHECK_OK(weft_mutex_lock(&mutexes[i % 2]));
        CHECK_OK(weft_mutex_unlock(&mutexes[i % 2]));
    }
    for (int i = 0; i < 2; i++) CHECK(((struct weft__mutex *)&mutexes[i])->lease.tenant);
    return 0;
}

Test(mutex, each_that_one_worker_keeps_using_is_leased_to_it) {
    run_on(1, use_in_turn, (weft_mutex[2]){0});
}
