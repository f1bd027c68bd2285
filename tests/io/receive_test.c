/* What a standing receive must not change: for other holders of a socket, for a sender, and for
 * the thread that it ran on. */
#include <sys/epoll.h>
#include <sys/wait.h>

#include "stream/stream.h"
#include "support/emulator.h"
#include "support/streams.h"

TASK_TEST(receive, a_connection_that_is_given_to_a_child_is_left_to_it) {
    struct link link = link_open(LINK_TCP);
    hear_nothing(link.far);
    CHECK_OK(fcntl(weft_stream_fd(link.far), F_SETFL, 0));
    weft_process *child;
    weft_process_options options = {.in = {WEFT_STDIO_FD, weft_stream_fd(link.far)},
                                    .out = {WEFT_STDIO_FD, weft_stream_fd(link.far)}};
    CHECK_OK(weft_process_start(&child, (const char *const[]){"cat", NULL}, &options));
    say(link.near, "before the close");
    hear(link.near, "before the close");
    CHECK_OK(weft_close(link.far));
    say(link.near, "after it");
    hear(link.near, "after it");
    CHECK_OK(weft_shutdown(link.near));
    hear_end(link.near);
    CHECK_OK(weft_process_wait(child));
    weft_process_close(child);
    CHECK_OK(weft_close(link.near));
}

TASK_TEST(receive, a_close_leaves_an_inherited_listener_to_its_other_holder) {
    weft_listener *first = listen_on_loopback();
    weft_listener *second;
    weft_stream *accepted;
    CHECK_OK(weft_listener_from_fd(&second, dup(weft_listener_fd(first)), NULL));
    {
        WEFT_TIMEOUT(WEFT_US(300));
        CHECK_EQ(weft_accept(second, &accepted), -ETIMEDOUT);
    }
    CHECK_OK(weft_listener_close(second));
    weft_stream *client = connect_to(first);
    CHECK_OK(weft_accept(first, &accepted));
    say(client, "still there");
    hear(accepted, "still there");
    link_close((struct link){client, accepted});
    CHECK_OK(weft_listener_close(first));
}

static size_t buffered(weft_stream *stream) {
    weft__stream_lock(stream);
    size_t size = weft__bytes_size(stream->in);
    weft__stream_unlock(stream);
    return size;
}

static void check_unread_stream(size_t piece, size_t most) {
    static const char zeros[65536];
    struct link unread = link_open(LINK_TCP);
    struct link other = link_open(LINK_TCP);
    hear_nothing(unread.far);
    hear_nothing(other.far);
    size_t sent = 0;
    for (ssize_t count; (count = weft_try_write(unread.near, zeros, piece)) != -EAGAIN;) {
        CHECK_GE(count, 1);
        sent += (size_t)count;
        weft_task *echo = weft_spawn(echo_task, other.far);
        say(other.near, "alive");
        hear(other.near, "alive");
        weft_cancel(echo);
        CHECK_EQ(weft_join(echo), -ECANCELED);
    }
    CHECK_LE(buffered(unread.far), most);
    hear_zeros(unread.far, sent);
    link_close(unread);
    link_close(other);
}

VIRTUAL_TEST(receive, a_stream_that_nobody_reads_holds_little_and_starves_no_other) {
    check_unread_stream(1000, 2 * (size_t)WEFT__RECEIVE_SIZE);
    check_unread_stream(65536, 65536 + WEFT__RECEIVE_SIZE);
}

VIRTUAL_TEST(receive, a_reset_that_comes_with_the_last_bytes_is_heard) {
    for (int is_submitted = 0; is_submitted < 2; is_submitted++) {
        struct link link = link_open(LINK_TCP);
        CHECK_EQ(weft_try_read(link.far, (char[1]){0}, 1), -EAGAIN);
        weft__stream_lock(link.far);
        CHECK_EQ(weft__stream_await_input(link.far), -EAGAIN);
        weft__stream_unlock(link.far);
        if (is_submitted) settle();
        say(link.near, "last");
        weft_abort(link.near);
        WEFT_TIMEOUT(WEFT_SECONDS(1));
        hear(link.far, "last");
        CHECK_EQ(weft_read(link.far, (char[1]){0}, 1), -ECONNRESET);
        link_close(link);
    }
}

VIRTUAL_TEST(receive, a_try_finds_what_the_ring_has_not_yet_completed) {
    enum { LONG_LINE = 3 * WEFT__RECEIVE_SIZE };
    static char line[LONG_LINE + 1];
    struct link link = link_open(LINK_TCP);
    hear_nothing(link.far);
    say(link.near, "short\n");
    CHECK_EQ(weft_try_read_line(link.far, line, sizeof line), 6);
    memset(line, 'x', LONG_LINE - 1);
    line[LONG_LINE - 1] = '\n';
    say(link.near, line);
    CHECK_EQ(weft_try_read_line(link.far, line, sizeof line), LONG_LINE);
    link_close(link);
}

static int use_a_connection(void *unused) {
    (void)unused;
    struct link link = link_open(LINK_TCP);
    hear_nothing(link.far);
    link_close(link);
    return 0;
}

/* The kernel would interrupt the wait some 15 ms after a ring's close. */
Test(receive, the_callers_own_calls_are_not_interrupted_after_a_run) {
    int set = epoll_create1(0);
    for (int run = 0; run < 2; run++) {
        run_on(1, use_a_connection, NULL);
        CHECK_EQ(epoll_wait(set, &(struct epoll_event){0}, 1, 100), 0);
    }
    close(set);
}

Test(receive, a_forked_child_gets_a_ring_of_its_own) {
    SKIP_IF_EMULATED(NO_THREADS_AFTER_FORK);
    run_on(1, use_a_connection, NULL);
    pid_t child = fork();
    if (!child) _exit(weft_run_with(&(weft_config){.workers = 1}, use_a_connection, NULL));
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    run_on(1, use_a_connection, NULL);
}
