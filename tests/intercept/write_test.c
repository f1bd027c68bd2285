#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/compiler.h"
#include "scene.h"

enum { SIZE = 600001 }; /* more than any of the buffers holds */
static char bytes[SIZE];
static struct iovec parts[] = {
    {bytes, 1}, {bytes + 1, 300000}, {NULL, 0}, {bytes + 300001, 300000}};

static void open_unix(void) {
    open_sockets(SOCK_STREAM);
}

static void (*const kinds[])(void) = {open_unix, open_tcp, open_pipe_from_me,
                                      open_named_pipe_from_me};

static void make_bytes(void) {
    for (size_t i = 0; i < SIZE; i++) bytes[i] = (char)(i % 251);
}

static void read_it_all(void) {
    static char got[SIZE];
    for (size_t done = 0; done < SIZE;) {
        ssize_t count = read(theirs, got + done, SIZE - done < 65536 ? SIZE - done : 65536);
        CHECK_GE(count, 1);
        done += (size_t)count;
    }
    CHECK_EQ(memcmp(got, bytes, SIZE), 0);
}

#define CHECK_WRITES_IT_ALL(call)                                                                  \
    do {                                                                                           \
        when_blocked(read_it_all);                                                                 \
        CHECK_EQ(call, SIZE);                                                                      \
    } while (0)

SIDE_BY_SIDE(write, a_blocking_write_is_whole) {
    make_bytes();
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        kinds[i]();
        CHECK_WRITES_IT_ALL(write(mine, bytes, SIZE));
        CHECK_WRITES_IT_ALL(writev(mine, parts, 4));
        CHECK_EQ(write(mine, bytes, 0), 0);
    }
    CHECK_WRITES_IT_ALL(pwritev2(mine, parts, 4, -1, 0));
    CHECK_WRITES_IT_ALL(pwritev64v2(mine, parts, 4, -1, 0));
}

SIDE_BY_SIDE(write, each_form_of_send_is_whole) {
    make_bytes();
    open_unix();
    CHECK_WRITES_IT_ALL(send(mine, bytes, SIZE, 0));
    CHECK_WRITES_IT_ALL(sendto(mine, bytes, SIZE, 0, NULL, 0));
    CHECK_WRITES_IT_ALL(sendmsg(mine, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 4}, 0));
    struct mmsghdr messages[] = {{{.msg_iov = parts, .msg_iovlen = 2}},
                                 {{.msg_iov = parts + 2, .msg_iovlen = 2}}};
    when_blocked(read_it_all);
    CHECK_EQ(sendmmsg(mine, messages, 2, 0), 2);
    CHECK_EQ(messages[0].msg_len + messages[1].msg_len, SIZE);
}

SIDE_BY_SIDE(write, sendfile_is_whole_and_moves_the_right_offset) {
    make_bytes();
    open_tcp();
    FILE *file = tmpfile();
    int fd = fileno(file);
    CHECK_EQ(pwrite(fd, bytes, SIZE, 0), SIZE);
    off_t offset = 0;
    CHECK_WRITES_IT_ALL(sendfile(mine, fd, &offset, SIZE + 1));
    CHECK_EQ(offset, SIZE);
    CHECK_WRITES_IT_ALL(sendfile64(mine, fd, NULL, SIZE));
    CHECK_EQ(lseek(fd, 0, SEEK_CUR), SIZE);
    CHECK_OK(fclose(file));
}

#if !WEFT__TSAN /* which takes this for the race that it is */
static void reuse_the_number_and_read_it_all(void) {
    CHECK_EQ(dup2(theirs, mine), mine);
    read_it_all();
}

SIDE_BY_SIDE(write, all_of_a_sendfile_goes_to_one_socket_though_the_number_is_reused) {
    make_bytes();
    open_unix();
    FILE *file = tmpfile();
    CHECK_EQ(pwrite(fileno(file), bytes, SIZE, 0), SIZE);
    when_blocked(reuse_the_number_and_read_it_all);
    CHECK_EQ(sendfile(mine, fileno(file), NULL, SIZE), SIZE);
    CHECK_OK(fclose(file));
}

static void *reuse_the_number_at_the_first_byte(void *unused) {
    CHECK_EQ(poll(&(struct pollfd){theirs, POLLIN}, 1, -1), 1);
    reuse_the_number_and_read_it_all();
    return unused;
}

SIDE_BY_SIDE(write, the_rest_goes_to_the_same_file_however_soon_the_number_is_reused) {
    make_bytes();
    for (size_t i = 0; i < 40; i++) {
        kinds[i % (sizeof kinds / sizeof *kinds)]();
        pthread_t thread;
        CHECK_OK(pthread_create(&thread, NULL, reuse_the_number_at_the_first_byte, NULL));
        CHECK_EQ(write(mine, bytes, SIZE), SIZE);
        CHECK_OK(pthread_join(thread, NULL));
    }
}
#endif

SIDE_BY_SIDE(write, a_nonblocking_write_takes_what_fits) {
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        kinds[i]();
        set_nonblocking(mine);
        ssize_t count = write(mine, bytes, SIZE);
        CHECK(count > 0 && count < SIZE);
    }
    CHECK_FAILS(write(mine, bytes, SIZE), EAGAIN);
    open_unix();
    fill(mine);
    CHECK_FAILS(send(mine, bytes, SIZE, MSG_DONTWAIT), EAGAIN);
}

SIDE_BY_SIDE(write, the_sockets_timeout_gives_what_was_sent_and_then_eagain) {
    open_unix();
    set_timeout(mine, SO_SNDTIMEO, 1);
    ssize_t count = write(mine, bytes, SIZE);
    CHECK(count > 0 && count < SIZE);
    CHECK_FAILS(write(mine, bytes, SIZE), EAGAIN);
}

/* SIGPIPE is ignored for the real calls, and would end the process for the intercepted ones. */
SIDE_BY_SIDE(write, a_peer_that_leaves_gives_what_was_sent_and_then_epipe) {
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        kinds[i]();
        when_blocked(hang_up);
        ssize_t count = write(mine, bytes, SIZE);
        CHECK(count > 0 && count < SIZE);
        CHECK_EQ(write(mine, bytes, 1), -1); /* TCP may first report the reset */
        CHECK_FAILS(write(mine, bytes, 1), EPIPE);
        set_nonblocking(mine);
        CHECK_FAILS(writev(mine, parts, 4), EPIPE);
    }
    open_unix();
    hang_up();
    CHECK_FAILS(send(mine, bytes, 1, MSG_DONTWAIT), EPIPE);
    CHECK_FAILS(
        sendmmsg(mine, &(struct mmsghdr){{.msg_iov = parts, .msg_iovlen = 1}}, 1, MSG_DONTWAIT),
        EPIPE);
    sigset_t blocked;
    CHECK_OK(pthread_sigmask(SIG_BLOCK, NULL, &blocked));
    CHECK(!sigismember(&blocked, SIGPIPE));
}

static void take_one_datagram(void) {
    CHECK_OK(usleep(2000));
    while (recv(theirs, (char[1]){0}, 1, MSG_DONTWAIT) == 1) continue;
}

/* The sender polls ready all along, since it is the receiver that is full. */
SIDE_BY_SIDE(write, a_datagram_waits_for_room_at_a_receiver_that_it_is_not_connected_to) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof address;
    theirs = socket(AF_UNIX, SOCK_DGRAM, 0);
    CHECK_OK(bind(theirs, (struct sockaddr *)&address, sizeof(sa_family_t)));
    CHECK_OK(getsockname(theirs, (struct sockaddr *)&address, &size));
    for (bool is_full = false; !is_full;) {
        int filler = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
        is_full = sendto(filler, "x", 1, 0, (struct sockaddr *)&address, size) < 0;
        CHECK_OK(close(filler));
    }
    mine = socket(AF_UNIX, SOCK_DGRAM, 0);
    when_blocked(take_one_datagram);
    CHECK_EQ(sendto(mine, "x", 1, 0, (struct sockaddr *)&address, size), 1);
}
