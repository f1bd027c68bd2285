/* What a close does for bytes that were accepted, and for a message that was not. */
#include <sys/resource.h>

#include "stream/linger.h"
#include "stream/stream.h"
#include "support/census.h"
#include "support/streams.h"

/* Leaves `near` with bytes that its peer has no room for, and with input that it has not read. */
static size_t fill_and_leave_input(struct link link) {
    size_t size = fill_up(link.near);
    say(link.far, "late");
    return size;
}

TASK_TEST(linger, all_that_was_written_arrives_though_the_peer_goes_on_sending) {
    for (enum link_kind kind = LINK_TCP; kind <= LINK_LAYERED; kind += LINK_LAYERED) {
        enum { SIZE = 150 * 1000 };
        char *bytes = pattern(SIZE);
        struct link link = link_open(link_announce(kind));
        CHECK_OK(weft_stream_set_option(link.far, SOL_SOCKET, SO_RCVBUF, 32 * 1024));
        say(link.far, "unread");
        CHECK_EQ(weft_write(link.near, bytes, SIZE), SIZE);
        CHECK_OK(weft_close(link.near));
        say(link.far, "later still");
        hear_bytes(link.far, bytes, SIZE);
        hear_end(link.far);
        weft_close(link.far);
        free(bytes);
    }
}

static void await_descriptors(int count) {
    while (count_descriptors() != count) CHECK_OK(weft_yield());
}

/* The worker gets its hub, which has descriptors of its own. */
static int count_with_hub(void) {
    struct link link = link_open(LINK_TCP);
    hear_nothing(link.far);
    link_close(link);
    return count_descriptors();
}

VIRTUAL_TEST(linger, it_ends_once_the_peer_has_acknowledged_all) {
    int before = count_with_hub();
    struct link link = link_open(LINK_TCP);
    size_t size = fill_and_leave_input(link);
    CHECK_OK(weft_close(link.near));
    settle();
    CHECK_EQ(count_descriptors(), before + 2);
    weft_metrics metrics;
    weft_metrics_get(weft_runtime_current(), &metrics);
    CHECK_EQ(metrics.tasks_alive, 2);
    int64_t start = weft_now();
    char buffer[16384];
    for (size_t heard = 0; heard < size; CHECK_OK(weft_yield())) {
        ssize_t count = weft_try_read(link.far, buffer, sizeof buffer);
        CHECK(count > 0 || count == -EAGAIN);
        if (count > 0) heard += (size_t)count;
    }
    await_descriptors(before + 1);
    CHECK_EQ(weft_now(), start);
    CHECK_OK(weft_close(link.far));
}

VIRTUAL_TEST(linger, it_ends_after_30_seconds_if_the_peer_reads_nothing) {
    int before = count_with_hub();
    for (int is_given_out = 0; is_given_out < 2; is_given_out++) {
        struct link link = link_open(LINK_TCP);
        fill_and_leave_input(link);
        if (is_given_out) CHECK_GE(weft_stream_fd(link.near), 0);
        CHECK_OK(weft_close(link.near));
        CHECK_OK(weft_sleep(WEFT_SECONDS(29)));
        CHECK_EQ(count_descriptors(), before + 2);
        CHECK_OK(weft_sleep(WEFT_SECONDS(2)));
        CHECK_EQ(count_descriptors(), before + 1);
        CHECK_OK(weft_close(link.far));
    }
}

TASK_TEST(linger, a_connection_that_others_may_hold_still_delivers_all) {
    struct link link = link_open(LINK_TCP);
    size_t size = fill_and_leave_input(link);
    CHECK_GE(weft_stream_fd(link.near), 0);
    CHECK_OK(weft_close(link.near));
    hear_zeros(link.far, size);
    CHECK_OK(weft_close(link.far));
}

VIRTUAL_TEST(linger, a_connection_that_was_reset_does_not) {
    int before = count_with_hub();
    struct link link = link_open(LINK_TCP);
    fill_up(link.near);
    CHECK_GE(weft_stream_fd(link.near), 0);
    weft_abort(link.near);
    link_close(link);
    CHECK_EQ(count_descriptors(), before);
}

TASK_TEST(linger, one_that_gives_way_leaves_the_kernel_to_deliver) {
    struct link link = link_open(LINK_TCP);
    size_t size = fill_and_leave_input(link);
    CHECK_OK(weft_close(link.near));
    CHECK(weft__linger_give_way(-EMFILE));
    hear_zeros(link.far, size);
    hear_end(link.far);
    CHECK_OK(weft_close(link.far));
    while (weft__linger_give_way(-EMFILE)) continue;
}

VIRTUAL_TEST(linger, it_gives_way_when_descriptors_run_short) {
    weft_listener *listener = listen_on_loopback();
    count_with_hub();
    struct link stuck[2] = {link_open(LINK_TCP), link_open(LINK_TCP)};
    for (int i = 0; i < 2; i++) {
        fill_up(stuck[i].near);
        CHECK_OK(weft_close(stuck[i].near));
    }
    settle();
    struct rlimit usual;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &usual));
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, usual.rlim_max}));
    int fillers[100];
    int count = 0;
    while ((fillers[count] = dup(STDERR_FILENO)) >= 0) count++;
    struct link link = {connect_to(listener)};
    CHECK_OK(weft_accept(listener, &link.far));
    while (count) close(fillers[--count]);
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &usual));
    link_close(link);
    link_close((struct link){stuck[0].far, stuck[1].far});
    CHECK_OK(weft_listener_close(listener));
}

struct parting {
    int peer;
    size_t size;
};

static int fill_and_close(void *arg) {
    struct parting *parting = arg;
    struct link link = link_open(LINK_TCP);
    parting->size = fill_and_leave_input(link);
    parting->peer = weft_stream_detach(link.far, &(void *){NULL}, &(size_t){0});
    CHECK_GE(parting->peer, 0);
    return weft_close(link.near);
}

static int read_all_and_close(void *arg) {
    struct parting *parting = arg;
    weft_stream *peer = stream_of(parting->peer);
    say(peer, "more");
    hear_zeros(peer, parting->size);
    hear_end(peer);
    return weft_close(peer);
}

static int stop_runtime(void *runtime) {
    return weft_runtime_stop(runtime, WEFT_SECONDS(20));
}

static int read_during_a_stop(void *runtime) {
    struct parting parting;
    CHECK_OK(weft_join(weft_runtime_spawn(runtime, fill_and_close, &parting)));
    weft_task *stop = weft_spawn(stop_runtime, runtime);
    CHECK_OK(weft_sleep(WEFT_MS(5)));
    CHECK(!weft_task_done(stop));
    CHECK_OK(read_all_and_close(&parting));
    return weft_join(stop);
}

Test(linger, a_stop_awaits_it) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, NULL));
    run_on(1, read_during_a_stop, runtime);
    weft_runtime_free(runtime);
}

static int watch_the_last_second(void *unused) {
    (void)unused;
    CHECK_EQ(wait_forever(NULL), -ECANCELED);
    WEFT_SHIELD();
    int before = count_descriptors();
    CHECK_OK(weft_sleep(WEFT_MS(999)));
    CHECK_EQ(count_descriptors(), before);
    CHECK_OK(weft_sleep(WEFT_MS(2)));
    CHECK_EQ(count_descriptors(), before - 1);
    return 0;
}

static int end_with_a_lingerer(void *parting) {
    count_with_hub();
    weft_detach(weft_spawn(watch_the_last_second, NULL));
    return fill_and_close(parting);
}

Test(linger, a_run_that_ends_gives_it_one_second) {
    struct parting parting;
    run_virtual(end_with_a_lingerer, &parting);
    close(parting.peer);
}

static ssize_t read_past_all_bytes(weft_stream *stream) {
    char buffer[16384];
    ssize_t count;
    while ((count = weft_read(stream, buffer, sizeof buffer)) > 0) continue;
    return count;
}

TASK_TEST(cut, a_write_that_timed_out_leaves_reading_alone_and_ends_in_a_reset) {
    enum { PLENTY = 4 << 20 };
    char *zeros = calloc(1, PLENTY);
    for (enum link_kind kind = LINK_TCP; kind <= LINK_LAYERED; kind += LINK_LAYERED) {
        struct link link = link_open(link_announce(kind));
        weft_task *writer = weft_spawn(deliver, &(struct delivery){link.near, zeros, PLENTY});
        CHECK_EQ(weft_read(link.far, (char[1]){0}, 1), 1);
        weft_cancel(writer);
        CHECK_EQ(weft_join(writer), -ECANCELED);
        CHECK_EQ(weft_shutdown(link.near), -EPIPE);
        say(link.far, "too large");
        hear(link.near, "too large");
        weft_close(link.near);
        CHECK_EQ(read_past_all_bytes(link.far), -ECONNRESET);
        weft_close(link.far);
    }
    free(zeros);
}

VIRTUAL_TEST(cut, standard_output_is_reset_too_if_it_is_tcp) {
    enum { PLENTY = 4 << 20 };
    char *zeros = calloc(1, PLENTY);
    struct link link = link_open(LINK_TCP);
    int kept = dup(STDOUT_FILENO);
    int fd = weft_stream_detach(link.near, &(void *){NULL}, &(size_t){0});
    CHECK_EQ(dup2(fd, STDOUT_FILENO), STDOUT_FILENO);
    close(fd);
    weft_stream *output = stream_of(STDOUT_FILENO);
    {
        WEFT_TIMEOUT(WEFT_MS(1));
        CHECK_EQ(weft_write(output, zeros, PLENTY), -ETIMEDOUT);
    }
    CHECK_EQ(weft_stream_detach(output, &(void *){NULL}, &(size_t){0}), -EPIPE);
    weft_close(output);
    CHECK_EQ(dup2(kept, STDOUT_FILENO), STDOUT_FILENO);
    close(kept);
    CHECK_EQ(read_past_all_bytes(link.far), -ECONNRESET);
    weft_close(link.far);
    free(zeros);
}

static int close_stream(void *stream) {
    return weft_close(stream);
}

VIRTUAL_TEST(cut, a_write_that_had_sent_nothing_leaves_the_end_clean) {
    struct link link = link_open(LINK_UNIX);
    add_framers(link);
    size_t size = fill_up(link.near);
    weft_task *writer = weft_spawn(deliver, &(struct delivery){link.near, "x", 1});
    settle();
    weft_task *closer = weft_spawn(close_stream, link.near);
    CHECK_EQ(weft_join(writer), -EBADF);
    hear_zeros(link.far, size);
    hear_end(link.far);
    CHECK_OK(weft_join(closer));
    weft_close(link.far);
}

VIRTUAL_TEST(cut, a_close_gives_up_after_30_seconds_without_progress) {
    for (enum link_kind kind = LINK_TCP; kind < LINK_KINDS; kind++) {
        struct link link = link_open(link_announce(kind));
        do fill_up(link.near); /* until acknowledgements make no more room */
        while (!poll(NULL, 0, kind == LINK_TCP || kind == LINK_LAYERED ? 50 : 0) &&
               fill_up(link.near));
        if (kind != LINK_LAYERED) CHECK_EQ(weft_write_buffered(link.near, "x", 1), 1);
        int64_t start = weft_now();
        CHECK_EQ(weft_close(link.near), -ETIMEDOUT);
        CHECK_GE(weft_now() - start, WEFT_SECONDS(30));
        CHECK_LE(weft_now() - start, WEFT_SECONDS(32));
        if (kind == LINK_TCP) CHECK_EQ(weft_write(link.far, "x", 1), -ECONNRESET);
        link_close((struct link){link.far});
    }
}

TASK_TEST(cut, a_shutdown_succeeds_after_the_peer_has_closed_cleanly) {
    for (enum link_kind kind = LINK_TCP; kind < LINK_PIPE; kind++) {
        struct link link = link_open(link_announce(kind));
        CHECK_OK(weft_close(link.far));
        hear_end(link.near);
        CHECK_OK(weft_shutdown(link.near));
        CHECK_OK(weft_close(link.near));
    }
}
