#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "support/logs.h"
#include "support/run.h"

static int identity(void *arg) {
    return (int)(intptr_t)arg;
}

static int check_at_start(void *arg) {
    (void)arg;
    return weft_check();
}

TASK_TEST(task, each_join_gives_its_tasks_result) {
    enum { COUNT = 3000 };
    weft_task *tasks[COUNT];
    for (intptr_t i = 0; i < COUNT; i++) tasks[i] = weft_spawn(identity, (void *)(i - 5));
    for (int i = 0; i < COUNT; i++) CHECK_EQ(weft_join(tasks[i]), i - 5);
}

TASK_TEST(task, a_null_handle_is_a_task_that_had_no_memory) {
    CHECK_EQ(weft_join(NULL), -ENOMEM);
    CHECK_EQ(weft_task_result(NULL), -ENOMEM);
    CHECK(weft_task_done(NULL) && !weft_task_cancelled(NULL) && !weft_task_retain(NULL));
    weft_op op = weft_op_done(NULL);
    CHECK_EQ(weft_select(&op, 1), 0);
    CHECK_EQ(op.result, -ENOMEM);
    weft_detach(NULL);
    weft_cancel(NULL);
    weft_task_release(NULL);
}

VIRTUAL_TEST(task, runs_even_if_cancelled_first) {
    weft_task *task = weft_spawn(check_at_start, NULL);
    weft_cancel(task);
    CHECK_EQ(weft_join(task), -ECANCELED);
    task = weft_spawn(identity, (void *)7);
    weft_cancel(task);
    CHECK_EQ(weft_join(task), 7);
}

static int keep_waiting(void *arg) {
    weft_event *set = arg;
    CHECK_EQ(weft_sleep(WEFT_FOREVER), -ECANCELED);
    CHECK_EQ(weft_event_wait(set), -ECANCELED);
    CHECK_EQ(weft_yield(), -ECANCELED);
    {
        WEFT_SHIELD();
        CHECK_OK(weft_event_wait(set));
        CHECK_OK(weft_sleep(WEFT_US(10)));
    }
    WEFT_TIMEOUT(0);
    CHECK_EQ(weft_check(), -ECANCELED);
    return 1;
}

TASK_TEST(task, cancellation_is_sticky_and_comes_before_the_deadline) {
    weft_event set = {0};
    weft_event_set(&set);
    weft_task *task = weft_spawn(keep_waiting, &set);
    weft_cancel(task);
    CHECK_EQ(weft_join(task), 1);
}

static int clean_up_slowly(void *arg) {
    int reason = weft_sleep(WEFT_FOREVER);
    WEFT_SHIELD();
    CHECK_OK(weft_sleep(WEFT_SECONDS(5)));
    return arg ? (int)(intptr_t)arg : reason;
}

VIRTUAL_TEST(task, a_join_that_times_out_cancels_and_still_waits) {
    int64_t start = weft_now();
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    CHECK_EQ(weft_join(weft_spawn(clean_up_slowly, NULL)), -ETIMEDOUT);
    CHECK_EQ(weft_now() - start, WEFT_SECONDS(6));
    CHECK_EQ(weft_join(weft_spawn(clean_up_slowly, (void *)9)), 9);
}

VIRTUAL_TEST(task, a_join_passes_on_a_cancellation_that_it_did_not_cause) {
    weft_task *task = weft_spawn(clean_up_slowly, NULL);
    weft_cancel(task);
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    CHECK_EQ(weft_join(task), -ECANCELED);
}

VIRTUAL_TEST(task, inherits_no_deadline_or_shield) {
    weft_task *free_of_deadline;
    {
        WEFT_TIMEOUT(0);
        free_of_deadline = weft_spawn(check_at_start, NULL);
    }
    CHECK_OK(weft_join(free_of_deadline));
    WEFT_SHIELD();
    weft_task *unshielded = weft_spawn(wait_forever, NULL);
    weft_cancel(unshielded);
    CHECK_EQ(weft_join(unshielded), -ECANCELED);
}

TASK_TEST(task, a_retained_handle_outlives_the_join) {
    char name[] = "worker 7";
    weft_task *task = weft_spawn_with(&(weft_task_options){.name = name}, wait_forever, NULL);
    name[0] = '?';
    CHECK(weft_task_retain(task) == task);
    CHECK_EQ(weft_task_result(task), -EINPROGRESS);
    CHECK(!weft_task_done(task) && !weft_task_cancelled(task));
    weft_cancel(task);
    CHECK_EQ(weft_join(task), -ECANCELED);
    CHECK_OK(weft_join(weft_spawn(identity, NULL)));
    CHECK(weft_task_done(task) && weft_task_cancelled(task));
    CHECK_EQ(weft_task_result(task), -ECANCELED);
    CHECK_STR(weft_task_name(task), "worker 7");
    weft_task_release(task);
}

VIRTUAL_TEST(task, a_detached_failure_is_logged_once_as_text) {
    logs_capture();
    weft_detach(weft_spawn_with(&(weft_task_options){.name = "a\nb %n"}, identity, (void *)-EIO));
    weft_task *ended = weft_spawn(identity, (void *)-ENOENT);
    weft_detach(weft_spawn(identity, (void *)-ECANCELED));
    settle();
    weft_detach(ended);
    CHECK_LOGGED("task \"a\\x0ab %n\"", "Input/output error");
    CHECK_LOGGED("unnamed task", "No such file");
    CHECK_EQ(logs_errors(), 2);
}

VIRTUAL_TEST(task, bad_options_are_refused) {
    logs_capture();
    CHECK(!weft_spawn_with(&(weft_task_options){.stack_size = SIZE_MAX}, identity, NULL));
    CHECK(!weft_spawn_with(&(weft_task_options){.reserved_ = {0, 1}}, identity, NULL));
    CHECK_LOGGED("stack_size");
    CHECK_LOGGED("reserved_");
}

static int keep_errno(void *arg) {
    int mine = (int)(intptr_t)arg;
    for (int round = 0; round < 200; round++) {
        errno = mine;
        CHECK_OK(round % 50 ? weft_yield() : weft_sleep(WEFT_US(20)));
        CHECK_EQ(errno, mine);
        CHECK(close(-1) < 0 && errno == EBADF);
    }
    return 0;
}

TASK_TEST(task, errno_follows_the_task) {
    WEFT_GROUP(group, 0);
    for (intptr_t i = 0; i < 50; i++)
        CHECK_OK(weft_group_spawn(&group, keep_errno, (void *)(1000 + i)));
    CHECK_OK(weft_group_join(&group));
}

static int stay_put(void *arg) {
    weft_mutex *mutex = arg;
    pid_t thread = gettid();
    for (int round = 0; round < 100; round++) {
        CHECK_OK(weft_mutex_lock(mutex));
        CHECK_OK(round % 20 ? weft_yield() : weft_sleep(WEFT_US(50)));
        CHECK_OK(weft_mutex_unlock(mutex));
        CHECK_OK(weft_yield());
        CHECK_EQ(gettid(), thread);
    }
    return 0;
}

TASK_TEST(task, a_pinned_task_keeps_its_thread) {
    weft_mutex mutexes[4] = {0};
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 64; i++)
        CHECK_OK(weft_group_spawn_with(&group, &(weft_task_options){.pinned = true}, stay_put,
                                       &mutexes[i % 4], NULL));
    CHECK_OK(weft_group_join(&group));
}

static void count_destroyed(void *value) {
    CHECK(weft_self() != NULL);
    CHECK_OK(weft_yield());
    atomic_fetch_add((atomic_int *)value, 1);
}

static const weft_local keys[] = {{count_destroyed}, {count_destroyed}, {count_destroyed}, {NULL}};

static int read_locals(void *arg, int result) {
    for (size_t i = 0; i < 4; i++) CHECK(weft_local_get(&keys[i]) == (i == 1 ? NULL : arg));
    return result;
}

static int set_locals(void *arg) {
    CHECK(!weft_local_get(&keys[0]));
    for (size_t i = 0; i < 4; i++) CHECK_OK(weft_local_set(&keys[i], arg));
    CHECK_OK(weft_local_set(&keys[1], NULL));
    return weft_then(weft_op_sleep(WEFT_US(10)), read_locals, arg);
}

TASK_TEST(task, locals_are_per_task_and_destroyed_before_the_join) {
    static atomic_int destroyed[2];
    memset(destroyed, 0, sizeof destroyed);
    weft_task *tasks[] = {weft_spawn(set_locals, &destroyed[0]),
                          weft_spawn(set_locals, &destroyed[1])};
    CHECK_OK(weft_gather(tasks, 2, NULL, 0));
    CHECK(destroyed[0] == 2 && destroyed[1] == 2 && !weft_local_get(&keys[0]));
}

Test(task, outside_tasks_there_is_no_self) {
    CHECK(!weft_self() && !weft_runtime_current() && !weft_local_get(&keys[0]));
    CHECK_OK(weft_check());
}
