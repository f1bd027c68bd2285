/* The I/O thread against a worker that a task holds. In variant 0 the task holds it until the
 * others have been served. In variant 1 it lets go at about the time of the takeover. */
#include "model/stage.h"
#include "sched/scheduler.h"

struct scene {
    int variant;
    model_flag served;
    int runs;
};

static int serve(void *arg) {
    struct scene *scene = arg;
    scene->runs++;
    model_raise(&scene->served);
    return 0;
}

static int hold_worker_and_join(struct scene *scene, weft_task *task) {
    if (scene->variant)
        model_compute(WEFT_US(2500));
    else
        model_compute_until(&scene->served);
    EXPECT_EQ(weft_join(task), 0);
    EXPECT_EQ(scene->runs, 1);
    return 0;
}

static int spawn_and_hold(void *arg) {
    take_fast_paths(NULL);
    return hold_worker_and_join(arg, weft_spawn(serve, arg));
}

/* From the wake of the first worker, while the I/O thread sleeps. */
MODEL_TEST(takeover, a_task_behind_a_stuck_one_runs_once, 2, 2) {
    weft_runtime *runtime = start_runtime(2, WEFT_BACKEND_EPOLL);
    model_begin();
    run_task(runtime, spawn_and_hold, &(struct scene){variant});
}

static int serve_after_nap(void *arg) {
    int64_t due = weft_now() + WEFT_US(1500);
    EXPECT_EQ(weft_sleep_until(due), 0);
    EXPECT(weft_now() >= due);
    return serve(arg);
}

static int arm_and_hold(void *arg) {
    weft_task *task = spawn_parked(serve_after_nap, arg);
    model_begin();
    return hold_worker_and_join(arg, task);
}

MODEL_TEST(takeover, a_timer_behind_a_stuck_task_fires_once, 1, 2) {
    run_task(start_runtime(2, WEFT_BACKEND_EPOLL), arm_and_hold, &(struct scene){variant});
}

static int take_slow_turns(void *arg) {
    struct scene *scene = arg;
    weft_task *task = spawn_parked(serve_after_nap, scene);
    struct weft__worker *worker = weft__this_worker();
    weft__poke(&worker->stretch_end, weft__worker_turns(worker) + WEFT__LONGEST_STRIDE);
    model_begin();
    for (int turns = 0; !weft__load(&scene->served, seq_cst); turns++) {
        EXPECT(turns < 8);
        model_compute(WEFT_US(800));
        EXPECT_EQ(weft_yield(), 0);
    }
    return weft_join(task);
}

/* Any deviation could hold the I/O thread back, so this is the default schedule alone. */
MODEL_TEST(takeover, timers_fire_beside_turns_too_short_to_look_stuck, 0) {
    run_task(start_runtime(2, WEFT_BACKEND_EPOLL), take_slow_turns, &(struct scene){variant});
}

static int block(void *arg) {
    model_sleep_until(&((struct scene *)arg)->served);
    return 0;
}

static int serve_and_outlast_the_spare(void *arg) {
    EXPECT(weft__this_worker()->index >= 2);
    serve(arg);
    return weft_sleep(WEFT_MS(14));
}

MODEL_TEST(takeover, a_spare_stands_in_and_hands_its_timers_on, 1) {
    struct scene scene = {0};
    weft_runtime *runtime = start_runtime(2, WEFT_BACKEND_EPOLL);
    for (int i = 0; i < 2; i++) {
        weft_detach(weft_runtime_spawn(runtime, block, &scene));
        model_sleep(WEFT_US(100));
    }
    model_begin();
    run_task(runtime, serve_and_outlast_the_spare, &scene);
    EXPECT_EQ(weft_runtime_stop(runtime, WEFT_FOREVER), 0);
}
