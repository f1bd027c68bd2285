#include <stdlib.h>

#include "support/rng.h"
#include "support/run.h"

static int sleep_and_measure(void *arg) {
    int64_t duration = (intptr_t)arg;
    int64_t start = weft_now();
    CHECK_OK(weft_sleep(duration));
    CHECK_GE(weft_now() - start, duration);
    return 0;
}

TASK_TEST(time, no_sleep_is_short) {
    struct rng rng = {1};
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 2000; i++) {
        intptr_t duration = WEFT_US(50) + (intptr_t)rng_below(&rng, WEFT_US(4950));
        CHECK_OK(weft_group_spawn(&group, sleep_and_measure, (void *)duration));
    }
    CHECK_OK(weft_group_join(&group));
}

static int compute_then_sleep(void *arg) {
    for (int64_t end = weft_now() + WEFT_MS(20); weft_now() < end;) continue;
    return sleep_and_measure(arg);
}

Test(time, a_sleep_after_computing_is_not_short) {
    run_on(1, compute_then_sleep, (void *)WEFT_MS(5));
}

struct alarm {
    int64_t time;
    int number;
    struct alarm **last;
    weft_task *task;
};

static int ring(void *arg) {
    struct alarm *alarm = arg;
    int error = weft_sleep_until(alarm->time);
    if (error) return error;
    CHECK_EQ(weft_now(), alarm->time);
    struct alarm *last = *alarm->last;
    CHECK(!last || last->time < alarm->time ||
          (last->time == alarm->time && last->number < alarm->number));
    *alarm->last = alarm;
    return 0;
}

VIRTUAL_TEST(time, timers_fire_exactly_and_in_order_at_every_scale) {
    enum { COUNT = 2000 };
    struct rng rng = {2};
    struct alarm *alarms = calloc(COUNT, sizeof *alarms);
    struct alarm *last = NULL;
    int64_t start = weft_now() + 2;
    for (int i = 0; i < COUNT; i++) {
        int64_t delay = (int64_t)rng_below(&rng, 64) << rng_below(&rng, 55);
        alarms[i] = (struct alarm){start + delay, i, &last, weft_spawn(ring, &alarms[i])};
    }
    settle();
    for (int i = 0; i < COUNT; i += 3) weft_cancel(alarms[i].task);
    for (int i = 0; i < COUNT; i++) CHECK_EQ(weft_join(alarms[i].task), i % 3 ? 0 : -ECANCELED);
    free(alarms);
}

VIRTUAL_TEST(time, a_timeout_only_shortens_and_ends_with_its_block) {
    int64_t start = weft_now();
    {
        WEFT_TIMEOUT(WEFT_SECONDS(10));
        {
            WEFT_TIMEOUT(WEFT_SECONDS(2));
            CHECK_EQ(weft_sleep(WEFT_SECONDS(5)), -ETIMEDOUT);
            CHECK_EQ(weft_yield(), -ETIMEDOUT);
            CHECK_EQ(weft_now() - start, WEFT_SECONDS(2));
        }
        CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
        WEFT_TIMEOUT(WEFT_SECONDS(100));
        CHECK_EQ(weft_sleep(WEFT_FOREVER), -ETIMEDOUT);
    }
    CHECK_EQ(weft_now() - start, WEFT_SECONDS(10));
    CHECK_OK(weft_check());
}

VIRTUAL_TEST(time, the_time_left_counts_down_to_zero_and_a_shield_hides_it) {
    CHECK_EQ(weft_time_left(), WEFT_FOREVER);
    WEFT_TIMEOUT(WEFT_SECONDS(3));
    CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    CHECK_EQ(weft_time_left(), WEFT_SECONDS(2));
    CHECK_EQ(weft_sleep(WEFT_FOREVER), -ETIMEDOUT);
    CHECK_EQ(weft_time_left(), 0);
    WEFT_SHIELD();
    CHECK_EQ(weft_time_left(), WEFT_FOREVER);
}

VIRTUAL_TEST(time, a_shield_hides_the_outer_deadline_but_not_its_own) {
    WEFT_DEADLINE(weft_now() + 1);
    {
        WEFT_SHIELD();
        CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
        WEFT_TIMEOUT(WEFT_SECONDS(1));
        CHECK_EQ(weft_sleep(WEFT_FOREVER), -ETIMEDOUT);
    }
    CHECK_EQ(weft_check(), -ETIMEDOUT);
}

TASK_TEST(time, extreme_times_saturate) {
    {
        WEFT_TIMEOUT(WEFT_FOREVER - 1);
        CHECK_OK(weft_sleep(INT64_MIN));
        CHECK_OK(weft_sleep_until(INT64_MIN));
        WEFT_TIMEOUT(WEFT_US(100));
        CHECK_EQ(weft_sleep(WEFT_FOREVER - 1), -ETIMEDOUT);
    }
    WEFT_TIMEOUT(INT64_MIN);
    CHECK_EQ(weft_sleep_until(0), -ETIMEDOUT);
}

TASK_TEST(time, a_passed_deadline_fails_a_wait_that_is_ready) {
    weft_mutex mutex = {0};
    WEFT_TIMEOUT(0);
    CHECK_EQ(weft_mutex_lock(&mutex), -ETIMEDOUT);
}

TASK_TEST(time, a_loop_that_never_parks_meets_its_deadline) {
    weft_event set = {0};
    weft_event_set(&set);
    for (int checks = 0; checks < 2; checks++) {
        int64_t start = weft_now();
        WEFT_TIMEOUT(WEFT_MS(2));
        int error;
        while (!(error = checks ? weft_check() : weft_event_wait(&set))) continue;
        CHECK_EQ(error, -ETIMEDOUT);
        CHECK_GE(weft_now() - start, WEFT_MS(2));
    }
}

Test(time, a_plain_thread_has_deadlines_too) {
    weft_event never = {0};
    int64_t start = weft_now();
    WEFT_TIMEOUT(WEFT_MS(2));
    CHECK_EQ(weft_event_wait(&never), -ETIMEDOUT);
    CHECK_GE(weft_now() - start, WEFT_MS(2));
}
