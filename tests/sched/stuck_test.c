/* One bad task does not stop the rest. Each bad task here holds its worker until the others have
 * been served, so a test ends only if they are. */
#include <semaphore.h>
#include <stdatomic.h>
#include <time.h>

#include "sched/scheduler.h"
#include "support/census.h"
#include "support/run.h"

enum { TIMERS = 64, BLOCKERS = 8 };

static atomic_int served;
static sem_t release;

static void spin_until_served(int count) {
    while (served < count) continue;
}

static int serve(void *arg) {
    int error = arg ? weft_event_wait(arg) : 0;
    served++;
    return error;
}

static int serve_after_nap(void *arg) {
    CHECK_OK(weft_sleep(WEFT_MS(5)));
    return serve(arg);
}

static int spawn_and_wake_then_spin(void *arg) {
    (void)arg;
    served = 0;
    weft_task *spawned = weft_spawn(serve, NULL);
    spin_until_served(1);
    CHECK_OK(weft_join(spawned));

    weft_event event = {0};
    weft_task *woken = weft_spawn(serve, &event);
    CHECK_OK(weft_sleep(WEFT_MS(2)));
    weft_event_set(&event);
    spin_until_served(2);
    return weft_join(woken);
}

Test(stuck, a_task_that_is_spawned_or_woken_starts_elsewhere) {
    run_on(2, spawn_and_wake_then_spin, NULL);
    run_on(8, spawn_and_wake_then_spin, NULL);
}

static int spin_beside_timers(void *arg) {
    (void)arg;
    served = 0;
    WEFT_GROUP(group, 0);
    for (int i = 0; i < TIMERS; i++) CHECK_OK(weft_group_spawn(&group, serve_after_nap, NULL));
    CHECK_OK(weft_yield());
    spin_until_served(TIMERS);
    return weft_group_join(&group);
}

Test(stuck, its_timers_fire) {
    run_on(2, spin_beside_timers, NULL);
    run_on(8, spin_beside_timers, NULL);
}

static int yield_until_cancelled(void *arg) {
    (void)serve(arg);
    while (weft_yield() == 0) continue;
    return 0;
}

static int spin_beside_a_busy_worker(void *arg) {
    (void)arg;
    served = 0;
    WEFT_GROUP(group, 0);
    CHECK_OK(weft_group_spawn_with(&group, &(weft_task_options){.pinned = true},
                                   yield_until_cancelled, NULL, NULL));
    spin_until_served(1);
    for (int i = 0; i < 100; i++) CHECK_OK(weft_group_spawn(&group, serve, NULL));
    spin_until_served(101);
    return 0;
}

Test(stuck, a_worker_that_is_never_idle_takes_its_tasks) {
    run_on(2, spin_beside_a_busy_worker, NULL);
}

/* Stands for a worker that is so deep in a recursion that it takes no other for a minute. */
static int refuse_recursions(void *arg) {
    weft__this_worker()->thief.split_at = WEFT_FOREVER;
    return yield_until_cancelled(arg);
}

static int spawn_and_spin(void *arg) {
    weft_task *child = weft_spawn(serve, arg);
    spin_until_served(2);
    return weft_join(child);
}

static int recurse_beside_a_deep_worker(void *arg) {
    const weft_task_options pinned = {.pinned = true};
    served = 0;
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 4; i++)
        CHECK_OK(weft_group_spawn_with(&group, &pinned, refuse_recursions, NULL, NULL));
    while (served < 4) CHECK_OK(weft_yield());
    served = 0;
    weft_task *first = weft_spawn(spawn_and_spin, arg), *second = weft_spawn(serve, arg);
    CHECK_OK(weft_join(first));
    return weft_join(second);
}

Test(stuck, its_recursion_goes_on_even_on_a_worker_that_has_one) {
    run_on(2, recurse_beside_a_deep_worker, NULL);
}

static int block_in_kernel(void *arg) {
    (void)serve(arg);
    while (sem_wait(&release) != 0) CHECK_EQ(errno, EINTR);
    return weft_sleep(WEFT_MS(30)); /* long enough for a spare to hand this timer on */
}

static bool has_spare_on_duty(weft_runtime *runtime) {
    for (unsigned i = runtime->worker_count; i < weft__slot_count(runtime); i++)
        if (weft__worker_is_on_duty(runtime->workers[i])) return true;
    return false;
}

static int outlast_blockers(void *arg) {
    for (int round = 0; round < 2; round++) {
        served = 0;
        WEFT_GROUP(group, 0);
        for (int i = 0; i < BLOCKERS; i++)
            CHECK_OK(weft_group_spawn(&group, block_in_kernel, NULL));
        while (served < BLOCKERS) CHECK_OK(weft_sleep(WEFT_MS(1)));
        CHECK_GE(count_threads("weft-spare"), BLOCKERS - 2);
        for (int i = 0; i < BLOCKERS; i++) sem_post(&release);
        CHECK_OK(weft_group_join(&group));
        while (has_spare_on_duty(weft_runtime_current())) CHECK_OK(weft_sleep(WEFT_MS(5)));
    }
    while (arg && count_threads("weft-spare")) CHECK_OK(weft_sleep(WEFT_MS(50)));
    return 0;
}

Test(stuck, spares_stand_in_for_blocked_workers_and_retire) {
    sem_init(&release, 0, 0);
    run_on(2, outlast_blockers, &release);
}

Test(stuck, a_runtime_stops_with_spares_lying_dormant) {
    sem_init(&release, 0, 0);
    run_on(2, outlast_blockers, NULL);
}

static int block_alone(void *arg) {
    (void)arg;
    served = 0;
    weft_task *other = weft_spawn(serve, NULL);
    nanosleep(&(struct timespec){0, WEFT_MS(40)}, NULL);
    CHECK_EQ(served, 0);
    CHECK_EQ(count_threads("weft-spare"), 0);
    return weft_join(other);
}

Test(stuck, one_worker_never_runs_two_tasks_at_once) {
    run_on(1, block_alone, NULL);
}

static int meet(void *arg) {
    (void)serve(NULL);
    spin_until_served((int)(intptr_t)arg);
    return 0;
}

static int occupy_all_workers(void *arg) {
    served = 0;
    WEFT_GROUP(group, 0);
    for (intptr_t i = 0; i < (intptr_t)arg; i++) CHECK_OK(weft_group_spawn(&group, meet, arg));
    return weft_group_join(&group);
}

Test(stuck, work_reaches_every_worker) {
    run_on(2, occupy_all_workers, (void *)2);
    run_on(8, occupy_all_workers, (void *)8);
}
