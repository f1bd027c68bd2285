#include "stream/stream.h"
#include "support/census.h"
#include "support/streams.h"

/* A call may not begin after the close, and no public call tells that another has parked. */
static void await_waiters(weft_stream *stream, size_t count) {
    for (;;) {
        size_t seen = 0;
        weft__stream_lock(stream);
        struct weft__link *lists[] = {stream->source.waiters[WEFT__IN],
                                      stream->source.waiters[WEFT__OUT], stream->writers};
        for (size_t i = 0; i < WEFT__COUNT_OF(lists); i++)
            for (struct weft__link *at = lists[i]; at; at = weft__list_next(lists[i], at)) seen++;
        weft__stream_unlock(stream);
        if (seen >= count) return;
        CHECK_OK(weft_yield());
    }
}

static int read_a_byte(void *stream) {
    return (int)weft_read(stream, (char[1]){0}, 1);
}

static int read_a_line(void *stream) {
    return (int)weft_read_line(stream, (char[64]){0}, 64);
}

static int pass_on(void *unused, int result) {
    (void)unused;
    return result;
}

static int await_without_stack(void *stream) {
    return weft_then(weft_op_readable(stream), pass_on, NULL);
}

static int select_readable(void *stream) {
    weft_op ops[] = {weft_op_readable(stream), weft_op_sleep(WEFT_SECONDS(1000))};
    CHECK_EQ(weft_select(ops, 2), 0);
    return ops[0].result;
}

static weft_fn *const readers[] = {read_a_byte, read_a_line, await_without_stack, select_readable};
enum { READERS = WEFT__COUNT_OF(readers) };

LINK_TEST(close, fails_the_waits_to_read_and_the_peer_sees_it) {
    weft_task *tasks[READERS];
    for (int i = 0; i < READERS; i++) tasks[i] = weft_spawn(readers[i], link.far);
    await_waiters(link.far, READERS);
    CHECK_OK(weft_close(link.far));
    struct pollfd peer = {weft_stream_fd(link.near), POLLRDHUP};
    CHECK_EQ(poll(&peer, 1, -1), 1);
    for (int i = 0; i < READERS; i++) CHECK_EQ(weft_join(tasks[i]), -EBADF);
    if (kind != LINK_PIPE) hear_end(link.near);
    weft_close(link.near);
}

enum { PLENTY = 4 << 20 };

LINK_TEST(close, fails_a_write_and_those_behind_it) {
    struct delivery delivery = {link.near, calloc(1, PLENTY), PLENTY};
    weft_task *tasks[] = {weft_spawn(deliver, &delivery), weft_spawn(deliver, &delivery)};
    await_waiters(link.near, 2);
    weft_close(link.near);
    CHECK_EQ(weft_join(tasks[0]), -EBADF);
    CHECK_EQ(weft_join(tasks[1]), -EBADF);
    char buffer[16384];
    ssize_t count;
    while ((count = weft_read(link.far, buffer, sizeof buffer)) > 0) {
    }
    CHECK_EQ(count, kind == LINK_TCP || kind == LINK_LAYERED ? -ECONNRESET : 0);
    free((void *)delivery.bytes);
    weft_close(link.far);
}

/* The waiter is woken, or about to try again, when the close comes. */
TASK_TEST(close, races_with_arriving_bytes) {
    for (int round = 0; round < 200; round++) {
        struct link link = link_open(round % 3 ? LINK_UNIX : LINK_PIPE);
        weft_task *task = weft_spawn(readers[round % READERS], link.far);
        await_waiters(link.far, 1);
        say(link.near, "x");
        for (int i = 0; i < round % 5; i++) CHECK_OK(weft_yield());
        CHECK_OK(weft_close(link.far));
        int result = weft_join(task);
        CHECK_THAT(result >= 0 || result == -EBADF, "the wait gave %d", result);
        CHECK_OK(weft_close(link.near));
    }
}

VIRTUAL_TEST(close, has_closed_the_descriptor_when_it_returns_unless_it_lingers) {
    link_close(link_open(LINK_LAYERED)); /* the worker gets its hub */
    settle();
    int before = count_descriptors();
    for (enum link_kind kind = LINK_TCP; kind < LINK_KINDS; kind++) {
        struct link link = link_open(kind);
        hear_nothing(link.far);
        link_close(link);
        if (kind == LINK_LAYERED) settle(); /* it has written */
        CHECK_EQ(count_descriptors(), before);
    }
    CHECK_OK(weft_close(NULL));
}

TASK_TEST(close, reports_buffered_bytes_that_were_lost) {
    struct link link = link_open(LINK_UNIX);
    fill_up(link.near);
    CHECK_EQ(weft_write_buffered(link.near, "x", 1), 1);
    {
        WEFT_TIMEOUT(WEFT_US(300));
        CHECK_EQ(weft_close(link.near), -ETIMEDOUT);
    }
    CHECK_OK(weft_close(link.far));

    link = link_open(LINK_UNIX);
    CHECK_EQ(weft_write_buffered(link.near, "x", 1), 1);
    CHECK_OK(weft_close(link.far));
    hear_end(link.near);
    CHECK_EQ(weft_close(link.near), -EPIPE);
}

static int close_stream(void *stream) {
    return weft_close(stream);
}

LINK_TEST(close, waits_for_room_to_send_the_buffer) {
    size_t size = kind == LINK_LAYERED ? 0 : fill_up(link.near);
    CHECK_EQ(weft_write_buffered(link.near, "end", 3), 3);
    weft_task *closer = weft_spawn(close_stream, link.near);
    CHECK_OK(weft_yield());
    hear_zeros(link.far, size);
    hear(link.far, "end");
    hear_end(link.far);
    CHECK_OK(weft_join(closer));
    CHECK_OK(weft_close(link.far));
}

static int abort_stream(void *stream) {
    weft_abort(stream);
    return 0;
}

LINK_TEST(abort, fails_waits_and_later_calls_from_any_thread) {
    weft_task *tasks[READERS];
    for (int i = 0; i < READERS; i++) tasks[i] = weft_spawn(readers[i], link.far);
    await_waiters(link.far, READERS);
    CHECK_OK(weft_blocking(abort_stream, link.far));
    for (int i = 0; i < READERS; i++) CHECK_EQ(weft_join(tasks[i]), -ECONNABORTED);
    weft_abort(link.far);
    CHECK_EQ(read_a_byte(link.far), -ECONNABORTED);
    CHECK_EQ(weft_write(link.far, "x", 1), -ECONNABORTED);
    CHECK_EQ(weft_shutdown(link.far), -ECONNABORTED);
    if (kind != LINK_PIPE) CHECK_EQ(read_a_byte(link.near), kind == LINK_UNIX ? 0 : -ECONNRESET);
    CHECK_OK(weft_close(link.far));
    weft_close(link.near);
}

TASK_TEST(abort, a_reset_reaches_the_reader_even_if_a_write_met_it_first) {
    struct link link = link_open(LINK_TCP);
    weft_abort(link.far);
    struct pollfd reset = {weft_stream_fd(link.near), 0};
    CHECK_EQ(poll(&reset, 1, -1), 1);
    CHECK_EQ(weft_write(link.near, "x", 1), -ECONNRESET);
    CHECK_EQ(read_a_byte(link.near), -ECONNRESET);
    link_close(link);
}

static int leave_a_watch(void *link) {
    hear_nothing(((struct link *)link)->far);
    say(((struct link *)link)->near, "kept");
    return 0;
}

static int hear_kept(void *link) {
    hear(((struct link *)link)->far, "kept");
    hear_nothing(((struct link *)link)->far);
    return 0;
}

Test(close, a_stream_outlives_its_runtime) {
    int before = count_descriptors();
    struct link link = link_open(LINK_UNIX);
    run_on(2, leave_a_watch, &link);
    run_on(1, hear_kept, &link);
    CHECK_OK(weft_close(link.far));
    CHECK_OK(weft_close(link.near));
    CHECK_EQ(count_descriptors(), before);
}

static int listen_in_vain(void *stream) {
    hear_nothing(stream);
    return 0;
}

static int stop_the_first_runtime(void *first) {
    struct link link = link_open(LINK_UNIX);
    CHECK_OK(weft_join(weft_runtime_spawn(first, listen_in_vain, link.far)));
    weft_task *reader = weft_spawn(read_a_byte, link.far);
    await_waiters(link.far, 1);
    CHECK_OK(weft_runtime_stop(first, 0));
    say(link.near, "x");
    CHECK_EQ(weft_join(reader), 1);
    link_close(link);
    return 0;
}

Test(close, a_wait_survives_the_runtime_whose_watch_it_used) {
    weft_runtime *first;
    CHECK_OK(weft_runtime_start(&first, NULL));
    run_on(2, stop_the_first_runtime, first);
    weft_runtime_free(first);
}

Test(close, a_plain_thread_takes_a_watch_back_from_a_running_runtime) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, NULL));
    struct link link = link_open(LINK_UNIX);
    CHECK_OK(weft_join(weft_runtime_spawn(runtime, listen_in_vain, link.far)));
    CHECK_OK(weft_close(link.far));
    struct pollfd peer = {weft_stream_fd(link.near), POLLRDHUP};
    CHECK_EQ(poll(&peer, 1, -1), 1);
    CHECK_OK(weft_close(link.near));
    weft_runtime_free(runtime);
}
