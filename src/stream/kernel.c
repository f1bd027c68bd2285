/* A stream's system calls. None blocks, and none lets a signal reach the process. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/hush.h"
#include "base/system.h"
#include "stream/passing.h"
#include "stream/stream.h"

static ssize_t outcome(ssize_t count) {
    if (count < 0) count = -errno;
    weft__io_spend(count > 0 ? (size_t)count : 0);
    return count;
}

/* Sending takes about twice as long as receiving. Were they charged alike, a reader would never
 * catch up with a writer on its worker, and the bytes between them would fall out of the cache. */
static void note_sent(weft_stream *stream, ssize_t count) {
    if (count <= 0) return;
    stream->has_ever_sent = true;
    weft__io_spend((size_t)count);
}

static ssize_t transfer(int fd, enum weft__direction direction, const struct iovec *parts,
                        size_t count, int flags) {
    return outcome((direction == WEFT__IN ? preadv2 : pwritev2)(fd, parts, (int)count, -1, flags));
}

/* To open a device anew may have effects of its own: a terminal's master would be a new one. */
static void try_to_reopen(weft_stream *stream) {
    int fd = stream->source.fd;
    bool is_safe = stream->kind == WEFT__PIPE || (isatty(fd) && ioctl(fd, TIOCGPTN, &(int){0}) < 0);
    stream->reopened_fd = is_safe ? weft__fd_reopen(fd) : -1;
    stream->nonblocking = stream->reopened_fd < 0 ? WEFT__TOGGLE_FLAG : WEFT__REOPENED;
}

void weft__kernel_close_reopened(weft_stream *stream) {
    if (stream->nonblocking != WEFT__REOPENED) return;
    close(stream->reopened_fd);
    stream->nonblocking = WEFT__TOGGLE_FLAG;
}

/* The poll keeps a FIFO that has had no writer yet from reading as ended. It is not enough alone,
 * since the room may be less than the write, or another holder may take the bytes first. */
static ssize_t transfer_if_ready(weft_stream *stream, enum weft__direction direction,
                                 const struct iovec *parts, size_t count) {
    struct weft__source *source = &stream->source;
    bool reads = direction == WEFT__IN;
    int error = (reads ? weft__source_is_readable : weft__source_is_writable)(source, NULL);
    if (!error && stream->nonblocking == WEFT__REOPENED)
        return transfer(stream->reopened_fd, direction, parts, count, 0);
    int flags = fcntl(source->fd, F_GETFL);
    if ((flags & O_ACCMODE) == (reads ? O_WRONLY : O_RDONLY)) return -EBADF;
    if (error) return error;
    bool blocks = !(flags & O_NONBLOCK);
    if (blocks && fcntl(source->fd, F_SETFL, flags | O_NONBLOCK) != 0) return -errno;
    ssize_t result = transfer(source->fd, direction, parts, count, 0);
    if (blocks) fcntl(source->fd, F_SETFL, flags);
    return result;
}

static bool honours_nowait(void) {
    static _Atomic int answer; /* 0 until it is known, then 1 or -1 */
    if (!weft__peek(&answer)) weft__poke(&answer, weft__kernel_allows(6, 4) ? 1 : -1);
    return weft__peek(&answer) > 0;
}

/* For all but sockets. */
static ssize_t transfer_without_blocking(weft_stream *stream, enum weft__direction direction,
                                         const struct iovec *parts, size_t count) {
    int fd = stream->source.fd;
    if (stream->nonblocking == WEFT__FLAG_IS_SET) return transfer(fd, direction, parts, count, 0);
    if (stream->nonblocking == WEFT__PER_CALL && honours_nowait()) {
        ssize_t result = transfer(fd, direction, parts, count, RWF_NOWAIT);
        if (result != -EOPNOTSUPP) return result;
    }
    if (stream->nonblocking == WEFT__PER_CALL) try_to_reopen(stream);
    return transfer_if_ready(stream, direction, parts, count);
}

static ssize_t read_once(weft_stream *stream, void *buffer, size_t size) {
    if (weft__passing_is_on(stream)) return outcome(weft__passing_receive(stream, buffer, size));
    if (weft__stream_is_socket(stream))
        return outcome(recv(stream->source.fd, buffer, size, MSG_DONTWAIT));
    return transfer_without_blocking(stream, WEFT__IN, &(struct iovec){buffer, size}, 1);
}

ssize_t weft__kernel_read(weft_stream *stream, void *buffer, size_t size) {
    ssize_t count;
    do count = read_once(stream, buffer, size);
    while (count == -EINTR);
    return count;
}

ssize_t weft__kernel_message_size(weft_stream *stream) {
    enum { MOST_EMPTY = 64 /* in a row, before other tasks get a turn */ };
    int fd = stream->source.fd;
    for (unsigned empty = 0; empty < MOST_EMPTY; empty++) {
        char unused;
        ssize_t size = outcome(recv(fd, &unused, 1, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC));
        if (size == -EINTR) continue;
        if (size != 0) return size;
        /* An empty message reads like the end. It is the end if nothing can follow. */
        struct pollfd end = {fd, POLLRDHUP};
        int queued = 0;
        bool is_end = poll(&end, 1, 0) > 0 && (ioctl(fd, FIONREAD, &queued) != 0 || !queued);
        /* This drops the message, and keeps any descriptors that came with it. Before the end there
         * may be more such, which nothing tells from the end itself. */
        unsigned drops = is_end && weft__passing_is_on(stream) ? MOST_EMPTY : !is_end;
        while (drops--) read_once(stream, &unused, 0);
        if (is_end) return 0;
    }
    weft__source_remind(&stream->source);
    return -EAGAIN;
}

static WEFT__NOINLINE ssize_t write_without_signal(weft_stream *stream, const struct iovec *parts,
                                                   size_t count) {
    struct weft__hush hush;
    weft__hush_begin(&hush);
    ssize_t written = transfer_without_blocking(stream, WEFT__OUT, parts, count);
    weft__hush_end(&hush, written == -EPIPE || written == -EFBIG);
    return written;
}

static ssize_t write_once(weft_stream *stream, const struct iovec *parts, size_t count) {
    enum { FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL };
    int fd = stream->source.fd;
    if (!weft__stream_is_socket(stream)) return write_without_signal(stream, parts, count);
    if (count == 1) return outcome(send(fd, parts->iov_base, parts->iov_len, FLAGS));
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
    return outcome(sendmsg(fd, &message, FLAGS));
}

ssize_t weft__kernel_write(weft_stream *stream, const struct iovec *parts, size_t count) {
    ssize_t written;
    do written = write_once(stream, parts, count);
    while (written == -EINTR);
    note_sent(stream, written);
    return written ? written : -EIO;
}

ssize_t weft__kernel_write_fds(weft_stream *stream, struct iovec bytes, const int fds[],
                               size_t count) {
    ssize_t written;
    do written = outcome(weft__passing_send(stream, bytes, fds, count));
    while (written == -EINTR);
    return written;
}

ssize_t weft__kernel_sendfile(weft_stream *stream, int fd, int64_t offset, size_t size) {
    if (!weft__stream_is_socket(stream) || (stream->nonblocking != WEFT__FLAG_IS_SET &&
                                            !(fcntl(stream->source.fd, F_GETFL) & O_NONBLOCK)))
        return -EOPNOTSUPP;
    struct weft__hush hush;
    weft__hush_begin(&hush);
    ssize_t sent = outcome(sendfile(stream->source.fd, fd, &(off_t){offset}, size));
    weft__hush_end(&hush, sent != (ssize_t)size && sent != -EAGAIN);
    note_sent(stream, sent);
    return sent;
}

/* The peer learns of the end only when the pipe is closed. The number stays the stream's. */
static int let_go_of_pipe(weft_stream *stream) {
    int fd = stream->source.fd;
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0) return -errno;
    weft__source_unwatch(&stream->source);
    weft__kernel_close_reopened(stream);
    int error = dup3(nothing, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0) < 0 ? -errno : 0;
    close(nothing);
    return error;
}

int weft__kernel_shutdown(weft_stream *stream) {
    if (stream->kind == WEFT__PIPE)
        return (fcntl(stream->source.fd, F_GETFL) & O_ACCMODE) == O_WRONLY ? let_go_of_pipe(stream)
                                                                           : 0;
    if (!weft__stream_is_socket(stream) || shutdown(stream->source.fd, SHUT_WR) == 0) return 0;
    return errno == ENOTCONN ? -EPIPE : -errno;
}

void weft__kernel_reset(weft_stream *stream) {
    int fd = stream->source.fd;
    if (stream->kind == WEFT__PIPE) let_go_of_pipe(stream);
    if (!weft__stream_is_socket(stream)) return;
    /* To connect a TCP socket to nothing sends a reset, and keeps the descriptor. */
    struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    bool may_be_tcp = stream->kind == WEFT__TCP || stream->kind == WEFT__SHARED_SOCKET;
    if (may_be_tcp && connect(fd, &nowhere, sizeof nowhere) == 0) return;
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (stream->kind != WEFT__TCP) shutdown(fd, SHUT_RDWR); /* it has no reset */
}
