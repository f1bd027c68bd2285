#include <limits.h>

#include "support/run.h"

static weft_limiter *limiter;

VIRTUAL_TEST(limiter, gives_its_burst_and_then_its_exact_rate) {
    limiter = weft_limiter_new(3, WEFT_SECONDS(1), 5);
    CHECK_OK(weft_sleep(WEFT_SECONDS(100)));
    int64_t start = weft_now();
    CHECK_EQ(weft_limiter_take(limiter, 6), -EINVAL);
    CHECK_OK(weft_limiter_try_take(limiter, 5));
    CHECK_EQ(weft_limiter_try_take(limiter, 1), -EAGAIN);
    for (int i = 0; i < 300; i++) CHECK_OK(weft_limiter_take(limiter, 1));
    CHECK_EQ(weft_now() - start, WEFT_SECONDS(100));
    weft_limiter_free(limiter);
}

VIRTUAL_TEST(limiter, the_largest_settings_do_not_overflow) {
    limiter = weft_limiter_new(1, WEFT_FOREVER, UINT_MAX);
    CHECK_OK(weft_limiter_take(limiter, UINT_MAX));
    WEFT_TIMEOUT(WEFT_SECONDS(1000));
    CHECK_EQ(weft_limiter_take(limiter, UINT_MAX), -ETIMEDOUT);
    weft_limiter_free(limiter);
}

static int64_t began;

/* Returns the second at which it got them. */
static int take(void *tokens) {
    int error = weft_limiter_take(limiter, (unsigned)(uintptr_t)tokens);
    return error ? error : (int)((weft_now() - began) / WEFT_SECONDS(1));
}

VIRTUAL_TEST(limiter, serves_in_order_and_one_that_gives_up_delays_nobody) {
    began = weft_now();
    limiter = weft_limiter_new(1, WEFT_SECONDS(1), 10);
    CHECK_OK(weft_limiter_take(limiter, 10));
    weft_task *tasks[] = {weft_spawn(take, (void *)10), weft_spawn(take, (void *)3),
                          weft_spawn(take, (void *)1)};
    CHECK_OK(weft_sleep(WEFT_SECONDS(2)));
    CHECK_EQ(weft_limiter_try_take(limiter, 1), -EAGAIN);
    weft_cancel(tasks[0]);
    CHECK_EQ(weft_join(tasks[0]), -ECANCELED);
    CHECK_EQ(weft_join(tasks[1]), 3);
    CHECK_EQ(weft_join(tasks[2]), 4);
    weft_limiter_free(limiter);
}

static int take_under_tiny_timeouts(void *unused) {
    (void)unused;
    for (int taken = 0; taken < 10;) {
        WEFT_TIMEOUT(WEFT_US(300));
        taken += weft_limiter_take(limiter, 1) == 0;
    }
    return 0;
}

TASK_TEST(limiter, never_exceeds_its_rate) {
    limiter = weft_limiter_new(10, WEFT_MS(1), 4);
    int64_t start = weft_now();
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 10; i++) CHECK_OK(weft_group_spawn(&group, take_under_tiny_timeouts, NULL));
    CHECK_OK(weft_group_join(&group));
    CHECK_GE(weft_now() - start, (100 - 4) * WEFT_US(100));
    weft_limiter_free(limiter);
}

static int take_and_tell(void *waits) {
    weft_detach(weft_spawn(take, (void *)1));
    CHECK_OK(weft_yield());
    weft_event_set(waits);
    return 0;
}

Test(limiter, the_waiters_of_one_runtime_do_not_keep_another_from_stopping) {
    limiter = weft_limiter_new(1, WEFT_FOREVER, 1);
    CHECK_OK(weft_limiter_try_take(limiter, 1));
    weft_runtime *runtimes[2];
    for (int i = 0; i < 2; i++) {
        weft_event waits = {0};
        CHECK_OK(weft_runtime_start(&runtimes[i], &(weft_config){.workers = 1}));
        weft_detach(weft_runtime_spawn(runtimes[i], take_and_tell, &waits));
        CHECK_OK(weft_event_wait(&waits));
    }
    for (int i = 0; i < 2; i++) weft_runtime_free(runtimes[i]);
    weft_limiter_free(limiter);
}
