/* What happens when other threads need what a background task has. tests/model/background_test.c
 * starves such a thread at each of its steps. */
#include <stdatomic.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/inversion.h"
#include "base/system.h"
#include "sched/class.h"
#include "support/child.h"
#include "support/run.h"

static weft_task *spawn_in_background(weft_fn *fn, void *arg) {
    return weft_spawn_with(&(weft_task_options){.priority = WEFT_PRIORITY_BACKGROUND}, fn, arg);
}

static weft__spin spin_lock;
static pthread_mutex_t libc_lock = PTHREAD_MUTEX_INITIALIZER;
static weft_event is_held;

static int hold_spin_lock_until_workers_pause(void *unused) {
    (void)unused;
    weft_set_priority(WEFT_PRIORITY_BACKGROUND);
    weft__spin_lock(&spin_lock);
    int64_t asked_at = weft__pause_asked_at(WEFT__WORKERS_PAUSE);
    weft_event_set(&is_held);
    while (weft__pause_asked_at(WEFT__WORKERS_PAUSE) == asked_at) continue;
    weft__spin_unlock(&spin_lock);
    return 0;
}

/* With the workers idle, the monitor asks for nothing. */
Test(inversion, a_thread_that_waits_for_a_spin_lock_asks_for_both_pauses) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = 2}));
    weft_task *holder = weft_runtime_spawn(runtime, hold_spin_lock_until_workers_pause, NULL);
    CHECK_OK(weft_event_wait(&is_held));
    weft__spin_lock(&spin_lock);
    CHECK_GE(weft__pause_asked_at(WEFT__NICE_THREADS_PAUSE), 1);
    CHECK_OK(weft_join(holder));
    weft_runtime_free(runtime);
}

/* To the monitor, a thread that sleeps is as starved as one that has no core. Routine pauses are
 * further apart than this waits for. */
static int hold_libc_lock_until_workers_pause_often(void *unused) {
    (void)unused;
    pthread_mutex_lock(&libc_lock);
    weft_event_set(&is_held);
    for (int64_t last = 0, latest = 0; !last || latest - last >= WEFT__LONGEST_STARVATION;) {
        nanosleep(&(struct timespec){0, WEFT_MS(3)}, NULL);
        int64_t asked_at = weft__pause_asked_at(WEFT__WORKERS_PAUSE);
        if (asked_at == latest) continue;
        last = latest;
        latest = asked_at;
    }
    pthread_mutex_unlock(&libc_lock);
    return 0;
}

static int wait_for_libc_lock(void *unused) {
    weft_task *holder = spawn_in_background(hold_libc_lock_until_workers_pause_often, unused);
    CHECK_OK(weft_event_wait(&is_held));
    /* Each try is a new sleep, in case the host has made the holder miss the last one's pauses. */
    for (struct timespec end = {0}; pthread_mutex_timedlock(&libc_lock, &end);) {
        CHECK_OK(weft_sleep(3 * WEFT__MONITOR_TIME));
        end = weft__timespec(weft__clock_of(CLOCK_REALTIME) + WEFT_MS(20));
    }
    pthread_mutex_unlock(&libc_lock);
    return weft_join(holder);
}

Test(inversion, the_monitor_asks_for_a_worker_that_sleeps_on_a_lock_of_the_c_library) {
    run_on(2, wait_for_libc_lock, NULL);
}

static long sleeps_of_thread(void) {
    struct rusage usage;
    CHECK_OK(getrusage(RUSAGE_THREAD, &usage));
    return usage.ru_nvcsw;
}

static atomic_bool is_asking = true;
static enum weft__stage stage;

static void *keep_asking(void *unused) {
    while (is_asking) {
        weft__ask_for_pause(stage);
        nanosleep(&(struct timespec){0, WEFT_US(100)}, NULL);
    }
    return unused;
}

/* A thread that always has a task never sleeps otherwise. */
static int yield_until_paused_often(void *unused) {
    (void)unused;
    for (int pauses = 0; pauses < 100;) {
        struct weft__worker *worker = weft__this_worker();
        long sleeps = sleeps_of_thread();
        CHECK_OK(weft_yield());
        pauses += worker == weft__this_worker() && sleeps_of_thread() > sleeps;
    }
    return 0;
}

static int spin_until_cancelled(void *unused) {
    (void)unused;
    while (weft_check() == 0) continue;
    return 0;
}

static int pause_when_asked(void *unused) {
    pthread_t asker;
    CHECK_OK(pthread_create(&asker, NULL, keep_asking, NULL));
    weft_task *awake = spawn_in_background(spin_until_cancelled, unused);
    if (stage == WEFT__NICE_THREADS_PAUSE) weft_set_priority(WEFT_PRIORITY_BACKGROUND);
    CHECK_OK(yield_until_paused_often(NULL));
    weft_set_priority(WEFT_PRIORITY_NORMAL);
    is_asking = false;
    CHECK_OK(pthread_join(asker, NULL));
    weft_cancel(awake);
    return weft_join(awake);
}

Test(inversion, background_threads_pause_when_they_are_asked_to) {
    stage = WEFT__NICE_THREADS_PAUSE;
    run_on(2, pause_when_asked, NULL);
}

Test(inversion, so_do_workers) {
    stage = WEFT__WORKERS_PAUSE;
    run_on(2, pause_when_asked, NULL);
}

static int pause_in_another_runtime(void *unused) {
    pthread_t asker;
    CHECK_OK(pthread_create(&asker, NULL, keep_asking, NULL));
    weft_task *awake = spawn_in_background(spin_until_cancelled, unused);
    weft_runtime *other;
    CHECK_OK(weft_runtime_start(&other, &(weft_config){.workers = 1}));
    CHECK_OK(weft_join(weft_runtime_spawn(other, yield_until_paused_often, NULL)));
    is_asking = false;
    CHECK_OK(pthread_join(asker, NULL));
    weft_cancel(awake);
    weft_runtime_free(other);
    return weft_join(awake);
}

Test(inversion, so_do_those_of_a_runtime_that_has_no_background_thread) {
    stage = WEFT__WORKERS_PAUSE;
    run_on(2, pause_in_another_runtime, NULL);
}

static int doze_until_asked(void *unused) {
    (void)unused;
    int64_t since = weft__clock();
    weft_event_set(&is_held);
    while (!weft__nice_thread_dozes(since, WEFT_FOREVER)) continue;
    return 0;
}

static int rouse_a_dozer(void *unused) {
    weft_task *dozer = spawn_in_background(doze_until_asked, unused);
    CHECK_OK(weft_event_wait(&is_held));
    CHECK_OK(weft_sleep(WEFT_MS(5)));
    weft__ask_for_pause(WEFT__NICE_THREADS_PAUSE);
    return weft_join(dozer);
}

Test(inversion, a_thread_that_a_quota_has_stopped_goes_on_for_a_waiter) {
    run_on(2, rouse_a_dozer, NULL);
}

static int ask_in_vain(void *unused) {
    (void)unused;
    return weft__ask_for_pause(WEFT__WORKERS_PAUSE);
}

static int ask_with_none_awake(void *unused) {
    CHECK_OK(ask_in_vain(unused));
    CHECK_OK(weft_join(spawn_in_background(ask_in_vain, NULL)));
    while (ask_in_vain(NULL)) CHECK_OK(weft_sleep(WEFT_MS(1)));
    return 0;
}

Test(inversion, nobody_pauses_for_background_threads_that_wait_or_sleep) {
    run_on(2, ask_with_none_awake, NULL);
    CHECK_OK(ask_in_vain(NULL));
}

static int spin_in_background(void *unused) {
    weft_set_priority(WEFT_PRIORITY_BACKGROUND);
    weft_event_set(&is_held);
    return spin_until_cancelled(unused);
}

Test(inversion, nobody_in_a_forked_child_pauses_for_the_threads_of_its_parent) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = 2}));
    weft_task *awake = weft_runtime_spawn(runtime, spin_in_background, NULL);
    CHECK_OK(weft_event_wait(&is_held));
    CHECK(ask_in_vain(NULL));
    CHECK_OK(run_in_child(ask_in_vain, NULL).exit_code);
    weft_cancel(awake);
    CHECK_OK(weft_join(awake));
    weft_runtime_free(runtime);
}

static int use_a_queue_alone(void *unused) {
    (void)unused;
    weft_set_priority(WEFT_PRIORITY_BACKGROUND);
    weft_queue *queue = weft_queue_new(1, WEFT_UNBOUNDED);
    for (int i = 0; i < 4 * WEFT__STREAK_FOR_LEASE; i++) {
        CHECK_OK(weft_queue_try_put(queue, "a"));
        CHECK(!((struct weft__lease *)queue)->tenant); /* it is the first member */
    }
    weft_queue_free(queue);
    return 0;
}

Test(inversion, a_background_thread_takes_no_lease) {
    run_on(2, use_a_queue_alone, NULL);
}

static char message[1 << 22];

static int write_message(void *stream) {
    CHECK_EQ(weft_write(stream, message, sizeof message), sizeof message);
    CHECK(weft__on_background_thread());
    return 0;
}

static int watch_a_long_write(void *unused) {
    (void)unused;
    weft_stream *ends[2];
    CHECK_OK(weft_stream_pair(&ends[0], &ends[1]));
    weft_task *writer = spawn_in_background(write_message, ends[0]);
    while (!weft__task_is_waiting(writer)) CHECK_OK(weft_sleep(WEFT_US(200)));
    CHECK(weft__traits_of(writer) & WEFT__RAISED);
    static char received[sizeof message];
    CHECK_EQ(weft_read_exact(ends[1], received, sizeof received), sizeof received);
    CHECK_OK(weft_join(writer));
    for (int i = 0; i < 2; i++) CHECK_OK(weft_close(ends[i]));
    return 0;
}

Test(inversion, a_write_that_keeps_others_out_of_a_stream_counts_as_normal) {
    run_on(2, watch_a_long_write, NULL);
}

static weft_rwlock rwlock;
static weft_event may_unlock;
static _Atomic uint32_t is_thawed;
static atomic_uint frozen;

static int hold_across_a_wait(void *unused) {
    (void)unused;
    CHECK_OK(weft_rwlock_write(&rwlock));
    weft_event_set(&is_held);
    CHECK_OK(weft_event_wait(&may_unlock));
    return weft_rwlock_unlock(&rwlock);
}

static int freeze(void *unused) {
    (void)unused;
    frozen++;
    while (!is_thawed) weft__futex_wait(&is_thawed, 0, WEFT_FOREVER);
    return 0;
}

static int lock_with_all_frozen(void *unused) {
    enum { THREADS = 2 * WEFT__BACKGROUND_THREADS_PER_WORKER };
    weft_task *tasks[1 + THREADS] = {spawn_in_background(hold_across_a_wait, unused)};
    CHECK_OK(weft_event_wait(&is_held));
    for (int i = 1; i <= THREADS; i++) tasks[i] = spawn_in_background(freeze, NULL);
    while (frozen < THREADS) CHECK_OK(weft_sleep(WEFT_MS(1)));
    weft_event_set(&may_unlock);
    CHECK_OK(weft_rwlock_write(&rwlock));
    CHECK_OK(weft_rwlock_unlock(&rwlock));
    is_thawed = 1;
    weft__futex_wake(&is_thawed);
    return weft_gather(tasks, 1 + THREADS, NULL, 0);
}

Test(inversion, a_background_task_gives_its_lock_up_though_all_background_threads_are_frozen) {
    run_on(2, lock_with_all_frozen, NULL);
}
