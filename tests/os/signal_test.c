#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compiler.h"
#include "scratch.h"
#include "support/census.h"
#include "support/emulator.h"
#include "support/run.h"

#define OPEN(...) open_signals((const int[]){__VA_ARGS__}, sizeof(int[]){__VA_ARGS__} / sizeof(int))

static weft_signals *open_signals(const int numbers[], size_t count) {
    weft_signals *signals;
    CHECK_OK(weft_signals_open(&signals, numbers, count));
    return signals;
}

/* Signals take turns, so no other can hide behind two of these. */
static void check_none_but_marker(weft_signals *signals, int marker) {
    for (int turn = 0; turn < 2; turn++) {
        CHECK_OK(raise(marker));
        CHECK_EQ(weft_signals_wait(signals), marker);
    }
}

static sighandler_t handler_of(int number) {
    struct sigaction action;
    CHECK_OK(sigaction(number, NULL, &action));
    return action.sa_handler;
}

static void do_nothing(int number) {
    (void)number;
}

static int wait_for_signal(void *signals) {
    return weft_signals_wait(signals);
}

TASK_TEST(signals, arrive_before_or_during_the_wait) {
    weft_signals *signals = OPEN(SIGTERM, SIGRTMIN + 3);
    CHECK_OK(kill(getpid(), SIGTERM));
    CHECK_EQ(weft_signals_wait(signals), SIGTERM);

    weft_task *waiter = weft_spawn(wait_for_signal, signals);
    CHECK_OK(weft_yield());
    CHECK_OK(kill(getpid(), SIGRTMIN + 3));
    CHECK_EQ(weft_join(waiter), SIGRTMIN + 3);
    weft_signals_close(signals);
}

TASK_TEST(signals, repeats_count_as_one) {
    weft_signals *signals = OPEN(SIGUSR1, SIGUSR2, SIGUSR1);
    for (int i = 0; i < 1000; i++) CHECK_OK(raise(SIGUSR1));
    CHECK_EQ(weft_signals_wait(signals), SIGUSR1);
    check_none_but_marker(signals, SIGUSR2);
    weft_signals_close(signals);
}

TASK_TEST(signals, a_frequent_one_starves_no_other) {
    weft_signals *signals = OPEN(SIGHUP, SIGTERM);
    CHECK_OK(raise(SIGTERM));
    CHECK_OK(raise(SIGHUP));
    CHECK_EQ(weft_signals_wait(signals), SIGHUP);
    CHECK_OK(raise(SIGHUP));
    CHECK_EQ(weft_signals_wait(signals), SIGTERM);
    CHECK_EQ(weft_signals_wait(signals), SIGHUP);
    weft_signals_close(signals);
}

TASK_TEST(signals, two_waiters_share_two_signals) {
    weft_signals *signals = OPEN(SIGUSR1, SIGUSR2);
    for (int round = 0; round < 100; round++) {
        weft_task *first = weft_spawn(wait_for_signal, signals);
        weft_task *second = weft_spawn(wait_for_signal, signals);
        CHECK_OK(weft_yield());
        CHECK_OK(raise(SIGUSR1));
        CHECK_OK(raise(SIGUSR2));
        CHECK_EQ(weft_join(first) + weft_join(second), SIGUSR1 + SIGUSR2);
    }
    weft_signals_close(signals);
}

TASK_TEST(signals, a_failed_wait_takes_none) {
    weft_signals *signals = OPEN(SIGUSR1);
    for (int round = 0; round < 300; round++) {
        weft_task *waiter = weft_spawn(wait_for_signal, signals);
        if (round % 2) CHECK_OK(weft_yield());
        CHECK_OK(raise(SIGUSR1));
        weft_cancel(waiter);
        int result = weft_join(waiter);
        CHECK_EQ(result == -ECANCELED ? weft_signals_wait(signals) : result, SIGUSR1);
    }
    WEFT_TIMEOUT(WEFT_MS(1));
    CHECK_EQ(weft_signals_wait(signals), -ETIMEDOUT);
    weft_signals_close(signals);
}

static int wait_without_stack(void *signals) {
    return weft_then(weft_op_signal(signals), give_result, NULL);
}

TASK_TEST(signals, work_as_ops) {
    weft_signals *one = OPEN(SIGUSR1), *two = OPEN(SIGUSR2);
    CHECK_OK(raise(SIGUSR1));
    CHECK_OK(raise(SIGUSR2));
    weft_op ops[] = {weft_op_signal(one), weft_op_signal(two)};
    int first = weft_select(ops, 2);
    CHECK_EQ(weft_select(ops, 2), 1 - first);
    CHECK_EQ(ops[1 - first].result, first == 0 ? SIGUSR2 : SIGUSR1);

    weft_task *waiter = weft_spawn(wait_without_stack, one);
    CHECK_OK(weft_yield());
    CHECK_OK(raise(SIGUSR1));
    CHECK_EQ(weft_join(waiter), SIGUSR1);
    weft_signals_close(one);
    weft_signals_close(two);
}

VIRTUAL_TEST(signals, a_close_fails_pending_waits) {
    weft_signals *signals = OPEN(SIGUSR1);
    weft_task *waiter = weft_spawn(wait_for_signal, signals);
    CHECK_OK(weft_yield());
    weft_signals_close(signals);
    CHECK_EQ(weft_join(waiter), -EBADF);
}

Test(signals, each_set_in_each_runtime_gets_its_own) {
    enum { RUNTIMES = 3 };
    weft_runtime *runtimes[RUNTIMES];
    weft_signals *sets[RUNTIMES];
    weft_task *waiters[RUNTIMES];
    for (int i = 0; i < RUNTIMES; i++) {
        CHECK_OK(weft_runtime_start(&runtimes[i], &(weft_config){.workers = 2}));
        sets[i] = OPEN(SIGTERM);
    }
    /* A set moves on to the next runtime in each round. */
    for (int round = 0; round < RUNTIMES; round++) {
        for (int i = 0; i < RUNTIMES; i++)
            waiters[i] =
                weft_runtime_spawn(runtimes[(i + round) % RUNTIMES], wait_for_signal, sets[i]);
        CHECK_OK(raise(SIGTERM));
        for (int i = 0; i < RUNTIMES; i++) CHECK_EQ(weft_join(waiters[i]), SIGTERM);
    }
    for (int i = 0; i < RUNTIMES; i++) weft_runtime_free(runtimes[i]);
    for (int i = 0; i < RUNTIMES; i++) weft_signals_close(sets[i]);
}

Test(signals, the_last_close_gives_the_disposition_back) {
    signal(SIGUSR1, do_nothing);
    signal(SIGUSR2, SIG_IGN);
    int descriptors = count_descriptors();
    weft_signals *first = OPEN(SIGUSR1, SIGUSR2, SIGTERM), *second = OPEN(SIGUSR1);
    weft_signals_close(first);
    CHECK(handler_of(SIGUSR1) != do_nothing);
    CHECK(handler_of(SIGUSR2) == SIG_IGN);
    CHECK(handler_of(SIGTERM) == SIG_DFL);
    weft_signals_close(second);
    CHECK(handler_of(SIGUSR1) == do_nothing);
    CHECK_EQ(count_descriptors(), descriptors);
}

Test(signals, a_handler_installed_since_is_kept) {
    weft_signals *signals = OPEN(SIGUSR1);
    signal(SIGUSR1, do_nothing);
    weft_signals_close(signals);
    CHECK(handler_of(SIGUSR1) == do_nothing);
}

Test(signals, a_bad_set_changes_nothing) {
    const int bad[] = {0, -1, NSIG, SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    weft_signals *signals;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        CHECK_EQ(weft_signals_open(&signals, (const int[]){SIGTERM, bad[i]}, 2), -EINVAL);
    CHECK_EQ(weft_signals_open(&signals, NULL, 0), -EINVAL);
    leave_descriptors(0);
    CHECK_EQ(weft_signals_open(&signals, (const int[]){SIGTERM}, 1), -EMFILE);
    restore_descriptors();
    CHECK(handler_of(SIGTERM) == SIG_DFL);
    weft_signals_close(signals);
}

static void *raise_and_read(void *fd) {
    errno = EDOM;
    raise(SIGUSR1);
    CHECK_EQ(errno, EDOM);
    char byte;
    CHECK_EQ(read(*(int *)fd, &byte, 1), 1);
    return NULL;
}

TASK_TEST(signals, may_land_on_a_thread_of_the_program) {
    weft_signals *signals = OPEN(SIGUSR1);
    int ends[2];
    CHECK_OK(pipe(ends));
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, raise_and_read, &ends[0]));
    CHECK_EQ(weft_signals_wait(signals), SIGUSR1);
#if !WEFT__TSAN /* it holds a handler back until the call returns */
    for (int i = 0; i < 20; i++) {
        CHECK_OK(pthread_kill(thread, SIGUSR1)); /* the thread's read must not notice */
        CHECK_EQ(weft_signals_wait(signals), SIGUSR1);
    }
#endif
    CHECK_EQ(write(ends[1], "x", 1), 1);
    CHECK_OK(pthread_join(thread, NULL));
    close(ends[0]);
    close(ends[1]);
    weft_signals_close(signals);
}

static void *raise_until_told(void *stop) {
    while (!*(atomic_bool *)stop) raise(SIGUSR1);
    return NULL;
}

Test(signals, sets_come_and_go_in_a_storm) {
    SKIP_IF_EMULATED("qemu-user 7.2 crashes when a handler is replaced while its signal arrives");
    signal(SIGUSR1, SIG_IGN);
    atomic_bool stop = false;
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, raise_until_told, &stop));
    weft_signals *older = NULL;
    for (int i = 0; i < 2000; i++) {
        weft_signals *newer = i % 3 ? OPEN(SIGUSR1) : NULL;
        weft_signals_close(older);
        older = newer;
    }
    weft_signals_close(older);
    stop = true;
    CHECK_OK(pthread_join(thread, NULL));
    CHECK(handler_of(SIGUSR1) == SIG_IGN);
}

static int status_of(pid_t child) {
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? WEFT_KILLED_BY + WTERMSIG(status) : WEXITSTATUS(status);
}

static void signal_children_of(pid_t (*make_child)(void)) {
    weft_signals *signals = OPEN(SIGTERM, SIGUSR1);
    for (int i = 0; i < 10; i++) {
        int started[2];
        CHECK_OK(pipe(started));
        pid_t child = make_child();
        CHECK_GE(child, 0);
        close(started[1]);
        if (child == 0) {
            sleep(60);
            _exit(0);
        }
        /* ThreadSanitizer loses a signal that comes before the child's fork handlers have run. */
        if (i % 2 || WEFT__TSAN) CHECK_EQ(read(started[0], &(char){0}, 1), 0);
        close(started[0]);
        CHECK_OK(kill(child, SIGTERM));
        CHECK_EQ(status_of(child), WEFT_KILLED_BY + SIGTERM);
    }
    check_none_but_marker(signals, SIGUSR1);
    weft_signals_close(signals);
}

TASK_TEST(signals, of_a_forked_child_are_its_own) {
    signal_children_of(fork);
}

#if !WEFT__TSAN /* it cannot follow such a child */
TASK_TEST(signals, of_a_child_made_without_fork_handlers_are_its_own) {
    signal_children_of(_Fork);
}
#endif

static int raise_and_wait(void *unused) {
    (void)unused;
    weft_signals *signals = OPEN(SIGTERM);
    CHECK_OK(raise(SIGTERM));
    int number = weft_signals_wait(signals);
    weft_signals_close(signals);
    return number;
}

static int check_no_sigterm(void *signals) {
    check_none_but_marker(signals, SIGUSR1);
    return 0;
}

Test(signals, a_forked_child_can_have_its_own_sets) {
    SKIP_IF_EMULATED(NO_THREADS_AFTER_FORK);
    weft_signals *signals = OPEN(SIGTERM, SIGUSR1);
    pid_t child = fork();
    if (child == 0) {
        CHECK(handler_of(SIGTERM) == SIG_DFL);
        _exit(weft_run(raise_and_wait, NULL));
    }
    CHECK_EQ(status_of(child), SIGTERM);
    run_on(1, check_no_sigterm, signals);
    weft_signals_close(signals);
}
