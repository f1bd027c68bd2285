/* The test process plays a service, its manager, its predecessor and its successor. */
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "support/census.h"
#include "support/child.h"
#include "support/emulator.h"
#include "support/streams.h"

/* Puts a socket at `fd`, and returns its port. */
static int pass(int fd, int type) {
    int made = socket(AF_INET, type, 0);
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    CHECK_OK(bind(made, (struct sockaddr *)&address, sizeof address));
    if (type == SOCK_STREAM) CHECK_OK(listen(made, 1));
    CHECK_OK(getsockname(made, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    CHECK_EQ(dup2(made, fd), fd);
    if (made != fd) close(made);
    return ntohs(address.sin_port);
}

static void announce(pid_t pid, const char *count, const char *names) {
    char text[16];
    snprintf(text, sizeof text, "%d", pid);
    CHECK_OK(setenv("LISTEN_PID", text, 1) || setenv("LISTEN_FDS", count, 1));
    CHECK_OK(setenv("LISTEN_FDNAMES", names, 1));
}

static int port_at(const char *address) {
    weft_listener *listener;
    int error = weft_listen(&listener, address);
    if (error) return error;
    CHECK_EQ(fcntl(weft_listener_fd(listener), F_GETFD), FD_CLOEXEC);
    int port = weft_listener_port(listener);
    CHECK_OK(weft_listener_close(listener));
    return port;
}

static int take_by_name(void *unused) {
    (void)unused;
    int ports[] = {pass(3, SOCK_DGRAM), pass(4, SOCK_STREAM), pass(5, SOCK_STREAM),
                   pass(6, SOCK_STREAM), pass(7, SOCK_STREAM)};
    announce(getpid(), "5", "web:admin:web:web:other");
    CHECK_EQ(port_at("systemd:we"), -ENOENT);
    CHECK_EQ(port_at("systemd:web"), ports[2]);
    CHECK_EQ(port_at(" SystemD:web\r\n"), ports[3]);
    CHECK_EQ(port_at("systemd:web"), -ENOENT);
    CHECK_OK(weft_notify_ready());
    CHECK_EQ(port_at("systemd:"), ports[1]);
    CHECK_EQ(port_at("systemd:other"), ports[4]);
    CHECK_EQ(port_at("systemd:"), -ENOENT);
    CHECK_EQ(fcntl(3, F_GETFD), 0);
    return 0;
}

static int take_nothing(void *unused) {
    (void)unused;
    int port = pass(3, SOCK_STREAM);
    announce(getppid(), "1", "web");
    CHECK_OK(setenv("WEFT_LISTENERS", "3 1 l 127.0.0.1:0\n3 1 r \nnonsense", 1));
    CHECK_EQ(port_at("systemd:web"), -ENOENT);
    int fresh = port_at("127.0.0.1:0");
    CHECK(fresh > 0 && fresh != port);
    CHECK_OK(weft_notify_ready());
    CHECK_EQ(fcntl(3, F_GETFD), 0);
    return 0;
}

/* The low descriptors are the test framework's. */
static void check_in_child(weft_fn *fn) {
    CHECK_OK(unsetenv("NOTIFY_SOCKET"));
    struct child_outcome outcome = run_in_child(fn, NULL);
    CHECK_THAT(!outcome.signal && !outcome.exit_code, "%s", outcome.output);
}

Test(inherited, sockets_from_systemd_are_taken_by_name_and_once) {
    check_in_child(take_by_name);
}

Test(inherited, variables_that_were_meant_for_another_process_are_ignored) {
    check_in_child(take_nothing);
}

static int play_manager(void) {
    char name[64];
    weft_address address;
    snprintf(name, sizeof name, "unix:@weft-manager-%d", getpid());
    CHECK_EQ(weft_resolve(name, &address, 1), 1);
    CHECK_OK(setenv("NOTIFY_SOCKET", name + strlen("unix:"), 1));
    int manager = socket(AF_UNIX, SOCK_DGRAM, 0);
    CHECK_OK(bind(manager, &address.any, address.size));
    return manager;
}

static void check_hears(int manager, const char *expected) {
    char heard[64] = "";
    CHECK_GE(recv(manager, heard, sizeof heard - 1, MSG_DONTWAIT), 1);
    CHECK_STR(heard, expected);
}

Test(inherited, the_service_manager_hears_of_readiness) {
    int manager = play_manager();
    CHECK_OK(weft_notify_ready());
    check_hears(manager, "READY=1");
    close(manager);
    CHECK_EQ(weft_notify_ready(), -ECONNREFUSED);
}

/* Its successors are shells, which find the listeners from 3 on, and then the socket to write to.
 */
static pid_t hand_to_shell(const char *script, weft_listener *const listeners[], size_t count) {
    return weft_hand_over((const char *[]){"sh", "-c", script, NULL}, listeners, count);
}

TASK_TEST(inherited, a_hand_over_that_fails_changes_nothing) {
    CHECK_OK(unsetenv("NOTIFY_SOCKET"));
    weft_listener *listener = listen_on_loopback();
    int before = count_sockets();
    /* Under qemu-user a child shares no memory with its parent, and so cannot tell it why. */
    CHECK_EQ(weft_hand_over((const char *[]){"/nonexistent", NULL}, &listener, 1),
             EMULATED ? -ECHILD : -ENOENT);
    CHECK_EQ(hand_to_shell("exit 1", &listener, 1), -ECHILD);
    {
        WEFT_TIMEOUT(WEFT_MS(5));
        CHECK_EQ(hand_to_shell("exec sleep 1000", &listener, 1), -ETIMEDOUT);
    }
    CHECK_EQ(count_sockets(), before);
    CHECK(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
    struct link link = {connect_to(listener)};
    CHECK_OK(weft_accept(listener, &link.far));
    link_close(link);

    CHECK_OK(weft_serve_until(listener, weft_op_sleep(0), echo_handler, NULL, 0));
    CHECK_EQ(hand_to_shell("echo >&4", &listener, 1), -EBADF);
    weft_listener_close(listener);
}

TASK_TEST(inherited, a_hand_over_names_the_new_main_process_to_the_manager) {
    int manager = play_manager();
    announce(getpid(), "0", "");
    weft_listener *listeners[] = {listen_on_loopback(), listen_on_loopback()};
    pid_t pid =
        hand_to_shell("[ -z \"$LISTEN_PID\" ] && [ -S /dev/fd/4 ] && echo >&5", listeners, 2);
    CHECK_GE(pid, 1);
    char expected[64];
    snprintf(expected, sizeof expected, "MAINPID=%d\nREADY=1", pid);
    check_hears(manager, expected);
    close(manager);
    for (int i = 0; i < 2; i++) weft_listener_close(listeners[i]);
}

static int succeed(void *directory) {
    char address[64];
    char variable[256];
    struct stat listener_status;
    struct stat unwanted_status;
    struct stat ready_status;
    snprintf(address, sizeof address, "unix:%s/socket", (char *)directory);
    weft_address where;
    CHECK_EQ(weft_resolve(address, &where, 1), 1);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK_OK(bind(fd, &where.any, where.size) || listen(fd, 1) || fstat(fd, &listener_status));
    int unwanted = socket(AF_UNIX, SOCK_STREAM, 0);
    int ready[2];
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ready));
    CHECK_OK(fstat(unwanted, &unwanted_status) || fstat(ready[1], &ready_status));
    int copy = dup(fd);
    snprintf(variable, sizeof variable, "%d %lu f %s\n%d %lu f %s\n%d %lu l :1\n%d %lu r \n", fd,
             listener_status.st_ino, address, copy, listener_status.st_ino, address, unwanted,
             unwanted_status.st_ino, ready[1], ready_status.st_ino);
    CHECK_OK(setenv("WEFT_LISTENERS", variable, 1));

    weft_listener *listeners[2];
    for (int i = 0; i < 2; i++) CHECK_OK(weft_listen(&listeners[i], address));
    CHECK_OK(weft_listener_close(listeners[0]));
    CHECK_OK(access(where.local.sun_path, F_OK));
    CHECK_OK(weft_notify_ready());
    CHECK_EQ(recv(ready[0], (char[1]){0}, 1, MSG_DONTWAIT), 1);
    CHECK_EQ(fcntl(unwanted, F_GETFD), -1);
    return weft_listener_close(listeners[1]);
}

Test(inherited, a_successor_owns_the_file_and_closes_the_rest_once_it_is_ready) {
    char directory[] = "/tmp/weft-test-XXXXXX";
    CHECK(mkdtemp(directory));
    CHECK_OK(succeed(directory));
    CHECK_OK(rmdir(directory));
}

struct slow_start {
    weft_listener *listener;
    char script[160];
};

static int hand_over_slowly(void *arg) {
    struct slow_start *start = arg;
    return hand_to_shell(start->script, &start->listener, 1);
}

TASK_TEST(inherited, a_close_during_a_hand_over_leaves_the_file_only_if_that_succeeds) {
    CHECK_OK(unsetenv("NOTIFY_SOCKET"));
    for (int succeeds = 0; succeeds < 2; succeeds++) {
        char directory[] = "/tmp/weft-test-XXXXXX";
        char address[64];
        char gate[64];
        CHECK(mkdtemp(directory));
        snprintf(address, sizeof address, "unix:%s/socket", directory);
        snprintf(gate, sizeof gate, "%s/gate", directory);
        const char *path = address + strlen("unix:");
        struct slow_start start;
        snprintf(start.script, sizeof start.script, "read x <%s && echo >&4", gate);
        CHECK_OK(mkfifo(gate, 0600));
        CHECK_OK(weft_listen(&start.listener, address));
        weft_task *task = weft_spawn(hand_over_slowly, &start);
        int fd;
        while ((fd = open(gate, O_WRONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
            CHECK_OK(weft_sleep(WEFT_US(100)));

        CHECK_OK(weft_listener_close(start.listener));
        CHECK_OK(access(path, F_OK));
        if (succeeds) CHECK_EQ(write(fd, "\n", 1), 1);
        close(fd);
        CHECK_EQ(weft_join(task) > 0, succeeds);
        CHECK_EQ(unlink(path) == 0, succeeds);
        CHECK_OK(unlink(gate) || rmdir(directory));
    }
}
