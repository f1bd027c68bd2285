/* No request is lost when a server stops. */

#include <netinet/tcp.h>

#include "net/listener.h"
#include "net/serving.h"
#include "stream/stream.h"
#include "support/emulator.h"
#include "support/logs.h"

/* Answers each byte with "k" to keep the connection, or with "c" as the last word. */
static int answer(weft_stream *client) {
    char request;
    ssize_t size = weft_read(client, &request, 1);
    if (size <= 0) return size ? (int)size : -ECONNRESET;
    bool is_last = weft_is_draining(client);
    say(client, is_last ? "c" : "k");
    return is_last ? -ESHUTDOWN : 0;
}

static int with_a_stack(weft_stream *client, void *unused) {
    (void)unused;
    int error = 0;
    while (!error) {
        error = weft_wait_request(client);
        if (!error) error = answer(client);
    }
    return error;
}

static int on_request(void *client, int error) {
    if (!error) error = answer(client);
    return error ? error : weft_then(weft_op_request(client), on_request, client);
}

static int without_a_stack(weft_stream *client, void *unused) {
    (void)unused;
    return weft_then(weft_op_request(client), on_request, client);
}

static int on_data(weft_transport *transport, const void *bytes, size_t size, void *unused) {
    (void)bytes, (void)size, (void)unused;
    bool is_last = weft_is_draining(weft_transport_stream(transport));
    CHECK_OK(weft_transport_write(transport, is_last ? "c" : "k", 1));
    if (is_last) weft_transport_close(transport);
    return 0;
}

static int on_dismiss(weft_transport *transport, void *unused) {
    (void)unused;
    weft_transport_close(transport);
    return 0;
}

static int as_a_protocol(weft_stream *client, void *unused) {
    static const weft_protocol protocol = {.data = on_data, .dismiss = on_dismiss};
    return weft_protocol_run(client, &protocol, unused);
}

static weft_handler *const styles[] = {with_a_stack, without_a_stack, as_a_protocol};
enum { STYLES = sizeof styles / sizeof *styles };

VIRTUAL_TEST(drain, requests_on_their_way_are_answered_and_the_silent_are_dismissed) {
    logs_capture();
    for (size_t style = 0; style < STYLES; style++) {
        check_context("style %zu", style);
        struct service service = {listen_locally(0), styles[style], WEFT_FOREVER};
        weft_task *server = weft_spawn(serve, &service);
        weft_stream *fresh = connect_to(service.listener);
        weft_stream *used = connect_to(service.listener);
        weft_stream *silent = connect_to(service.listener);
        say(used, "?");
        hear(used, "k");
        CHECK_OK(weft_sleep(WEFT_SECONDS(10)));
        CHECK(!weft_listener_is_draining(service.listener) && !weft_is_draining(used));

        int64_t began = weft_now();
        weft_cancel(server);
        CHECK_OK(weft_sleep(WEFT_MS(900)));
        CHECK(weft_listener_is_draining(service.listener));
        for (weft_stream **client = (weft_stream *[]){fresh, used, NULL}; *client; client++) {
            say(*client, "?");
            hear(*client, "c");
            hear_end(*client);
            weft_close(*client);
        }
        hear_end(silent);
        CHECK_EQ(weft_now() - began, WEFT_SECONDS(1));
        weft_close(silent);
        stop(server, &service);
    }
    CHECK_EQ(logs_errors(), 0);
}

static int echo_lines(weft_stream *client, void *unused) {
    (void)unused;
    for (;;) {
        int error = weft_wait_request(client);
        if (error) return error;
        char line[16];
        ssize_t size = weft_try_read_line(client, line, sizeof line);
        if (size == 0) return 0;
        if (size > 0) say(client, line);
    }
}

VIRTUAL_TEST(drain, a_client_that_talks_or_has_begun_a_request_is_not_dismissed) {
    struct service service = {listen_locally(0), echo_lines, WEFT_FOREVER};
    weft_task *server = weft_spawn(serve, &service);
    weft_stream *talker = connect_to(service.listener);
    weft_stream *slow = connect_to(service.listener);
    say(slow, "ha");
    settle();
    CHECK_OK(weft_listener_close(service.listener));
    for (int i = 0; i < 20; i++) {
        CHECK_OK(weft_sleep(WEFT_MS(990)));
        say(talker, "more\n");
        hear(talker, "more\n");
    }
    say(slow, "lf\n");
    hear(slow, "half\n");
    int64_t fell_silent = weft_now();
    hear_end(talker);
    hear_end(slow);
    CHECK_GE(weft_now() - fell_silent, WEFT_SECONDS(1));
    CHECK_LE(weft_now() - fell_silent, WEFT_SECONDS(2));
    CHECK_EQ(weft_join(server), -EBADF);
    link_close((struct link){talker, slow});
}

/* weft_connect could let the server run. */
static int ask_at_once(const weft_address *address) {
    int fd = socket(address->any.sa_family, SOCK_STREAM, 0);
    CHECK_OK(connect(fd, &address->any, address->size));
    CHECK_EQ(write(fd, "?", 1), 1);
    return fd;
}

static weft_address address_of(const weft_listener *listener) {
    char text[WEFT_ADDRESS_SIZE];
    weft_address address;
    CHECK_GE(weft_listener_address(listener, text, sizeof text), 1);
    CHECK_EQ(weft_resolve(text, &address, 1), 1);
    return address;
}

static int stop_with_a_backlog(void *unused) {
    (void)unused;
    enum { CLIENTS = 100 };
    for (int way = 0; way < 4; way++) {
        bool closes = way % 2;
        struct service service = {way < 2 ? listen_locally(0) : listen_on_loopback(), with_a_stack,
                                  WEFT_FOREVER};
        weft_address address = address_of(service.listener);
        weft_task *server = weft_spawn(serve, &service);
        CHECK_OK(weft_yield());
        int fds[CLIENTS];
        for (int i = 0; i < CLIENTS; i++) fds[i] = ask_at_once(&address);
        if (closes)
            CHECK_OK(weft_listener_close(service.listener));
        else
            stop(server, &service);
        for (int i = 0; i < CLIENTS; i++) {
            weft_stream *client = stream_of(fds[i]);
            CHECK_EQ(weft_read(client, (char[1]){0}, 1), 1);
            weft_close(client);
        }
        if (closes) CHECK_EQ(weft_join(server), -EBADF);
    }
    return 0;
}

Test(drain, clients_in_the_backlog_are_served) {
    run_on(1, stop_with_a_backlog, NULL);
}

struct load {
    char address[WEFT_ADDRESS_SIZE];
    atomic_int answers;
    atomic_bool is_over;
};

static int keep_asking(void *arg) {
    struct load *load = arg;
    while (!load->is_over) {
        weft_stream *server;
        CHECK_OK(weft_connect(&server, load->address));
        char reply = 'k';
        for (int i = 0; i < 3 && reply == 'k'; i++, load->answers++) {
            say(server, "?");
            CHECK_EQ(weft_read(server, &reply, 1), 1);
        }
        weft_close(server);
    }
    return 0;
}

TASK_TEST(drain, servers_replace_each_other_under_load_with_no_failed_request) {
    struct service services[2] = {{listen_on_loopback(), with_a_stack, WEFT_FOREVER}};
    struct load load = {0};
    CHECK_GE(weft_listener_address(services[0].listener, load.address, sizeof load.address), 1);
    weft_task *server = weft_spawn(serve, &services[0]);
    WEFT_GROUP(clients, 0);
    for (int i = 0; i < 10; i++) CHECK_OK(weft_group_spawn(&clients, keep_asking, &load));
    enum { RESTARTS = 12 };
    for (int i = 0; i < RESTARTS; i++) {
        struct service *old = &services[i % 2];
        struct service *new = &services[(i + 1) % 2];
        *new = (struct service){NULL, styles[i % STYLES], WEFT_FOREVER};
        CHECK_OK(weft_listener_from_fd(&new->listener, dup(weft_listener_fd(old->listener)), NULL));
        for (int goal = load.answers + 50; load.answers < goal;) CHECK_OK(weft_yield());
        weft_task *successor = weft_spawn(serve, new);
        weft_cancel(server);
        CHECK_OK(weft_join(server));
        CHECK_OK(weft_listener_close(old->listener));
        server = successor;
    }
    load.is_over = true;
    CHECK_OK(weft_group_join(&clients));
    stop(server, &services[RESTARTS % 2]);
}

static int serve_until_set(void *arg) {
    struct service *service = arg;
    return weft_serve_until(service->listener, weft_op_event(&service->stop), service->handler,
                            service, service->grace);
}

VIRTUAL_TEST(drain, serving_until_an_op_refuses_new_clients_while_it_drains) {
    for (int way = 0; way < 3; way++) {
        struct service service = {listen_locally(0), with_a_stack, WEFT_FOREVER};
        char address[WEFT_ADDRESS_SIZE];
        CHECK_GE(weft_listener_address(service.listener, address, sizeof address), 1);
        weft_task *server = weft_spawn(serve_until_set, &service);
        weft_stream *client = connect_to(service.listener);
        settle();
        if (way == 0) weft_event_set(&service.stop);
        if (way == 1) weft_cancel(server);
        if (way == 2) CHECK_OK(weft_listener_close(service.listener));
        settle();
        CHECK_EQ(weft_connect(&(weft_stream *){NULL}, address), -ECONNREFUSED);
        say(client, "?");
        hear(client, "c");
        weft_close(client);
        CHECK_EQ(weft_join(server), way == 2 ? -EBADF : 0);
        if (way == 2) continue;
        CHECK_EQ(serve(&service), -EBADF);
        CHECK_OK(weft_listener_close(service.listener));
    }
}

/* With a stop between its two steps, the close leaves time to see where new clients go. */
TASK_TEST(drain, a_closing_listener_that_shares_its_port_takes_no_new_client) {
    if (EMULATED) return; /* qemu-user 7.2 has no IP_MINTTL. */
    weft_listener *listener;
    CHECK_OK(
        weft_listen_with(&listener, "127.0.0.1:0", &(weft_listen_options){.reuse_port = true}));
    weft_address address = address_of(listener);
    int early = ask_at_once(&address);
    CHECK_EQ(poll(&(struct pollfd){listener->source.fd, POLLIN}, 1, -1), 1);
    weft__listener_begin_close(listener);
    int late = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    CHECK(connect(late, &address.any, address.size) != 0 && errno == EINPROGRESS);
    CHECK_EQ(poll(&(struct pollfd){late, POLLOUT}, 1, 2), 0);

    weft_stream *client;
    CHECK_OK(weft_accept(listener, &client));
    hear(client, "?");
    link_close((struct link){client, stream_of(early)});
    close(late);
    CHECK_OK(weft_listener_close(listener));
}

/* The listener holds a silent client's handshake open until its first bytes come. */
TASK_TEST(drain, a_handshake_that_ends_during_the_close_gives_a_working_connection) {
    weft_listener *listener;
    CHECK_OK(
        weft_listen_with(&listener, "127.0.0.1:0", &(weft_listen_options){.reuse_port = true}));
    CHECK_OK(
        setsockopt(listener->source.fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){60}, sizeof(int)));
    struct link link = {connect_to(listener)};
    weft__listener_begin_close(listener);
    say(link.near, "?");
    CHECK_EQ(poll(&(struct pollfd){listener->source.fd, POLLIN}, 1, -1), 1);
    CHECK_OK(weft_accept(listener, &link.far));
    hear(link.far, "?");
    say(link.near, "more");
    hear(link.far, "more");
    link_close(link);
    CHECK_OK(weft_listener_close(listener));
}

static int least_hops(int fd) {
    int hops;
    CHECK_OK(getsockopt(fd, IPPROTO_IP, IP_MINTTL, &hops, &(socklen_t){sizeof hops}));
    return hops;
}

/* With net.ipv4.tcp_migrate_req, the kernel hands such a connection over from a listener that has
 * closed. A limit that the listener has itself is the user's, and stays. */
TASK_TEST(drain, a_connection_that_another_listener_made_deaf_hears_again) {
    if (EMULATED) return; /* qemu-user 7.2 has no IP_MINTTL. */
    for (int own = 0; own <= UINT8_MAX; own += UINT8_MAX) {
        weft_listener *listener;
        CHECK_OK(
            weft_listen_with(&listener, "127.0.0.1:0", &(weft_listen_options){.reuse_port = true}));
        int fd = weft_listener_fd(listener);
        CHECK_OK(setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){60}, sizeof(int)));
        struct link link = {connect_to(listener)};
        CHECK_OK(setsockopt(fd, IPPROTO_IP, IP_MINTTL, &(int){UINT8_MAX}, sizeof(int)));
        say(link.near, "?");
        CHECK_EQ(poll(&(struct pollfd){fd, POLLIN}, 1, -1), 1);
        CHECK_OK(setsockopt(fd, IPPROTO_IP, IP_MINTTL, &own, sizeof own));
        CHECK_OK(weft_accept(listener, &link.far));
        CHECK_EQ(least_hops(link.far->source.fd), own);
        weft_abort(link.far);
        link_close(link);
        CHECK_OK(weft_listener_close(listener));
    }
}

static int answer_slowly(weft_stream *client, void *arg) {
    struct service *service = arg;
    CHECK_LE(++service->began - service->ended, 2);
    CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    int result = answer(client);
    service->ended++;
    return result;
}

VIRTUAL_TEST(drain, clients_past_the_cap_are_served_in_turn) {
    struct service service = {listen_locally(2), answer_slowly, WEFT_FOREVER};
    weft_task *server = weft_spawn(serve_until_set, &service);
    weft_stream *clients[12];
    for (int i = 0; i < 12; i++) {
        clients[i] = connect_to(service.listener);
        say(clients[i], "?");
    }
    settle();
    weft_event_set(&service.stop);
    for (int i = 0; i < 12; i++) {
        hear(clients[i], "c");
        weft_close(clients[i]);
    }
    CHECK_OK(weft_join(server));
    weft_listener_close(service.listener);
}

static int serve_until_other_drains(void *other) {
    weft_listener *listener = listen_on_loopback();
    int result = weft_serve_until(listener, weft_op_draining(other), with_a_stack, NULL, 0);
    weft_listener_close(listener);
    return result;
}

VIRTUAL_TEST(drain, one_server_can_follow_another) {
    weft_listener *other = listen_on_loopback();
    weft_task *follower = weft_spawn(serve_until_other_drains, other);
    settle();
    CHECK(!weft_task_done(follower));
    weft_listener_close(other);
    CHECK_OK(weft_join(follower));
}

static int wait_for_request(void *stream) {
    return weft_wait_request(stream);
}

VIRTUAL_TEST(drain, a_close_awaits_a_wait_for_a_request_that_was_woken) {
    struct link link = link_open(LINK_UNIX);
    weft_task *waiter = weft_spawn(wait_for_request, link.far);
    settle();
    CHECK_EQ(weft_write_buffered(link.far, "x", 1), 1); /* which wakes it, to send that */
    CHECK_OK(weft_close(link.far));
    CHECK_EQ(weft_join(waiter), -EBADF);
    weft_close(link.near);
}
