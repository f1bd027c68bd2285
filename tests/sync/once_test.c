#include "support/logs.h"
#include "support/run.h"

struct setup {
    weft_once once;
    int runs;
};

static int succeed_third_time(void *arg) {
    struct setup *setup = arg;
    int run = ++setup->runs;
    CHECK_OK(weft_yield());
    CHECK_EQ(setup->runs, run);
    return run < 3 ? -EIO : 7;
}

static int set_up(void *arg) {
    struct setup *setup = arg;
    int error = weft_once_run(&setup->once, succeed_third_time, setup);
    if (!error) CHECK_EQ(setup->runs, 3);
    return error;
}

TASK_TEST(once, callers_try_one_at_a_time_until_one_succeeds) {
    struct setup setup = {0};
    weft_task *tasks[20];
    for (int i = 0; i < 20; i++) tasks[i] = weft_spawn(set_up, &setup);
    int failures = 0;
    for (int i = 0; i < 20; i++) failures += weft_join(tasks[i]) != 0;
    CHECK_EQ(failures, 2);
    CHECK(weft_once_done(&setup.once));
}

static int run_for_ever(void *once) {
    return weft_once_run(once, wait_forever, NULL);
}

static int run_inside_itself(void *once) {
    return weft_once_run(once, run_for_ever, once);
}

VIRTUAL_TEST(once, a_cancelled_run_passes_over_a_cancelled_waiter_and_a_nested_one_is_refused) {
    logs_capture();
    weft_once once = {0};
    weft_task *tasks[] = {weft_spawn(run_for_ever, &once), weft_spawn(run_for_ever, &once),
                          weft_spawn(run_inside_itself, &once)};
    settle();
    for (int i = 0; i < 2; i++) weft_cancel(tasks[i]);
    for (int i = 0; i < 3; i++) CHECK_EQ(weft_join(tasks[i]), i < 2 ? -ECANCELED : -EDEADLK);
    CHECK(!weft_once_done(&once));
    CHECK_LOGGED("weft_once_run", "inside this run");
}
