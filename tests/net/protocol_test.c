#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "support/run.h"

enum { PIECE = 10000, FLOOD = 400 * PIECE };

/* One connection. The test holds the `peer`. */
struct probe {
    weft_stream *peer;
    weft_task *task;
    weft_transport *transport;
    weft_event made;
    int made_result, end_result;
    char calls[64]; /* a letter for each callback but repeated ones of data */
    int lost;
    size_t produced, most_buffered;
    bool paused;
};

static void record(struct probe *probe, char call) {
    size_t count = strlen(probe->calls);
    if (call == 'd' && probe->calls[count - 1] == 'd') return;
    CHECK_LE(count, sizeof probe->calls - 2);
    probe->calls[count] = call;
}

static int on_made(weft_transport *transport, void *arg) {
    struct probe *probe = arg;
    record(probe, 'm');
    probe->transport = transport;
    weft_event_set(&probe->made);
    return probe->made_result;
}

static int echo(weft_transport *transport, const void *bytes, size_t size, void *arg) {
    struct probe *probe = arg;
    record(probe, 'd');
    int result = weft_transport_write(transport, bytes, size);
    size_t buffered = weft_transport_buffered(transport);
    if (buffered > probe->most_buffered) probe->most_buffered = buffered;
    return result;
}

static int on_end(weft_transport *transport, void *arg) {
    (void)transport;
    record(arg, 'e');
    return ((struct probe *)arg)->end_result;
}

static void on_lost(weft_transport *transport, int error, void *arg) {
    CHECK_EQ(weft_transport_write(transport, "x", 1), -EPIPE);
    record(arg, 'l');
    ((struct probe *)arg)->lost = error;
}

static const weft_protocol echoing = {
    .made = on_made, .data = echo, .end = on_end, .lost = on_lost};

static void start(struct probe *probe, const weft_protocol *protocol) {
    int fds[2];
    weft_stream *stream;
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    CHECK_OK(weft_stream_from_fd(&stream, fds[0]));
    CHECK_OK(weft_stream_from_fd(&probe->peer, fds[1]));
    probe->task = weft_protocol_spawn(stream, protocol, probe);
    CHECK_OK(weft_event_wait(&probe->made));
}

static void check_ends(struct probe *probe, int error, const char *calls) {
    CHECK_EQ(weft_join(probe->task), error);
    CHECK_EQ(probe->lost, error);
    CHECK_STR(probe->calls, calls);
    weft_close(probe->peer);
}

static void check_reads(weft_stream *stream, const char *expected) {
    char text[16] = "";
    CHECK_EQ(weft_read_exact(stream, text, *expected ? strlen(expected) : 1), strlen(expected));
    CHECK_STR(text, expected);
}

static void fill(char *piece, size_t offset) {
    memset(piece, (int)(offset / PIECE % 251), PIECE);
}

static int flood(void *stream) {
    char piece[PIECE];
    for (size_t at = 0; at < FLOOD; at += PIECE) {
        fill(piece, at);
        CHECK_EQ(weft_write(stream, piece, PIECE), PIECE);
    }
    return weft_shutdown(stream);
}

static void check_reads_flood(weft_stream *stream) {
    char piece[PIECE];
    char expected[PIECE];
    for (size_t at = 0; at < FLOOD; at += PIECE) {
        fill(expected, at);
        CHECK_EQ(weft_read_exact(stream, piece, PIECE), PIECE);
        CHECK(memcmp(piece, expected, PIECE) == 0);
    }
    check_reads(stream, "");
}

static void write_flood(weft_transport *transport) {
    char piece[PIECE];
    for (size_t at = 0; at < FLOOD; at += PIECE) {
        fill(piece, at);
        CHECK_OK(weft_transport_write(transport, piece, PIECE));
    }
}

TASK_TEST(protocol, an_echo_is_whole_and_its_buffer_bounded) {
    struct probe probe = {0};
    start(&probe, &echoing);
    weft_task *writer = weft_spawn(flood, probe.peer);
    check_reads_flood(probe.peer);
    CHECK_OK(weft_join(writer));
    check_ends(&probe, 0, "mdel");
    CHECK_LE(probe.most_buffered, (64 + 16) * 1024);
}

VIRTUAL_TEST(protocol, a_peer_that_does_not_read_is_not_read) {
    struct probe probe = {0};
    start(&probe, &echoing);
    weft_task *writer = weft_spawn(flood, probe.peer);
    CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    CHECK(!weft_task_done(writer));
    CHECK(probe.most_buffered > 64 * 1024 && probe.most_buffered <= (64 + 16) * 1024);
    check_reads_flood(probe.peer);
    CHECK_OK(weft_join(writer));
    check_ends(&probe, 0, "mdel");
}

static void produce(weft_transport *transport, void *arg) {
    struct probe *probe = arg;
    CHECK_LE(weft_transport_buffered(transport), 100);
    char piece[PIECE];
    for (probe->paused = false; !probe->paused && probe->produced < FLOOD;
         probe->produced += PIECE) {
        fill(piece, probe->produced);
        CHECK_OK(weft_transport_write(transport, piece, PIECE));
    }
    if (probe->produced == FLOOD) weft_transport_close(transport);
}

static void on_pause(weft_transport *transport, void *arg) {
    struct probe *probe = arg;
    CHECK(!probe->paused);
    probe->paused = true;
    probe->most_buffered = weft_transport_buffered(transport);
    CHECK(probe->most_buffered > 30000 && probe->most_buffered <= 30000 + PIECE);
}

static int begin_producing(weft_transport *transport, void *arg) {
    CHECK_EQ(weft_transport_set_marks(transport, 2, 1), -EINVAL);
    CHECK_OK(weft_transport_set_marks(transport, 100, 30000));
    produce(transport, arg);
    CHECK(((struct probe *)arg)->paused);
    return on_made(transport, arg);
}

TASK_TEST(protocol, a_producer_is_paused_and_resumed_at_the_marks) {
    static const weft_protocol producing = {.made = begin_producing,
                                            .lost = on_lost,
                                            .pause_writing = on_pause,
                                            .resume_writing = produce};
    struct probe probe = {0};
    start(&probe, &producing);
    check_reads_flood(probe.peer);
    check_ends(&probe, 0, "ml");
}

VIRTUAL_TEST(protocol, paused_reading_holds_data_and_the_end_back) {
    struct probe probe = {0};
    start(&probe, &echoing);
    weft_transport_pause_reading(probe.transport);
    CHECK_EQ(weft_write(probe.peer, "abc", 3), 3);
    CHECK_OK(weft_shutdown(probe.peer));
    CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    CHECK_STR(probe.calls, "m");
    weft_transport_resume_reading(probe.transport);
    check_reads(probe.peer, "abc");
    check_ends(&probe, 0, "mdel");
}

VIRTUAL_TEST(protocol, either_half_may_end_first) {
    struct probe probe = {.end_result = WEFT_KEEP_OPEN};
    start(&probe, &echoing);
    CHECK_OK(weft_shutdown(probe.peer));
    CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    CHECK_STR(probe.calls, "me");
    CHECK_OK(weft_transport_write(probe.transport, "late", 4));
    weft_transport_end(probe.transport);
    check_reads(probe.peer, "late");
    check_ends(&probe, 0, "mel");

    probe = (struct probe){.end_result = WEFT_KEEP_OPEN};
    start(&probe, &echoing);
    weft_transport_end(probe.transport);
    CHECK_EQ(weft_transport_write(probe.transport, "x", 1), -EPIPE);
    check_reads(probe.peer, "");
    CHECK_OK(weft_shutdown(probe.peer));
    check_ends(&probe, 0, "mel");
}

static void *write_from_a_thread(void *transport) {
    write_flood(transport);
    weft_transport_close(transport);
    return NULL;
}

TASK_TEST(protocol, another_thread_may_write_and_close) {
    struct probe probe = {0};
    start(&probe, &echoing);
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, write_from_a_thread, probe.transport));
    check_reads_flood(probe.peer);
    check_ends(&probe, 0, "ml");
    CHECK_OK(pthread_join(thread, NULL));
}

TASK_TEST(protocol, lost_gets_each_kind_of_failure_once) {
    struct probe probe = {.made_result = -EPERM};
    start(&probe, &echoing);
    check_ends(&probe, -EPERM, "ml");

    probe = (struct probe){0};
    start(&probe, &echoing);
    write_flood(probe.transport);
    weft_transport_abort(probe.transport);
    check_ends(&probe, -ECONNABORTED, "ml");

    probe = (struct probe){0};
    start(&probe, &echoing);
    weft_cancel(probe.task);
    check_ends(&probe, -ECANCELED, "ml");

    probe = (struct probe){0};
    start(&probe, &echoing);
    weft_transport_pause_reading(probe.transport);
    CHECK_OK(shutdown(weft_stream_fd(probe.peer), SHUT_RD));
    CHECK_OK(weft_transport_write(probe.transport, "x", 1));
    check_ends(&probe, -EPIPE, "ml");
}

VIRTUAL_TEST(protocol, the_timeout_counts_from_the_last_byte) {
    struct probe probe = {0};
    start(&probe, &echoing);
    int64_t began = weft_now();
    weft_transport_set_timeout(probe.transport, WEFT_SECONDS(10));
    CHECK_OK(weft_sleep(WEFT_SECONDS(9)));
    CHECK_EQ(weft_write(probe.peer, "a", 1), 1);
    check_ends(&probe, -ETIMEDOUT, "mdl");
    CHECK_EQ(weft_now() - began, WEFT_SECONDS(19));
}

VIRTUAL_TEST(protocol, a_close_gives_up_on_a_peer_that_never_reads) {
    struct probe probe = {0};
    start(&probe, &echoing);
    CHECK_OK(weft_sleep(WEFT_SECONDS(100)));
    int64_t began = weft_now();
    write_flood(probe.transport);
    weft_transport_close(probe.transport);
    check_ends(&probe, -ETIMEDOUT, "ml");
    CHECK_EQ(weft_now() - began, WEFT_SECONDS(30));
}

VIRTUAL_TEST(protocol, idle_connections_hold_no_stack) {
    enum { COUNT = 200 };
    struct probe *probes = calloc(COUNT, sizeof *probes);
    for (int i = 0; i < COUNT; i++) start(&probes[i], &echoing);
    weft_metrics metrics;
    weft_metrics_get(weft_runtime_current(), &metrics);
    CHECK(metrics.tasks_alive > COUNT && metrics.stacks < COUNT / 4);
    for (int i = 0; i < COUNT; i++) {
        CHECK_OK(weft_shutdown(probes[i].peer));
        check_ends(&probes[i], 0, "mel");
    }
    free(probes);
}

static int take_probe(weft_transport *transport, void *probes) {
    struct probe *probe = *(struct probe **)probes;
    weft_transport_set_arg(transport, probe);
    CHECK_GE(weft_stream_fd(weft_transport_stream(transport)), 0);
    return on_made(transport, probe);
}

static int handle(weft_stream *stream, void *probes) {
    static const weft_protocol served = {.made = take_probe, .data = echo, .lost = on_lost};
    CHECK_EQ(weft_protocol_run(stream, &(weft_protocol){.reserved_ = {stream}}, NULL), -EINVAL);
    return weft_protocol_run(stream, &served, probes);
}

struct service {
    struct probe *probe;
    weft_listener *listener;
};

static int serve(void *arg) {
    struct service *service = arg;
    return weft_serve(service->listener, handle, &service->probe, WEFT_FOREVER);
}

TASK_TEST(protocol, a_handler_can_be_a_protocol) {
    struct probe probe = {0};
    struct service service = {.probe = &probe};
    char address[WEFT_ADDRESS_SIZE];
    CHECK_OK(weft_listen(&service.listener, "127.0.0.1:0"));
    weft_listener_address(service.listener, address, sizeof address);
    probe.task = weft_spawn(serve, &service);
    CHECK_OK(weft_connect(&probe.peer, address));
    weft_task *writer = weft_spawn(flood, probe.peer);
    check_reads_flood(probe.peer);
    CHECK_OK(weft_join(writer));
    weft_cancel(probe.task);
    check_ends(&probe, 0, "mdl");
    weft_listener_close(service.listener);
}

static void wait_in_lost(weft_transport *transport, int error, void *arg) {
    CHECK_OK(weft_sleep(WEFT_SECONDS(100)));
    on_lost(transport, error, arg);
}

VIRTUAL_TEST(protocol, lost_can_wait_after_a_cancel_and_after_a_timeout) {
    static const weft_protocol patient = {.made = on_made, .lost = wait_in_lost};
    struct probe cancelled = {0};
    start(&cancelled, &patient);
    weft_cancel(cancelled.task);
    check_ends(&cancelled, -ECANCELED, "ml");

    struct probe idle = {0};
    start(&idle, &patient);
    weft_transport_set_timeout(idle.transport, WEFT_SECONDS(1));
    check_ends(&idle, -ETIMEDOUT, "ml");
}

VIRTUAL_TEST(protocol, writes_that_nothing_holds_back_cannot_fill_the_memory) {
    enum { MIB = 1 << 20 };
    struct probe probe = {0};
    start(&probe, &echoing);
    char *zeros = calloc(1, 64 * MIB + 1);
    CHECK_OK(weft_transport_write(probe.transport, zeros, 64 * MIB + 1));
    CHECK_EQ(weft_transport_write(probe.transport, zeros, 1), -ENOBUFS);
    check_ends(&probe, -ENOBUFS, "ml");
    free(zeros);
}
