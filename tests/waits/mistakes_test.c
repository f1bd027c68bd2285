/* Each classic mistake gets a message that names the task and the call. */
#include "support/child.h"
#include "support/logs.h"
#include "support/run.h"

static int succeed(void *unused) {
    (void)unused;
    return 0;
}

static int fail(void *unused) {
    (void)unused;
    return -EIO;
}

static int run_logged(weft_fn *fn) {
    logs_capture();
    return run_as_culprit((void *)&fn);
}

static weft_task *forgotten;

static int forget_a_task(void *unused) {
    forgotten = weft_spawn_with(&(weft_task_options){.name = "orphan"}, succeed, unused);
    return 0;
}

Test(mistakes, a_task_never_joined_or_detached_is_reported_at_shutdown) {
    CHECK_OK(run_logged(forget_a_task));
    CHECK_LOGGED("orphan", "never joined");
    CHECK_OK(weft_join(forgotten));
}

static int detach_failures(void *unused) {
    weft_detach(weft_spawn_with(&(weft_task_options){.name = "early"}, fail, unused));
    weft_task *late = weft_spawn_with(&(weft_task_options){.name = "late"}, fail, unused);
    CHECK_EQ(weft_wait(&late, 1, WEFT_ALL_COMPLETED), 0);
    weft_detach(late);
    weft_detach(weft_spawn(wait_forever, NULL));
    return 0;
}

Test(mistakes, a_failure_that_nobody_collects_is_logged) {
    CHECK_OK(run_logged(detach_failures));
    CHECK_LOGGED("early", "Input/output error");
    CHECK_LOGGED("late", "Input/output error");
    CHECK_EQ(logs_errors(), 2);
}

static int close_a_failed_group(void *unused) {
    WEFT_GROUP(group, 0);
    return weft_group_spawn(&group, fail, unused);
}

Test(mistakes, a_failure_dropped_by_closing_a_group_is_logged) {
    CHECK_OK(run_logged(close_a_failed_group));
    CHECK_LOGGED("culprit", "Input/output error");
}

static int sleep_briefly(void *unused) {
    (void)unused;
    return weft_sleep(1);
}

static int yield(void *unused) {
    (void)unused;
    return weft_yield();
}

static int select_a_sleep(void *unused) {
    (void)unused;
    return weft_select((weft_op[]){weft_op_sleep(1)}, 1);
}

static int await_a_tick(void *unused) {
    (void)unused;
    return weft_interval_wait(&(weft_interval){0});
}

static int spawn_and_join(void *unused) {
    return weft_join(weft_spawn(succeed, unused));
}

Test(mistakes, a_wait_outside_a_task) {
    CHECK_ABORTS(sleep_briefly, NULL, "weft_sleep", "outside a task");
    CHECK_ABORTS(yield, NULL, "weft_yield", "outside a task");
    CHECK_ABORTS(select_a_sleep, NULL, "weft_select", "outside a task");
    CHECK_ABORTS(await_a_tick, NULL, "weft_interval_wait", "outside a task");
    CHECK_ABORTS(spawn_and_join, NULL, "weft_spawn", "outside a task");
}

static int unlock_a_free_mutex(void *unused) {
    (void)unused;
    return weft_mutex_unlock(&(weft_mutex){0});
}

Test(mistakes, unlocking_a_free_mutex) {
    CHECK_EQ(run_logged(unlock_a_free_mutex), -EPERM);
    CHECK_LOGGED("culprit", "weft_mutex_unlock");
}

static int lock_twice(void *unused) {
    (void)unused;
    weft_mutex mutex = {0};
    CHECK_OK(weft_mutex_lock(&mutex));
    int result = weft_mutex_lock(&mutex);
    CHECK_OK(weft_mutex_unlock(&mutex));
    return result;
}

Test(mistakes, relocking_ones_own_mutex) {
    CHECK_EQ(run_logged(lock_twice), -EDEADLK);
    CHECK_LOGGED("culprit", "weft_mutex_lock");
}

static int join_twice(void *unused) {
    weft_task *task = weft_spawn(succeed, unused);
    CHECK_OK(weft_join(task));
    return weft_join(task);
}

static int detach_then_join(void *unused) {
    weft_task *task = weft_spawn(wait_forever, unused);
    weft_detach(task);
    return weft_join(task);
}

Test(mistakes, a_second_join) {
    CHECK_TASK_ABORTS(join_twice, "culprit", "weft_join");
    CHECK_TASK_ABORTS(detach_then_join, "culprit", "weft_join");
}

static int leave_a_group_open(void *unused) {
    weft_group group;
    weft_group_open(&group, 0);
    return weft_group_spawn(&group, wait_forever, unused);
}

Test(mistakes, a_group_left_open) {
    CHECK_TASK_ABORTS(leave_a_group_open, "culprit", "weft_group_");
}

static int finish_too_often(void *unused) {
    (void)unused;
    weft_queue *queue = weft_queue_new(sizeof(int), 1);
    int item = 0;
    CHECK_OK(weft_queue_put(queue, &item));
    CHECK_OK(weft_queue_get(queue, &item));
    CHECK_OK(weft_queue_task_done(queue));
    int result = weft_queue_task_done(queue);
    CHECK_OK(weft_queue_join(queue));
    weft_queue_free(queue);
    return result;
}

Test(mistakes, too_many_task_dones) {
    CHECK_EQ(run_logged(finish_too_often), -EINVAL);
    CHECK_LOGGED("culprit", "weft_queue_task_done");
}

static int make_a_queue_of_nothing(void *unused) {
    (void)unused;
    weft_queue_free(weft_queue_new(sizeof(int), 0));
    return 0;
}

Test(mistakes, a_queue_of_capacity_0) {
    CHECK_TASK_ABORTS(make_a_queue_of_nothing, "culprit", "weft_queue_new", "WEFT_RENDEZVOUS",
                      "WEFT_UNBOUNDED");
}

static int unlock_unhooked(void *unused) {
    (void)unused;
    return run_as_culprit((void *)&(weft_fn *){unlock_a_free_mutex}) != -EPERM;
}

Test(mistakes, without_a_hook_the_message_goes_to_stderr) {
    struct child_outcome outcome = run_in_child(unlock_unhooked, NULL);
    CHECK_EQ(outcome.exit_code, 0);
    CHECK_CONTAINS(outcome.output, "weft_mutex_unlock");
}
