#include <limits.h>

#include "support/run.h"

VIRTUAL_TEST(interval, work_between_ticks_causes_no_drift) {
    int64_t start = weft_now();
    weft_interval interval;
    weft_interval_init(&interval, WEFT_MS(10));
    for (int tick = 1; tick <= 1000; tick++) {
        CHECK_EQ(weft_interval_wait(&interval), 1);
        CHECK_EQ(weft_now() - start, WEFT_MS(10) * tick);
        CHECK_OK(weft_sleep(WEFT_MS(tick % 10)));
    }
}

VIRTUAL_TEST(interval, missed_ticks_come_as_one_and_the_rhythm_holds) {
    int64_t start = weft_now();
    weft_interval interval;
    weft_interval_init_at(&interval, start, WEFT_MS(10));
    CHECK_EQ(weft_interval_wait(&interval), 1);
    CHECK_OK(weft_sleep(WEFT_MS(35)));
    CHECK_EQ(weft_interval_wait(&interval), 3);
    CHECK_EQ(weft_now() - start, WEFT_MS(35));
    CHECK_EQ(weft_interval_wait(&interval), 1);
    CHECK_EQ(weft_now() - start, WEFT_MS(40));
}

VIRTUAL_TEST(interval, losing_a_select_does_not_put_the_tick_off) {
    int64_t start = weft_now();
    weft_interval interval;
    weft_interval_init(&interval, WEFT_MS(10));
    weft_op ops[] = {weft_op_tick(&interval), weft_op_sleep(WEFT_MS(3))};
    for (int i = 0; i < 3; i++) CHECK_EQ(weft_select(ops, 2), 1);
    CHECK_EQ(weft_select(ops, 2), 0);
    CHECK_EQ(weft_now() - start, WEFT_MS(10));
}

VIRTUAL_TEST(interval, extreme_values_saturate_and_bad_ones_are_refused) {
    weft_interval interval = {0};
    CHECK_EQ(weft_interval_wait(&interval), -EINVAL);
    weft_interval_init(&interval, -1);
    CHECK_EQ(weft_interval_wait(&interval), -EINVAL);
    weft_interval_init_at(&interval, INT64_MIN, 1);
    CHECK_EQ(weft_interval_wait(&interval), INT_MAX);
    weft_interval_init_at(&interval, weft_now(), WEFT_FOREVER);
    CHECK_EQ(weft_interval_wait(&interval), 1);
    WEFT_TIMEOUT(WEFT_SECONDS(3600));
    CHECK_EQ(weft_interval_wait(&interval), -ETIMEDOUT);
}

TASK_TEST(interval, no_tick_is_early_in_real_time) {
    int64_t start = weft_now();
    weft_interval interval;
    weft_interval_init_at(&interval, start + WEFT_US(300), WEFT_US(300));
    for (int64_t ticks = 0; ticks < 50;) {
        int passed = weft_interval_wait(&interval);
        CHECK_GE(passed, 1);
        ticks += passed;
        CHECK_GE(weft_now() - start, ticks * WEFT_US(300));
    }
}
