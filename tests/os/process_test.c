#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scratch.h"
#include "support/census.h"
#include "support/emulator.h"
#include "support/run.h"

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})
#define SH(script) ARGV("sh", "-c", script)
#define OPTIONS(...) (&(const weft_process_options){__VA_ARGS__})
#define PIPES .in.kind = WEFT_STDIO_PIPE, .out.kind = WEFT_STDIO_PIPE

enum { MIB = 1024 * 1024, KILLED = WEFT_KILLED_BY + SIGKILL };

TestSuite(processes, .init = enter_scratch, .fini = leave_scratch);

static weft_process *start(const char *const argv[], const weft_process_options *options) {
    weft_process *process;
    CHECK_OK(weft_process_start(&process, argv, options));
    return process;
}

/* It runs until its input ends. */
static weft_process *start_cat(void) {
    return start(ARGV("cat"), OPTIONS(PIPES));
}

static void check_run(const char *const argv[], const weft_process_options *options, int status,
                      const char *out, const char *err) {
    weft_output output;
    CHECK_EQ(weft_process_run(&output, argv, options, NULL, 0), status);
    CHECK_STR(output.out, out);
    CHECK_STR(output.err, err);
    CHECK_EQ(output.out_size, strlen(out));
    CHECK_EQ(output.err_size, strlen(err));
    weft_output_free(&output);
}

static void check_line(weft_process *process, const char *expected) {
    char line[64];
    CHECK_EQ(weft_read_line(weft_process_stdout(process), line, sizeof line), strlen(expected));
    CHECK_STR(line, expected);
}

static void check_no_children(void) {
    CHECK_EQ(waitpid(-1, NULL, WNOHANG), -1);
    CHECK_EQ(errno, ECHILD);
}

static int wait_for_process(void *process) {
    return weft_process_wait(process);
}

TASK_TEST(processes, give_their_status_and_output) {
    check_run(SH("echo out; echo err >&2; exit 255"), NULL, 255, "out\n", "err\n");
    check_run(SH("kill -TERM $$"), NULL, WEFT_KILLED_BY + SIGTERM, "", "");
    check_no_children();
}

TASK_TEST(processes, get_their_arguments_untouched) {
    check_run(ARGV("printf", "[%s]", "a b", "", "$HOME; `x` *", "\"'\n"), NULL, 0,
              "[a b][][$HOME; `x` *][\"'\n]", "");
}

TASK_TEST(processes, get_an_environment_and_a_directory) {
    CHECK_OK(setenv("INHERITED", "yes", 1));
    check_run(ARGV("printenv", "INHERITED"), NULL, 0, "yes\n", "");
    check_run(ARGV("env"), OPTIONS(.environment = ARGV("ONLY=this one")), 0, "ONLY=this one\n", "");
    check_run(ARGV("pwd", "-P"), OPTIONS(.directory = "/dev"), 0, "/dev\n", "");
    check_run(ARGV("./sh", "-c", "exit 4"), OPTIONS(.directory = "/bin"), 4, "", "");
}

TASK_TEST(processes, talk_through_streams) {
    weft_process *cat = start_cat();
    CHECK(!weft_process_stderr(cat));
    CHECK_EQ(weft_write(weft_process_stdin(cat), "one\n", 4), 4);
    check_line(cat, "one\n");
    CHECK_EQ(weft_write_buffered(weft_process_stdin(cat), "two\n", 4), 4);
    CHECK_OK(weft_shutdown(weft_process_stdin(cat)));
    CHECK_OK(weft_process_wait(cat));
    check_no_children();
    check_line(cat, "two\n");
    char byte;
    CHECK_EQ(weft_read(weft_process_stdout(cat), &byte, 1), 0);
    weft_process_close(cat);
}

TASK_TEST(processes, can_be_redirected) {
    const char *const *both = SH("cat; echo out; echo err >&2");
    check_run(both, OPTIONS(.err.kind = WEFT_STDIO_MERGE), 0, "out\nerr\n", "");
    check_run(both, OPTIONS(.in.kind = WEFT_STDIO_NULL, .out.kind = WEFT_STDIO_NULL), 0, "",
              "err\n");

    put_file("input", "in\n", 3);
    int fd = open("input", O_RDONLY | O_CLOEXEC);
    check_run(both, OPTIONS(.in = {WEFT_STDIO_FD, fd}), 0, "in\nout\n", "err\n");
    CHECK_OK(close(fd));
}

static int run_without_input_and_output(void *unused) {
    (void)unused;
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    weft_output output;
    CHECK_OK(weft_process_run(&output, SH("cat; echo err >&2"), NULL, "in", 2));
    CHECK_STR(output.out, "in");
    CHECK_STR(output.err, "err\n");
    weft_output_free(&output);
    return 0;
}

Test(processes, pipes_may_get_the_standard_numbers) {
    run_on(1, run_without_input_and_output, NULL);
}

static void redirect(int target, const char *path) {
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    CHECK_EQ(dup2(fd, target), target);
    close(fd);
}

TASK_TEST(processes, standard_descriptors_can_be_shifted_or_inherited) {
    redirect(STDIN_FILENO, "zero");
    redirect(STDOUT_FILENO, "one");
    check_run(SH("echo out; echo err >&2"),
              OPTIONS(.out = {WEFT_STDIO_FD, STDIN_FILENO}, .err = {WEFT_STDIO_FD, STDOUT_FILENO}),
              0, "", "");
    weft_process *inheritor = start(ARGV("echo", "inherited"), NULL);
    CHECK_OK(weft_process_wait(inheritor));
    weft_process_close(inheritor);
    check_run(ARGV("cat", "zero"), NULL, 0, "out\n", "");
    check_run(ARGV("cat", "one"), NULL, 0, "err\ninherited\n", "");
}

static void check_refused(const char *const argv[], const weft_process_options *options,
                          int error) {
    int descriptors = count_handles();
    check_run(argv, options, error, "", "");
    CHECK_EQ(count_handles(), descriptors);
    check_no_children();
}

TASK_TEST(processes, that_cannot_start_say_why_and_leave_nothing) {
    check_refused((const char *[]){NULL}, NULL, -EINVAL);
    check_refused(ARGV("true"), OPTIONS(.reserved_[5] = 1), -EINVAL);
    check_refused(ARGV("true"), OPTIONS(.out.kind = WEFT_STDIO_MERGE), -EINVAL);
    check_refused(ARGV("true"), OPTIONS(.err.kind = (weft_stdio_kind)99), -EINVAL);
    check_refused(ARGV("true"), OPTIONS(.err = {WEFT_STDIO_FD, 999}), -EBADF);
    check_refused(ARGV("true"), OPTIONS(.fds = (int[]){999}, .fd_count = 1), -EBADF);
    check_refused(ARGV("true"), OPTIONS(.fd_count = 1), -EINVAL);
    /* Under qemu-user a child shares no memory with its parent, and so cannot tell it. */
#ifndef WEFT_TEST_EMULATOR
    check_refused(ARGV("./missing"), NULL, -ENOENT);
    check_refused(ARGV("true"), OPTIONS(.directory = "missing"), -ENOENT);
    put_file("script", "echo a shell ran this\n", 22);
    check_refused(ARGV("./script"), NULL, -EACCES);
    CHECK_OK(chmod("script", 0700));
    check_refused(ARGV("./script"), NULL, -ENOEXEC);
    CHECK_OK(unlink("script"));
#endif
    weft_output output;
    CHECK_EQ(weft_process_run(&output, ARGV("cat"), OPTIONS(.in.kind = WEFT_STDIO_NULL), "x", 1),
             -EINVAL);
    weft_output_free(&output);
    WEFT_TIMEOUT(0);
    check_refused(ARGV("true"), NULL, -ETIMEDOUT);
}

TASK_TEST(processes, do_not_start_without_enough_descriptors) {
    int descriptors = count_handles(), result = -EMFILE;
    for (int spare = 0; result == -EMFILE; spare++) {
        weft_process *process;
        leave_descriptors(spare);
        result = weft_process_start(&process, ARGV("cat"), OPTIONS(PIPES));
        restore_descriptors();
        weft_process_close(process);
        CHECK_EQ(count_handles(), descriptors);
        check_no_children();
    }
    CHECK_OK(result);
}

static int wait_without_stack(void *process) {
    return weft_then(weft_op_exited(process), give_result, NULL);
}

TASK_TEST(processes, every_waiter_gets_the_status) {
    weft_process *cat = start_cat();
    {
        WEFT_TIMEOUT(WEFT_MS(1));
        CHECK_EQ(weft_process_wait(cat), -ETIMEDOUT);
    }
    weft_task *waiters[6];
    for (int i = 0; i < 6; i++)
        waiters[i] = weft_spawn(i % 2 ? wait_for_process : wait_without_stack, cat);
    CHECK_OK(weft_yield());
    CHECK_EQ(weft_process_kill(cat, NSIG), -EINVAL);
    CHECK_OK(weft_process_kill(cat, SIGINT));
    for (int i = 0; i < 6; i++) CHECK_EQ(weft_join(waiters[i]), WEFT_KILLED_BY + SIGINT);
    CHECK_OK(weft_process_kill(cat, SIGKILL));
    CHECK_EQ(weft_process_wait(cat), WEFT_KILLED_BY + SIGINT);
    weft_process_close(cat);
}

/* The grandchild echoes the child's input until that ends. */
static weft_process *start_family(bool own_group) {
    weft_process *parent =
        start(SH("exec 3<&0; cat <&3 & wait"), OPTIONS(PIPES, .own_group = own_group));
    CHECK_EQ(weft_write(weft_process_stdin(parent), "born\n", 5), 5);
    check_line(parent, "born\n");
    return parent;
}

TASK_TEST(processes, a_wait_ignores_a_grandchild_that_holds_the_pipe) {
    weft_process *parent = start_family(false);
    CHECK_OK(weft_process_kill(parent, SIGKILL));
    CHECK_EQ(weft_process_wait(parent), KILLED);
    CHECK_EQ(weft_write(weft_process_stdin(parent), "alive\n", 6), 6);
    check_line(parent, "alive\n");
    weft_process_close(parent);
}

TASK_TEST(processes, a_kill_reaches_the_whole_group_even_without_its_leader) {
    weft_process *parent = start_family(true);
    CHECK_EQ(getpgid(weft_process_id(parent)), weft_process_id(parent));
    CHECK_OK(kill(weft_process_id(parent), SIGKILL));
    CHECK_EQ(weft_process_wait(parent), KILLED);
    CHECK_OK(weft_process_kill(parent, SIGTERM));
    char byte;
    CHECK_EQ(weft_read(weft_process_stdout(parent), &byte, 1), 0);
    weft_process_close(parent);
    check_no_children();
}

TASK_TEST(processes, a_close_ends_a_child_stuck_on_full_pipes) {
    int descriptors = count_handles();
    weft_process *cat = start_cat();
    static const char block[4096];
    for (ssize_t count = 0; count >= 0;) {
        WEFT_TIMEOUT(WEFT_MS(10));
        count = weft_write_some(weft_process_stdin(cat), block, sizeof block);
        if (count < 0) CHECK_EQ(count, -ETIMEDOUT);
    }
    CHECK_EQ(weft_write_buffered(weft_process_stdin(cat), "x", 1), 1);
    weft_process_close(cat);
    check_no_children();
    CHECK_EQ(count_handles(), descriptors);
}

TASK_TEST(processes, an_abort_of_its_output_stops_a_writer) {
    weft_process *yes = start(ARGV("yes"), OPTIONS(PIPES));
    check_line(yes, "y\n");
    weft_abort(weft_process_stdout(yes));
    CHECK_EQ(weft_process_wait(yes), WEFT_KILLED_BY + SIGPIPE);
    weft_process_close(yes);
}

static int close_under_a_waiter(void *unused) {
    (void)unused;
    weft_process *cat = start_cat();
    weft_task *waiter = weft_spawn(wait_for_process, cat);
    CHECK_OK(weft_yield());
    weft_process_close(cat);
    int result = weft_join(waiter);
    CHECK_THAT(result == KILLED || result == -EBADF, "the wait gave %d", result);
    return 0;
}

Test(processes, a_close_ends_pending_waits) {
    run_on(1, close_under_a_waiter, NULL);
}

static int start_and_leave(void *out) {
    *(weft_process **)out = start_cat();
    WEFT_TIMEOUT(WEFT_MS(1));
    CHECK_EQ(weft_process_wait(*(weft_process **)out), -ETIMEDOUT);
    return 0;
}

Test(processes, can_be_closed_after_their_runtime) {
    weft_process *cat;
    run_on(2, start_and_leave, &cat);
    weft_process_close(cat);
    check_no_children();
}

TASK_TEST(processes, large_input_and_output_never_deadlock) {
    enum { SIZE = 10 * MIB };
    char *input = random_bytes(SIZE, 1);
    weft_output output;
    CHECK_OK(weft_process_run(&output, ARGV("cat"), NULL, input, SIZE));
    CHECK_EQ(output.out_size, SIZE);
    CHECK(memcmp(output.out, input, SIZE) == 0);
    weft_output_free(&output);

    CHECK_OK(weft_process_run(&output, SH("head -c 300000 /dev/zero; cat >&2"), NULL, input, MIB));
    CHECK_EQ(output.out_size, 300000);
    CHECK_EQ(output.err_size, MIB);
    CHECK(memcmp(output.err, input, MIB) == 0);
    weft_output_free(&output);
    free(input);
}

TASK_TEST(processes, need_not_read_their_input) {
    CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
    char *input = calloc(1, MIB);
    weft_output output;
    CHECK_EQ(weft_process_run(&output, SH("exec <&-; echo done; exit 3"), NULL, input, MIB), 3);
    CHECK_STR(output.out, "done\n");
    weft_output_free(&output);
    free(input);

    weft_process *gone = start(ARGV("true"), OPTIONS(PIPES));
    CHECK_OK(weft_process_wait(gone));
    CHECK_EQ(weft_write(weft_process_stdin(gone), "x", 1), -EPIPE);
    weft_process_close(gone);
}

TASK_TEST(processes, output_stops_at_the_limit) {
    check_run(ARGV("echo", "abc"), OPTIONS(.output_limit = 4), 0, "abc\n", "");
    check_run(ARGV("echo", "abcd"), OPTIONS(.output_limit = 4), -EMSGSIZE, "abcd", "");
    check_run(SH("exec yes >&2"), OPTIONS(.output_limit = 3), -EMSGSIZE, "", "y\ny");
    check_no_children();
}

static int run_until_cancelled(void *output) {
    /* More than a pipe holds, so some of it has been collected before the signal is sent. */
    return weft_process_run(
        output, SH("head -c 2000000 /dev/zero; kill -USR1 $PPID; exec sleep 600"), NULL, NULL, 0);
}

TASK_TEST(processes, a_cancelled_run_kills_the_child_and_keeps_its_output) {
    weft_signals *told;
    CHECK_OK(weft_signals_open(&told, (const int[]){SIGUSR1}, 1));
    weft_output output;
    weft_task *runner = weft_spawn(run_until_cancelled, &output);
    CHECK_EQ(weft_signals_wait(told), SIGUSR1);
    weft_cancel(runner);
    CHECK_EQ(weft_join(runner), -ECANCELED);
    CHECK_GE(output.out_size, 1);
    check_no_children();
    weft_output_free(&output);
    weft_signals_close(told);
}

static int drop_after_a_timeout(void *unused) {
    (void)unused;
    weft_process *cat = start_cat();
    WEFT_TIMEOUT(WEFT_MS(1));
    CHECK_EQ(weft_process_wait(cat), -ETIMEDOUT);
    weft_process_close(cat);
    return 0;
}

TASK_TEST(processes, dropped_children_leave_no_zombies_and_steal_no_status) {
    int descriptors = count_handles();
    pid_t own = fork();
    if (own == 0) _exit(42);
    WEFT_GROUP(droppers, 0);
    for (int i = 0; i < 100; i++) CHECK_OK(weft_group_spawn(&droppers, drop_after_a_timeout, NULL));
    CHECK_OK(weft_group_join(&droppers));
    int status;
    CHECK_EQ(waitpid(own, &status, 0), own);
    CHECK_EQ(WEXITSTATUS(status), 42);
    check_no_children();
    CHECK_EQ(count_handles(), descriptors);
}

TASK_TEST(processes, a_lost_status_is_an_error) {
    weft_process *stolen = start(ARGV("true"), NULL);
    CHECK_EQ(waitpid(weft_process_id(stolen), NULL, 0), weft_process_id(stolen));
    CHECK_EQ(weft_process_wait(stolen), -ECHILD);
    weft_process_close(stolen);

    signal(SIGCHLD, SIG_IGN);
    for (int i = 0; i < 10; i++)
        check_run(SH("echo ran; exit 3"), OPTIONS(.own_group = i % 2), -ECHILD, "ran\n", "");
    weft_process_close(start_cat());
    signal(SIGCHLD, SIG_DFL);
}

static unsigned long long mask_in(const char *status, const char *name) {
#ifdef WEFT_TEST_EMULATOR
    const unsigned long long kept_by_libc = 15ULL << 31; /* the host's two, then the guest's */
#else
    const unsigned long long kept_by_libc = 3ULL << 31;
#endif
    const char *line = strstr(status, name);
    CHECK(line);
    return strtoull(line + strlen(name), NULL, 16) & ~kept_by_libc;
}

static int check_clean_start(void *unused) {
    (void)unused;
    weft_output output;
    CHECK_OK(weft_process_run(&output, ARGV("cat", "/proc/self/status"), NULL, NULL, 0));
    CHECK_EQ(mask_in(output.out, "SigBlk:"), 0);
    CHECK_EQ(mask_in(output.out, "SigIgn:"), 0);
    weft_output_free(&output);
    check_run(ARGV("ls", "/proc/self/fd"), NULL, 0, "0\n1\n2\n3\n", ""); /* 3 is the directory */
    return 0;
}

static int check_clean_start_in_new_runtime(void *unused) {
    return weft_run(check_clean_start, unused);
}

TASK_TEST(processes, start_with_clean_signals_and_descriptors) {
    weft_signals *signals;
    CHECK_OK(weft_signals_open(&signals, (const int[]){SIGTERM}, 1));
    signal(SIGPIPE, SIG_IGN);
    int careless = open("/dev/null", O_RDONLY);
    CHECK_OK(check_clean_start(NULL));
    CHECK_OK(weft_blocking(check_clean_start_in_new_runtime, NULL));
    close(careless);
    weft_signals_close(signals);
}

TASK_TEST(processes, further_descriptors_arrive_in_order_whatever_their_numbers) {
    /* So many that some of ours have the numbers that others are to get. */
    enum { COUNT = 40 };
    int fds[COUNT];
    for (int i = COUNT; i-- > 0;) {
        char name[12];
        snprintf(name, sizeof name, "%d", i + 3);
        put_file(name, name, strlen(name));
        fds[i] = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    }
    check_run(SH("for n in $(seq 3 42); do test /dev/fd/$n -ef $n || exit 1; done;"
                 "test ! -e /dev/fd/43 && grep -q 'flags:.*4...$' /proc/$$/fdinfo/3"),
              OPTIONS(.fds = fds, .fd_count = COUNT), 0, "", "");
    for (int i = 0; i < COUNT; i++) CHECK_OK(close(fds[i]));
}

TASK_TEST(processes, get_blocking_standard_descriptors_and_our_pipe_stays_as_it_was) {
    int pipe_ends[2], sockets[2];
    CHECK_OK(pipe2(pipe_ends, O_NONBLOCK | O_CLOEXEC));
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets));
    check_run(SH("test $(cat /proc/$$/fdinfo/[02] | grep -c 'flags:.*[^4]...$\\|flags:.0.$') = 2"),
              OPTIONS(.in = {WEFT_STDIO_FD, pipe_ends[0]}, .err = {WEFT_STDIO_FD, sockets[0]}), 0,
              "", "");
    CHECK(fcntl(pipe_ends[0], F_GETFL) & O_NONBLOCK);
    for (int i = 0; i < 2; i++) CHECK_OK(close(pipe_ends[i]) | close(sockets[i]));
}

static void await_no_threads(const char *prefix) {
    while (count_threads(prefix)) usleep(1000);
}

static int start_and_detach(void *gate) {
    for (int i = 0; i < 3; i++) {
        weft_process *process = start(
            SH("cat >> heard && read line <&3"),
            OPTIONS(.in.kind = WEFT_STDIO_PIPE, .fds = gate, .fd_count = 1, .own_session = true));
        CHECK_EQ(getsid(weft_process_id(process)), weft_process_id(process));
        CHECK_EQ(weft_write_buffered(weft_process_stdin(process), "x", 1), 1);
        CHECK_OK(weft_process_detach(process));
    }
    return 0;
}

Test(processes, that_are_detached_outlive_the_runtime_and_leave_no_zombie) {
    SKIP_IF_EMULATED("an emulated start returns before the child has its session");
    int descriptors = count_handles();
    int gate[2];
    CHECK_OK(pipe2(gate, O_CLOEXEC));
    run_on(2, start_and_detach, &gate[0]);
    CHECK_EQ(waitpid(-1, NULL, WNOHANG), 0);
    CHECK_OK(close(gate[0]) | close(gate[1]));
    await_no_threads("weft-");
    check_no_children();
    CHECK_EQ(count_handles(), descriptors);
    struct stat status;
    CHECK(stat("heard", &status) == 0 && status.st_size == 3);
}

static int do_nothing(void *unused) {
    (void)unused;
    return 0;
}

static int start_and_outwait_idle_threads(void *out) {
    weft_process *process = start(ARGV("setpriv", "--pdeathsig", "KILL", "cat"), OPTIONS(PIPES));
    CHECK_EQ(weft_write(weft_process_stdin(process), "up\n", 3), 3);
    check_line(process, "up\n");
    *(weft_process **)out = process;
    /* This thread has been idle for less long, and so retires later. */
    CHECK_OK(weft_blocking(do_nothing, NULL));
    while (count_threads("weft-pool-user")) CHECK_OK(weft_sleep(WEFT_MS(100)));
    return 0;
}

static int finish_cat(void *process) {
    CHECK_OK(weft_shutdown(weft_process_stdin(process)));
    return weft_process_wait(process);
}

Test(processes, with_a_parent_death_signal_outlive_idle_threads_and_the_runtime) {
    weft_process *process;
    run_on(1, start_and_outwait_idle_threads, &process);
    run_on(1, finish_cat, process);
    weft_process_close(process);
    await_no_threads("weft-pool");
}
