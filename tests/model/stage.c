#include "model/stage.h"

#include <stdlib.h>

#include "sched/scheduler.h"

void take_bias(struct weft__biased_lock *lock) {
    weft__biased_review(lock, 1000, 0);
}

void take_lease(struct weft__lease *lease, struct weft__tenant *tenant) {
    while (weft__peek(&lease->tenant) != tenant) {
        weft__lease_lock(lease, tenant);
        uint8_t streak = lease->streak;
        weft__lease_unlock(lease);
        if (!streak) lease->streak = WEFT__STREAK_FOR_LEASE - 1;
    }
}

void take_fast_paths(void *primitive) {
    struct weft__worker *worker = weft__this_worker();
    take_bias(weft__run_queue_lock_of(&worker->queue));
    take_bias(&worker->tenant->lock);
    if (primitive) take_lease(primitive, worker->tenant);
    worker->tenant->last_open = NULL; /* as after a lock through the lease */
}

weft_runtime *start_runtime(unsigned workers, weft_backend backend) {
    weft_runtime *runtime;
    weft_config config = {.workers = workers, .stack_size = 1, .backend = backend};
    EXPECT_EQ(weft_runtime_start(&runtime, &config), 0);
    model_sleep(workers > 1 ? WEFT_MS(3) : WEFT_MS(21));
    return runtime;
}

void run_task(weft_runtime *runtime, weft_fn *fn, void *arg) {
    EXPECT_EQ(weft_join(weft_runtime_spawn(runtime, fn, arg)), 0);
}

struct errand {
    weft_fn *fn;
    void *arg;
};

static void run_errand(void *arg) {
    struct errand *errand = arg;
    EXPECT_EQ(errand->fn(errand->arg), 0);
}

pthread_t start_thread(weft_fn *fn, void *arg) {
    struct errand *errand = malloc(sizeof *errand);
    *errand = (struct errand){fn, arg};
    return model_start(run_errand, errand);
}

weft_task *spawn_parked(weft_fn *fn, void *arg) {
    weft_task *task = weft_spawn(fn, arg);
    EXPECT_EQ(weft_yield(), 0);
    return task;
}

static struct meeting {
    model_flag arrived[2], may_go[2];
    struct errand errands[2];
} * meeting;

void meet(bool leads) {
    bool is_second = weft__load(&meeting->arrived[0], seq_cst);
    model_raise(&meeting->arrived[is_second]);
    model_compute_until(&meeting->may_go[!leads]);
    if (!leads) return;
    model_raise(&meeting->may_go[1]);
    model_begin();
}

static int finished; /* a static, so that it orders nothing */

static int play_part(void *arg) {
    struct errand *errand = arg;
    int result = errand->fn(errand->arg);
    if (!result && finished++) model_end();
    return result;
}

void run_pair(weft_backend backend, weft_fn *first, weft_fn *second, void *arg) {
    weft_runtime *runtime = start_runtime(2, backend);
    meeting = calloc(1, sizeof *meeting);
    finished = 0;
    weft_task *tasks[2];
    for (int i = 0; i < 2; i++) {
        meeting->errands[i] = (struct errand){i ? second : first, arg};
        tasks[i] = weft_runtime_spawn(runtime, play_part, &meeting->errands[i]);
        model_sleep_until(&meeting->arrived[i]);
    }
    model_raise(&meeting->may_go[0]);
    EXPECT_EQ(weft_gather(tasks, 2, NULL, WEFT_KEEP_GOING), 0);
}
