/* The test process plays a service that systemd has started. */
#include <stdio.h>
#include <sys/un.h>

#include "support/child.h"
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

Test(inherited, the_service_manager_hears_of_readiness) {
    char name[64];
    char heard[16] = "";
    weft_address address;
    snprintf(name, sizeof name, "unix:@weft-manager-%d", getpid());
    CHECK_EQ(weft_resolve(name, &address, 1), 1);
    CHECK_OK(setenv("NOTIFY_SOCKET", name + strlen("unix:"), 1));
    int manager = socket(AF_UNIX, SOCK_DGRAM, 0);
    CHECK_OK(bind(manager, &address.any, address.size));
    CHECK_OK(weft_notify_ready());
    CHECK_GE(recv(manager, heard, sizeof heard - 1, MSG_DONTWAIT), 1);
    CHECK_STR(heard, "READY=1");
    close(manager);
    CHECK_EQ(weft_notify_ready(), -ECONNREFUSED);
}
