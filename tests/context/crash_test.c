/* Faults, signal handlers and forks, as they meet a task's stack. */
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compiler.h"
#include "support/child.h"
#include "support/emulator.h"
#include "support/run.h"

static char *forbidden_page(void) {
    return mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void exit_with_seven(int number) {
    (void)number;
    _exit(7);
}

static int touch(void *arg) {
    *(volatile char *)arg = 1;
    return 0;
}

static int fault_in_task(void *arg) {
    (void)signal(SIGSEGV, arg ? exit_with_seven : SIG_DFL);
    return weft_run(touch, forbidden_page());
}

Test(stack, other_faults_go_to_the_programs_own_handler) {
    struct child_outcome outcome = run_in_child(fault_in_task, &outcome);
    CHECK_EQ(outcome.exit_code, 7);
    outcome = run_in_child(fault_in_task, NULL);
    CHECK_EQ(outcome.signal, SIGSEGV);
    CHECK(!strstr(outcome.output, "overflow"));
}

/* The sanitizers bring their own signal stacks, and deliver signals in their own way. */
#if !WEFT__ASAN && !WEFT__TSAN
static volatile bool go_deeper = true;
static volatile sig_atomic_t handled;

static void handle(int number, void (*handler)(int), int flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    sigaddset(&action.sa_mask, SIGUSR2);
    CHECK_OK(sigaction(number, &action, NULL));
}

// NOLINTBEGIN(misc-no-recursion): overflow is the point
static WEFT__NOINLINE int overflow(void *arg) {
    volatile int depth = go_deeper ? overflow(arg) : 0;
    return depth + 1;
}

/* Takes a signal at each depth. Its frame is far larger than this one, and so runs out first. */
static WEFT__NOINLINE int overflow_by_signals(void *arg) {
    syscall(SYS_tgkill, getpid(), gettid(), SIGUSR1);
    volatile int depth = go_deeper ? overflow_by_signals(arg) : 0;
    return depth + 1;
}
// NOLINTEND(misc-no-recursion)

static void use_large_frame(int number) {
    volatile char frame[75 * 1024];
    for (size_t i = 0; i < sizeof frame; i++) frame[i] = (char)number;
    handled++;
}

static void overflow_in_handler(int number) {
    handled = overflow(&number);
}

static int raise_and_go_on(void *unused) {
    (void)unused;
    CHECK_OK(raise(SIGUSR1));
    CHECK_EQ(handled, 1);
    return weft_sleep(WEFT_US(10));
}

Test(crash, a_handler_with_a_large_frame_fits_the_signal_stack) {
    handle(SIGUSR1, use_large_frame, SA_ONSTACK);
    run_on(1, raise_and_go_on, NULL);
}

static int raise_into_endless_handler(void *unused) {
    handle(SIGUSR1, overflow_in_handler, SA_ONSTACK);
    return weft_run(raise_and_go_on, unused);
}

Test(crash, a_handler_that_overflows_the_signal_stack_is_reported) {
    struct child_outcome outcome = run_in_child(raise_into_endless_handler, NULL);
    CHECK_CONTAINS(outcome.output, "stack overflow in a signal handler");
    CHECK_EQ(outcome.signal, SIGSEGV);
}

static void check_overflow_is_reported(weft_fn *fn) {
    struct child_outcome outcome = run_in_child(run_as_culprit, &fn);
    CHECK_CONTAINS(outcome.output, "stack overflow in task \"culprit\"");
    CHECK_EQ(outcome.signal, SIGSEGV);
}

static void count_signal(int number) {
    (void)number;
    handled++;
}

Test(crash, a_signal_frame_that_does_not_fit_is_an_overflow) {
    handle(SIGUSR1, count_signal, 0);
    check_overflow_is_reported(overflow_by_signals);
}

static jmp_buf recovery;

/* This jump leaves the signal mask as it is, so the handler needs SA_NODEFER. */
static void recover(int number) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    CHECK(sigismember(&blocked, SIGUSR2) && !sigismember(&blocked, number));
    _longjmp(recovery, 1);
}

static int fault_twice_then_overflow(void *unused) {
    for (volatile int i = 0; i < 2; i++)
        if (!_setjmp(recovery)) touch(forbidden_page());
    return overflow(unused);
}

Test(crash, an_earlier_handler_keeps_its_flags_and_mask) {
    handle(SIGSEGV, recover, SA_NODEFER);
    check_overflow_is_reported(fault_twice_then_overflow);
}

static int raise_then_overflow(void *unused) {
    CHECK_OK(raise(SIGSEGV));
    CHECK_EQ(handled, 1);
    return overflow(unused);
}

static int raise_twice(void *unused) {
    (void)unused;
    CHECK_OK(raise(SIGSEGV));
    return raise(SIGSEGV);
}

Test(crash, a_one_shot_handler_runs_once_and_leaves_the_report_armed) {
    handle(SIGSEGV, count_signal, (int)SA_RESETHAND);
    check_overflow_is_reported(raise_then_overflow);
    CHECK_EQ(run_in_child(run_as_culprit, &(weft_fn *){raise_twice}).signal, SIGSEGV);
}
#endif

static int sleep_and_give_seven(void *unused) {
    (void)unused;
    return weft_sleep(WEFT_US(100)) + 7;
}

static int join_a_sleeper(void *unused) {
    return weft_join(weft_spawn(sleep_and_give_seven, unused));
}

/* The child's status, or in the child, -1. */
static int fork_and_wait(void) {
    pid_t child = fork();
    CHECK_GE(child, 0);
    if (child == 0) return -1;
    int status;
    CHECK_EQ(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
    return status;
}

static int run_in_forked_child(void *unused) {
    int status = fork_and_wait();
    if (status < 0) {
        CHECK(!weft_self() && !weft_runtime_current());
        _exit(weft_run_with(&(weft_config){.workers = 2}, join_a_sleeper, unused));
    }
    CHECK_THAT(WIFEXITED(status) && WEXITSTATUS(status) == 7, "the status is %#x", status);
    return 0;
}

Test(fork, a_child_of_a_task_can_run_a_runtime_of_its_own) {
    SKIP_IF_EMULATED(NO_THREADS_AFTER_FORK);
    if (WEFT__ASAN || WEFT__TSAN) cr_skip_test("another thread may hold a lock of the sanitizer's");
    run_on_each(run_in_forked_child, NULL);
}

static int return_in_forked_child(void *unused) {
    (void)unused;
    int status = fork_and_wait();
    return status > 0 && WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

Test(fork, a_task_that_returns_in_the_child_stops_it_with_a_message) {
    struct child_outcome outcome =
        run_in_child(run_as_culprit, &(weft_fn *){return_in_forked_child});
    CHECK_CONTAINS(outcome.output, "a task returned in a forked child");
    CHECK_EQ(outcome.exit_code, SIGABRT);
}
