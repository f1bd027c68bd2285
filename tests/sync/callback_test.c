#include <stdatomic.h>

#include "support/child.h"
#include "support/logs.h"
#include "support/run.h"

struct call {
    int count, result, order;
    int64_t time;
};

static int record(void *arg, int result) {
    static atomic_int order;
    struct call *call = arg;
    CHECK(weft_self());
    *call = (struct call){call->count + 1, result, order++, weft_now()};
    return 0;
}

static int fail_in_a_second(void *unused) {
    (void)unused;
    CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    return -EIO;
}

VIRTUAL_TEST(callback, those_due_together_run_in_order_and_never_inline) {
    weft_future *future = weft_future_new(NULL);
    struct call calls[12] = {0};
    weft_task *handles[12];
    int64_t start = weft_now();
    for (int i = 0; i < 4; i++) {
        handles[i] = weft_call_soon(NULL, record, &calls[i]);
        handles[4 + i] = weft_call_later(NULL, WEFT_SECONDS(1), record, &calls[4 + i]);
        handles[8 + i] = weft_call_on_future(NULL, future, record, &calls[8 + i]);
    }
    CHECK_EQ(calls[0].count, 0);
    CHECK_OK(weft_sleep(WEFT_SECONDS(2)));
    CHECK_OK(weft_future_resolve(future, 5, NULL));
    weft_future_release(future);
    CHECK_EQ(calls[8].count, 0);
    CHECK_OK(weft_gather(handles, 12, NULL, 0));
    for (int i = 0; i < 12; i++) {
        CHECK_EQ(calls[i].count, 1);
        CHECK_EQ(calls[i].order - calls[0].order, i);
        CHECK_EQ(calls[i].time - start, WEFT_SECONDS(1) * (i / 4));
        CHECK_EQ(calls[i].result, i < 8 ? 0 : 5);
    }
}

VIRTUAL_TEST(callback, a_done_callback_outlives_the_join_of_its_task) {
    struct call early = {0};
    struct call late = {0};
    weft_task *task = weft_spawn(fail_in_a_second, NULL);
    CHECK_OK(weft_join(weft_call_on_done(NULL, task, record, &early)));
    weft_task *handle = weft_call_on_done(NULL, task, record, &late);
    CHECK_EQ(weft_join(task), -EIO);
    CHECK_OK(weft_join(handle));
    CHECK_EQ(early.result, -EIO);
    CHECK_EQ(late.result, -EIO);
}

VIRTUAL_TEST(callback, a_cancelled_one_is_told_so_once_and_its_subject_goes_on) {
    for (int waiting = 0; waiting < 2; waiting++) {
        weft_task *task = weft_spawn(fail_in_a_second, NULL);
        weft_future *future = weft_future_new(NULL);
        struct call calls[4] = {0};
        weft_task *handles[4] = {weft_call_later(NULL, WEFT_SECONDS(1), record, &calls[0]),
                                 weft_call_on_done(NULL, task, record, &calls[1]),
                                 weft_call_on_future(NULL, future, record, &calls[2])};
        if (waiting) settle();
        handles[3] = weft_call_soon(NULL, record, &calls[3]);
        for (int i = 0; i < 4; i++) weft_cancel(handles[i]);
        CHECK_OK(weft_gather(handles, 4, NULL, 0));
        CHECK_OK(weft_future_resolve(future, 0, NULL));
        weft_future_release(future);
        CHECK_EQ(weft_join(task), -EIO);
        for (int i = 0; i < 4; i++) {
            CHECK_EQ(calls[i].count, 1);
            CHECK_EQ(calls[i].result, -ECANCELED);
        }
    }
}

static int take_value(void *future, int result) {
    CHECK_OK(weft_sleep(WEFT_US(1)));
    void *value = NULL;
    CHECK_EQ(weft_future_result(future, &value), result);
    free(value);
    return value ? result : -ENOENT;
}

TASK_TEST(callback, it_may_wait_and_keeps_its_future_alive) {
    weft_future *future = weft_future_new(free);
    weft_task *handle = weft_call_on_future(NULL, future, take_value, future);
    CHECK_OK(weft_future_resolve(future, 3, malloc(1)));
    weft_future_release(future);
    CHECK_EQ(weft_join(handle), 3);
}

Test(callback, a_plain_thread_can_ask_and_a_stop_cancels_what_is_pending) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = 2}));
    struct call soon = {0};
    struct call later = {0};
    struct call never = {0};
    weft_detach(weft_call_later(runtime, WEFT_FOREVER, record, &never));
    CHECK_OK(weft_join(weft_call_soon(runtime, record, &soon)));
    CHECK_OK(weft_join(weft_call_later(runtime, WEFT_MS(2), record, &later)));
    CHECK_GE(later.time - soon.time, WEFT_MS(2));

    CHECK_OK(weft_runtime_stop(runtime, 0));
    CHECK_EQ(never.result, -ECANCELED);
    weft_future *future = weft_future_new(NULL);
    CHECK(!weft_call_on_future(runtime, future, record, &never));
    weft_future_release(future);
    weft_runtime_free(runtime);
    CHECK_EQ(soon.count + later.count + never.count, 3);
}

static int fail_at_once(void *unused, int result) {
    (void)unused, (void)result;
    return -EIO;
}

VIRTUAL_TEST(callback, the_failure_of_a_detached_one_is_logged) {
    logs_capture();
    weft_detach(weft_call_soon(NULL, fail_at_once, NULL));
    settle();
    CHECK_LOGGED("Input/output error");
}

static int name_no_runtime(void *unused) {
    return weft_join(weft_call_soon(NULL, fail_at_once, unused));
}

Test(callback, a_plain_thread_must_name_the_runtime) {
    CHECK_ABORTS(name_no_runtime, NULL, "weft_call_soon", "outside a task");
}
