#include <linux/net_tstamp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "net/serving.h"
#include "support/census.h"
#include "support/emulator.h"

static int option_of(weft_stream *stream, int level, int name) {
    int value;
    CHECK_OK(weft_stream_get_option(stream, level, name, &value));
    return value;
}

TASK_TEST(listener, clients_come_with_safe_defaults_and_their_addresses) {
    weft_listener *listener;
    CHECK_OK(weft_listen(&listener, ":0"));
    char address[WEFT_ADDRESS_SIZE];
    char seen[WEFT_ADDRESS_SIZE];
    snprintf(address, sizeof address, "127.0.0.1:%d", weft_listener_port(listener));
    struct link link;
    CHECK_OK(weft_connect(&link.near, address));
    CHECK_OK(weft_accept(listener, &link.far));
    CHECK_EQ(option_of(link.far, IPPROTO_TCP, TCP_NODELAY), 1);
    CHECK_EQ(fcntl(weft_stream_fd(link.far), F_GETFD), FD_CLOEXEC);
    CHECK_EQ(fcntl(weft_listener_fd(listener), F_GETFD), FD_CLOEXEC);

    CHECK_EQ(weft_stream_local_address(link.far, seen, sizeof seen), strlen(address));
    CHECK_STR(seen, address);
    CHECK_GE(weft_stream_local_address(link.near, address, sizeof address), 1);
    CHECK_GE(weft_stream_peer_address(link.far, seen, sizeof seen), 1);
    CHECK_STR(seen, address);
    CHECK_EQ(weft_stream_peer_address(link.far, seen, 4), -ENOSPC);

    CHECK_OK(weft_stream_set_keepalive(link.far, WEFT_MS(9500)));
    CHECK_EQ(option_of(link.far, IPPROTO_TCP, TCP_KEEPIDLE), 10);
    CHECK_EQ(option_of(link.far, SOL_SOCKET, SO_KEEPALIVE), 1);
    CHECK_OK(weft_stream_set_keepalive(link.far, 0));
    CHECK_EQ(option_of(link.far, SOL_SOCKET, SO_KEEPALIVE), 0);
    CHECK_EQ(weft_stream_set_keepalive(link.far, WEFT_FOREVER), -EINVAL);
    link_close(link);
    CHECK_OK(weft_listener_close(listener));

    link = link_open(LINK_PIPE);
    CHECK_EQ(weft_stream_peer_address(link.far, seen, sizeof seen), -ENOTSOCK);
    link_close(link);
}

Test(listener, bad_input_gets_an_error) {
    weft_listener *listener;
    CHECK_EQ(weft_listen(&listener, "127.0.0.1"), -EINVAL);
    CHECK_EQ(weft_listen(&listener, "127.0.0.1:65536"), -EINVAL);
    CHECK_EQ(weft_listen(&listener, "unix:/nonexistent/directory/socket"), -ENOENT);
    CHECK_EQ(weft_listen_with(&listener, "127.0.0.1:0", &(weft_listen_options){.reserved_ = {1}}),
             -EINVAL);
    CHECK_EQ(weft_listener_from_fd(&listener, -1, NULL), -EBADF);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQ(weft_listener_from_fd(&listener, fd, NULL), -EINVAL);
    CHECK(!listener);
    CHECK_OK(close(fd));
    CHECK_OK(weft_listener_close(NULL));
}

Test(listener, a_port_is_shared_only_on_request) {
    weft_listen_options sharing = {.reuse_port = true};
    weft_listener *first;
    weft_listener *second;
    char address[WEFT_ADDRESS_SIZE];
    CHECK_OK(weft_listen_with(&first, "127.0.0.1:0", &sharing));
    CHECK_GE(weft_listener_address(first, address, sizeof address), 1);
    CHECK_EQ(weft_listen(&second, address), -EADDRINUSE);
    CHECK_OK(weft_listen_with(&second, address, &sharing));
    weft_listener_close(first);
    weft_listener_close(second);
}

static int accept_in_vain(void *listener) {
    weft_stream *stream;
    WEFT_TIMEOUT(WEFT_US(300));
    return weft_accept(listener, &stream);
}

TASK_TEST(listener, the_port_is_free_when_the_close_returns) {
    for (int i = 0; i < 10; i++) {
        weft_listener *listener = listen_on_loopback();
        int fd = weft_listener_fd(listener);
        struct sockaddr_in address;
        CHECK_OK(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
        CHECK_EQ(weft_join(weft_spawn(accept_in_vain, listener)), -ETIMEDOUT);
        int successor = socket(AF_INET, SOCK_STREAM, 0);
        CHECK_OK(weft_listener_close(listener));
        CHECK_OK(bind(successor, (struct sockaddr *)&address, sizeof address));
        close(successor);
    }
}

static int accept_one(void *listener) {
    weft_stream *stream;
    int error = weft_accept(listener, &stream);
    return error ? error : weft_close(stream);
}

VIRTUAL_TEST(listener, a_close_fails_pending_accepts) {
    weft_listener *listener = listen_on_loopback();
    weft_task *task = weft_spawn(accept_one, listener);
    settle();
    CHECK_OK(weft_listener_close(listener));
    CHECK_EQ(weft_join(task), -EBADF);
}

TASK_TEST(listener, an_inherited_socket_goes_on_listening_for_its_other_holders) {
    weft_listener *original = listen_on_loopback();
    int fd = dup(weft_listener_fd(original));
    CHECK_OK(fcntl(fd, F_SETFL, 0));
    weft_listener *heir;
    CHECK_OK(weft_listener_from_fd(&heir, fd, NULL));
    CHECK_EQ(accept_in_vain(heir), -ETIMEDOUT);
    weft_close(connect_to(heir));
    CHECK_OK(accept_one(heir));
    CHECK_OK(weft_listener_close(heir));
    weft_close(connect_to(original));
    CHECK_OK(accept_one(original));
    weft_listener_close(original);
}

TASK_TEST(listener, a_socket_file_is_replaced_only_if_it_is_stale) {
    struct socket_home home = make_socket_home();
    const char *address = home.address;
    const char *path = address + strlen("unix:");
    weft_listener *listener;
    weft_listener *rival;

    CHECK_OK(close(creat(path, 0600)));
    CHECK_EQ(weft_listen(&listener, address), -EADDRINUSE);
    CHECK_OK(unlink(path));

    struct sockaddr_un stale = {AF_UNIX};
    snprintf(stale.sun_path, sizeof stale.sun_path, "%s", path);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK_OK(bind(fd, (struct sockaddr *)&stale, sizeof stale));
    close(fd);
    CHECK_OK(weft_listen(&listener, address));
    CHECK_EQ(weft_listener_port(listener), -EAFNOSUPPORT);
    CHECK_EQ(weft_listen(&rival, address), -EADDRINUSE);
    CHECK_EQ(accept_in_vain(listener), -ETIMEDOUT);

    CHECK_OK(unlink(path));
    CHECK_OK(weft_listen(&rival, address));
    CHECK_OK(weft_listener_close(listener));
    weft_close(connect_to(rival));
    CHECK_OK(accept_one(rival));
    CHECK_OK(weft_listener_close(rival));
    CHECK_OK(rmdir(home.directory));
}

enum { ATTEMPTS = 5000, CLIENTS = 250 };

static int call_and_wait(void *listener) {
    for (int i = 0; i < CLIENTS; i++) {
        weft_stream *stream = connect_to(listener);
        hear(stream, "served");
        weft_close(stream);
    }
    return 0;
}

static int accept_under_tiny_timeouts(void *unused) {
    (void)unused;
    weft_listener *listener = listen_on_loopback();
    weft_task *clients = weft_spawn(call_and_wait, listener);
    for (int served = 0, attempt = 0; served < CLIENTS || attempt < ATTEMPTS; attempt++) {
        weft_stream *stream = NULL;
        weft_op ops[] = {weft_op_accept(listener, &stream), weft_op_sleep(WEFT_US(attempt % 7))};
        int result;
        {
            WEFT_TIMEOUT(WEFT_US(attempt % 11));
            result = attempt % 2 ? weft_accept(listener, &stream) : weft_select(ops, 2);
        }
        CHECK_EQ(stream != NULL, result == 0);
        if (!stream) continue;
        say(stream, "served");
        weft_close(stream);
        served++;
    }
    CHECK_OK(weft_join(clients));
    return weft_listener_close(listener);
}

Test(listener, accepts_that_time_out_lose_no_client_and_no_descriptor) {
    int before = count_descriptors();
    run_on(1, accept_under_tiny_timeouts, NULL);
    run_on(4, accept_under_tiny_timeouts, NULL);
    CHECK_EQ(count_descriptors(), before);
}

TASK_TEST(listener, an_accept_never_blocks_whatever_another_holder_does_to_the_flags) {
    weft_listener *listeners[2] = {listen_on_loopback()};
    int other = dup(weft_listener_fd(listeners[0]));
    CHECK_OK(weft_listener_from_fd(&listeners[1], dup(other), NULL));
    for (int i = 0; i < 2; i++) {
        CHECK_OK(fcntl(other, F_SETFL, 0));
        CHECK_EQ(accept_in_vain(listeners[i]), -ETIMEDOUT);
        weft_close(connect_to(listeners[i]));
        CHECK_OK(accept_one(listeners[i]));
        CHECK_OK(fcntl(other, F_SETFL, 0));
        WEFT_TIMEOUT(WEFT_MS(1));
        CHECK_EQ(weft_serve(listeners[i], echo_handler, NULL, WEFT_FOREVER), -ETIMEDOUT);
    }
    for (int i = 0; i < 2; i++) weft_listener_close(listeners[i]);
    close(other);
}

TASK_TEST(listener, clients_of_a_multipath_listener_are_treated_as_tcp) {
    int fd = socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP);
    if (fd < 0) return; /* the host has it switched off */
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    CHECK_OK(bind(fd, (struct sockaddr *)&address, sizeof address) || listen(fd, 2));
    CHECK_OK(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    weft_listener *listener;
    CHECK_OK(weft_listener_from_fd(&listener, fd, NULL));
    for (int *protocol = (int[]){IPPROTO_TCP, IPPROTO_MPTCP, 0}; *protocol; protocol++) {
        check_context("protocol %d", *protocol);
        int client = socket(AF_INET, SOCK_STREAM, *protocol);
        CHECK_OK(connect(client, (struct sockaddr *)&address, sizeof address));
        struct link link = {stream_of(client)};
        CHECK_OK(weft_accept(listener, &link.far));
        CHECK_EQ(option_of(link.far, IPPROTO_TCP, TCP_NODELAY), 1);
        say(link.near, "hello");
        hear(link.far, "hello");
        weft_abort(link.far);
        weft_close(link.far);
        CHECK_EQ(weft_read(link.near, (char[1]){0}, 1), -ECONNRESET);
        weft_close(link.near);
    }
    weft_listener_close(listener);
}

TASK_TEST(listener, a_unix_socket_has_its_mode_and_knows_its_peer_and_can_be_left) {
    struct socket_home home = make_socket_home();
    const char *address = home.address;
    const char *path = address + strlen("unix:");
    weft_listener *listener;
    CHECK_EQ(weft_listen_with(&listener, address, &(weft_listen_options){.file_mode = 660}),
             -EINVAL);
    CHECK_OK(weft_listen_with(&listener, address, &(weft_listen_options){.file_mode = 0662}));
    struct stat status;
    CHECK_OK(stat(path, &status));
    CHECK_EQ(status.st_mode & ALLPERMS, 0662);

    weft_listener *successor;
    CHECK_OK(weft_listener_from_fd(&successor, dup(weft_listener_fd(listener)), NULL));
    weft_listener_leave_file(listener);
    CHECK_OK(weft_listener_close(listener));
    struct link link = {connect_to(successor)};
    CHECK_OK(weft_accept(successor, &link.far));
    weft_credentials peer;
    CHECK_OK(weft_stream_peer_credentials(link.far, &peer));
    CHECK(peer.pid == getpid() && peer.uid == geteuid() && peer.gid == getegid());
    link_close(link);
    CHECK_OK(weft_listener_close(successor));
    CHECK_OK(unlink(path) || rmdir(home.directory));

    link = link_open(LINK_TCP);
    CHECK_EQ(weft_stream_peer_credentials(link.far, &peer), -EAFNOSUPPORT);
    link_close(link);
}

/* A spin would keep the virtual clock from moving. */
VIRTUAL_TEST(listener, an_accept_or_a_read_that_polls_ready_in_vain_sleeps) {
    weft_listener *listener = listen_locally(0);
    CHECK_OK(shutdown(weft_listener_fd(listener), SHUT_RD));
    CHECK_EQ(poll(&(struct pollfd){weft_listener_fd(listener), POLLIN}, 1, 0), 1);
    CHECK_EQ(accept_in_vain(listener), -ETIMEDOUT);
    weft_listener_close(listener);

    if (EMULATED) return; /* qemu-user 7.2 has no SO_TIMESTAMPING. */
    /* A time stamp of each send goes to the socket's queue of errors, which nobody reads. */
    struct link link = link_open(LINK_TCP);
    CHECK_OK(
        weft_stream_set_option(link.near, SOL_SOCKET, SO_TIMESTAMPING, SOF_TIMESTAMPING_TX_SCHED));
    for (size_t size = 1; size <= 8192; size *= 8192) {
        static const char zeros[8192];
        say(link.near, "x");
        CHECK_EQ(weft_write(link.far, zeros, size), size);
        hear_zeros(link.near, size);
        hear_nothing(link.near);
    }
    link_close(link);
}
