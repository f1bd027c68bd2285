/* A ticket that spans records, of which only the first has arrived. */
#include <openssl/ssl.h>
#include <string.h>
#include <sys/socket.h>

#include "tls/fixture.h"

TestSuite(split_ticket, .init = enter_directory, .fini = leave_directory);

/* A layer beneath the server's TLS, which can hold back what that writes. */
struct dam {
    bool is_closed;
    unsigned char held[8192];
    size_t size, first_record;
};

static ssize_t pass_read(void *state, weft_layer *layer, void *buffer, size_t size) {
    (void)state;
    return weft_layer_read(layer, buffer, size);
}

static ssize_t hold_write(void *state, weft_layer *layer, const void *data, size_t size) {
    struct dam *dam = state;
    if (!dam->is_closed) return weft_layer_write(layer, data, size);
    CHECK_LE(size, sizeof dam->held - dam->size);
    memcpy(dam->held + dam->size, data, size);
    dam->size += size;
    return (ssize_t)size;
}

static int pad_ticket(SSL *ssl, void *unused) {
    (void)unused;
    static const char padding[2000];
    return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), padding, sizeof padding);
}

static int split_tickets(SSL_CTX *context, void *unused) {
    (void)unused;
    SSL_CTX_set_max_send_fragment(context, 512);
    SSL_CTX_set_session_ticket_cb(context, pad_ticket, NULL, NULL);
    return 0;
}

static void let_through(const struct link *link, const struct dam *dam, size_t from, size_t to) {
    CHECK_EQ(send(weft_stream_fd(link->server.stream), dam->held + from, to - from, 0), to - from);
}

/* The server has written "hi", behind the rest of the ticket. */
static struct link open_with_half_a_ticket(struct dam *dam) {
    static const weft_layer_calls calls = {.read = pass_read, .write = hold_write};
    struct link link = open_link();
    CHECK_OK(weft_stream_push(link.server.stream, &calls, dam));
    weft_tls *client = new_client((weft_tls_options){0});
    weft_tls *server = new_server((weft_tls_options){.configure = split_tickets});
    shake_hands(&link, client, server, "localhost");
    weft_tls_free(client);
    weft_tls_free(server);

    dam->is_closed = true;
    CHECK_EQ(weft_write(link.server.stream, "hi", 2), 2);
    dam->is_closed = false;
    dam->first_record = SSL3_RT_HEADER_LENGTH + dam->held[3] * 256U + dam->held[4];
    let_through(&link, dam, 0, dam->first_record);
    while (!SSL_in_init(weft_tls_stream_openssl(link.client.stream))) {
        CHECK_OK(weft_yield());
        CHECK_EQ(weft_try_read(link.client.stream, (char[1]){0}, 1), -EAGAIN);
    }
    return link;
}

TASK_TEST(split_ticket, holds_up_no_write) {
    struct dam dam = {0};
    struct link link = open_with_half_a_ticket(&dam);
    static char text[20000], copy[sizeof text];
    for (int round = 0; round < 2; round++) {
        memset(text, 'a' + round, sizeof text);
        CHECK_EQ(weft_write(link.client.stream, text, sizeof text), sizeof text);
        CHECK_EQ(weft_read_exact(link.server.stream, copy, sizeof copy), sizeof copy);
        CHECK(memcmp(text, copy, sizeof text) == 0);
    }
    let_through(&link, &dam, dam.first_record, dam.size);
    CHECK_EQ(weft_read_exact(link.client.stream, copy, 2), 2);
    CHECK(memcmp(copy, "hi", 2) == 0);
    check_talks(&link);
    close_link(&link);
}

TASK_TEST(split_ticket, fails_a_shutdown_that_cannot_send_its_alert) {
    struct dam dam = {0};
    struct link link = open_with_half_a_ticket(&dam);
    CHECK_EQ(weft_shutdown(link.client.stream), -EPROTO);
    close_link(&link);
}
