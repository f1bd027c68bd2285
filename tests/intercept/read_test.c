#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/compiler.h"
#include "scene.h"
#include "support/child.h"
#include "support/emulator.h"

ssize_t __read_chk(int, void *, size_t, size_t);                                       // NOLINT
ssize_t __recv_chk(int, void *, size_t, size_t, int);                                  // NOLINT
ssize_t __recvfrom_chk(int, void *, size_t, size_t, int, __SOCKADDR_ARG, socklen_t *); // NOLINT

static char text[32];
static struct iovec halves[] = {{text, 2}, {text + 2, sizeof text - 3}};

static void open_unix(void) {
    open_sockets(SOCK_STREAM);
}

static void (*const kinds[])(void) = {open_unix, open_tcp, open_pipe_to_me, open_named_pipe_to_me};

#define CHECK_READS_HELLO(call)                                                                    \
    do {                                                                                           \
        memset(text, 0, sizeof text);                                                              \
        when_blocked(say_hello);                                                                   \
        errno = EDOM;                                                                              \
        CHECK_EQ(call, 5);                                                                         \
        CHECK_EQ(errno, EDOM);                                                                     \
        CHECK_STR(text, "hello");                                                                  \
    } while (0)

SIDE_BY_SIDE(read, each_form_waits_for_bytes_and_then_for_the_end) {
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        kinds[i]();
        CHECK_READS_HELLO(read(mine, text, sizeof text));
        CHECK_READS_HELLO(__read_chk(mine, text, 9, sizeof text));
        CHECK_READS_HELLO(readv(mine, halves, 2));
        CHECK_READS_HELLO(preadv2(mine, halves, 2, -1, 0));
        CHECK_READS_HELLO(preadv64v2(mine, halves, 2, -1, 0));
        when_blocked(hang_up);
        CHECK_EQ(read(mine, text, 1), 0);
    }
}

SIDE_BY_SIDE(read, each_form_of_recv_waits_for_bytes) {
    open_tcp();
    CHECK_READS_HELLO(recv(mine, text, sizeof text, 0));
    CHECK_READS_HELLO(__recv_chk(mine, text, 9, sizeof text, 0));
    CHECK_READS_HELLO(recvfrom(mine, text, sizeof text, 0, NULL, NULL));
    CHECK_READS_HELLO(__recvfrom_chk(mine, text, 9, sizeof text, 0, NULL, NULL));
    CHECK_READS_HELLO(recvmsg(mine, &(struct msghdr){.msg_iov = halves, .msg_iovlen = 2}, 0));
    CHECK_READS_HELLO(recv(mine, text, sizeof text, MSG_PEEK));
    CHECK_EQ(recv(mine, text, sizeof text, 0), 5);
}

static int overflow(void *unused) {
    (void)unused;
    return (int)__read_chk(mine, text, sizeof text + 1, sizeof text);
}

static int overflow_intercepted(void *unused) {
    return weft_intercept(overflow, unused);
}

Test(read, a_fortified_read_still_stops_an_overflow) {
    CHECK_TASK_ABORTS(overflow_intercepted, "buffer overflow");
}

SIDE_BY_SIDE(read, what_must_not_block_does_not) {
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        kinds[i]();
        CHECK_EQ(read(mine, text, 0), 0);
        set_nonblocking(mine);
        CHECK_FAILS(read(mine, text, 1), EAGAIN);
    }
    open_tcp();
    CHECK_FAILS(recv(mine, text, 1, MSG_DONTWAIT), EAGAIN);
    CHECK_FAILS(recv(mine, text, 1, MSG_ERRQUEUE), EAGAIN);
    CHECK_FAILS(recv(mine, text, 1, MSG_OOB), EINVAL);
}

SIDE_BY_SIDE(read, mistakes_get_the_kernels_errors) {
    open_pipe_from_me();
    CHECK_FAILS(read(-1, text, 1), EBADF);
    CHECK_FAILS(read(mine, text, 1), EBADF);
    CHECK_FAILS(recv(theirs, text, 1, 0), ENOTSOCK);
    open_named_pipe_from_me();
    CHECK_FAILS(read(mine, text, 1), EBADF);
    CHECK_FAILS(write(theirs, text, 1), EBADF);
    int unconnected = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_FAILS(read(unconnected, text, 1), ENOTCONN);
    CHECK_OK(close(unconnected));
}

SIDE_BY_SIDE(read, files_are_left_alone) {
    FILE *file = tmpfile();
    CHECK_EQ(write(fileno(file), "hello", 5), 5);
    CHECK_EQ(read(fileno(file), text, 9), 0);
    CHECK_EQ(preadv2(fileno(file), halves, 2, 1, 0), 4);
    CHECK_OK(fclose(file));
}

static void check_flags_and_say_hello(void) {
    CHECK_EQ(fcntl(mine, F_GETFL) & O_NONBLOCK, 0);
    say_hello();
}

SIDE_BY_SIDE(read, the_flags_look_unchanged_meanwhile) {
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        kinds[i]();
        when_blocked(check_flags_and_say_hello);
        CHECK_EQ(read(mine, text, 9), 5);
    }
}

SIDE_BY_SIDE(read, the_sockets_timeout_gives_eagain_or_what_has_come) {
    open_sockets(SOCK_STREAM);
    set_timeout(mine, SO_RCVTIMEO, 2);
    int64_t start = weft_now();
    CHECK_FAILS(read(mine, text, 1), EAGAIN);
    if (weft_self()) CHECK_GE(weft_now() - start, WEFT_MS(2));
    say_hello();
    CHECK_EQ(recv(mine, text, 9, MSG_WAITALL), 5);
}

static void say_hello_twice(void) {
    say_hello();
    CHECK_OK(usleep(1000));
    say_hello();
}

static void say_hello_and_hang_up(void) {
    say_hello();
    CHECK_OK(usleep(1000));
    hang_up();
}

SIDE_BY_SIDE(read, waitall_waits_for_all_or_for_the_end) {
    open_tcp();
    struct iovec parts[] = {{text, 3}, {NULL, 0}, {text + 3, 4}, {text + 7, 3}};
    when_blocked(say_hello_twice);
    CHECK_EQ(recvmsg(mine, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 4}, MSG_WAITALL), 10);
    CHECK_EQ(memcmp(text, "hellohello", 10), 0);
    when_blocked(say_hello_twice);
    CHECK_EQ(recv(mine, text, 10, MSG_WAITALL | MSG_PEEK), 10);
    CHECK_EQ(recv(mine, text, 10, MSG_WAITALL), 10);
    when_blocked(say_hello_and_hang_up);
    CHECK_EQ(recv(mine, text, 10, MSG_WAITALL | MSG_PEEK), 5);
    CHECK_EQ(recv(mine, text, 10, MSG_WAITALL), 5);
}

SIDE_BY_SIDE(read, waitall_takes_one_datagram_and_never_blocks_a_nonblocking_socket) {
    open_sockets(SOCK_DGRAM);
    CHECK_READS_HELLO(recv(mine, text, 10, MSG_WAITALL));
    open_sockets(SOCK_STREAM);
    set_nonblocking(mine);
    say_hello();
    CHECK_EQ(recv(mine, text, 10, MSG_WAITALL), 5);
}

SIDE_BY_SIDE(read, a_datagram_keeps_its_sender_and_its_flags) {
    struct sockaddr_in to, sender, from = {0};
    mine = bind_loopback(SOCK_DGRAM, -1, &to);
    theirs = bind_loopback(SOCK_DGRAM, -1, &sender);
    CHECK_OK(connect(theirs, (struct sockaddr *)&to, sizeof to));
    socklen_t size = sizeof from;
    CHECK_READS_HELLO(recvfrom(mine, text, 9, 0, (struct sockaddr *)&from, &size));
    CHECK_EQ(size, sizeof from);
    CHECK_EQ(from.sin_port, sender.sin_port);

    struct msghdr message = {.msg_iov = halves, .msg_iovlen = 1};
    when_blocked(say_hello);
    CHECK_EQ(recvmsg(mine, &message, 0), 2);
    CHECK_EQ(message.msg_flags, MSG_TRUNC);
}

SIDE_BY_SIDE(read, recvmmsg_waits_for_all_or_for_one) {
    open_sockets(SOCK_DGRAM);
    struct mmsghdr messages[] = {{{.msg_iov = halves, .msg_iovlen = 2}},
                                 {{.msg_iov = halves, .msg_iovlen = 2}}};
    when_blocked(say_hello_twice);
    CHECK_EQ(recvmmsg(mine, messages, 2, 0, NULL), 2);
    CHECK_EQ(messages[1].msg_len, 5);
    when_blocked(say_hello);
    CHECK_EQ(recvmmsg(mine, messages, 2, MSG_WAITFORONE, NULL), 1);
    CHECK_FAILS(recvmmsg(mine, messages, 2, MSG_DONTWAIT, NULL), EAGAIN);
}

union one_descriptor {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static void pass_descriptor(void) {
    union one_descriptor control = {
        {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &theirs, sizeof theirs);
    struct msghdr message = {.msg_iov = &(struct iovec){(char[]){'x'}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    CHECK_EQ(sendmsg(theirs, &message, 0), 1);
}

SIDE_BY_SIDE(read, a_passed_descriptor_arrives_and_ends_a_waitall) {
    open_sockets(SOCK_STREAM);
    union one_descriptor control = {{0}};
    struct msghdr message = {.msg_iov = halves,
                             .msg_iovlen = 2,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    say_hello();
    when_blocked(pass_descriptor);
    CHECK_EQ(recvmsg(mine, &message, MSG_WAITALL), 6);
    CHECK_EQ(control.header.cmsg_type, SCM_RIGHTS);
    int passed;
    memcpy(&passed, CMSG_DATA(&control.header), sizeof passed);
    CHECK_OK(close(passed));
}

static void count_one(void) {
    CHECK_EQ(write(mine, &(uint64_t){1}, 8), 8);
}

SIDE_BY_SIDE(read, an_eventfd_waits_too) {
    mine = eventfd(0, 0);
    when_blocked(count_one);
    CHECK_EQ(read(mine, text, 8), 8);
}

SIDE_BY_SIDE(read, a_reused_number_has_nothing_of_its_last_owner) {
    open_sockets(SOCK_STREAM);
    set_timeout(mine, SO_RCVTIMEO, 1);
    CHECK_FAILS(read(mine, text, 9), EAGAIN);
    int number = mine;
    open_pipe_to_me();
    CHECK_EQ(mine, number);
    CHECK_READS_HELLO(read(mine, text, 9));
    open_sockets(SOCK_STREAM | SOCK_NONBLOCK);
    CHECK_FAILS(read(mine, text, 9), EAGAIN);
    open_sockets(SOCK_STREAM);
    CHECK_EQ(mine, number);
    CHECK_READS_HELLO(read(mine, text, 9));
}

/* ThreadSanitizer takes this for the race that it is. */
#if !WEFT__TSAN
static int strangers[2];

static int close_stream(int fd) {
    return fclose(fdopen(fd, "r")); // NOLINT(clang-analyzer-unix.Stream)
}

static int reopen_stream(int fd) {
    return fclose(freopen("/dev/null", "r", fdopen(fd, "r"))); // NOLINT(clang-analyzer-unix.Stream)
}

static int close_a_range(int fd) {
    return close_range((unsigned)fd, (unsigned)fd, 0);
}

static int replace_the_file(int fd) {
    return dup3(strangers[0], fd, 0) == fd ? 0 : -1;
}

static int (*const closers[])(int) = {close, close_stream, reopen_stream, close_a_range,
                                      replace_the_file};
static int (*present_closer)(int);

static void reuse_the_number(void) {
    int number = mine;
    CHECK_OK(present_closer(mine));
    CHECK_EQ(dup2(strangers[0], number), number);
    CHECK_EQ(write(strangers[1], "other", 5), 5);
    CHECK_OK(usleep(1000));
    say_hello();
}

SIDE_BY_SIDE(read, a_read_keeps_its_socket_when_the_number_is_closed_and_reused) {
    for (size_t i = 0; i < sizeof closers / sizeof *closers; i++) {
        present_closer = closers[i];
        open_sockets(SOCK_STREAM);
        CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, strangers));
        memset(text, 0, sizeof text);
        when_blocked(reuse_the_number);
        CHECK_EQ(read(mine, text, 9), 5);
        CHECK_STR(text, "hello");
        await_peer();
        CHECK_EQ(read(theirs, text, 9), 0);
        CHECK_EQ(read(mine, text, 9), 5);
        CHECK_STR(text, "other");
        CHECK_OK(close(strangers[0]));
        CHECK_OK(close(strangers[1]));
    }
}

static void close_the_rest_and_say_hello(void) {
    closefrom(mine);
    mine = -1;
    say_hello();
}

SIDE_BY_SIDE(read, a_read_keeps_its_socket_when_all_from_its_number_on_are_closed) {
    open_sockets(SOCK_STREAM);
    int low = mine;
    mine = fcntl(low, F_DUPFD, 500);
    CHECK_OK(close(low));
    when_blocked(close_the_rest_and_say_hello);
    CHECK_EQ(read(mine, text, 9), 5);
}
#endif

SIDE_BY_SIDE(read, one_that_follows_a_send_finds_what_is_there_already) {
    open_sockets(SOCK_STREAM);
    say_hello();
    CHECK_EQ(write(mine, "?", 1), 1);
    CHECK_EQ(read(mine, text, 9), 5);

    say_hello();
    set_nonblocking(mine);
    CHECK_EQ(write(mine, "?", 1), 1);
    CHECK_EQ(read(mine, text, 9), 5);

    FILE *file = tmpfile();
    CHECK_EQ(write(mine, "?", 1), 1);
    CHECK_EQ(dup2(fileno(file), mine), mine);
    CHECK_EQ(read(mine, text, 9), 0);
    CHECK_OK(fclose(file));
}

static void say_hello_and_reset(void) {
    CHECK_OK(
        setsockopt(theirs, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
    say_hello_and_hang_up();
}

SIDE_BY_SIDE(read, a_reset_during_a_waitall_is_not_taken_for_a_clean_end) {
    open_tcp();
    when_blocked(say_hello_and_reset);
    CHECK_EQ(recv(mine, text, 10, MSG_WAITALL), 5);
    CHECK_FAILS(recv(mine, text, 10, 0), ECONNRESET);
}

static void set_low_mark(int bytes) {
    CHECK_OK(setsockopt(mine, SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes));
}

static void say_hello_twice_at_once(void) {
    CHECK_EQ(write(theirs, "hellohello", 10), 10);
}

SIDE_BY_SIDE(read, the_low_mark_holds_unless_the_buffer_is_smaller_or_the_stream_ends) {
    for (size_t i = 0; i < 2; i++) {
        kinds[i]();
        say_hello();
        CHECK_EQ(recv(mine, text, 5, MSG_PEEK | MSG_WAITALL), 5);
        set_low_mark(8);
        CHECK_EQ(write(mine, "?", 1), 1);
        CHECK_EQ(read(mine, text, 2), 2);
        CHECK_EQ(read(theirs, text, 1), 1);
        when_blocked(say_hello_twice_at_once);
        CHECK_EQ(read(mine, text, sizeof text), 13);
        say_hello();
        when_blocked(hang_up);
        CHECK_EQ(read(mine, text, sizeof text), 5);
    }
}

static void open_udp(void) {
    close_ends();
    struct sockaddr_in my_address, their_address;
    mine = bind_loopback(SOCK_DGRAM, -1, &my_address);
    theirs = bind_loopback(SOCK_DGRAM, -1, &their_address);
    CHECK_OK(connect(mine, (struct sockaddr *)&their_address, sizeof their_address));
    CHECK_OK(connect(theirs, (struct sockaddr *)&my_address, sizeof my_address));
}

static void stop_reading(void) {
    CHECK_OK(shutdown(mine, SHUT_RD));
}

SIDE_BY_SIDE(read, a_shutdown_ends_a_wait_for_a_datagram) {
    open_udp();
    when_blocked(stop_reading);
    CHECK_EQ(recv(mine, text, 9, 0), 0);
    open_sockets(SOCK_DGRAM);
    when_blocked(stop_reading);
    CHECK_EQ(recvmsg(mine, &(struct msghdr){.msg_iov = halves, .msg_iovlen = 2}, 0), 0);
}

/* A socket that is connected elsewhere refuses a datagram, and keeps its port from other tests. */
static void be_refused(void) {
    struct sockaddr_in own;
    CHECK_OK(getsockname(theirs, (struct sockaddr *)&own, &(socklen_t){sizeof own}));
    CHECK_OK(connect(theirs, (struct sockaddr *)&own, sizeof own));
    CHECK_EQ(send(mine, "?", 1, 0), 1);
}

SIDE_BY_SIDE(read, recvmmsg_leaves_an_error_after_its_first_message_to_the_next_call) {
    open_udp();
    struct mmsghdr messages[] = {{{.msg_iov = halves, .msg_iovlen = 2}},
                                 {{.msg_iov = halves, .msg_iovlen = 2}}};
    say_hello();
    CHECK_EQ(recv(mine, text, 9, MSG_PEEK), 5);
    when_blocked(be_refused);
    CHECK_EQ(recvmmsg(mine, messages, 2, 0, NULL), 1);
    if (EMULATED) return; /* qemu-user loops over recvmsg, and so swallows the error. */
    CHECK_FAILS(recv(mine, text, 9, MSG_DONTWAIT), ECONNREFUSED);
}

VIRTUAL_INTERCEPTED_TEST(read, one_that_follows_a_send_lets_no_virtual_time_pass_if_it_need_not) {
    open_sockets(SOCK_STREAM);
    say_hello();
    int64_t start = weft_now();
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    CHECK_EQ(write(mine, "?", 1), 1);
    CHECK_EQ(read(mine, text, 9), 5);
    CHECK_EQ(weft_now(), start);
}
