#include <pthread.h>

#include "support/run.h"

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
            CHECK_LE(overtakes, 4 * 256);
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
}
