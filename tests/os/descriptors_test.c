/* What children, and closed standard descriptors, do to the library's own. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "os/launches.h"
#include "scratch.h"
#include "support/emulator.h"
#include "support/streams.h"

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

TestSuite(descriptors, .init = enter_scratch, .fini = leave_scratch);

static void close_standard_input_and_output(void) {
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
}

static void check_both_seem_closed(void) {
    for (int fd = STDIN_FILENO; fd <= STDOUT_FILENO; fd++) {
        int flags = fcntl(fd, F_GETFL);
        CHECK_THAT(flags < 0 || (flags & O_PATH), "descriptor %d is in use", fd);
    }
}

TASK_TEST(descriptors, of_files_signals_and_children_keep_no_standard_number) {
    close_standard_input_and_output();
    weft_file *file;
    CHECK_OK(weft_file_open(&file, "data", O_RDWR | O_CREAT, 0600));
    check_both_seem_closed();
    CHECK_EQ(fcntl(weft_file_fd(file), F_GETFD), FD_CLOEXEC);
    CHECK_OK(weft_file_close(file));

    close_standard_input_and_output();
    weft_signals *signals;
    CHECK_OK(weft_signals_open(&signals, (int[]){SIGUSR1}, 1));
    check_both_seem_closed();
    weft_signals_close(signals);

    close_standard_input_and_output();
    weft_process *process;
    weft_process_options options = {.in.kind = WEFT_STDIO_PIPE, .out.kind = WEFT_STDIO_PIPE};
    CHECK_OK(weft_process_start(&process, ARGV("cat"), &options));
    check_both_seem_closed();
    weft_process_close(process);
    options.in = (weft_stdio){WEFT_STDIO_FD, STDIN_FILENO};
    CHECK_EQ(weft_process_start(&process, ARGV("cat"), &options), -EBADF);
}

TASK_TEST(descriptors, of_sockets_keep_no_standard_number) {
    weft_listener *listener;
    weft_stream *near, *far;
    char address[WEFT_ADDRESS_SIZE];
    close_standard_input_and_output();
    CHECK_OK(weft_listen(&listener, "127.0.0.1:0"));
    check_both_seem_closed();
    weft_listener_address(listener, address, sizeof address);
    close_standard_input_and_output();
    CHECK_OK(weft_connect(&near, address));
    check_both_seem_closed();
    close_standard_input_and_output();
    CHECK_OK(weft_accept(listener, &far));
    check_both_seem_closed();
    weft_close(near);
    weft_close(far);
    weft_listener_close(listener);
}

Test(descriptors, a_standard_number_is_no_room_at_the_limit) {
    leave_descriptors(0);
    close(STDIN_FILENO);
    CHECK_EQ(weft__fd_new(dup(STDERR_FILENO)), -EMFILE);
    CHECK_EQ(dup(STDERR_FILENO), -1); /* so the next client would wait, and not be dropped */
    restore_descriptors();
}

/* Connections whose peers read nothing, so that each close lingers. */
static void leave_lingering(weft_stream *peers[], int count) {
    for (int i = 0; i < count; i++) {
        struct link link = link_open(LINK_TCP);
        fill_up(link.near);
        CHECK_OK(weft_close(link.near));
        peers[i] = link.far;
    }
    settle();
}

VIRTUAL_TEST(descriptors, are_taken_from_lingering_connections_when_none_is_left) {
    enum { COUNT = 10 };
    weft_stream *peers[COUNT];
    leave_lingering(peers, COUNT);
    enum { SPARE = 2 * COUNT }; /* more than the gaps among the open ones */
    int fillers[SPARE];
    leave_descriptors(SPARE);
    for (int i = 0; i < SPARE; i++) fillers[i] = dup(STDERR_FILENO);
    CHECK_EQ(dup(STDERR_FILENO), -1);
    weft_file *file;
    weft_signals *signals;
    weft_process *process;
    CHECK_OK(weft_file_open(&file, "data", O_RDWR | O_CREAT, 0600));
    CHECK_OK(weft_signals_open(&signals, (int[]){SIGUSR1}, 1));
    CHECK_OK(weft_replace_file("data", "", 0, 0600));
    CHECK_OK(weft_process_start(&process, ARGV("true"),
                                &(weft_process_options){.in.kind = WEFT_STDIO_PIPE}));
    restore_descriptors();
    for (int i = 0; i < SPARE; i++) close(fillers[i]);
    weft_process_close(process);
    weft_signals_close(signals);
    CHECK_OK(weft_file_close(file));
    for (int i = 0; i < COUNT; i++) weft_close(peers[i]);
}

static int await_launches(void *unused) {
    (void)unused;
    weft__launches_await("close");
    return 0;
}

VIRTUAL_TEST(descriptors, a_close_waits_for_earlier_launches_alone) {
    struct weft__launch_entry first, second, later;
    weft__launches_add(&first);
    weft__launches_add(&second);
    weft_task *closer = weft_spawn(await_launches, NULL);
    settle();
    weft__launches_add(&later);
    weft_cancel(closer);
    weft__launches_remove(&second);
    settle();
    CHECK(!weft_task_done(closer));
    weft__launches_remove(&first);
    CHECK_OK(weft_join(closer));
    weft__launches_remove(&later);
}

static int start_children(void *unused) {
    (void)unused;
    for (;;) {
        weft_process *process;
        int error = weft_process_start(&process, ARGV("true"), NULL);
        if (error) return error == -ECANCELED ? 0 : error;
        weft_process_close(process);
    }
}

static int let_others_run(void *unused) {
    (void)unused;
    return sched_yield();
}

static int reuse_files_beside_launches(void *unused) {
    WEFT_GROUP(starters, 0);
    for (int i = 0; i < 4; i++) CHECK_OK(weft_group_spawn(&starters, start_children, unused));
    for (int round = 0; round < 100; round++) {
        weft_file *file;
        CHECK_OK(weft_file_open(&file, "lock", O_RDWR | O_CREAT, 0600));
        CHECK_OK(flock(weft_file_fd(file), LOCK_EX | LOCK_NB));
        CHECK_OK(weft_yield());
        CHECK_OK(weft_file_close(file));
    }
    char address[WEFT_ADDRESS_SIZE];
    snprintf(address, sizeof address, "unix:@weft-test-%d", getpid()); /* no other test takes it */
    for (int round = 0; round < 100; round++) {
        weft_listener *listener;
        CHECK_OK(weft_listen(&listener, address));
        CHECK_OK(weft_blocking(let_others_run, NULL));
        weft_listener_close(listener);
    }
    for (int round = 0; round < 20; round++) {
        weft_file *file;
        CHECK_OK(weft_file_open(&file, "script", O_WRONLY | O_CREAT | O_EXCL, 0700));
        CHECK_EQ(weft_file_write(file, "#!/bin/sh\n", 10, 0), 10);
        CHECK_OK(weft_file_close(file));
        weft_process *process;
        CHECK_OK(weft_process_start(&process, ARGV("./script"), NULL));
        CHECK_OK(weft_process_wait(process));
        weft_process_close(process);
        CHECK_OK(unlink("script"));
    }
    return 0;
}

Test(descriptors, that_other_children_copied_hold_no_lock_or_address_and_stop_no_program) {
    SKIP_IF_EMULATED("an emulated start returns before the child has closed its copies");
    run_on(2, reuse_files_beside_launches, NULL);
}
