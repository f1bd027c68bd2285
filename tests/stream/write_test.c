#include <limits.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/compiler.h"
#include "support/streams.h"

enum { PLENTY = 1500 * 1000 /* more than any link holds */ };

enum { WRITERS = 6, MESSAGE = 150000 };

LINK_TEST(write, messages_never_interleave) {
    struct delivery deliveries[WRITERS];
    WEFT_GROUP(writers, 0);
    for (int i = 0; i < WRITERS; i++) {
        deliveries[i] = (struct delivery){link.near, memset(malloc(MESSAGE), i, MESSAGE), MESSAGE};
        CHECK_OK(weft_group_spawn(&writers, deliver, &deliveries[i]));
    }
    unsigned seen = 0;
    for (int i = 0; i < WRITERS; i++) {
        unsigned char who;
        CHECK_EQ(weft_read(link.far, &who, 1), 1);
        CHECK_LE(who, WRITERS - 1);
        hear_bytes(link.far, deliveries[who].bytes, MESSAGE - 1);
        seen |= 1U << who;
    }
    CHECK_EQ(seen, (1 << WRITERS) - 1);
    CHECK_OK(weft_group_join(&writers));
    for (int i = 0; i < WRITERS; i++) free((void *)deliveries[i].bytes);
    link_close(link);
}

LINK_TEST(write, one_that_is_cut_short_ends_the_writing_half) {
    struct delivery delivery = {link.near, pattern(PLENTY), PLENTY};
    weft_task *writer = weft_spawn(deliver, &delivery);
    hear_bytes(link.far, delivery.bytes, 1);
    weft_cancel(writer);
    CHECK_EQ(weft_join(writer), -ECANCELED);
    CHECK_EQ(weft_write(link.near, "x", 1), -EPIPE);
    CHECK_EQ(weft_write_buffered(link.near, "x", 1), -EPIPE);
    CHECK_EQ(weft_try_write(link.near, "x", 1), -EPIPE);
    weft_close(link.near);
    link.near = NULL;

    char buffer[8192];
    ssize_t count;
    for (size_t at = 1; (count = weft_read(link.far, buffer, sizeof buffer)) > 0;
         at += (size_t)count)
        CHECK(!memcmp(buffer, delivery.bytes + at, (size_t)count));
    CHECK_EQ(count, kind == LINK_TCP || kind == LINK_LAYERED ? -ECONNRESET : 0);
    free((void *)delivery.bytes);
    link_close(link);
}

static int wait_until_writable(void *stream) {
    weft_op op = weft_op_writable(stream);
    int index = weft_select(&op, 1);
    return index ? index : op.result;
}

TASK_TEST(write, one_that_sent_nothing_can_be_repeated) {
    for (int i = 0; i < 2; i++) {
        struct link link = link_open(i ? LINK_PIPE : LINK_UNIX);
        size_t size = fill_up(link.near);
        {
            WEFT_TIMEOUT(WEFT_US(300));
            CHECK_EQ(weft_write(link.near, "no", 2), -ETIMEDOUT);
        }
        {
            WEFT_TIMEOUT(WEFT_US(300));
            CHECK_EQ(wait_until_writable(link.near), -ETIMEDOUT);
        }
        weft_task *waiter = weft_spawn(wait_until_writable, link.near);
        CHECK_OK(weft_yield());
        hear_zeros(link.far, size);
        CHECK_OK(weft_join(waiter));
        CHECK_EQ(weft_try_write(link.near, "yes", 3), 3);
        hear(link.far, "yes");
        link_close(link);
    }
}

static int deliver_by_resuming(void *arg) {
    struct delivery *delivery = arg;
    for (size_t at = 0; at < delivery->size;) {
        WEFT_TIMEOUT(WEFT_US(20));
        ssize_t count =
            weft_write_some(delivery->stream, delivery->bytes + at, delivery->size - at);
        if (count == -ETIMEDOUT) continue;
        CHECK_GE(count, 1);
        at += (size_t)count;
    }
    return 0;
}

LINK_TEST(write, some_resumes_after_timeouts_and_needs_no_flush) {
    struct delivery delivery = {link.near, pattern(PLENTY), PLENTY};
    weft_task *writer = weft_spawn(deliver_by_resuming, &delivery);
    hear_bytes(link.far, delivery.bytes, PLENTY);
    CHECK_OK(weft_join(writer));
    free((void *)delivery.bytes);
    link_close(link);
}

static int deliver_in_parts(void *arg) {
    enum { PARTS = 3000 };
    struct delivery *delivery = arg;
    struct iovec *parts = calloc(PARTS, sizeof *parts);
    size_t at = 3;
    for (size_t i = 1; i < PARTS - 1; at += parts[i++].iov_len)
        parts[i] = (struct iovec){(char *)delivery->bytes + at, i % 100 == 7 ? 5000 : i % 9};
    parts[PARTS - 1] = (struct iovec){(char *)delivery->bytes + at, delivery->size - at};
    CHECK_EQ(weft_write_buffered(delivery->stream, delivery->bytes, 3), 3);
    CHECK_EQ(weft_writev(delivery->stream, parts, PARTS), delivery->size - 3);
    CHECK_EQ(weft_writev(delivery->stream, NULL, 0), 0);
    parts[0].iov_len = parts[1].iov_len = SSIZE_MAX;
    CHECK_EQ(weft_writev(delivery->stream, parts, 2), -EINVAL);
    free(parts);
    return weft_shutdown(delivery->stream);
}

LINK_TEST(write, thousands_of_parts_follow_the_buffer_in_order) {
    struct delivery delivery = {link.near, pattern(PLENTY / 2), PLENTY / 2};
    weft_task *writer = weft_spawn(deliver_in_parts, &delivery);
    hear_bytes(link.far, delivery.bytes, delivery.size);
    hear_end(link.far);
    CHECK_OK(weft_join(writer));
    free((void *)delivery.bytes);
    link_close(link);
}

static ssize_t follow_along(void *next, weft_layer *layer, const void *data, size_t size) {
    CHECK(data == *(const char **)next);
    *(const char **)next += size;
    return weft_layer_write(layer, ".", 1) == 1 ? (ssize_t)size : -EIO;
}

/* Nothing reads the memory, which would take seconds. */
static int write_over_4_gib(void *unused) {
    (void)unused;
    static const weft_layer_calls follower = {.read = framer_read, .write = follow_along};
    size_t size = ((size_t)4 << 30) + 12345;
    char *huge = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(huge != MAP_FAILED);
    weft_stream *sink = stream_of(open("/dev/null", O_WRONLY));
    CHECK_EQ(weft_write(sink, huge, size), size);
    const char *next = huge;
    CHECK_OK(weft_stream_push(sink, &follower, &next));
    CHECK_EQ(weft_write(sink, huge, size), size);
    CHECK(next == huge + size);
    munmap(huge, size);
    return weft_close(sink);
}

/* ThreadSanitizer would mark each byte as read. */
Test(write, over_4_gib_keeps_count_and_order, .disabled = WEFT__TSAN) {
    run_on(1, write_over_4_gib, NULL);
}

LINK_TEST(write, buffered_bytes_wait_for_a_reason_to_go) {
    CHECK_EQ(weft_write_buffered(link.near, "a", 1), 1);
    hear_nothing(link.far);
    CHECK_OK(weft_flush(link.near));
    hear(link.far, "a");
    CHECK_EQ(weft_write_buffered(link.near, "b", 1), 1);
    say(link.near, "c");
    hear(link.far, "bc");
    char *bytes = pattern(17000);
    for (size_t at = 0; at < 17000; at += 100)
        CHECK_EQ(weft_write_buffered(link.near, bytes + at, 100), 100);
    hear_bytes(link.far, bytes, 16384);
    CHECK_OK(weft_close(link.near));
    hear_bytes(link.far, bytes + 16384, 17000 - 16384);
    hear_end(link.far);
    free(bytes);
    CHECK_OK(weft_close(link.far));
}

static int hear_thanks(void *stream) {
    hear(stream, "thanks");
    return 0;
}

DUPLEX_TEST(write, a_buffer_that_meets_a_full_socket_goes_while_the_reader_waits) {
    size_t size = fill_up(link.near);
    CHECK_EQ(weft_write_buffered(link.near, "", 0), 0);
    weft_task *reader = weft_spawn(hear_thanks, link.near);
    CHECK_OK(weft_yield());
    hear_zeros(link.far, size);
    say(link.far, "thanks");
    CHECK_OK(weft_join(reader));
    if (kind != LINK_LAYERED) {
        size = fill_up(link.near);
        CHECK_EQ(weft_write_buffered(link.near, "please", 6), 6);
        reader = weft_spawn(hear_thanks, link.near);
        CHECK_OK(weft_yield());
        hear_zeros(link.far, size);
        hear(link.far, "please");
        say(link.far, "thanks");
        CHECK_OK(weft_join(reader));
    }
    link_close(link);
}

DUPLEX_TEST(write, shutdown_sends_the_buffer_and_leaves_the_other_half) {
    CHECK_EQ(weft_write_buffered(link.near, "last", 4), 4);
    {
        WEFT_TIMEOUT(0);
        CHECK_OK(weft_shutdown(link.near));
    }
    CHECK_OK(weft_shutdown(link.near));
    CHECK_OK(weft_flush(link.near));
    CHECK_EQ(weft_write(link.near, "x", 1), -EPIPE);
    hear(link.far, "last");
    hear_end(link.far);
    say(link.far, "reply");
    hear(link.near, "reply");
    CHECK_OK(weft_close(link.near));
    CHECK_OK(weft_close(link.far));
}

static int file_with(const char *bytes, size_t size) {
    int fd = memfd_create("test", MFD_CLOEXEC);
    CHECK_EQ(write(fd, bytes, size), size);
    return fd;
}

static int send_as_file(void *arg) {
    struct delivery *delivery = arg;
    weft_stream *stream = delivery->stream;
    int fd = file_with(delivery->bytes, delivery->size);
    CHECK_EQ(weft_sendfile(stream, fd, -1, 1), -EINVAL);
    CHECK_EQ(weft_sendfile(stream, -1, 0, 1), -EBADF);
    CHECK_EQ(weft_write_buffered(stream, delivery->bytes, 10), 10);
    CHECK_EQ(weft_sendfile(stream, fd, 10, 90), 90);
    CHECK_EQ(weft_sendfile(stream, fd, 100, SIZE_MAX), delivery->size - 100);
    CHECK_EQ(weft_sendfile(stream, fd, (int64_t)delivery->size, 1), 0);
    CHECK_EQ(lseek(fd, 0, SEEK_CUR), delivery->size);
    close(fd);
    return weft_shutdown(stream);
}

LINK_TEST(write, sendfile_sends_ranges_and_stops_at_the_end_of_the_file) {
    struct delivery delivery = {link.near, pattern(PLENTY), PLENTY};
    weft_task *writer = weft_spawn(send_as_file, &delivery);
    hear_bytes(link.far, delivery.bytes, PLENTY);
    hear_end(link.far);
    CHECK_OK(weft_join(writer));
    free((void *)delivery.bytes);
    link_close(link);
}

static ssize_t write_by_path(int path, weft_stream *stream, int file) {
    struct iovec parts[] = {{(char[]){'a'}, 1}, {(char[]){'b'}, 1}};
    ssize_t result;
    switch (path) {
    case 0:
        return weft_write(stream, "a", 1);
    case 1:
        return weft_writev(stream, parts, 2);
    case 2:
        /* A peer that lingers on a slow worker lets the buffers fill before it resets. */
        result = weft_try_write(stream, "a", 1);
        if (result != -EAGAIN) return result;
        weft_op writable = weft_op_writable(stream);
        return weft_select(&writable, 1);
    case 3:
        return weft_sendfile(stream, file, 0, 1);
    default:
        result = weft_write_buffered(stream, "a", 1);
        return result < 0 ? result : weft_flush(stream);
    }
}

TASK_TEST(write, a_peer_that_is_gone_gives_an_error_and_no_signal) {
    signal(SIGPIPE, SIG_DFL);
    int file = file_with("a", 1);
    for (int round = 0; round < 5 * LINK_KINDS; round++) {
        struct link link = link_open((enum link_kind)(round % LINK_KINDS));
        weft_close(link.far);
        ssize_t result;
        do result = write_by_path(round / LINK_KINDS, link.near, file);
        while (result >= 0);
        CHECK_THAT(result == -EPIPE || result == -ECONNRESET, "the error is %zd", result);
        CHECK_EQ(write_by_path(round / LINK_KINDS, link.near, file), result);
        weft_close(link.near);
    }
    close(file);
}

struct relay {
    weft_stream *to, *from;
    size_t limit, copied;
};

static int relay(void *arg) {
    struct relay *relay = arg;
    return weft_copy(relay->to, relay->from, relay->limit, &relay->copied);
}

LINK_TEST(copy, stops_at_its_limit_and_at_the_end) {
    struct link onward = link_open((kind + 1) % LINK_KINDS);
    struct delivery delivery = {link.near, pattern(PLENTY), PLENTY};
    struct relay job = {onward.near, link.far, PLENTY - 5};
    weft_task *tasks[] = {weft_spawn(deliver, &delivery), weft_spawn(relay, &job)};
    hear_bytes(onward.far, delivery.bytes, PLENTY - 5);
    CHECK_OK(weft_gather(tasks, 2, NULL, 0));
    CHECK_EQ(job.copied, PLENTY - 5);
    CHECK_OK(weft_shutdown(link.near));
    job.limit = SIZE_MAX;
    CHECK_OK(relay(&job));
    CHECK_EQ(job.copied, 5);
    hear_bytes(onward.far, delivery.bytes + PLENTY - 5, 5);
    free((void *)delivery.bytes);
    link_close(onward);
    link_close(link);
}

LINK_TEST(copy, what_a_cancel_left_unwritten_can_still_be_read) {
    struct link onward = link_open(LINK_UNIX);
    struct delivery delivery = {link.near, pattern(PLENTY), PLENTY};
    struct relay job = {onward.near, link.far, SIZE_MAX};
    weft_task *writer = weft_spawn(deliver, &delivery);
    {
        WEFT_TIMEOUT(WEFT_MS(3));
        CHECK_EQ(relay(&job), -ETIMEDOUT);
    }
    hear_bytes(onward.far, delivery.bytes, job.copied);
    hear_nothing(onward.far);
    hear_bytes(link.far, delivery.bytes + job.copied, PLENTY - job.copied);
    CHECK_OK(weft_join(writer));
    free((void *)delivery.bytes);
    link_close(onward);
    link_close(link);
}

VIRTUAL_TEST(copy, closing_either_stream_ends_it_wherever_it_waits) {
    for (int round = 0; round < 4; round++) {
        struct link in = link_open(LINK_UNIX);
        struct link out = link_open(LINK_UNIX);
        if (round & 1) {
            fill_up(out.near);
            say(in.near, "stuck");
        }
        struct relay job = {out.near, in.far, SIZE_MAX};
        weft_task *task = weft_spawn(relay, &job);
        settle();
        weft_stream **victim = round & 2 ? &in.far : &out.near;
        CHECK_OK(weft_close(*victim));
        *victim = NULL;
        CHECK_EQ(weft_join(task), -EBADF);
        link_close(in);
        link_close(out);
    }
}

LINK_TEST(write, one_that_times_out_behind_another_sends_nothing) {
    struct delivery delivery = {link.near, pattern(PLENTY), PLENTY};
    weft_task *writer = weft_spawn(deliver, &delivery);
    hear_bytes(link.far, delivery.bytes, 1);
    {
        WEFT_TIMEOUT(WEFT_MS(1));
        CHECK_EQ(weft_write(link.near, "late", 4), -ETIMEDOUT);
    }
    hear_bytes(link.far, delivery.bytes + 1, PLENTY - 1);
    CHECK_OK(weft_join(writer));
    hear_nothing(link.far);
    free((void *)delivery.bytes);
    link_close(link);
}
