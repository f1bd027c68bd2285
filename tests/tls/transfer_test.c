#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "support/emulator.h"
#include "support/rng.h"
#include "tls/fixture.h"

TestSuite(transfer, .init = enter_directory, .fini = leave_directory);

enum { TOTAL = 10 << 20, STREAMED = EMULATED ? TOTAL / 16 : TOTAL };
enum { PERIOD = 65521, LARGEST_PIECE = 50000 };

/* The bytes at `offset` of an endless text with lines of up to a few thousand bytes. */
static const char *text_at(size_t offset) {
    static char text[PERIOD + LARGEST_PIECE];
    struct rng rng = {1};
    for (size_t i = text[0] ? sizeof text : 0; i < sizeof text; i++)
        text[i] = (char)(i >= PERIOD                  ? text[i - PERIOD]
                         : rng_below(&rng, 1000) == 0 ? '\n'
                                                      : 'a' + (int)rng_below(&rng, 26));
    return text + offset % PERIOD;
}

static int send_text(void *stream) {
    struct rng rng = {2};
    for (size_t at = 0; at < STREAMED;) {
        WEFT_TIMEOUT(WEFT_US((int64_t)rng_below(&rng, 200)));
        size_t size = 1 + rng_below(&rng, rng_below(&rng, 2) ? 100 : LARGEST_PIECE);
        ssize_t count = weft_write_some(stream, text_at(at), WEFT__MIN(size, STREAMED - at));
        CHECK(count > 0 || count == -ETIMEDOUT);
        at += count > 0 ? (size_t)count : 0;
    }
    return weft_shutdown(stream);
}

static int receive_text(void *stream) {
    struct rng rng = {3};
    char bytes[LARGEST_PIECE];
    for (size_t at = 0; at < STREAMED;) {
        WEFT_TIMEOUT(WEFT_US((int64_t)rng_below(&rng, 200)));
        size_t size = 1 + rng_below(&rng, (unsigned)WEFT__MIN(LARGEST_PIECE, STREAMED - at));
        uint64_t way = rng_below(&rng, 3);
        ssize_t count = way == 0   ? weft_read(stream, bytes, size)
                        : way == 1 ? weft_read_exact(stream, bytes, size)
                                   : weft_read_line(stream, bytes, sizeof bytes);
        if (count == -ETIMEDOUT) continue;
        CHECK_GE(count, 1);
        CHECK(memcmp(bytes, text_at(at), (size_t)count) == 0);
        at += (size_t)count;
    }
    return (int)weft_read(stream, bytes, 1);
}

TASK_TEST(transfer, both_ways_at_once_under_tiny_timeouts) {
    text_at(0);
    struct link link = open_tls_link();
    weft_task *tasks[] = {
        weft_spawn(send_text, link.client.stream), weft_spawn(receive_text, link.server.stream),
        weft_spawn(send_text, link.server.stream), weft_spawn(receive_text, link.client.stream)};
    int results[4];
    CHECK_OK(weft_gather(tasks, 4, results, 0));
    CHECK(results[1] == 0 && results[3] == 0);
    close_link(&link);
}

/* As most servers do. */
static int send_tickets_at_once(SSL_CTX *context, void *unused) {
    (void)unused;
    return SSL_CTX_set_num_tickets(context, 2) ? 0 : -EINVAL;
}

TASK_TEST(transfer, a_client_that_only_writes_loses_nothing_by_closing) {
    text_at(0);
    struct link link = open_link();
    weft_tls *client = new_client((weft_tls_options){0});
    weft_tls *server = new_server((weft_tls_options){.configure = send_tickets_at_once});
    shake_hands(&link, client, server, "localhost");
    weft_tls_free(client);
    weft_tls_free(server);
    weft_task *receiver = weft_spawn(receive_text, link.server.stream);
    CHECK_OK(send_text(link.client.stream));
    CHECK_OK(weft_close(link.client.stream));
    CHECK_OK(weft_join(receiver));
    weft_close(link.server.stream);
}

TASK_TEST(transfer, an_end_without_the_alert_is_an_error) {
    for (size_t partial = 0; partial < 8; partial += 7) {
        struct link link = open_tls_link();
        char line[16];
        int fd = weft_stream_fd(link.client.stream);
        CHECK_EQ(weft_write(link.client.stream, "a\nb", 3), 3);
        CHECK_EQ(send(fd, "\x17\x03\x03\x00\x20xy", partial, 0), partial);
        CHECK_OK(shutdown(fd, SHUT_WR));
        CHECK_EQ(weft_read_line(link.server.stream, line, sizeof line), 2);
        CHECK_EQ(weft_read_line(link.server.stream, line, sizeof line), -ECONNRESET);
        CHECK_EQ(weft_read(link.server.stream, line, sizeof line), 1);
        CHECK_EQ(weft_read(link.server.stream, line, sizeof line), -ECONNRESET);
        CHECK_CONTAINS(weft_tls_failure(link.server.stream), "without TLS's closing alert");
        close_link(&link);
    }
}

TASK_TEST(transfer, a_write_cut_short_is_no_clean_end) {
    struct link link = open_tls_link();
    CHECK_OK(weft_stream_set_option(link.client.stream, SOL_SOCKET, SO_SNDBUF, 65536));
    char *bytes = calloc(1, TOTAL);
    {
        WEFT_TIMEOUT(WEFT_MS(20));
        CHECK_EQ(weft_write(link.client.stream, bytes, TOTAL), -ETIMEDOUT);
    }
    /* On a loaded machine the time may run out before the write begins. */
    bool was_cut = weft_write(link.client.stream, "", 0) == -EPIPE;
    weft_close(link.client.stream);
    ssize_t count;
    do count = weft_read(link.server.stream, bytes, TOTAL);
    while (count > 0);
    CHECK_EQ(count, was_cut ? -ECONNRESET : 0);
    free(bytes);
    weft_close(link.server.stream);
}

TASK_TEST(transfer, a_damaged_record_fails_only_its_own_stream) {
    struct link bad = open_tls_link();
    struct link good = open_tls_link();
    static const char record[5 + 32] = "\x17\x03\x03\x00\x20";
    CHECK_EQ(send(weft_stream_fd(bad.client.stream), record, sizeof record, 0), sizeof record);
    CHECK_EQ(weft_read(bad.server.stream, (char[1]){0}, 1), -EPROTO);
    CHECK_EQ(ERR_peek_error(), 0);
    CHECK_CONTAINS(weft_tls_failure(bad.server.stream), "bad record mac");
    CHECK(weft_write(bad.server.stream, "x", 1) < 0);

    /* Nor does an error that other code left on this thread. */
    ERR_raise(ERR_LIB_SSL, SSL_R_BAD_LENGTH);
    CHECK_EQ(weft_try_read(good.server.stream, (char[1]){0}, 1), -EAGAIN);
    check_talks(&good);
    CHECK_STR(weft_tls_failure(good.server.stream), "");
    close_link(&bad);
    close_link(&good);
}

TASK_TEST(transfer, bytes_inside_openssl_count_as_readable) {
    struct link link = open_tls_link();
    CHECK_EQ(weft_write(link.client.stream, text_at(0), 10000), 10000);
    for (size_t at = 0; at < 10000; at += 1000) {
        char bytes[1000];
        weft_op readable = weft_op_readable(link.server.stream);
        if (at) CHECK_OK(weft_select(&readable, 1));
        CHECK_EQ(weft_read_exact(link.server.stream, bytes, 1000), 1000);
        CHECK(memcmp(bytes, text_at(at), 1000) == 0);
    }
    close_link(&link);
}

static int echo(weft_transport *transport, const void *bytes, size_t size, void *unused) {
    (void)unused;
    return weft_transport_write(transport, bytes, size);
}

TASK_TEST(transfer, a_protocol_runs_over_tls) {
    static const weft_protocol echoing = {.data = echo};
    text_at(0);
    struct link link = open_tls_link();
    weft_task *server = weft_protocol_spawn(link.server.stream, &echoing, NULL);
    weft_task *sender = weft_spawn(send_text, link.client.stream);
    CHECK_OK(receive_text(link.client.stream));
    CHECK_OK(weft_join(sender));
    CHECK_OK(weft_join(server));
    weft_close(link.client.stream);
}

TASK_TEST(transfer, no_closing_alert_follows_a_failure) {
    struct link link = open_tls_link();
    CHECK_OK(shutdown(weft_stream_fd(link.client.stream), SHUT_WR));
    CHECK_EQ(weft_read(link.server.stream, (char[1]){0}, 1), -ECONNRESET);
    CHECK_OK(weft_shutdown(link.server.stream));
    CHECK_EQ(weft_read(link.client.stream, (char[1]){0}, 1), -ECONNRESET);
    close_link(&link);
}

TASK_TEST(transfer, a_peer_that_is_gone_gives_an_error_and_no_signal) {
    signal(SIGPIPE, SIG_DFL);
    struct link link = open_tls_link();
    CHECK_OK(weft_close(link.server.stream));
    ssize_t result;
    do result = weft_write(link.client.stream, "a", 1);
    while (result > 0);
    CHECK(result == -EPIPE || result == -ECONNRESET);
    weft_close(link.client.stream);
}
