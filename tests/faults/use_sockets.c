#include <stdio.h>
#include <unistd.h>

#include "faults/programs.h"

enum { PART = SAMPLE_SIZE / 6, SMALL_BUFFER = 16 * 1024 };

struct end {
    weft_stream *stream;
    weft_tls *tls;
};

/* The whole sample, a part by each way to write. */
static int send_sample(void *arg) {
    const struct end *end = arg;
    weft_stream *stream = end->stream;
    if (end->tls) TRY(weft_tls_start(stream, end->tls, "localhost", NULL));
    size_t at = (size_t)TRY(weft_write(stream, sample, PART));
    for (; at < 2 * PART; at += 1000) TRY(weft_write_buffered(stream, sample + at, 1000));
    const struct iovec parts[] = {{sample + at, 10}, {sample + at + 10, PART - 10}};
    at += (size_t)TRY(weft_writev(stream, parts, 2));
    at += (size_t)TRY(weft_sendfile(stream, sample_fd, (int64_t)at, PART));
    CHECK_EQ(at, 4 * PART);
    while (at < SAMPLE_SIZE)
        at += (size_t)TRY(weft_write_some(stream, sample + at, SAMPLE_SIZE - at));
    return weft_shutdown(stream);
}

static ssize_t read_somehow(weft_stream *stream, char *buffer, size_t at, unsigned turn) {
    if (at >= 4 * PART) return weft_read(stream, buffer, 2 * PART);
    switch (turn % 4) {
    case 0:
        return weft_read(stream, buffer, 100);
    case 1:
        return weft_read_line(stream, buffer, 100);
    case 2:
        return weft_read_until(stream, buffer, 2 * PART, "00\n", 3);
    default:
        return weft_read_exact(stream, buffer, PART);
    }
}

/* Gives how many bytes came before a clean end. */
static int receive_sample(const struct end *end) {
    char buffer[2 * PART];
    if (end->tls) TRY(weft_tls_accept(end->stream, end->tls, NULL));
    size_t at = 0;
    for (unsigned turn = 0;; turn++) {
        size_t count = (size_t)TRY(read_somehow(end->stream, buffer, at, turn));
        if (!count) return (int)at;
        check_sample(buffer, at, count);
        at += count;
    }
}

static int transfer(const char *where, weft_tls *client_tls, weft_tls *server_tls) {
    char address[WEFT_ADDRESS_SIZE];
    OWNED(listener) listener = NULL;
    OWNED(stream) client = NULL;
    OWNED(stream) server = NULL;
    TRY(weft_listen(&listener, where));
    TRY(weft_listener_address(listener, address, sizeof address));
    TRY(weft_connect(&client, address));
    TRY(weft_accept(listener, &server));
    TRY(weft_stream_peer_address(server, address, sizeof address));
    TRY(weft_stream_set_option(client, SOL_SOCKET, SO_SNDBUF, SMALL_BUFFER));

    struct end sender = {client, client_tls};
    WEFT_GROUP(group, 0);
    TRY(weft_group_spawn(&group, send_sample, &sender));
    ssize_t count = TRY(receive_sample(&(struct end){server, server_tls}));
    TRY(weft_group_join(&group));
    CHECK_EQ(count, SAMPLE_SIZE);
    if (server_tls) CHECK_STR(weft_tls_alpn(server), "b");
    return 0;
}

int use_tcp(void *unused) {
    (void)unused;
    return transfer("127.0.0.1:0", NULL, NULL);
}

static int pass_a_descriptor(void) {
    OWNED(stream) one = NULL;
    OWNED(stream) other = NULL;
    TRY(weft_stream_pair(&one, &other));
    TRY(weft_stream_accept_fds(other));
    TRY(weft_write_fds(one, "ab", 2, (int[]){sample_fd, sample_fd}, 2));
    CHECK_EQ(TRY(weft_read_exact(other, (char[2]){0}, 2)), 2);
    close((int)TRY(weft_take_fd(other)));
    return 0;
}

int use_local_socket(void *unused) {
    (void)unused;
    TRY(pass_a_descriptor());
    return transfer("unix:socket", NULL, NULL);
}

static int make_settings(weft_tls **client, weft_tls **server) {
    const weft_tls_options clients = {.trusted = "root.pem", .alpn = "a, b"};
    const weft_tls_options servers = {.certificate = "server.pem", .alpn = "b"};
    TRY(weft_tls_new_client(client, &clients, NULL));
    return weft_tls_new_server(server, &servers, NULL);
}

int use_tls_settings(void *unused) {
    (void)unused;
    OWNED(tls) client = NULL;
    OWNED(tls) server = NULL;
    TRY(make_settings(&client, &server));
    TRY(weft_tls_add_certificate(server, "server.pem", NULL, NULL));
    return weft_tls_reload(server, &(weft_tls_options){"server.pem", .trusted = "root.pem"}, NULL);
}

/* Settings cost more than the transfer, so those of the first call serve all later ones. */
int use_tls(void *unused) {
    static weft_tls *client, *server;
    (void)unused;
    if (!server) CHECK_OK(make_settings(&client, &server));
    return transfer("127.0.0.1:0", client, server);
}

static int echo_data(weft_transport *transport, const void *bytes, size_t size, void *unused) {
    (void)unused;
    return weft_transport_write(transport, bytes, size);
}

/* The client's first byte chooses between a copy and a protocol. */
static int echo(weft_stream *stream, void *unused) {
    static const weft_protocol protocol = {.data = echo_data};
    char way = 0;
    TRY(weft_read(stream, &way, 1));
    if (way == 'p') return weft_protocol_run(stream, &protocol, unused);
    return weft_copy(stream, stream, SIZE_MAX, NULL);
}

static int serve(void *listener) {
    return weft_serve_until(listener, weft_op_sleep(WEFT_FOREVER), echo, NULL, 0);
}

static int ask_for_echo(const char *address, char way) {
    enum { SIZE = 5000 };
    char reply[SIZE];
    OWNED(stream) stream = NULL;
    weft_connect_options options = {.source = "127.0.0.1", .send_buffer = SMALL_BUFFER};
    TRY(weft_connect_with(&stream, address, way == 'c' ? &options : NULL));
    TRY(weft_stream_set_keepalive(stream, WEFT_SECONDS(60)));
    TRY(weft_write(stream, &way, 1));
    for (size_t size = 10; size <= SIZE; size += SIZE - 10) {
        TRY(weft_write_buffered(stream, sample, size));
        if (!TRY(weft_read_exact(stream, reply, size))) return -ECONNRESET;
        check_sample(reply, 0, size);
    }
    if (way == 'p') weft_abort(stream);
    return 0;
}

int use_server(void *unused) {
    (void)unused;
    char by_name[WEFT_ADDRESS_SIZE];
    char racing[WEFT_ADDRESS_SIZE];
    OWNED(listener) listener = NULL;
    TRY(weft_listen(&listener, "127.0.0.1:0"));
    int port = (int)TRY(weft_listener_port(listener));
    snprintf(by_name, sizeof by_name, "localhost:%d", port);
    snprintf(racing, sizeof racing, ":%d", port);
    WEFT_GROUP(group, 0);
    TRY(weft_group_spawn(&group, serve, listener));
    TRY(ask_for_echo(by_name, 'c'));
    return ask_for_echo(racing, 'p');
}

int use_hand_over(void *unused) {
    (void)unused;
    OWNED(listener) listener = NULL;
    TRY(weft_listen_with(&listener, "unix:socket", &(weft_listen_options){.file_mode = 0600}));
    /* A successor that ends unready takes every step but the last, and leaves no process. */
    pid_t result = weft_hand_over((const char *[]){"true", NULL}, &listener, 1);
    CHECK_LE(result, -1);
    return result == -ECHILD ? 0 : result;
}

static int answer(void *udp) {
    char bytes[2][SAMPLE_LINE];
    for (int left = 3; left > 0;) {
        weft_datagram datagrams[] = {{bytes[0], SAMPLE_LINE}, {bytes[1], SAMPLE_LINE}};
        ssize_t count = TRY(weft_udp_receive_many(udp, datagrams, 2));
        for (ssize_t sent = 0; sent < count;)
            sent += TRY(weft_udp_send_many(udp, datagrams + sent, (size_t)(count - sent)));
        left -= (int)count;
    }
    return 0;
}

int use_udp(void *unused) {
    (void)unused;
    char address[WEFT_ADDRESS_SIZE];
    OWNED(udp) server = NULL;
    OWNED(udp) client = NULL;
    TRY(weft_udp_bind(&server, "127.0.0.1:0"));
    TRY(weft_udp_address(server, address, sizeof address));
    TRY(weft_udp_connect(&client, address));
    WEFT_GROUP(group, 0);
    TRY(weft_group_spawn(&group, answer, server));
    for (size_t at = 0; at < 3 * SAMPLE_LINE; at += SAMPLE_LINE) {
        char reply[SAMPLE_LINE];
        TRY(weft_udp_send_to(client, sample + at, SAMPLE_LINE, NULL));
        CHECK_EQ(TRY(weft_udp_receive(client, &(weft_datagram){reply, sizeof reply})), SAMPLE_LINE);
        check_sample(reply, at, SAMPLE_LINE);
    }
    return weft_group_join(&group);
}
