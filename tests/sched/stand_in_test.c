/* Tasks go on while every worker is held. Each bad task here holds its thread until the others have
 * been served, so a test ends only if they are. */
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "sched/scheduler.h"
#include "support/logs.h"
#include "support/run.h"

static atomic_int spinning;
static atomic_bool served;

static int spin_until_served(void *unused) {
    (void)unused;
    spinning++;
    while (!served) continue;
    return 0;
}

static int serve(void *unused) {
    (void)unused;
    served = true;
    return 0;
}

/* Returns on a stand-in. */
static void hold_both_workers(weft_group *group) {
    for (int i = 0; i < 2; i++)
        CHECK_OK(weft_group_spawn_with(group, &(weft_task_options){.pinned = true},
                                       spin_until_served, NULL, NULL));
    while (spinning < 2) CHECK_OK(weft_sleep(WEFT_US(500)));
}

static int tick_beside_spinners(void *unused) {
    WEFT_GROUP(group, 0);
    hold_both_workers(&group);
    for (int i = 0; i < 5; i++) CHECK_OK(weft_sleep(WEFT_US(200)));
    CHECK(weft__is_stand_in(weft__this_worker()));
    weft_stream *near, *far;
    CHECK_OK(weft_stream_pair(&near, &far));
    {
        WEFT_TIMEOUT(WEFT_MS(1));
        CHECK_EQ(weft_read(far, &(char){0}, 1), -ETIMEDOUT);
    }
    weft_close(near);
    weft_close(far);
    return weft_join(weft_spawn(serve, unused));
}

Test(stand_in, timers_and_short_tasks_go_on_while_all_workers_compute) {
    run_on(2, tick_beside_spinners, NULL);
}

static int spawn_spinners(void *unused) {
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 1000; i++) CHECK_OK(weft_group_spawn(&group, spin_until_served, unused));
    return weft_group_join(&group);
}

Test(stand_in, one_parents_children_keep_out_no_newcomer) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = 2}));
    weft_task *parent = weft_runtime_spawn(runtime, spawn_spinners, NULL);
    while (spinning < 3) usleep(200);
    CHECK_OK(weft_join(weft_runtime_spawn(runtime, serve, NULL)));
    CHECK_OK(weft_join(parent));
    weft_runtime_free(runtime);
}

Test(stand_in, there_are_at_most_four_threads_for_each_worker) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = 2}));
    weft_task *tasks[12];
    for (int i = 0; i < 12; i++) {
        tasks[i] = weft_runtime_spawn(runtime, spin_until_served, NULL);
        while (i < 6 && spinning <= i) usleep(200);
    }
    usleep(30000);
    CHECK_LE(spinning, 8);
    served = true;
    CHECK_OK(weft_gather(tasks, 12, NULL, 0));
    weft_runtime_free(runtime);
}

static int compute_then_serve(void *unused) {
    WEFT_GROUP(group, 0);
    hold_both_workers(&group);
    for (int64_t end = weft_now() + 2 * WEFT__LONG_TURN; weft_now() < end;) continue;
    CHECK_OK(weft_sleep(WEFT_MS(5)));
    return serve(unused);
}

Test(stand_in, a_task_that_once_ran_long_does_not_wait_for_turns_that_never_end) {
    run_on(2, compute_then_serve, NULL);
}

static weft_fn *first_of_pair = spin_until_served;

static int spawn_a_pair_and_spin(void *unused) {
    while (!spinning) continue;
    weft_task *pair[] = {weft_spawn(first_of_pair, unused), weft_spawn(serve, unused)};
    spin_until_served(unused);
    return weft_gather(pair, 2, NULL, 0);
}

static int spin_beside_a_pair(void *unused) {
    weft_task *other = weft_spawn(spin_until_served, unused);
    CHECK_OK(spawn_a_pair_and_spin(unused));
    return weft_join(other);
}

Test(stand_in, a_child_that_never_returns_does_not_keep_its_sibling_back) {
    run_on(2, spin_beside_a_pair, NULL);
}

static int yield_until_served(void *unused) {
    (void)unused;
    while (!served) CHECK_OK(weft_yield());
    return 0;
}

Test(stand_in, nor_does_one_that_always_yields) {
    first_of_pair = yield_until_served;
    run_on(2, spin_beside_a_pair, NULL);
}

static unsigned spares_now(void) {
    weft_metrics metrics;
    weft_metrics_get(weft_runtime_current(), &metrics);
    return metrics.spares;
}

static int block_briefly(void *unused) {
    (void)unused;
    while (!served) {
        usleep(300);
        if (spares_now() >= 4) served = true;
        CHECK_OK(weft_sleep(WEFT_US(300)));
    }
    return 0;
}

static int spawn_all(int count, weft_fn *fn) {
    WEFT_GROUP(group, 0);
    for (int i = 0; i < count; i++) CHECK_OK(weft_group_spawn(&group, fn, NULL));
    return weft_group_join(&group);
}

static int block_often(void *unused) {
    (void)unused;
    return spawn_all(100, block_briefly);
}

Test(stand_in, many_short_blocks_get_spares_as_one_long_one_does) {
    run_on(2, block_often, NULL);
}

enum { CROWD = WEFT__MOST_SPARES + 50 };

/* As pthread_once does it, but open to the sanitizers. */
static sem_t initialised;
static atomic_bool is_claimed;

static int pass_through(void *unused) {
    (void)unused;
    while (sem_wait(&initialised) != 0) CHECK_EQ(errno, EINTR);
    return sem_post(&initialised);
}

static int initialise_once(void *unused) {
    if (atomic_exchange(&is_claimed, true)) return pass_through(unused);
    while (!LOGS_COUNT("no further spare")) CHECK_OK(weft_sleep(WEFT_MS(5)));
    CHECK_OK(weft_sleep(WEFT_MS(30)));
    return sem_post(&initialised);
}

static int crowd_an_initialiser(void *unused) {
    (void)unused;
    return spawn_all(CROWD, initialise_once);
}

Test(stand_in, an_initialiser_that_waits_gets_a_thread_after_all_spares_have_blocked) {
    sem_init(&initialised, 0, 0);
    logs_capture();
    run_on(2, crowd_an_initialiser, NULL);
}

static weft_event gate;
static atomic_int at_gate;

static int begin_and_pass_through(void *unused) {
    if (++at_gate == CROWD) weft_event_set(&gate);
    CHECK_OK(weft_event_wait(&gate));
    return pass_through(unused);
}

static int block_every_thread(void *unused) {
    (void)unused;
    return spawn_all(CROWD, begin_and_pass_through);
}

Test(stand_in, one_line_names_the_cause_if_all_block_even_so) {
    sem_init(&initialised, 0, 0);
    logs_capture();
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = 2}));
    weft_task *task = weft_runtime_spawn(runtime, block_every_thread, NULL);
    while (!LOGS_COUNT("threads are blocked", "pthread_once")) usleep(5000);
    sem_post(&initialised);
    CHECK_OK(weft_join(task));
    weft_runtime_free(runtime);
    CHECK_EQ(LOGS_COUNT("threads are blocked"), 1);
}
