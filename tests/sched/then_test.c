#include <stdatomic.h>

#include "sched/class.h"
#include "sched/scheduler.h"
#include "support/child.h"
#include "support/run.h"

static weft_event gate;
static atomic_int arrived;

static int give_result(void *arg, int result) {
    (void)arg;
    return result;
}

static int check_same_task(void *arg, int result) {
    CHECK(arg == weft_self());
    return result;
}

static int wait_at_gate(void *arg) {
    (void)arg;
    arrived++;
    return weft_then(weft_op_event(&gate), check_same_task, weft_self());
}

TASK_TEST(then, waiting_tasks_hold_no_stack) {
    enum { COUNT = 20000 };
    weft_event_clear(&gate);
    arrived = 0;
    WEFT_GROUP(group, 0);
    for (int i = 0; i < COUNT; i++) CHECK_OK(weft_group_spawn(&group, wait_at_gate, NULL));
    while (arrived < COUNT) CHECK_OK(weft_yield());
    CHECK_LE(weft__slab_items_taken(&weft_runtime_current()->stacks[0]), 300);
    weft_event_set(&gate);
    CHECK_OK(weft_group_join(&group));
}

TASK_TEST(then, the_next_step_runs_after_a_cancel) {
    weft_event_clear(&gate);
    for (int yields = 0; yields < 3; yields++) {
        weft_task *task = weft_spawn(wait_at_gate, NULL);
        for (int i = 0; i < yields; i++) CHECK_OK(weft_yield());
        weft_cancel(task);
        CHECK_EQ(weft_join(task), -ECANCELED);
    }
}

static int after_timeout(void *arg, int result) {
    (void)arg;
    CHECK_EQ(result, -ETIMEDOUT);
    return weft_sleep(WEFT_SECONDS(5));
}

static int wait_with_timeout(void *arg) {
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    return weft_then(weft_op_event(&gate), after_timeout, arg);
}

VIRTUAL_TEST(then, the_deadline_holds_for_that_wait_only) {
    int64_t start = weft_now();
    CHECK_OK(weft_join(weft_spawn(wait_with_timeout, NULL)));
    CHECK_EQ(weft_now() - start, WEFT_SECONDS(6));
}

static int after_shield(void *arg, int result) {
    (void)arg;
    CHECK_OK(result);
    return weft_check();
}

static int wait_with_shield(void *arg) {
    WEFT_SHIELD();
    return weft_then(weft_op_event(&gate), after_shield, arg);
}

VIRTUAL_TEST(then, the_shield_holds_for_that_wait_only) {
    weft_task *task = weft_spawn(wait_with_shield, NULL);
    settle();
    weft_cancel(task);
    settle();
    CHECK(!weft_task_done(task));
    weft_event_set(&gate);
    CHECK_EQ(weft_join(task), -ECANCELED);
}

static int select_statically(void *arg) {
    static weft_op ops[3];
    ops[0] = weft_op_sleep(WEFT_SECONDS(3));
    ops[1] = weft_op_event(&gate);
    ops[2] = weft_op_sleep(WEFT_SECONDS(2));
    return weft_then_select(ops, (size_t)arg, give_result, NULL);
}

VIRTUAL_TEST(then, a_select_gives_the_index) {
    CHECK_EQ(weft_join(weft_spawn(select_statically, (void *)3)), 2);
    CHECK_EQ(weft_join(weft_spawn(select_statically, (void *)0)), -EINVAL);
    weft_task *task = weft_spawn(select_statically, (void *)3);
    settle();
    weft_event_set(&gate);
    CHECK_EQ(weft_join(task), 1);
}

VIRTUAL_TEST(select, no_ready_op_starves) {
    weft_event set = {0};
    weft_event_set(&set);
    weft_op ops[] = {weft_op_event(&set), weft_op_event(&gate), weft_op_event(&set),
                     weft_op_sleep(0)};
    int wins[4] = {0};
    for (int i = 0; i < 400; i++) wins[weft_select(ops, 4)]++;
    CHECK(wins[0] > 50 && !wins[1] && wins[2] > 50 && wins[3] > 50);
    CHECK_EQ(weft_select(ops, 0), -EINVAL);
}

static int keep_pointer_to_stack(void *arg) {
    (void)arg;
    return weft_then(weft_op_sleep(1), give_result, __builtin_frame_address(0));
}

static int wait_afterwards(void *arg) {
    int result = weft_then(weft_op_sleep(1), give_result, arg);
    weft_event_set(&gate);
    weft_event_wait(&gate);
    return result;
}

static int return_something_else(void *arg) {
    return weft_then(weft_op_sleep(1), give_result, arg) == 0;
}

static int keep_group_open(void *arg) {
    WEFT_GROUP(group, 0);
    return weft_then(weft_op_sleep(1), give_result, arg);
}

static int pass_blank_op(void *arg) {
    return weft_then((weft_op){0}, give_result, arg);
}

static int restore_unset_scope(void *arg) {
    (void)arg;
    weft_restore(&(weft_scope){{0}});
    return 0;
}

Test(then, misuse_names_the_task_and_the_call) {
    CHECK_TASK_ABORTS(keep_pointer_to_stack, "culprit", "weft_then", "points into the stack");
    CHECK_TASK_ABORTS(wait_afterwards, "culprit", "weft_event_wait", "after weft_then");
    CHECK_TASK_ABORTS(return_something_else, "culprit", "weft_then", "did not return");
    CHECK_TASK_ABORTS(keep_group_open, "culprit", "weft_then", "group");
    CHECK_TASK_ABORTS(pass_blank_op, "culprit", "weft_then", "weft_op_");
    CHECK_TASK_ABORTS(restore_unset_scope, "culprit", "weft_restore", "never set");
}

static int unlock_on_a_worker(void *mutex, int result) {
    CHECK_OK(result);
    CHECK(!weft__on_background_thread());
    return weft_mutex_unlock(mutex);
}

/* As a C++ guard would, it gives one lock up after it has asked for the next. */
static int trade_locks_in_background(void *arg) {
    weft_mutex *mutexes = arg;
    weft_set_priority(WEFT_PRIORITY_BACKGROUND);
    CHECK_OK(weft_mutex_lock(&mutexes[0]));
    int result = weft_then(weft_op_lock(&mutexes[1]), unlock_on_a_worker, &mutexes[1]);
    CHECK_OK(weft_mutex_unlock(&mutexes[0]));
    return result;
}

Test(then, a_background_task_stays_on_a_worker_for_the_lock_that_it_has_asked_for) {
    run_on(2, trade_locks_in_background, (weft_mutex[2]){0});
}
