#include <stdatomic.h>

#include "support/run.h"

static void count_drop(void *drops) {
    ++*(atomic_int *)drops;
}

static int await_value(void *future) {
    void *value = NULL;
    int result = weft_future_wait(future, &value);
    CHECK_EQ(value != NULL, result != -ECANCELED);
    return result;
}

Test(future, is_resolved_once) {
    atomic_int first = 0;
    atomic_int second = 0;
    void *value = NULL;
    weft_future *future = weft_future_new(count_drop);
    CHECK(!weft_future_done(future));
    CHECK_EQ(weft_future_result(future, &value), -EINPROGRESS);
    CHECK_OK(weft_future_resolve(future, -EIO, &first));
    CHECK_EQ(weft_future_resolve(future, 1, &second), -EALREADY);
    CHECK(weft_future_done(future));
    CHECK_EQ(weft_future_result(future, &value), -EIO);
    CHECK(value == &first);
    weft_future_release(future);
    CHECK_EQ(first + second, 0);
}

VIRTUAL_TEST(future, null_stands_for_a_lack_of_memory) {
    CHECK_EQ(weft_future_wait(NULL, NULL), -ENOMEM);
    CHECK_EQ(weft_future_result(NULL, NULL), -ENOMEM);
    CHECK(!weft_future_retain(NULL));
    weft_future_release(NULL);
}

VIRTUAL_TEST(future, every_waiter_gets_the_outcome_though_one_is_cancelled) {
    atomic_int drops = 0;
    weft_future *future = weft_future_new(count_drop);
    weft_task *waiters[3];
    for (int i = 0; i < 3; i++) waiters[i] = weft_spawn(await_value, future);
    settle();
    weft_cancel(waiters[1]);
    CHECK_OK(weft_future_resolve(future, 7, &drops));
    for (int i = 0; i < 3; i++) CHECK_EQ(weft_join(waiters[i]), i == 1 ? -ECANCELED : 7);
    weft_future_release(future);
    CHECK_EQ(drops, 0);
}

VIRTUAL_TEST(future, a_value_that_nobody_took_is_dropped_at_the_last_release) {
    atomic_int drops = 0;
    weft_future *future = weft_future_new(count_drop);
    weft_future *producers = weft_future_retain(future);
    {
        WEFT_TIMEOUT(WEFT_SECONDS(1));
        CHECK_EQ(weft_future_wait(future, &(void *){NULL}), -ETIMEDOUT);
    }
    weft_future_release(future);
    CHECK_OK(weft_future_resolve(producers, 0, &drops));
    CHECK_OK(weft_future_wait(producers, NULL));
    CHECK_EQ(drops, 0);
    weft_future_release(producers);
    CHECK_EQ(drops, 1);
}

static atomic_int dropped;

static int resolve_and_release(void *future) {
    CHECK_OK(weft_future_resolve(future, 0, &dropped));
    weft_future_release(future);
    return 0;
}

TASK_TEST(future, each_value_is_taken_or_dropped_when_a_cancel_races) {
    enum { ROUNDS = 2000 };
    int taken = 0;
    dropped = 0;
    for (int round = 0; round < ROUNDS; round++) {
        weft_future *future = weft_future_new(count_drop);
        weft_task *waiter = weft_spawn(await_value, future);
        weft_task *producer = weft_spawn(resolve_and_release, weft_future_retain(future));
        if (round % 2) CHECK_OK(weft_yield());
        weft_cancel(waiter);
        taken += weft_join(waiter) == 0;
        weft_future_release(future);
        CHECK_OK(weft_join(producer));
    }
    CHECK_EQ(taken + dropped, ROUNDS);
}
