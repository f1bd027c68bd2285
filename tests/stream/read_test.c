#include <stdatomic.h>
#include <sys/ioctl.h>

#include "support/emulator.h"
#include "support/rng.h"
#include "support/streams.h"

LINK_TEST(read, gives_bytes_and_then_the_end) {
    char buffer[8];
    hear_nothing(link.far);
    say(link.near, "abc");
    CHECK_OK(weft_close(link.near));
    CHECK_EQ(weft_read(link.far, buffer, 0), 0);
    CHECK_EQ(weft_read(link.far, buffer, 2), 2);
    CHECK_EQ(weft_read(link.far, buffer + 2, 6), 1);
    CHECK(!memcmp(buffer, "abc", 3));
    hear_end(link.far);
    hear_end(link.far);
    CHECK_OK(weft_close(link.far));
}

LINK_TEST(read, a_cancelled_task_takes_nothing) {
    say(link.near, "abc");
    {
        WEFT_TIMEOUT(0);
        char buffer[8];
        CHECK_EQ(weft_read(link.far, buffer, 1), -ETIMEDOUT);
        CHECK_EQ(weft_read_exact(link.far, buffer, 1), -ETIMEDOUT);
        CHECK_EQ(weft_read_line(link.far, buffer, 8), -ETIMEDOUT);
        CHECK_EQ(weft_write(link.near, "x", 1), -ETIMEDOUT);
        CHECK_EQ(weft_write_buffered(link.near, "x", 1), -ETIMEDOUT);
    }
    say(link.near, "d");
    hear(link.far, "abcd");
    link_close(link);
}

LINK_TEST(read, exact_keeps_a_part_that_the_end_cuts_off) {
    char buffer[8];
    say(link.near, "abcde");
    CHECK_OK(weft_shutdown(link.near));
    CHECK_EQ(weft_read_exact(link.far, buffer, 6), -ENODATA);
    hear(link.far, "abcde");
    CHECK_EQ(weft_read_exact(link.far, buffer, 6), 0);
    link_close(link);
}

static void hear_line(weft_stream *stream, size_t limit, const char *expected) {
    char *line = malloc(limit);
    CHECK_EQ(weft_read_line(stream, line, limit), strlen(expected));
    CHECK_STR(line, expected);
    free(line);
}

LINK_TEST(read, lines_under_at_and_over_the_limit) {
    char line[8];
    say(link.near, "12345\n123456\n1234567\n\ncrlf\r\n1234567");
    CHECK_OK(weft_shutdown(link.near));
    CHECK_EQ(weft_read_line(link.far, line, 0), -EMSGSIZE);
    hear_line(link.far, 8, "12345\n");
    hear_line(link.far, 8, "123456\n");
    CHECK_EQ(weft_read_line(link.far, line, 8), -EMSGSIZE);
    hear_line(link.far, 9, "1234567\n");
    hear_line(link.far, 8, "\n");
    hear_line(link.far, 8, "crlf\r\n");
    CHECK_EQ(weft_read_line(link.far, line, 7), -EMSGSIZE);
    hear_line(link.far, 8, "1234567");
    hear_line(link.far, 8, "");
    link_close(link);
}

LINK_TEST(read, an_endless_line_is_refused_and_not_stored) {
    enum { SIZE = 256 << 20 };
    struct delivery delivery = {link.near, calloc(1, SIZE), SIZE};
    weft_task *writer = weft_spawn(deliver, &delivery);
    char line[1000];
    for (int i = 0; i < 1000; i++) CHECK_EQ(weft_read_line(link.far, line, sizeof line), -EMSGSIZE);
    weft_cancel(writer);
    CHECK_EQ(weft_join(writer), -ECANCELED);
    weft_close(link.near);
    link.near = NULL;
    size_t total = 0;
    for (ssize_t count; (count = weft_read(link.far, line, sizeof line)) > 0;)
        total += (size_t)count;
    CHECK_LE(total, 2 << 20);
    free((void *)delivery.bytes);
    link_close(link);
}

static int select_one(weft_op op) {
    int index = weft_select(&op, 1);
    return index < 0 ? index : op.result;
}

LINK_TEST(read, until_finds_a_delimiter_that_comes_in_pieces) {
    char head[32];
    CHECK_EQ(weft_read_until(link.far, head, sizeof head, "", 0), -EINVAL);
    const char *text = "a\r\nb\r\n\r\n";
    for (const char *next = text; *next; next++) {
        CHECK_EQ(weft_try_read_until(link.far, head, sizeof head, "\r\n\r\n", 4), -EAGAIN);
        CHECK_EQ(weft_write(link.near, next, 1), 1);
        CHECK_OK(select_one(weft_op_readable(link.far)));
    }
    CHECK_EQ(weft_read_until(link.far, head, 7, "\r\n\r\n", 4), -EMSGSIZE);
    CHECK_EQ(weft_read_until(link.far, head, 8, "\r\n\r\n", 4), 8);
    CHECK(!memcmp(head, text, 8));

    /* What was searched for one delimiter is searched again for another. */
    say(link.near, "x;y");
    CHECK_OK(weft_shutdown(link.near));
    CHECK_EQ(weft_read_until(link.far, head, sizeof head, ",", 1), -ENODATA);
    CHECK_EQ(weft_read_until(link.far, head, sizeof head, ";", 1), 2);
    hear(link.far, "y");
    CHECK_EQ(weft_read_until(link.far, head, sizeof head, ";", 1), 0);
    link_close(link);
}

LINK_TEST(read, after_a_try_in_vain_readable_waits_for_new_bytes) {
    char line[16];
    CHECK_EQ(weft_try_read(link.far, line, sizeof line), -EAGAIN);
    say(link.near, "half");
    CHECK_OK(select_one(weft_op_readable(link.far)));
    CHECK_OK(select_one(weft_op_readable(link.far)));
    CHECK_EQ(weft_try_read_line(link.far, line, sizeof line), -EAGAIN);
    {
        WEFT_TIMEOUT(WEFT_US(500));
        CHECK_EQ(select_one(weft_op_readable(link.far)), -ETIMEDOUT);
    }
    say(link.near, "\n");
    CHECK_OK(select_one(weft_op_readable(link.far)));
    CHECK_EQ(weft_try_read_line(link.far, line, sizeof line), 5);
    CHECK_OK(weft_shutdown(link.near));
    CHECK_OK(select_one(weft_op_readable(link.far)));
    CHECK_EQ(weft_try_read(link.far, line, sizeof line), 0);
    link_close(link);
}

LINK_TEST(read, a_try_sees_what_came_after_a_short_read) {
    char buffer[16];
    /* Before any bytes, which a ring would take where poll cannot see them. */
    struct pollfd arrival = {weft_stream_fd(link.far), POLLIN};
    for (int i = 0; i < 3; i++) {
        say(link.near, "ab");
        CHECK_EQ(poll(&arrival, 1, -1), 1);
        CHECK_EQ(weft_try_read(link.far, buffer, sizeof buffer), 2);
    }
    link_close(link);
}

LINK_TEST(read, readable_is_not_starved_by_an_op_that_is_always_ready) {
    weft_event ready = {0};
    weft_event_set(&ready);
    say(link.near, "a");
    hear(link.far, "a");
    say(link.near, "b");
    weft_op ops[] = {weft_op_event(&ready), weft_op_readable(link.far)};
    while (weft_select(ops, 2) != 1) {
    }
    hear(link.far, "b");
    link_close(link);
}

/* The kernel ends a read of a Unix socket where descriptors were passed. */
TASK_TEST(read, a_short_read_of_a_unix_socket_may_leave_more) {
    struct link link = link_open(LINK_UNIX);
    hear_nothing(link.far);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(char[]){'a'}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &(int){STDERR_FILENO}, sizeof(int));
    CHECK_EQ(sendmsg(weft_stream_fd(link.near), &message, 0), 1);
    say(link.near, "b");
    hear(link.far, "ab");
    link_close(link);
}

static int say_and_close(void *stream) {
    say(stream, "bye");
    return weft_close(stream);
}

LINK_TEST(read, sees_an_end_that_comes_with_the_last_bytes) {
    weft_task *writer = weft_spawn(say_and_close, link.near);
    char buffer[8192];
    CHECK_EQ(weft_read(link.far, buffer, sizeof buffer), 3);
    hear_end(link.far);
    CHECK_OK(weft_join(writer));
    CHECK_OK(weft_close(link.far));
}

enum { TORRENT = 10 << 20, LARGEST_PIECE = 40000 };

static int deliver_in_pieces(void *arg) {
    struct delivery *delivery = arg;
    struct rng rng = {1};
    for (size_t at = 0, size; at < delivery->size; at += size) {
        size = 1 + rng_below(&rng, rng_below(&rng, 2) ? LARGEST_PIECE : 200);
        if (size > delivery->size - at) size = delivery->size - at;
        CHECK_EQ(weft_write(delivery->stream, delivery->bytes + at, size), size);
        if (!rng_below(&rng, 4)) CHECK_OK(weft_sleep(WEFT_US(rng_below(&rng, 40))));
    }
    return weft_shutdown(delivery->stream);
}

static ssize_t read_somehow(weft_stream *stream, char *buffer, size_t left, struct rng *rng) {
    size_t size = 1 + rng_below(rng, rng_below(rng, 2) ? LARGEST_PIECE : 100);
    WEFT_TIMEOUT(WEFT_US(rng_below(rng, 30)));
    switch (rng_below(rng, 4)) {
    case 0:
        return weft_read(stream, buffer, size);
    case 1:
        return weft_read_exact(stream, buffer, size < left ? size : left);
    case 2:
        return weft_read_line(stream, buffer, LARGEST_PIECE);
    default: {
        int error = select_one(weft_op_readable(stream));
        return error ? error : weft_try_read(stream, buffer, size);
    }
    }
}

static int read_under_tiny_timeouts(void *bytes) {
    for (enum link_kind kind = LINK_TCP; kind < LINK_KINDS; kind++) {
        struct link link = link_open(kind);
        struct delivery delivery = {link.near, bytes,
                                    kind == LINK_TCP && !EMULATED ? TORRENT : TORRENT / 8};
        weft_task *writer = weft_spawn(deliver_in_pieces, &delivery);
        struct rng rng = {kind};
        char buffer[LARGEST_PIECE];
        for (size_t at = 0; at < delivery.size;) {
            ssize_t count = read_somehow(link.far, buffer, delivery.size - at, &rng);
            if (count == -ETIMEDOUT) continue;
            CHECK_GE(count, 1);
            CHECK_THAT(!memcmp(buffer, delivery.bytes + at, (size_t)count), "wrong at %zu", at);
            at += (size_t)count;
        }
        hear_end(link.far);
        CHECK_OK(weft_join(writer));
        link_close(link);
    }
    return 0;
}

Test(read, tiny_timeouts_lose_nothing) {
    char *bytes = pattern(TORRENT);
    run_on_each(read_under_tiny_timeouts, bytes);
    free(bytes);
}

LINK_TEST(read, exact_takes_a_large_message_whole) {
    enum { SIZE = 1500 * 1000 };
    char *copy = malloc(SIZE);
    struct delivery delivery = {link.near, pattern(SIZE), SIZE};
    weft_task *writer = weft_spawn(deliver, &delivery);
    ssize_t count;
    do {
        WEFT_TIMEOUT(WEFT_US(500));
        count = weft_read_exact(link.far, copy, SIZE);
    } while (count == -ETIMEDOUT);
    CHECK_EQ(count, SIZE);
    CHECK(!memcmp(copy, delivery.bytes, SIZE));
    CHECK_OK(weft_join(writer));
    free(copy);
    free((void *)delivery.bytes);
    link_close(link);
}

enum { NUMBERS = 2000, READERS = 4 };

struct tally {
    weft_stream *stream;
    atomic_int seen[NUMBERS];
};

static int count_numbers(void *arg) {
    struct tally *tally = arg;
    uint32_t number;
    ssize_t count;
    while ((count = weft_read_exact(tally->stream, &number, sizeof number)) > 0) {
        CHECK_LE(number, NUMBERS - 1);
        tally->seen[number]++;
    }
    return (int)count;
}

LINK_TEST(read, several_readers_get_each_message_once) {
    struct tally tally = {link.far};
    uint32_t numbers[NUMBERS];
    for (uint32_t i = 0; i < NUMBERS; i++) numbers[i] = i;
    WEFT_GROUP(readers, 0);
    for (int i = 0; i < READERS; i++) CHECK_OK(weft_group_spawn(&readers, count_numbers, &tally));
    for (size_t at = 0; at < sizeof numbers; at += 50) {
        CHECK_EQ(weft_write(link.near, (char *)numbers + at, 50), 50);
        CHECK_OK(weft_yield());
    }
    CHECK_OK(weft_shutdown(link.near));
    CHECK_OK(weft_group_join(&readers));
    for (int i = 0; i < NUMBERS; i++) CHECK_EQ(tally.seen[i], 1);
    link_close(link);
}

static int answer_line(void *stream, int error) {
    if (error) return error;
    char line[64];
    ssize_t count;
    while ((count = weft_try_read_line(stream, line, sizeof line)) > 0)
        CHECK_EQ(weft_write_buffered(stream, line, (size_t)count), count);
    return count == -EAGAIN ? weft_then(weft_op_readable(stream), answer_line, stream) : (int)count;
}

static int answer_lines(void *stream) {
    return answer_line(stream, 0);
}

DUPLEX_TEST(read, a_task_without_a_stack_sends_its_buffer_before_it_parks) {
    weft_task *server = weft_spawn(answer_lines, link.far);
    for (int i = 0; i < 20; i++) {
        say(link.near, "one\ntw");
        hear(link.near, "one\n");
        say(link.near, "o\n");
        hear(link.near, "two\n");
    }
    CHECK_OK(weft_shutdown(link.near));
    CHECK_OK(weft_join(server));
    link_close(link);
}

static int read_zeros(void *stream) {
    char buffer[64];
    ssize_t count;
    while ((count = weft_read(stream, buffer, sizeof buffer)) > 0) {
    }
    return (int)count;
}

TASK_TEST(read, a_stream_that_is_always_ready_starves_nobody) {
    weft_stream *zeros = stream_of(open("/dev/zero", O_RDONLY));
    weft_task *reader = weft_spawn(read_zeros, zeros);
    CHECK_OK(weft_sleep(WEFT_MS(1)));
    weft_cancel(reader);
    CHECK_EQ(weft_join(reader), -ECANCELED);
    CHECK_OK(weft_close(zeros));
}

TASK_TEST(read, a_busy_stream_that_is_no_longer_read_holds_little) {
    struct link link = link_open(LINK_UNIX);
    weft_task *peer = weft_spawn(echo_task, link.near);
    for (int i = 0; i < 50; i++) {
        say(link.far, "again");
        hear(link.far, "again");
    }
    weft_cancel(peer);
    CHECK_EQ(weft_join(peer), -ECANCELED);
    hear_nothing(link.far);
    size_t total = 0;
    for (int i = 0; i < 5; i++) {
        total += fill_up(link.near);
        CHECK_OK(weft_sleep(WEFT_US(200)));
    }
    int unread;
    CHECK_OK(ioctl(weft_stream_fd(link.far), FIONREAD, &unread));
    CHECK_LE(total - (size_t)unread, 8 * 1024);
    hear_zeros(link.far, total);
    link_close(link);
}

/* Both have come before the reader looks, so one wake must tell of the two. */
TASK_TEST(read, sees_an_end_or_a_reset_right_behind_the_last_bytes) {
    for (int round = 0; round < 3 * 8; round++) {
        bool resets = round % 3 == 2;
        check_context("ending %d after %d messages", round % 3, round / 3);
        struct link link = link_open(round % 3 ? LINK_TCP : LINK_UNIX);
        for (int i = 0; i < round / 3; i++) {
            hear_nothing(link.far);
            say(link.near, "chat");
            hear(link.far, "chat");
        }
        say(link.near, "last");
        if (resets) weft_abort(link.near);
        CHECK_OK(weft_close(link.near));
        char buffer[8];
        ssize_t count;
        while ((count = weft_read(link.far, buffer, sizeof buffer)) > 0) {
        }
        CHECK_EQ(count, resets ? -ECONNRESET : 0);
        CHECK_OK(weft_close(link.far));
    }
}
