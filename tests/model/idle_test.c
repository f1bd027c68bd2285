/* Sleeping and waking workers, and the runtime's end. A lost wake shows as a hang. */
#include <stdlib.h>

#include "io/io.h"
#include "model/stage.h"
#include "task/spawn.h"

struct scene {
    weft_runtime *runtime;
    weft_event event;
    weft_task *late;
    model_flag parked;
    int runs[2];
};

static int count_run(void *runs) {
    ++*(int *)runs;
    return 0;
}

static int get_poller(void *unused) {
    (void)unused;
    return weft__hub_for_watches() ? 0 : -ENOMEM;
}

static int spawn_and_join(void *arg) {
    struct scene *scene = arg;
    run_task(scene->runtime, count_run, &scene->runs[1]);
    return 0;
}

/* One worker or two; the first sleeps on a futex, in an epoll set or in a ring. */
MODEL_TEST(idle, tasks_from_outside_find_a_worker, 2, 1, 2, 1, 1, 1) {
    weft_backend backend = variant / 2 == 2 ? WEFT_BACKEND_URING : WEFT_BACKEND_EPOLL;
    struct scene scene = {start_runtime(1 + (unsigned)variant % 2, backend)};
    if (variant / 2) run_task(scene.runtime, get_poller, NULL);
    model_begin();
    pthread_t other = start_thread(spawn_and_join, &scene);
    run_task(scene.runtime, count_run, &scene.runs[0]);
    model_join(other);
    EXPECT(scene.runs[0] == 1 && scene.runs[1] == 1);
}

static int await_event_in_place(void *arg) {
    struct scene *scene = arg;
    struct weft__worker *worker = weft__this_worker();
    model_begin();
    model_raise(&scene->parked);
    EXPECT_EQ(weft_event_wait(&scene->event), 0);
    EXPECT(weft__this_worker() == worker);
    return 0;
}

static int start_pinned(void *arg) {
    return weft_join(
        weft_spawn_with(&(weft_task_options){.pinned = true}, await_event_in_place, arg));
}

MODEL_TEST(idle, a_pinned_task_wakes_its_own_worker, 2) {
    struct scene scene = {start_runtime(2, WEFT_BACKEND_EPOLL)};
    weft_task *task = weft_runtime_spawn(scene.runtime, start_pinned, &scene);
    model_sleep_until(&scene.parked);
    weft_event_set(&scene.event);
    EXPECT_EQ(weft_join(task), 0);
}

static int spawn_late(void *arg) {
    struct scene *scene = arg;
    scene->late = weft_runtime_spawn(scene->runtime, count_run, &scene->runs[1]);
    return 0;
}

MODEL_TEST(idle, a_stop_runs_every_task_that_it_has_admitted, 2, 1) {
    struct scene scene = {start_runtime(2, variant ? WEFT_BACKEND_URING : WEFT_BACKEND_EPOLL)};
    model_begin();
    pthread_t other = start_thread(spawn_late, &scene);
    weft_detach(weft_runtime_spawn(scene.runtime, count_run, &scene.runs[0]));
    EXPECT_EQ(weft_runtime_stop(scene.runtime, WEFT_FOREVER), 0);
    model_join(other);
    EXPECT_EQ(scene.runs[0], 1);
    EXPECT_EQ(scene.runs[1], scene.late != NULL);
}

static int await_event(void *arg) {
    return weft_event_wait(&((struct scene *)arg)->event);
}

static int await_event_or_timer(void *arg) {
    EXPECT_EQ(get_poller(NULL), 0);
    WEFT_TIMEOUT(WEFT_MS(1));
    int result = await_event(arg);
    return result == -ETIMEDOUT ? 0 : result;
}

static int set_event(void *arg) {
    weft_event_set(&((struct scene *)arg)->event);
    return 0;
}

MODEL_TEST(idle, a_runtime_is_not_freed_under_the_thread_that_woke_it, 2) {
    struct scene scene = {start_runtime(1, WEFT_BACKEND_EPOLL)};
    weft_task *task = weft_runtime_spawn(scene.runtime, await_event_or_timer, &scene);
    model_sleep(WEFT_US(200));
    model_begin();
    pthread_t other = start_thread(set_event, &scene);
    EXPECT_EQ(weft_join(task), 0);
    weft_runtime_free(scene.runtime);
    model_join(other);
}

static int leave_a_child(void *arg) {
    take_fast_paths(NULL);
    model_begin();
    model_raise(&((struct scene *)arg)->parked);
    weft_detach(weft_spawn(await_event, arg));
    return 0;
}

MODEL_TEST(idle, a_stop_cancels_a_task_that_is_spawned_meanwhile, 2) {
    struct scene scene = {start_runtime(1, WEFT_BACKEND_EPOLL)};
    weft_detach(weft_runtime_spawn(scene.runtime, leave_a_child, &scene));
    model_sleep_until(&scene.parked);
    EXPECT_EQ(weft_runtime_stop(scene.runtime, 0), 0);
}

static int mail_or_lie_down(void *arg) {
    struct scene *scene = arg;
    struct weft__worker *worker = weft__this_worker();
    take_fast_paths(NULL);
    meet(worker->index == 1);
    if (worker->index == 0) return 0;
    weft_task *task;
    struct weft__spawn spawn = {.fn = count_run, .arg = &scene->runs[0], .spread = true};
    EXPECT_EQ(weft__spawn(worker->runtime, &spawn, &task), 0);
    return weft_join(task);
}

MODEL_TEST(idle, tasks_that_are_handed_to_a_worker_find_it_awake, 2) {
    struct scene scene = {0};
    run_pair(WEFT_BACKEND_EPOLL, mail_or_lie_down, mail_or_lie_down, &scene);
    EXPECT_EQ(scene.runs[0], 1);
}
