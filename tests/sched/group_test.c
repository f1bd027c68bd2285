#include <stdlib.h>

#include "support/child.h"
#include "support/logs.h"
#include "support/run.h"

/* Sleeps for as many seconds as its result is large. */
static int end_after(void *arg) {
    int result = (int)(intptr_t)arg;
    int error = weft_sleep(WEFT_SECONDS(abs(result)));
    return error ? error : result;
}

static weft_task *spawn_ending(intptr_t result) {
    return weft_spawn(end_after, (void *)result);
}

static void add_ending(weft_group *group, intptr_t result) {
    CHECK_OK(weft_group_spawn(group, end_after, (void *)result));
}

VIRTUAL_TEST(gather, reports_in_argument_order) {
    int64_t start = weft_now();
    int results[3];
    CHECK_OK(weft_gather((weft_task *[]){spawn_ending(2), spawn_ending(3), spawn_ending(1)}, 3,
                         results, 0));
    CHECK(results[0] == 2 && results[1] == 3 && results[2] == 1);
    CHECK_EQ(weft_now() - start, WEFT_SECONDS(3));
    CHECK_OK(weft_gather(NULL, 0, NULL, 0));
}

VIRTUAL_TEST(gather, the_first_failure_in_time_cancels_the_rest) {
    int64_t start = weft_now();
    int results[4];
    weft_task *tasks[] = {spawn_ending(-9), spawn_ending(1), spawn_ending(-2), spawn_ending(5)};
    CHECK_EQ(weft_gather(tasks, 4, results, 0), -2);
    CHECK(results[0] == -ECANCELED && results[1] == 1 && results[2] == -2 &&
          results[3] == -ECANCELED);
    CHECK_EQ(weft_now() - start, WEFT_SECONDS(2));
}

static int end_at_once(void *result) {
    return (int)(intptr_t)result;
}

static int gather_against_the_order_of_spawns(void *unused) {
    (void)unused;
    for (int i = 0; i < 100; i++) { /* so that many of them run their children directly */
        weft_task *first = weft_spawn(end_at_once, (void *)-1);
        weft_task *second = weft_spawn(end_at_once, (void *)-2);
        CHECK_EQ(weft_gather((weft_task *[]){second, first}, 2, NULL, 0), -1);
    }
    return 0;
}

Test(gather, gives_the_first_failure_in_time_of_children_that_never_wait) {
    run_virtual(gather_against_the_order_of_spawns, NULL);
    run_on(1, gather_against_the_order_of_spawns, NULL);
}

VIRTUAL_TEST(gather, can_keep_going) {
    int results[4];
    weft_task *tasks[] = {spawn_ending(-9), spawn_ending(1), spawn_ending(-2), spawn_ending(5)};
    CHECK_EQ(weft_gather(tasks, 4, results, WEFT_KEEP_GOING), -2);
    CHECK(results[0] == -9 && results[1] == 1 && results[2] == -2 && results[3] == 5);
}

VIRTUAL_TEST(gather, a_task_that_had_no_memory_is_a_failure) {
    int results[2];
    CHECK_EQ(weft_gather((weft_task *[]){spawn_ending(1), NULL}, 2, results, 0), -ENOMEM);
    CHECK(results[0] == -ECANCELED && results[1] == -ENOMEM);
    CHECK_EQ(weft_gather((weft_task *[]){spawn_ending(1), NULL}, 2, results, WEFT_KEEP_GOING),
             -ENOMEM);
    CHECK_EQ(results[0], 1);
}

VIRTUAL_TEST(gather, a_timeout_is_reported_as_the_callers_own) {
    int results[2];
    WEFT_TIMEOUT(WEFT_SECONDS(2));
    CHECK_EQ(weft_gather((weft_task *[]){spawn_ending(1), spawn_ending(5)}, 2, results, 0),
             -ETIMEDOUT);
    CHECK(results[0] == 1 && results[1] == -ETIMEDOUT);
}

VIRTUAL_TEST(wait, each_mode_ends_with_the_right_task) {
    weft_task *tasks[] = {NULL, spawn_ending(4), spawn_ending(-3),
                          NULL, spawn_ending(2), spawn_ending(-1)};
    int64_t start = weft_now();
    {
        WEFT_TIMEOUT(WEFT_MS(500));
        CHECK_EQ(weft_wait(tasks, 6, WEFT_FIRST_COMPLETED), -ETIMEDOUT);
    }
    CHECK_EQ(weft_wait(tasks, 6, WEFT_FIRST_COMPLETED), 5);
    CHECK_EQ(weft_wait(tasks, 6, WEFT_FIRST_SUCCEEDED), 4);
    CHECK_EQ(weft_wait(tasks, 5, WEFT_FIRST_FAILED), 2);
    CHECK_EQ(weft_now() - start, WEFT_SECONDS(3));
    CHECK_EQ(weft_wait(tasks, 6, WEFT_ALL_COMPLETED), 1);
    CHECK_EQ(weft_wait(tasks, 2, WEFT_FIRST_FAILED), 1);
    CHECK_EQ(weft_wait(tasks, 1, WEFT_ALL_COMPLETED), -EINVAL);
    CHECK_EQ(weft_wait(tasks, 6, (weft_until)9), -EINVAL);
    CHECK_EQ(weft_join(tasks[1]), 4);
    CHECK_EQ(weft_gather(tasks + 2, 4, NULL, WEFT_KEEP_GOING), -ENOMEM);
}

static int yield_a_little(void *arg) {
    for (intptr_t i = 0; i < (intptr_t)arg % 7; i++) CHECK_OK(weft_yield());
    return 0;
}

TASK_TEST(wait, all_means_all_while_they_end_on_other_workers) {
    enum { COUNT = 300 };
    weft_task *tasks[COUNT];
    for (int round = 0; round < 20; round++) {
        for (intptr_t i = 0; i < COUNT; i++) tasks[i] = weft_spawn(yield_a_little, (void *)i);
        CHECK_GE(weft_wait(tasks, COUNT, WEFT_ALL_COMPLETED), 0);
        for (int i = 0; i < COUNT; i++) CHECK(weft_task_done(tasks[i]));
        CHECK_OK(weft_gather(tasks, COUNT, NULL, 0));
    }
}

VIRTUAL_TEST(group, a_failure_cancels_the_others_and_the_owner_until_the_join) {
    int64_t start = weft_now();
    WEFT_GROUP(group, 0);
    add_ending(&group, 9);
    add_ending(&group, -2);
    CHECK_EQ(weft_sleep(WEFT_FOREVER), -ECANCELED);
    CHECK_EQ(weft_yield(), -ECANCELED);
    CHECK(!weft_task_cancelled(weft_self()));
    weft_task *late;
    CHECK_OK(weft_group_spawn_with(&group, NULL, wait_forever, NULL, &late));
    CHECK(weft_task_cancelled(late));
    CHECK_EQ(weft_group_join(&group), -2);
    CHECK_EQ(weft_task_result(late), -ECANCELED);
    weft_task_release(late);
    CHECK_EQ(weft_now() - start, WEFT_SECONDS(2));
    CHECK_OK(weft_sleep(1));
    CHECK_EQ(weft_group_spawn(&group, wait_forever, NULL), -EPIPE);
}

VIRTUAL_TEST(group, one_that_keeps_going_logs_the_failures_that_it_cannot_return) {
    logs_capture();
    WEFT_GROUP(group, WEFT_KEEP_GOING);
    add_ending(&group, -EIO);
    add_ending(&group, -ENOENT);
    CHECK_OK(weft_sleep(WEFT_SECONDS(3)));
    CHECK_EQ(weft_group_join(&group), -ENOENT);
    CHECK_LOGGED("Input/output error");
    CHECK_EQ(logs_errors(), 1);
}

VIRTUAL_TEST(group, a_join_clears_only_its_own_cancellation) {
    WEFT_GROUP(outer, 0);
    add_ending(&outer, -1);
    {
        WEFT_GROUP(inner, 0);
        add_ending(&inner, 9);
        CHECK_EQ(weft_group_join(&inner), -ECANCELED);
    }
    CHECK_EQ(weft_check(), -ECANCELED);
    {
        WEFT_SHIELD();
        WEFT_GROUP(inner, 0);
        add_ending(&inner, -2);
        CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
        CHECK_EQ(weft_sleep(WEFT_FOREVER), -ECANCELED);
        CHECK_EQ(weft_group_join(&inner), -2);
        CHECK_OK(weft_sleep(1));
    }
    CHECK_EQ(weft_check(), -ECANCELED);
    CHECK_EQ(weft_group_join(&outer), -1);
    CHECK_OK(weft_check());
}

VIRTUAL_TEST(group, the_owners_deadline_reaches_the_children_at_the_join) {
    WEFT_GROUP(group, 0);
    weft_task *child;
    CHECK_OK(weft_group_spawn_with(&group, NULL, wait_forever, NULL, &child));
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    CHECK_EQ(weft_sleep(WEFT_FOREVER), -ETIMEDOUT);
    CHECK(!weft_task_cancelled(child));
    CHECK_EQ(weft_group_join(&group), -ETIMEDOUT);
    CHECK_EQ(weft_task_result(child), -ECANCELED);
    weft_task_release(child);
}

TASK_TEST(group, a_cancel_is_no_failure) {
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 100; i++) CHECK_OK(weft_group_spawn(&group, wait_forever, NULL));
    CHECK_OK(weft_yield());
    weft_group_cancel(&group);
    CHECK_OK(weft_yield());
    CHECK_OK(weft_group_join(&group));
}

VIRTUAL_TEST(group, leaving_the_block_ends_the_children_and_logs_a_lost_failure) {
    logs_capture();
    weft_task *child;
    {
        WEFT_GROUP(group, 0);
        CHECK_OK(weft_group_spawn_with(&group, NULL, wait_forever, NULL, &child));
    }
    CHECK_EQ(weft_task_result(child), -ECANCELED);
    weft_task_release(child);
    CHECK_EQ(logs_errors(), 0);
    {
        WEFT_GROUP(group, 0);
        add_ending(&group, -EIO);
        CHECK_EQ(weft_sleep(WEFT_FOREVER), -ECANCELED);
    }
    CHECK_LOGGED("weft_group_close", "Input/output error");
}

struct chain {
    weft_group *group;
    int left;
};

static int spawn_next(void *arg) {
    struct chain *chain = arg;
    return --chain->left ? weft_group_spawn(chain->group, spawn_next, chain) : 0;
}

TASK_TEST(group, a_join_awaits_children_that_children_add) {
    WEFT_GROUP(group, 0);
    struct chain chain = {&group, 1000};
    CHECK_OK(weft_group_spawn(&group, spawn_next, &chain));
    CHECK_OK(weft_group_join(&group));
    CHECK_EQ(chain.left, 0);
}

static int join_twice(void *arg) {
    (void)arg;
    WEFT_GROUP(group, 0);
    weft_group_join(&group);
    return weft_group_join(&group);
}

static int use_unopened(void *arg) {
    weft_group group = {0};
    return weft_group_spawn(&group, wait_forever, arg);
}

Test(group, misuse_names_the_call) {
    CHECK_TASK_ABORTS(join_twice, "culprit", "weft_group_join", "joined already");
    CHECK_TASK_ABORTS(use_unopened, "culprit", "weft_group_spawn", "never opened");
}

TASK_TEST(group, one_that_was_joined_takes_no_more_children) {
    WEFT_GROUP(group, 0);
    CHECK_OK(weft_group_join(&group));
    weft_task *retained = weft_self();
    CHECK_EQ(weft_group_spawn_with(&group, NULL, wait_forever, NULL, &retained), -EPIPE);
    CHECK(!retained);
}
