/* What weft_intercept means for the task: cancellation, its thread, its neighbours. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compiler.h"
#include "scene.h"

static char byte;
static weft_task *victim;

static int wait_in_read(void) {
    open_sockets(SOCK_STREAM);
    return (int)read(mine, &byte, 1);
}

static int wait_in_pipe(void) {
    open_named_pipe_to_me();
    return (int)read(mine, &byte, 1);
}

static int wait_in_write(void) {
    open_sockets(SOCK_STREAM);
    fill(mine);
    return (int)write(mine, &byte, 1);
}

static int wait_in_accept(void) {
    close_ends();
    mine = bind_loopback(SOCK_STREAM, 1, &(struct sockaddr_in){0});
    return accept(mine, NULL, NULL);
}

static int wait_in_poll(void) {
    open_pipe_to_me();
    return poll(&(struct pollfd){mine, POLLIN}, 1, 3600000);
}

static int wait_in_select(void) {
    return select(0, NULL, NULL, NULL, NULL);
}

static int wait_in_epoll(void) {
    close_ends();
    mine = epoll_create1(0);
    return epoll_wait(mine, &(struct epoll_event){0}, 1, -1);
}

static int wait_in_sleep(void) {
    return usleep(UINT32_MAX);
}

static int (*const waits[])(void) = {wait_in_read, wait_in_pipe,   wait_in_write, wait_in_accept,
                                     wait_in_poll, wait_in_select, wait_in_epoll, wait_in_sleep};
static int (*present_wait)(void);

static void be_cancelled(void) {
    CHECK_FAILS(present_wait(), ECANCELED);
}

static void time_out(void) {
    WEFT_TIMEOUT(WEFT_MS(2));
    CHECK_FAILS(present_wait(), ETIMEDOUT);
}

static void time_out_under_a_lock(void) {
    flockfile(stdin);
    time_out();
    funlockfile(stdin);
}

TASK_TEST(intercept, a_cancel_or_the_deadline_fails_each_kind_of_wait) {
    for (size_t i = 0; i < sizeof waits / sizeof *waits; i++) {
        check_context("wait %zu", i);
        present_wait = waits[i];
        victim = spawn_intercepted(be_cancelled);
        CHECK_OK(weft_sleep(WEFT_MS(1)));
        weft_cancel(victim);
        CHECK_OK(weft_join(victim));
        CHECK_OK(weft_join(spawn_intercepted(time_out)));
        CHECK_OK(weft_join(spawn_intercepted(time_out_under_a_lock)));
    }
    close_ends();
}

VIRTUAL_TEST(intercept, a_blocked_thread_meets_a_virtual_deadline_too) {
    present_wait = wait_in_sleep;
    CHECK_OK(weft_join(spawn_intercepted(time_out_under_a_lock)));
}

INTERCEPTED_TEST(intercept, after_the_deadline_only_calls_that_cannot_block_go_through) {
    open_sockets(SOCK_STREAM);
    say_hello();
    int ends[2];
    CHECK_OK(pipe(ends));
    FILE *file = tmpfile();
    WEFT_TIMEOUT(0);
    CHECK_FAILS(read(mine, &byte, 1), ETIMEDOUT);
    CHECK_FAILS(write(mine, &byte, 1), ETIMEDOUT);
    CHECK_FAILS(poll(&(struct pollfd){mine, POLLIN}, 1, -1), ETIMEDOUT);

    CHECK_EQ(poll(&(struct pollfd){mine, POLLIN}, 1, 0), 1);
    CHECK_EQ(recv(mine, &byte, 1, MSG_DONTWAIT), 1);
    CHECK_EQ(byte, 'h');
    set_nonblocking(mine);
    CHECK_EQ(write(mine, &byte, 1), 1);
    CHECK_EQ(write(ends[1], &byte, 1), 1);
    CHECK_EQ(write(fileno(file), &byte, 1), 1);
    CHECK_EQ(read(fileno(file), &byte, 1), 0);
    CHECK(close(ends[0]) == 0 && close(ends[1]) == 0 && fclose(file) == 0);
}

static bool neighbour_ran;

static void note_turn(void) {
    neighbour_ran = true;
}

INTERCEPTED_TEST(intercept, reads_that_never_wait_still_let_others_run) {
    open_sockets(SOCK_STREAM);
    size_t size = fill(theirs);
    when_blocked(note_turn);
    for (size_t i = 0; i < size && !neighbour_ran; i++) CHECK_EQ(read(mine, &byte, 1), 1);
    CHECK(neighbour_ran);
}

static int read_hello(void *unused) {
    (void)unused;
    when_blocked(say_hello);
    return (int)read(mine, (char[5]){0}, 5);
}

INTERCEPTED_TEST(intercept, it_nests_and_the_outer_call_goes_on) {
    open_sockets(SOCK_STREAM);
    CHECK_EQ(weft_intercept(read_hello, NULL), 5);
    CHECK_EQ(read_hello(NULL), 5);
}

Test(intercept, outside_tasks_it_only_calls) {
    open_sockets(SOCK_STREAM);
    CHECK_EQ(weft_intercept(read_hello, NULL), 5);
    close_ends();
}

/* A real sleep ignores the deadline, where an intercepted one fails. */
static bool is_intercepted(void) {
    WEFT_TIMEOUT(0);
    return usleep(1) != 0;
}

static int check_not_intercepted(void *unused) {
    (void)unused;
    return is_intercepted() ? -EINVAL : 0;
}

static void wait_in_weft(void) {
    CHECK_OK(weft_join(weft_spawn(check_not_intercepted, NULL)));
    CHECK_OK(weft_blocking(check_not_intercepted, NULL));
    CHECK_OK(weft_sleep(WEFT_MS(1)));
    CHECK(is_intercepted());
}

TASK_TEST(intercept, it_covers_the_calling_task_alone_and_only_until_it_returns) {
    weft_task *tasks[200];
    for (size_t i = 0; i < 200; i++) tasks[i] = spawn_intercepted(wait_in_weft);
    for (size_t i = 0; i < 200; i++) CHECK_OK(weft_join(tasks[i]));
    CHECK_EQ(weft_intercept(check_not_intercepted, NULL), -EINVAL);
    CHECK(!is_intercepted());
}

static weft_semaphore started;
static pid_t last_thread;

static int keep_the_thread(void *unused) {
    (void)unused;
    pid_t thread = last_thread = gettid();
    weft_semaphore_release(&started);
    for (int i = 0; i < 10; i++) {
        WEFT_SHIELD();
        CHECK_OK(usleep(100));
        CHECK_OK(weft_yield());
        CHECK_EQ(gettid(), thread);
    }
    CHECK_FAILS(poll(NULL, 0, -1), ECANCELED);
    return 0;
}

static int intercept_and_keep(void *unused) {
    return weft_intercept(keep_the_thread, unused);
}

/* One at a time, so that no worker has a backlog to steal from. A worker that the host has held up
 * is passed over, so how many it takes is not fixed. */
static int spread(void *unused) {
    CHECK_OK(weft_pin());
    WEFT_GROUP(group, 0);
    pid_t threads[4];
    for (int found = 0; found < 4;) {
        CHECK_GE(weft_group_spawn(&group, intercept_and_keep, unused), 0);
        CHECK_OK(weft_semaphore_acquire(&started));
        CHECK_OK(weft_sleep(WEFT_MS(1)));
        int index = 0;
        while (index < found && threads[index] != last_thread) index++;
        if (index == found) threads[found++] = last_thread;
    }
    return 0;
}

Test(intercept, tasks_keep_their_threads_and_spread_over_them) {
    run_on(4, spread, NULL);
}

static int log_lines;

static void check_log_line(weft_log_level level, const char *message, void *unused) {
    (void)level, (void)message, (void)unused;
    log_lines += !is_intercepted();
}

/* A runtime starts and joins threads. The `abi` test checks that none of weft's calls is hooked. */
INTERCEPTED_TEST(intercept, wefts_own_calls_and_its_log_hook_are_left_alone) {
    CHECK_OK(weft_run_with(&(weft_config){.workers = 2}, check_not_intercepted, NULL));
    weft_set_log_hook(check_log_line, NULL);
    CHECK_EQ(weft_mutex_unlock(&(weft_mutex){0}), -EPERM);
    CHECK_EQ(log_lines, 1);
    CHECK(!weft_is_own_call() && is_intercepted());
}

#if !WEFT__TSAN
INTERCEPTED_TEST(intercept, the_child_of_a_fork_blocks_as_usual) {
    pid_t child = fork();
    if (child == 0) _exit(is_intercepted());
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

static int only_fork(void *unused) {
    (void)unused;
    return fork();
}

TASK_TEST(intercept, the_child_of_a_fork_may_return_from_it) {
    pid_t child = weft_intercept(only_fork, NULL);
    if (child == 0) _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}
#endif
