#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "helpers.h"
#include "support/child.h"
#include "support/logs.h"
#include "support/run.h"

static int compute_under_odd_name(void *stuck) {
    return weft_join(
        weft_spawn_with(&(weft_task_options){.name = ODD_NAME}, compute_until_released, stuck));
}

/* Returns once the stall of `fn` is logged and all is over. */
static void stall_once(unsigned workers, weft_fn *fn) {
    logs_capture();
    weft_runtime *runtime = start_runtime(workers);
    struct stuck stuck;
    weft_task *task = stuck_start(&stuck, runtime, fn);
    await_logged("_until_released", 1);
    stuck_end(&stuck, task);
    weft_runtime_free(runtime);
}

Test(stall, names_a_computing_task_and_where_it_is) {
    need_samples();
    stall_once(1, compute_under_odd_name);
    CHECK_LOGGED(
        "stall: task \"a\"b\\c\\x0a\\x1b%s\\xff\\xc2\\x85\xc3\xa9\" has held worker 0 for ",
        " ms, computing, in ", "compute_until_released");
    CHECK(handler_of(SIGURG) == SIG_DFL);
}

Test(stall, finds_a_sleeping_task_without_waking_it) {
    need_samples();
    stall_once(2, block_until_released);
    CHECK_LOGGED("stall: unnamed task 0x", ", asleep in the kernel, in ",
                 "poll < poll_with_big_frame < block_until_released, at helpers.c:");
}

Test(stall, tells_that_a_task_sleeps_after_privileges_are_dropped) {
    need_samples();
    bool is_root = geteuid() == 0;
    if (is_root && seteuid(65534) != 0) cr_skip_test("there is no other user");
    CHECK_OK(prctl(PR_SET_DUMPABLE, 0));
    stall_once(1, block_until_released);
    CHECK_LOGGED("stall: ", ", asleep in the kernel; its function is block_until_released");
    if (is_root) CHECK_OK(seteuid(0));
    CHECK_OK(prctl(PR_SET_DUMPABLE, 1));
}

static atomic_int signals_seen;

static void count_signal(int number) {
    (void)number;
    signals_seen++;
}

Test(stall, borrows_another_signal_if_the_program_uses_one) {
    need_samples();
    signal(SIGURG, count_signal);
    stall_once(1, compute_until_released);
    CHECK_LOGGED("stall: ", ", computing, in ");
    CHECK(handler_of(SIGURG) == count_signal);
    CHECK(handler_of(SIGWINCH) == SIG_DFL);
    CHECK_EQ(signals_seen, 0);
}

Test(stall, gives_only_the_function_if_no_signal_is_free) {
    signal(SIGURG, count_signal);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGWINCH);
    CHECK_OK(pthread_sigmask(SIG_BLOCK, &blocked, NULL));
    stall_once(1, compute_until_released);
    CHECK_LOGGED("stall: ", " ms; its function is compute_until_released");
    CHECK_EQ(signals_seen, 0);
}

/* In and out of the kernel all the time, where a signal sent at the wrong moment would strike. */
static int compute_and_nap(void *arg) {
    struct stuck *stuck = arg;
    atomic_store(&stuck->entered, true);
    while (!atomic_load(&stuck->released)) {
        for (int64_t until = weft_now() + WEFT_US(100); weft_now() < until;) continue;
        if (ppoll(NULL, 0, &(struct timespec){.tv_nsec = 1000}, NULL) != 0) return -errno;
    }
    return 0;
}

Test(stall, samples_never_interrupt_a_system_call) {
    need_samples();
    logs_capture();
    weft_runtime *runtime = start_runtime(1);
    struct stuck stuck;
    weft_task *task = stuck_start(&stuck, runtime, compute_and_nap);
    for (int i = 0; i < 50 && !weft_task_done(task); i++) free(dump_showing(runtime, ""));
    stuck_end(&stuck, task);
    weft_runtime_free(runtime);
}

Test(stall, logs_three_in_ten_seconds_and_counts_all) {
    enum { STALLS = 6 };
    logs_capture();
    int64_t began = weft_now();
    weft_runtime *runtime = start_runtime(STALLS);
    struct stuck stuck[STALLS];
    weft_task *tasks[STALLS];
    for (int i = 0; i < STALLS; i++)
        tasks[i] = stuck_start(&stuck[i], runtime, block_until_released);
    for (weft_metrics seen = {0}; seen.total.stalls < STALLS; usleep(1000))
        weft_metrics_get(runtime, &seen);
    for (int i = 0; i < STALLS; i++) stuck_end(&stuck[i], tasks[i]);
    weft_runtime_free(runtime);
    CHECK_GE(LOGS_COUNT("stall: "), 3);
    CHECK_LE(LOGS_COUNT("stall: "), 3 + 3 * ((weft_now() - began) / WEFT_SECONDS(10)));
}

static void use_processor(int64_t duration) {
    int64_t end = weft__clock_of(CLOCK_THREAD_CPUTIME_ID) + duration;
    while (weft__clock_of(CLOCK_THREAD_CPUTIME_ID) < end) continue;
}

static int be_stopped_midway(void *unused) {
    (void)unused;
    timer_t timer;
    struct sigevent resume = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    CHECK_OK(timer_create(CLOCK_MONOTONIC, &resume, &timer));
    struct timespec period = {0, WEFT_MS(200)};
    CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL));
    use_processor(WEFT_MS(5));
    CHECK_OK(raise(SIGSTOP));
    use_processor(WEFT_MS(5));
    CHECK_OK(timer_delete(timer));
    weft_metrics metrics;
    weft_metrics_get(weft_runtime_current(), &metrics);
    return (int)metrics.total.stalls;
}

static int count_stalls_around_a_stop(void *unused) {
    return weft_run_with(&(weft_config){.workers = 2}, be_stopped_midway, unused);
}

Test(stall, blames_no_task_for_time_that_the_host_took) {
    struct child_outcome outcome = run_in_child(count_stalls_around_a_stop, NULL);
    CHECK_THAT(!outcome.signal && !outcome.exit_code, "%s", outcome.output);
}
