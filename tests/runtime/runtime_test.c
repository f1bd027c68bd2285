#include <pthread.h>
#include <stdatomic.h>

#include "support/census.h"
#include "support/logs.h"
#include "support/run.h"

static atomic_int cleaned_up;

static int identity(void *arg) {
    return (int)(intptr_t)arg;
}

static int clean_up(void *arg) {
    CHECK_EQ(wait_forever(NULL), -ECANCELED);
    if (arg) weft_detach(weft_spawn(clean_up, NULL));
    cleaned_up++;
    return 0;
}

static int leave_tasks_behind(void *arg) {
    for (int i = 0; i < 500; i++) {
        weft_detach(weft_spawn(clean_up, arg));
        if (i == 250) CHECK_OK(weft_yield());
    }
    return 42;
}

Test(runtime, a_run_cancels_and_awaits_the_rest_and_what_they_spawn) {
    int descriptors = count_descriptors();
    for (unsigned workers = 1; workers <= 8; workers *= 2) {
        cleaned_up = 0;
        CHECK_EQ(weft_run_with(&(weft_config){.workers = workers}, leave_tasks_behind, &workers),
                 42);
        CHECK_EQ(cleaned_up, 1000);
    }
    CHECK_EQ(count_descriptors(), descriptors);
}

static weft_runtime *start(unsigned workers) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = workers}));
    return runtime;
}

static int nap(void *arg) {
    (void)arg;
    return weft_sleep(WEFT_MS(10));
}

Test(runtime, a_stop_returns_when_the_tasks_end_within_the_grace) {
    weft_runtime *runtime = start(2);
    weft_task *task = weft_runtime_spawn(runtime, nap, NULL);
    CHECK_OK(weft_runtime_stop(runtime, WEFT_FOREVER));
    CHECK(weft_task_done(task) && !weft_runtime_spawn(runtime, nap, NULL));
    CHECK_OK(weft_runtime_stop(runtime, 0));
    CHECK_OK(weft_join(task));
    weft_runtime_free(runtime);
    weft_runtime_free(NULL);
}

static int own_a_group(void *arg) {
    WEFT_GROUP(group, 0);
    weft_task *child;
    CHECK_OK(weft_group_spawn_with(&group, NULL, wait_forever, arg, &child));
    CHECK_EQ(wait_forever(NULL), -ECANCELED);
    CHECK(!weft_task_cancelled(child));
    weft_task_release(child);
    return weft_group_join(&group);
}

Test(runtime, after_the_grace_tasks_outside_groups_are_cancelled) {
    weft_runtime *runtime = start(2);
    weft_task *task = weft_runtime_spawn(runtime, own_a_group, NULL);
    int64_t began = weft_now();
    CHECK_OK(weft_runtime_stop(runtime, WEFT_MS(20)));
    CHECK_GE(weft_now() - began, WEFT_MS(20));
    CHECK_EQ(weft_join(task), -ECANCELED);
    weft_runtime_free(runtime);
}

Test(runtime, handles_outlive_it_and_unjoined_tasks_are_reported) {
    logs_capture();
    weft_runtime *runtime = start(1);
    weft_task *tasks[12];
    for (intptr_t i = 0; i < 12; i++) tasks[i] = weft_runtime_spawn(runtime, identity, (void *)i);
    weft_runtime_free(runtime);
    CHECK_EQ(LOGS_COUNT("was never joined or detached"), 10);
    CHECK_LOGGED("2 more tasks");
    for (int i = 0; i < 12; i++) CHECK_EQ(weft_join(tasks[i]), i);
}

static void *spawn_until_refused(void *arg) {
    for (weft_task *task; (task = weft_runtime_spawn(arg, identity, (void *)3));) {
        CHECK_EQ(weft_join(task), 3);
        cleaned_up++;
    }
    return NULL;
}

Test(runtime, a_spawn_that_races_the_stop_either_runs_or_is_refused) {
    for (int round = 0; round < 30; round++) {
        weft_runtime *runtime = start(1 + (unsigned)round % 3);
        pthread_t threads[2];
        cleaned_up = 0;
        for (int i = 0; i < 2; i++)
            CHECK_OK(pthread_create(&threads[i], NULL, spawn_until_refused, runtime));
        while (cleaned_up < round) sched_yield();
        CHECK_OK(weft_runtime_stop(runtime, 0));
        for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
        weft_runtime_free(runtime);
    }
}

static int double_items(void *arg) {
    weft_queue **queues = arg;
    for (int item; weft_queue_get(queues[0], &item) == 0;) {
        item *= 2;
        CHECK_OK(weft_queue_put(queues[1], &item));
    }
    return 0;
}

TASK_TEST(runtime, tasks_of_two_runtimes_talk_and_join) {
    weft_runtime *other = start(2);
    CHECK(weft_runtime_current() && weft_runtime_current() != other);
    weft_queue *queues[] = {weft_queue_new(sizeof(int), 1),
                            weft_queue_new(sizeof(int), WEFT_RENDEZVOUS)};
    weft_task *task = weft_runtime_spawn(other, double_items, queues);
    for (int i = 0, item; i < 500; i++) {
        CHECK_OK(weft_queue_put(queues[0], &i));
        CHECK_OK(weft_queue_get(queues[1], &item));
        CHECK_EQ(item, 2 * i);
    }
    weft_queue_close(queues[0]);
    CHECK_OK(weft_join(task));
    weft_runtime_free(other);
    for (int i = 0; i < 2; i++) weft_queue_free(queues[i]);
}

VIRTUAL_TEST(runtime, a_task_cannot_stop_its_own) {
    logs_capture();
    CHECK_EQ(weft_runtime_stop(weft_runtime_current(), 0), -EDEADLK);
    CHECK_LOGGED("weft_runtime_stop", "\"main\"");
}
