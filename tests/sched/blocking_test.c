#include "blocking/blocking.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "sched/scheduler.h"
#include "support/census.h"
#include "support/child.h"
#include "support/run.h"

/* Jobs that block until the test lets them go. */
struct gate {
    weft_semaphore entered;
    weft_event open;
    weft_semaphore discarded;
};

static int pass_gate(void *arg) {
    struct gate *gate = arg;
    CHECK_OK(weft_semaphore_release(&gate->entered));
    CHECK_OK(weft_event_wait(&gate->open));
    return 7;
}

static void note_discard(void *arg) {
    CHECK_OK(weft_semaphore_release(&((struct gate *)arg)->discarded));
}

static int block_at_gate(void *gate) {
    return weft_blocking(pass_gate, gate);
}

static int look_up_at_gate(void *gate) {
    int result = 0;
    int error = weft__blocking_abandonable(WEFT__LANE_NAMES, "look_up", pass_gate, gate,
                                           note_discard, &result);
    return error ? error : result;
}

static int count_call(void *calls) {
    return ++*(int *)calls;
}

static struct weft__lane_counts counts(enum weft__lane lane) {
    return weft__blocking_counts(weft_runtime_current(), lane);
}

static int check_thread(void *unused) {
    (void)unused;
    CHECK(!weft_self());
    CHECK_EQ(weft_blocking(count_call, &(int){0}), 1);
    sigset_t mask;
    CHECK_OK(pthread_sigmask(SIG_BLOCK, NULL, &mask));
    return sigismember(&mask, SIGTERM) ? -EINTR : -EIO;
}

TASK_TEST(blocking, jobs_run_on_plain_threads_and_only_internal_ones_mask_signals) {
    CHECK_EQ(weft_blocking(check_thread, NULL), -EIO);
    CHECK_EQ(weft__blocking(WEFT__LANE_FILES, "read", check_thread, NULL), -EINTR);
}

TASK_TEST(blocking, calls_in_sequence_share_one_thread_for_each_shard) {
    int calls = 0;
    for (int i = 1; i <= 300; i++) CHECK_EQ(weft_blocking(count_call, &calls), i);
    CHECK_LE(counts(WEFT__LANE_USER).threads, (weft_runtime_current()->config.workers + 3) / 4);
    CHECK_EQ(counts(WEFT__LANE_USER).completed, 300);
}

TASK_TEST(blocking, a_job_that_has_begun_is_awaited) {
    struct gate gate = {0};
    weft_task *task = weft_spawn(block_at_gate, &gate);
    CHECK_OK(weft_semaphore_acquire(&gate.entered));
    weft_cancel(task);
    {
        WEFT_TIMEOUT(WEFT_MS(2));
        CHECK_EQ(weft_wait(&task, 1, WEFT_ALL_COMPLETED), -ETIMEDOUT);
    }
    weft_event_set(&gate.open);
    CHECK_EQ(weft_join(task), 7);
}

TASK_TEST(blocking, only_a_shielded_job_begins_after_the_deadline) {
    int calls = 0;
    WEFT_TIMEOUT(0);
    CHECK_EQ(weft_blocking(count_call, &calls), -ETIMEDOUT);
    CHECK_EQ(weft__blocking_shielded(WEFT__LANE_FILES, "close", count_call, &calls), 1);
}

static int fill_the_pool(void *unused) {
    (void)unused;
    struct gate gate = {0};
    WEFT_GROUP(callers, 0);
    for (int i = 0; i < WEFT_BLOCKING_THREADS + 3; i++)
        CHECK_OK(weft_group_spawn(&callers, block_at_gate, &gate));
    for (int i = 0; i < WEFT_BLOCKING_THREADS; i++) CHECK_OK(weft_semaphore_acquire(&gate.entered));
    while (counts(WEFT__LANE_USER).queued < 3) CHECK_OK(weft_yield());

    int calls = 0;
    {
        WEFT_TIMEOUT(WEFT_MS(5));
        CHECK_EQ(weft_blocking(count_call, &calls), -ETIMEDOUT);
    }
    CHECK_EQ(counts(WEFT__LANE_USER).threads, WEFT_BLOCKING_THREADS);
    CHECK_EQ(counts(WEFT__LANE_USER).running, WEFT_BLOCKING_THREADS);
    CHECK_EQ(counts(WEFT__LANE_USER).queued, 3);
    weft_event_set(&gate.open);
    CHECK_OK(weft_group_join(&callers));
    CHECK_EQ(calls, 0);

    while (count_threads("weft-pool")) CHECK_OK(weft_sleep(WEFT_MS(200)));
    CHECK_EQ(counts(WEFT__LANE_USER).threads, 0);
    CHECK_EQ(weft_blocking(count_call, &calls), 1);
    return 0;
}

Test(blocking, grows_to_its_cap_withdraws_queued_jobs_and_shrinks_to_nothing) {
    run_on(1, fill_the_pool, NULL);
}

/* Pinning spreads tasks over the workers, and so over the shards. */
static int block_pinned(void *gate) {
    CHECK_OK(weft_pin());
    int result = 0;
    CHECK_OK(weft__blocking_abandonable(WEFT__LANE_NAMES, "look_up", pass_gate, gate, note_discard,
                                        &result));
    weft_unpin();
    return result == 7 ? 0 : -EIO;
}

/* Any split of the cap among the shards must be possible, whichever of them the threads were in. */
static int move_threads_between_shards(void *unused) {
    (void)unused;
    unsigned most = counts(WEFT__LANE_NAMES).most_threads;
    for (unsigned round = 0; round < 10; round++) {
        struct gate gate = {0};
        WEFT_GROUP(callers, 0);
        for (unsigned i = 0; i < most + 10 * round; i++)
            CHECK_OK(weft_group_spawn(&callers, round % 2 ? block_pinned : look_up_at_gate, &gate));
        for (unsigned i = 0; i < most; i++) CHECK_OK(weft_semaphore_acquire(&gate.entered));
        CHECK_EQ(counts(WEFT__LANE_NAMES).threads, most);
        CHECK_EQ(weft_semaphore_try_acquire(&gate.entered), -EAGAIN);
        weft_event_set(&gate.open);
        CHECK_OK(weft_group_join(&callers));
    }
    return 0;
}

Test(blocking, shards_share_the_cap_and_the_threads) {
    run_on(16, move_threads_between_shards, NULL);
}

static int abandon_look_ups(void *gate) {
    unsigned stuck = counts(WEFT__LANE_NAMES).most_threads;
    WEFT_GROUP(callers, 0);
    for (unsigned i = 0; i < stuck; i++)
        CHECK_OK(weft_group_spawn(&callers, look_up_at_gate, gate));
    for (unsigned i = 0; i < stuck; i++)
        CHECK_OK(weft_semaphore_acquire(&((struct gate *)gate)->entered));

    CHECK_EQ(weft_blocking(count_call, &(int){0}), 1);
    CHECK_EQ(weft__blocking(WEFT__LANE_FILES, "read", count_call, &(int){0}), 1);
    struct gate queued = {0};
    {
        WEFT_TIMEOUT(WEFT_MS(1));
        CHECK_EQ(look_up_at_gate(&queued), -ETIMEDOUT);
    }
    CHECK_OK(weft_semaphore_try_acquire(&queued.discarded));

    weft_group_close(&callers);
    CHECK_EQ(counts(WEFT__LANE_NAMES).abandoned, stuck);
    return (int)stuck;
}

Test(blocking, stuck_look_ups_hold_up_no_other_lane_nor_the_stop_and_clean_up_later) {
    static struct gate gate;
    int stuck = weft_run(abandon_look_ups, &gate);
    CHECK_GE(stuck, 1);
    CHECK_EQ(weft_semaphore_try_acquire(&gate.discarded), -EAGAIN);
    weft_event_set(&gate.open);
    for (int i = 0; i < stuck; i++) CHECK_OK(weft_semaphore_acquire(&gate.discarded));
    while (count_threads("weft-pool")) usleep(1000);
    CHECK_EQ(weft_semaphore_try_acquire(&gate.discarded), -EAGAIN);
}

TASK_TEST(blocking, a_cancel_that_races_gives_the_argument_to_exactly_one_side) {
    static struct gate gate; /* an abandoned job outlives the test's stack */
    weft_event_set(&gate.open);
    for (int round = 0; round < 300; round++) {
        weft_task *task = weft_spawn(look_up_at_gate, &gate);
        for (int i = round % 50; i; i--) CHECK_OK(weft_yield());
        weft_cancel(task);
        int result = weft_join(task);
        CHECK(result == 7 || result == -ECANCELED);
        if (result != 7) CHECK_OK(weft_semaphore_acquire(&gate.discarded));
        CHECK_EQ(weft_semaphore_try_acquire(&gate.discarded), -EAGAIN);
    }
}

static void set_default_thread_stack(size_t size) {
    pthread_attr_t attributes;
    CHECK_OK(pthread_attr_init(&attributes));
    CHECK_OK(pthread_attr_setstacksize(&attributes, size));
    CHECK_OK(pthread_setattr_default_np(&attributes));
    CHECK_OK(pthread_attr_destroy(&attributes));
}

static int run_out_of_threads(void *unused) {
    (void)unused;
    struct gate gate = {0};
    weft_task *first = weft_spawn(block_at_gate, &gate);
    CHECK_OK(weft_semaphore_acquire(&gate.entered));
    set_default_thread_stack((size_t)1 << 60); /* no thread can start now */

    int calls = 0;
    CHECK_EQ(weft__blocking(WEFT__LANE_FILES, "read", count_call, &calls), -EAGAIN);
    CHECK_EQ(weft__blocking_shielded(WEFT__LANE_FILES, "close", count_call, &calls), 1);
    CHECK_EQ(look_up_at_gate(&gate), -EAGAIN);
    CHECK_OK(weft_semaphore_try_acquire(&gate.discarded));

    weft_task *second = weft_spawn(block_at_gate, &gate);
    while (!counts(WEFT__LANE_USER).queued) CHECK_OK(weft_yield());
    weft_event_set(&gate.open);
    CHECK_EQ(weft_join(first), 7);
    CHECK_EQ(weft_join(second), 7);
    set_default_thread_stack((size_t)8 << 20);
    return 0;
}

Test(blocking, without_new_threads_jobs_share_the_old_ones_or_fail_cleanly) {
    run_on(1, run_out_of_threads, NULL);
}

static int nap(void *unused) {
    (void)unused;
    return usleep(2000);
}

VIRTUAL_TEST(blocking, virtual_time_stands_still_during_a_job) {
    int64_t start = weft_now();
    weft_task *sleeper = weft_spawn(wait_forever, NULL);
    WEFT_TIMEOUT(1);
    for (int i = 0; i < 5; i++) CHECK_OK(weft_blocking(nap, NULL));
    CHECK_EQ(weft_now(), start);
    CHECK_EQ(weft_join(sleeper), -ETIMEDOUT);
}

static int call_once(void *unused) {
    return weft_blocking(nap, unused);
}

static int run_call_once(void *unused) {
    return weft_run(call_once, unused);
}

Test(blocking, a_forked_child_gets_a_pool_of_its_own) {
    CHECK_OK(run_call_once(NULL));
    struct child_outcome outcome = run_in_child(run_call_once, NULL);
    CHECK_THAT(outcome.exit_code == 0, "%s", outcome.output);
}
