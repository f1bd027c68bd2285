/* Connected streams of each kind, and bytes that tell where they belong. */
#ifndef WEFT_TESTS_STREAMS_H
#define WEFT_TESTS_STREAMS_H

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/run.h"

enum link_kind { LINK_TCP, LINK_UNIX, LINK_LAYERED, LINK_PIPE, LINK_KINDS };

/* What is written to `near` is read from `far`, and but for a pipe the other way too. */
struct link {
    weft_stream *near, *far;
};

/* A layer in the manner of TLS: a greeting, then scrambled records with a length in front, then an
 * empty record for a clean end. */
struct framer {
    bool greeted;
    size_t have, given; /* of the record that is being read */
    unsigned char record[2 + 1000];
};

static inline int framer_open(void *state, weft_layer *layer) {
    struct framer *framer = state;
    if (!framer->greeted && weft_layer_write(layer, "!", 1) != 1) return -EIO;
    framer->greeted = true;
    char greeting;
    ssize_t count = weft_layer_read(layer, &greeting, 1);
    if (count < 0) return (int)count;
    return count && greeting == '!' ? 0 : -EPROTO;
}

static inline ssize_t framer_read(void *state, weft_layer *layer, void *buffer, size_t size) {
    struct framer *framer = state;
    unsigned char *record = framer->record;
    for (size_t whole;
         framer->have < (whole = framer->have < 2 ? 2 : 2U + record[0] * 256U + record[1]);) {
        ssize_t count = weft_layer_read(layer, record + framer->have, whole - framer->have);
        if (count <= 0) return count ? count : -EPROTO;
        framer->have += (size_t)count;
    }
    size_t count = 0;
    while (count < size && 2 + framer->given < framer->have)
        ((unsigned char *)buffer)[count++] = record[2 + framer->given++] ^ 0x55;
    if (2 + framer->given == framer->have) framer->have = framer->given = 0;
    return (ssize_t)count;
}

static inline ssize_t framer_write(void *state, weft_layer *layer, const void *data, size_t size) {
    unsigned char record[sizeof((struct framer *)state)->record];
    if (size > sizeof record - 2) size = sizeof record - 2;
    record[0] = (unsigned char)(size / 256);
    record[1] = (unsigned char)size;
    for (size_t i = 0; i < size; i++) record[2 + i] = ((const unsigned char *)data)[i] ^ 0x55;
    ssize_t result = weft_layer_write(layer, record, 2 + size);
    return result < 0 ? result : (ssize_t)size;
}

static inline int framer_shutdown(void *state, weft_layer *layer) {
    return (int)framer_write(state, layer, NULL, 0);
}

static inline const weft_layer_calls *framer_calls(void) {
    static const weft_layer_calls calls = {framer_open, framer_read, framer_write, framer_shutdown,
                                           free};
    return &calls;
}

static inline int push_framer(void *stream) {
    return weft_stream_push(stream, framer_calls(), calloc(1, sizeof(struct framer)));
}

static inline void add_framers(struct link link) {
    weft_task *other = weft_spawn(push_framer, link.far);
    CHECK_OK(push_framer(link.near));
    CHECK_OK(weft_join(other));
}

static inline weft_stream *stream_of(int fd) {
    weft_stream *stream;
    CHECK_OK(weft_stream_from_fd(&stream, fd));
    return stream;
}

static inline weft_listener *listen_on_loopback(void) {
    weft_listener *listener;
    CHECK_OK(weft_listen(&listener, "127.0.0.1:0"));
    return listener;
}

static inline weft_stream *connect_to(const weft_listener *listener) {
    char address[WEFT_ADDRESS_SIZE];
    weft_stream *stream;
    CHECK_GE(weft_listener_address(listener, address, sizeof address), 1);
    CHECK_OK(weft_connect(&stream, address));
    return stream;
}

static inline enum link_kind link_announce(enum link_kind kind) {
    static const char *const names[] = {"TCP", "Unix", "layered", "pipe"};
    check_context("a %s link", names[kind]);
    return kind;
}

static inline struct link link_open(enum link_kind kind) {
    struct link link;
    int fds[2];
    if (kind == LINK_UNIX || kind == LINK_PIPE) {
        CHECK_OK(kind == LINK_PIPE ? pipe(fds) : socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
        return (struct link){stream_of(fds[1]), stream_of(fds[0])};
    }
    weft_listener *listener = listen_on_loopback();
    link.near = connect_to(listener);
    CHECK_OK(weft_accept(listener, &link.far));
    weft_listener_close(listener);
    /* So that a megabyte is sure to fill it. */
    CHECK_OK(weft_stream_set_option(link.near, SOL_SOCKET, SO_SNDBUF, 128 * 1024));
    CHECK_OK(weft_stream_set_option(link.far, SOL_SOCKET, SO_RCVBUF, 128 * 1024));
    if (kind == LINK_LAYERED) add_framers(link);
    return link;
}

/* Waits for nothing, whatever is buffered. */
static inline void link_close(struct link link) {
    WEFT_TIMEOUT(0);
    weft_close(link.near);
    weft_close(link.far);
}

/* Like TASK_TEST, but the block runs for each kind of link, and gets `link` to use and close. */
#define LINK_TEST(suite, name) LINK_TEST_(suite, name, LINK_KINDS)
/* The same without the pipe, for what needs both directions. */
#define DUPLEX_TEST(suite, name) LINK_TEST_(suite, name, LINK_PIPE)
#define LINK_TEST_(suite, name, end)                                                               \
    static void suite##_##name##_on(struct link link, enum link_kind kind);                        \
    TASK_TEST(suite, name) {                                                                       \
        for (enum link_kind kind = LINK_TCP; kind < (end); kind++)                                 \
            suite##_##name##_on(link_open(link_announce(kind)), kind);                             \
    }                                                                                              \
    static void suite##_##name##_on(struct link link, __attribute__((unused)) enum link_kind kind)

static inline void say(weft_stream *stream, const char *text) {
    CHECK_EQ(weft_write(stream, text, strlen(text)), strlen(text));
}

static inline void hear(weft_stream *stream, const char *text) {
    char heard[256] = {0};
    CHECK_EQ(weft_read_exact(stream, heard, strlen(text)), strlen(text));
    CHECK_STR(heard, text);
}

static inline void hear_end(weft_stream *stream) {
    CHECK_EQ(weft_read(stream, (char[1]){0}, 1), 0);
}

/* A read that parks and times out, and so leaves a watch behind. */
static inline void hear_nothing(weft_stream *stream) {
    /* The deadline may pass before the read is tried. A select is sure to leave a watch. */
    CHECK_EQ(weft_select((weft_op[]){weft_op_readable(stream), weft_op_sleep(WEFT_US(1))}, 2), 1);
    WEFT_TIMEOUT(WEFT_US(300));
    CHECK_EQ(weft_read(stream, (char[1]){0}, 1), -ETIMEDOUT);
}

/* `size` bytes of lines that repeat nowhere. Free them. */
static inline char *pattern(size_t size) {
    char *bytes = malloc(size + sizeof(uint64_t));
    CHECK(bytes);
    for (uint64_t at = 0; at < size; at += sizeof at) {
        uint64_t word =
            ((at + 1) * 0x9e3779b97f4a7c15U & 0x1f1f1f1f1f1f1f1fU) | 0x4040404040404040U;
        memcpy(bytes + at, &word, sizeof word);
        if (at % 1000 == 992) bytes[at + word % sizeof word] = '\n';
    }
    return bytes;
}

static inline void hear_bytes(weft_stream *stream, const char *bytes, size_t size) {
    char buffer[32768];
    for (size_t at = 0; at < size;) {
        ssize_t count =
            weft_read(stream, buffer, size - at < sizeof buffer ? size - at : sizeof buffer);
        CHECK_GE(count, 1);
        CHECK_THAT(!memcmp(buffer, bytes + at, (size_t)count), "wrong bytes at %zu", at);
        at += (size_t)count;
    }
}

/* Writes zeros until the stream takes no more. Returns how many. */
static inline size_t fill_up(weft_stream *stream) {
    static const char zeros[65536];
    size_t total = 0;
    for (;;) {
        ssize_t count = weft_try_write(stream, zeros, sizeof zeros);
        if (count == -EAGAIN) return total;
        CHECK_GE(count, 1);
        total += (size_t)count;
    }
}

static inline void hear_zeros(weft_stream *stream, size_t size) {
    char *zeros = calloc(1, size + 1);
    hear_bytes(stream, zeros, size);
    free(zeros);
}

/* A task's body: writes a `struct delivery`, and returns 0 or the error. */
struct delivery {
    weft_stream *stream;
    const char *bytes;
    size_t size;
};

static inline int deliver(void *arg) {
    struct delivery *delivery = arg;
    ssize_t count = weft_write(delivery->stream, delivery->bytes, delivery->size);
    CHECK(count < 0 || (size_t)count == delivery->size);
    return count < 0 ? (int)count : 0;
}

/* A handler, and a task's body, that send back all that they read. */
static inline int echo_handler(weft_stream *stream, void *unused) {
    (void)unused;
    return weft_copy(stream, stream, SIZE_MAX, NULL);
}

static inline int echo_task(void *stream) {
    return echo_handler(stream, NULL);
}

#endif
