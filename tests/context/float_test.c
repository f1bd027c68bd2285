#include <fenv.h>

#include "base/compiler.h"
#include "support/run.h"

static const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};

/* By arithmetic, and in both widths: x86 has a unit and a mode for each. */
#define ROUNDING_OF(type)                                                                          \
    __extension__({                                                                                \
        volatile type one = 1;                                                                     \
        volatile type tiny = (type)1e-60L;                                                         \
        int rounding = FE_TONEAREST;                                                               \
        if (one - tiny < one) rounding = FE_TOWARDZERO;                                            \
        if (-one - tiny < -one) rounding = FE_DOWNWARD;                                            \
        if (one + tiny > one) rounding = FE_UPWARD;                                                \
        rounding;                                                                                  \
    })

static WEFT__NOINLINE void check_rounding(int expected) {
    CHECK_EQ(fegetround(), expected);
    CHECK_EQ(ROUNDING_OF(double), expected);
    CHECK_EQ(ROUNDING_OF(long double), expected);
}

static int expect_nearest(void *unused) {
    (void)unused;
    check_rounding(FE_TONEAREST);
    return 0;
}

static int round_own_way(void *arg) {
    int rounding = *(const int *)arg;
    check_rounding(FE_TONEAREST);
    CHECK_OK(fesetround(rounding));
    for (int i = 0; i < 5; i++) {
        CHECK_OK(weft_yield());
        check_rounding(rounding);
        CHECK_OK(weft_sleep(WEFT_US(10)));
        check_rounding(rounding);
        CHECK_OK(weft_join(weft_spawn(expect_nearest, NULL)));
        check_rounding(rounding);
    }
    return 0;
}

TASK_TEST(float_mode, stays_with_its_task_through_every_kind_of_switch) {
    weft_task *tasks[16];
    for (size_t i = 0; i < WEFT__COUNT_OF(tasks); i++)
        tasks[i] = weft_spawn(round_own_way, (void *)&roundings[i % WEFT__COUNT_OF(roundings)]);
    CHECK_OK(weft_gather(tasks, WEFT__COUNT_OF(tasks), NULL, 0));
    check_rounding(FE_TONEAREST);
}

static int end_rounding_up(void *unused) {
    expect_nearest(unused);
    return fesetround(FE_UPWARD);
}

static int step_rounding_up(void *unused, int result) {
    CHECK_OK(result);
    return end_rounding_up(unused);
}

static int leave_stack_rounding_up(void *duration) {
    CHECK_OK(end_rounding_up(NULL));
    return weft_then(weft_op_sleep((intptr_t)duration), step_rounding_up, NULL);
}

VIRTUAL_TEST(float_mode, is_not_left_behind_by_a_task_or_a_step) {
    weft_task *tasks[] = {weft_spawn(end_rounding_up, NULL), weft_spawn(end_rounding_up, NULL),
                          weft_spawn(leave_stack_rounding_up, (void *)1000),
                          weft_spawn(leave_stack_rounding_up, NULL),
                          weft_spawn(end_rounding_up, NULL)};
    CHECK_OK(weft_gather(tasks, WEFT__COUNT_OF(tasks), NULL, 0));
    check_rounding(FE_TONEAREST);
}

static int expect_downward(void *depth) {
    check_rounding(FE_DOWNWARD);
    CHECK_OK(fesetround(FE_UPWARD));
    return depth ? weft_join(weft_spawn(expect_downward, NULL)) : 0;
}

Test(float_mode, starts_as_that_of_the_runtimes_starter_who_keeps_it) {
    CHECK_OK(fesetround(FE_DOWNWARD));
    run_on_each(expect_downward, (void *)1);
    check_rounding(FE_DOWNWARD);
}

TASK_TEST(float_mode, goes_with_a_blocking_job_and_does_not_outlast_it) {
    CHECK_OK(fesetround(FE_DOWNWARD));
    CHECK_OK(weft_blocking(expect_downward, NULL));
    check_rounding(FE_DOWNWARD);
    CHECK_OK(fesetround(FE_TONEAREST));
    CHECK_OK(weft_blocking(expect_nearest, NULL));
}

static int divide_by_zero(void *unused) {
    (void)unused;
    volatile long double wide = 0;
    volatile double narrow = 0;
    return 1 / wide > 1 && 1 / narrow > 1 ? 0 : -EDOM;
}

VIRTUAL_TEST(float_mode, traps_strike_only_the_task_that_asked_for_them) {
    if (feenableexcept(FE_DIVBYZERO) < 0) return; /* most ARM processors have no traps */
    CHECK_OK(weft_join(weft_spawn(divide_by_zero, NULL)));
    CHECK_EQ(fegetexcept(), FE_DIVBYZERO);
    check_rounding(FE_TONEAREST); /* the other task's flags must not trap here */
}
