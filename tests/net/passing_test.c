#include <sys/resource.h>

#include "support/census.h"
#include "support/streams.h"

#include "manual/networking/receive_file.h"

static struct link open_passing(int type) {
    int fds[2];
    CHECK_OK(socketpair(AF_UNIX, type, 0, fds));
    struct link link = {stream_of(fds[0]), stream_of(fds[1])};
    CHECK_OK(weft_stream_accept_fds(link.far));
    return link;
}

/* A descriptor that gives `mark` when it is read. */
static int marked(char mark) {
    int ends[2];
    CHECK_OK(pipe(ends));
    CHECK_EQ(write(ends[1], &mark, 1), 1);
    close(ends[1]);
    return ends[0];
}

static void check_mark(int fd, char expected) {
    char mark;
    CHECK_GE(fd, 3);
    CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    CHECK_EQ(read(fd, &mark, 1), 1);
    CHECK_EQ(mark, expected);
    close(fd);
}

TASK_TEST(passing, descriptors_keep_their_order_whatever_reads_ahead) {
    for (int *type = (int[]){SOCK_STREAM, SOCK_SEQPACKET, 0}; *type; type++) {
        struct link link = open_passing(*type);
        int fds[] = {marked('a'), marked('b'), marked('c')};
        CHECK_EQ(weft_take_fd(link.far), -ENOMSG);
        CHECK_EQ(weft_write_buffered(link.near, "plain\n", 6), 6);
        CHECK_EQ(weft_write_fds(link.near, "two\n", 4, fds, 2), 4);
        CHECK_OK(send_file(link.near, fds[2]));
        for (int i = 0; i < 3; i++) close(fds[i]);

        weft_op readable = weft_op_readable(link.far);
        CHECK_OK(weft_select(&readable, 1));
        hear(link.far, "plain\nt");
        check_mark(weft_take_fd(link.far), 'a');
        hear(link.far, "wo\n");
        check_mark(weft_take_fd(link.far), 'b');
        check_mark(receive_file(link.far), 'c');
        CHECK_EQ(weft_take_fd(link.far), -ENOMSG);
        link_close(link);
    }
}

enum { LARGE = 1 << 20 };

static int write_much_with_one(void *stream) {
    char *bytes = pattern(LARGE);
    int fd = marked('m');
    CHECK_EQ(weft_write_fds(stream, bytes, LARGE, &fd, 1), LARGE);
    free(bytes);
    return close(fd);
}

TASK_TEST(passing, a_write_that_waits_sends_them_once_and_one_that_times_out_never) {
    struct link link = open_passing(SOCK_STREAM);
    size_t zeros = fill_up(link.near);
    {
        WEFT_TIMEOUT(WEFT_US(300));
        CHECK_EQ(weft_write_fds(link.near, "x", 1, &(int){STDERR_FILENO}, 1), -ETIMEDOUT);
    }
    weft_task *writer = weft_spawn(write_much_with_one, link.near);
    char *bytes = pattern(LARGE);
    hear_zeros(link.far, zeros);
    hear_bytes(link.far, bytes, LARGE);
    free(bytes);
    CHECK_OK(weft_join(writer));
    check_mark(weft_take_fd(link.far), 'm');
    CHECK_EQ(weft_take_fd(link.far), -ENOMSG);
    link_close(link);
}

TASK_TEST(passing, bad_calls_get_an_error_and_spoil_nothing) {
    int fds[WEFT_MOST_FDS + 1] = {STDERR_FILENO};
    for (enum link_kind kind = LINK_TCP; kind < LINK_KINDS; kind++) {
        struct link link = link_open(link_announce(kind));
        CHECK_EQ(weft_take_fd(link.far), -EINVAL);
        if (kind == LINK_UNIX) {
            CHECK_EQ(weft_write_fds(link.near, "", 0, fds, 1), -EINVAL);
            CHECK_EQ(weft_write_fds(link.near, "x", 1, fds, WEFT_MOST_FDS + 1), -EINVAL);
            CHECK_EQ(weft_write_fds(link.near, "x", 1, &(int){-1}, 1), -EBADF);
        } else {
            CHECK_EQ(weft_write_fds(link.near, "x", 1, fds, 1), -EAFNOSUPPORT);
        }
        say(link.near, "fine");
        hear(link.far, "fi");
        CHECK_EQ(weft_stream_accept_fds(link.far), kind == LINK_UNIX ? -EBUSY : -EAFNOSUPPORT);
        hear(link.far, "ne");
        link_close(link);
    }
}

static int send_too_many(void *unused) {
    (void)unused;
    struct link link = open_passing(SOCK_STREAM);
    int fds[WEFT_MOST_FDS];
    for (int i = 0; i < WEFT_MOST_FDS; i++) fds[i] = STDERR_FILENO;
    for (int i = 0; i < 5; i++) {
        CHECK_EQ(weft_write_fds(link.near, "x", 1, fds, WEFT_MOST_FDS), 1);
        hear(link.far, "x");
    }
    void *unread;
    CHECK_EQ(weft_stream_detach(link.far, &unread, &(size_t){0}), -EBUSY);
    struct rlimit files;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &files));
    int taken = 0;
    int fd;
    for (; (fd = weft_take_fd(link.far)) >= 0; taken++) close(fd);
    CHECK_EQ(fd, files.rlim_cur > 2000 ? -ETOOMANYREFS : -EMFILE);
    CHECK(taken > 0 && taken <= 1024);
    CHECK_EQ(weft_write_fds(link.near, "late", 4, fds, 1), 4);
    hear(link.far, "late");
    CHECK_EQ(weft_take_fd(link.far), fd);
    link_close(link);

    link = open_passing(SOCK_STREAM);
    CHECK_EQ(weft_write_fds(link.near, "untaken", 7, fds, 2), 7);
    hear(link.far, "untaken");
    link_close(link);
    return 0;
}

Test(passing, a_loss_is_reported_and_nothing_leaks) {
    int before = count_descriptors();
    struct rlimit files;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &files));
    for (rlim_t *limit = (rlim_t[]){300, 4096, 0}; *limit && *limit <= files.rlim_max; limit++) {
        CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){*limit, files.rlim_max}));
        run_on(1, send_too_many, NULL);
    }
    CHECK_EQ(count_descriptors(), before);
}

static void send_empty_with(int socket, int fd) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct cmsghdr note = {
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control, &note, sizeof note);
    memcpy(control + CMSG_LEN(0), &fd, sizeof fd);
    /* qemu-user 7.2 sends nothing for a message that has no iovec at all. */
    struct msghdr message = {.msg_iov = &(struct iovec){control, 0},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    CHECK_OK(sendmsg(socket, &message, 0));
    close(fd);
}

TASK_TEST(passing, an_empty_message_loses_no_descriptor) {
    struct link link = open_passing(SOCK_SEQPACKET);
    send_empty_with(weft_stream_fd(link.near), marked('a'));
    say(link.near, "x");
    send_empty_with(weft_stream_fd(link.near), marked('b'));
    send_empty_with(weft_stream_fd(link.near), marked('c'));
    weft_close(link.near);
    hear(link.far, "x");
    hear_end(link.far);
    for (const char *mark = "abc"; *mark; mark++) check_mark(weft_take_fd(link.far), *mark);
    weft_close(link.far);
}
