/* weft_poll, weft_op_poll and weft_op_poll_idle. */
#include <sys/resource.h>
#include <weft/interpose.h>

#include "support/census.h"
#include "support/streams.h"

static int poll_for_input(void *fd) {
    struct pollfd entry = {*(int *)fd, POLLIN};
    int count = weft_poll(&entry, 1);
    CHECK(count == 1 || count < 0);
    return count < 0 ? count : entry.revents;
}

TASK_TEST(poll, wakes_every_task_that_polls_a_descriptor) {
    int fds[2];
    CHECK_OK(pipe(fds));
    weft_task *tasks[] = {weft_spawn(poll_for_input, fds), weft_spawn(poll_for_input, fds)};
    CHECK_OK(weft_sleep(WEFT_US(300)));
    CHECK_EQ(write(fds[1], "x", 1), 1);
    CHECK_EQ(weft_join(tasks[0]), POLLIN);
    CHECK_EQ(weft_join(tasks[1]), POLLIN);
    close(fds[1]);
    CHECK_EQ(poll_for_input(fds), POLLIN | POLLHUP);
    close(fds[0]);
    CHECK_EQ(poll_for_input(fds), POLLNVAL);
}

/* Linux would refuse more than 500 if each had an epoll set of its own. */
VIRTUAL_TEST(poll, hundreds_of_tasks_poll_one_descriptor) {
    enum { POLLERS = 600 };
    int fds[2];
    CHECK_OK(pipe(fds));
    int before = count_descriptors();
    weft_task *tasks[POLLERS];
    for (int i = 0; i < POLLERS; i++) tasks[i] = weft_spawn(poll_for_input, fds);
    settle();
    CHECK_LE(count_descriptors(), before + 4); /* the worker's own */
    CHECK_EQ(write(fds[1], "x", 1), 1);
    for (int i = 0; i < POLLERS; i++) CHECK_EQ(weft_join(tasks[i]), POLLIN);
    close(fds[0]);
    close(fds[1]);
}

static int write_later(void *fd) {
    CHECK_OK(weft_sleep(WEFT_MS(1)));
    return write(*(int *)fd, "x", 1) == 1 ? 0 : -EIO;
}

VIRTUAL_TEST(poll, takes_repeated_negative_and_unpollable_entries) {
    int fds[2];
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    int file = open("/dev/null", O_RDONLY);
    struct pollfd entries[] = {{fds[0], POLLIN}, {-1, POLLIN}, {file, POLLPRI}, {fds[0], POLLPRI}};
    {
        WEFT_TIMEOUT(WEFT_SECONDS(1));
        CHECK_EQ(weft_poll(NULL, 0), -ETIMEDOUT);
    }
    {
        WEFT_TIMEOUT(WEFT_SECONDS(1));
        CHECK_EQ(weft_poll(entries, 4), -ETIMEDOUT);
    }
    int before = count_descriptors();
    weft_task *writer = weft_spawn(write_later, &fds[1]);
    CHECK_EQ(weft_poll(entries, 4), 1);
    CHECK_EQ(entries[0].revents, POLLIN);
    CHECK_EQ(entries[1].revents | entries[2].revents | entries[3].revents, 0);
    CHECK_OK(weft_join(writer));
    CHECK_EQ(count_descriptors(), before);
}

static void time_out_on(int fd, short events) {
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    CHECK_EQ(weft_poll(&(struct pollfd){fd, events}, 1), -ETIMEDOUT);
}

VIRTUAL_TEST(poll, finds_one_ready_entry_among_many) {
    enum { COUNT = 150 };
    struct pollfd entries[COUNT];
    int fds[2], idle[2];
    CHECK(pipe(fds) == 0 && pipe(idle) == 0);
    for (int i = 0; i < COUNT; i++)
        entries[i] = (struct pollfd){dup(i == 140 ? fds[0] : idle[0]), POLLIN};
    weft_task *writer = weft_spawn(write_later, &fds[1]);
    CHECK_EQ(weft_poll(entries, COUNT), 1);
    CHECK_EQ(entries[140].revents, POLLIN);
    CHECK_OK(weft_join(writer));
}

static int poll_for_room(void *fd) {
    weft_op op = weft_op_poll(*(int *)fd, POLLOUT);
    CHECK_EQ(weft_select(&op, 1), 0);
    return op.result;
}

VIRTUAL_TEST(poll, an_event_for_a_reader_leaves_the_writer_waiting) {
    static char bytes[1 << 16];
    int fds[2];
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds));
    while (write(fds[0], bytes, sizeof bytes) > 0) continue;
    weft_task *writer = weft_spawn(poll_for_room, fds), *reader = weft_spawn(poll_for_input, fds);
    CHECK_OK(write_later(&fds[1]));
    CHECK_EQ(weft_join(reader), POLLIN);
    settle();
    CHECK(!weft_task_done(writer));
    while (read(fds[1], bytes, sizeof bytes) > 0) continue;
    CHECK_EQ(weft_join(writer), POLLOUT);
}

VIRTUAL_TEST(poll, a_descriptor_that_is_listed_twice_is_ready_for_its_second_entry) {
    int fds[2];
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    struct pollfd entries[] = {{fds[0], POLLPRI}, {fds[0], POLLIN}};
    weft_task *writer = weft_spawn(write_later, &fds[1]);
    CHECK_EQ(weft_poll(entries, 2), 1);
    CHECK_EQ(entries[1].revents, POLLIN);
    CHECK_OK(weft_join(writer));
}

static int await_op(weft_op *op) {
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    int index = weft_select(op, 1);
    return index < 0 ? index : op->result;
}

VIRTUAL_TEST(poll, the_op_for_an_idle_descriptor_ends_as_the_plain_one_does) {
    weft_op (*const forms[])(int, short) = {weft_op_poll, weft_op_poll_idle};
    for (size_t i = 0; i < 2; i++) {
        int fds[2], file = open("/dev/null", O_RDONLY);
        CHECK_OK(pipe(fds));
        weft_op op = forms[i](fds[0], POLLIN);
        CHECK_EQ(await_op(&op), -ETIMEDOUT);
        weft_task *writer = weft_spawn(write_later, &fds[1]);
        CHECK_EQ(await_op(&op), POLLIN);
        CHECK_OK(weft_join(writer));
        op = forms[i](fds[0], POLLIN);
        CHECK_EQ(await_op(&op), POLLIN);
        op = forms[i](file, POLLIN);
        CHECK_EQ(await_op(&op), POLLIN);
        CHECK(close(fds[0]) == 0 && close(fds[1]) == 0 && close(file) == 0);
        op = forms[i](fds[0], POLLIN);
        CHECK_EQ(await_op(&op), POLLNVAL);
    }
}

VIRTUAL_TEST(poll, a_reused_number_hears_nothing_of_its_last_file) {
    int old[2], new[2];
    CHECK(pipe(old) == 0 && pipe(new) == 0);
    time_out_on(old[0], POLLIN);
    CHECK_GE(dup(old[0]), 0); /* which keeps the old file open, and armed */
    CHECK_EQ(dup2(new[0], old[0]), old[0]);
    weft_task *writer = weft_spawn(write_later, &old[1]);
    time_out_on(old[0], POLLIN);
    CHECK_OK(weft_join(writer));
    writer = weft_spawn(write_later, &new[1]);
    CHECK_EQ(poll_for_input(old), POLLIN);
    CHECK_OK(weft_join(writer));
}

VIRTUAL_TEST(poll, a_close_after_a_timeout_reaches_the_peer_at_once) {
    int fds[2];
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds));
    time_out_on(fds[0], POLLIN);
    CHECK_OK(close(fds[0]));
    CHECK_EQ(read(fds[1], (char[1]){0}, 1), 0);
}

TASK_TEST(poll, a_process_with_no_descriptor_to_spare_can_wait) {
    int fds[2];
    CHECK_OK(pipe(fds));
    struct rlimit limit;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1, limit.rlim_max}));
    weft_task *writer = weft_spawn(write_later, &fds[1]);
    CHECK_EQ(poll_for_input(fds), POLLIN);
    CHECK_OK(weft_join(writer));
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &limit));
}
