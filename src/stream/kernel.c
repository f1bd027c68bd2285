/* A stream's system calls. None blocks, and none lets a signal reach the process. */
#include <fcntl.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/hush.h"
#include "stream/stream.h"

enum { TERMINAL_ROOM = 256 /* that a terminal has when it polls as writable */ };

static ssize_t outcome(ssize_t count) {
    if (count < 0) count = -errno;
    weft__io_spend(count > 0 ? (size_t)count : 0);
    return count;
}

static ssize_t read_once(weft_stream *stream, void *buffer, size_t size) {
    int fd = stream->source.fd;
    if (weft__stream_is_socket(stream)) return outcome(recv(fd, buffer, size, MSG_DONTWAIT));
    if (stream->caution == WEFT__BY_FLAG) {
        ssize_t count = outcome(preadv2(fd, &(struct iovec){buffer, size}, 1, -1, RWF_NOWAIT));
        if (count != -EOPNOTSUPP) return count;
        stream->caution = WEFT__BY_POLL;
    }
    int error = stream->caution ? weft__source_is_readable(&stream->source, NULL) : 0;
    if (error && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY) error = -EBADF;
    return error ? error : outcome(read(fd, buffer, size));
}

ssize_t weft__kernel_read(weft_stream *stream, void *buffer, size_t size) {
    ssize_t count;
    do count = read_once(stream, buffer, size);
    while (count == -EINTR);
    return count;
}

static ssize_t write_cautiously(weft_stream *stream, const struct iovec *parts, size_t count) {
    int fd = stream->source.fd;
    if (stream->caution == WEFT__NEVER_BLOCKS) return outcome(writev(fd, parts, (int)count));
    if (stream->caution == WEFT__BY_FLAG) {
        ssize_t written = outcome(pwritev2(fd, parts, (int)count, -1, RWF_NOWAIT));
        if (written != -EOPNOTSUPP) return written;
        stream->caution = WEFT__BY_POLL;
    }
    int error = weft__source_is_writable(&stream->source, NULL);
    if (error && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY) error = -EBADF;
    size_t room = stream->kind == WEFT__TERMINAL ? TERMINAL_ROOM : PIPE_BUF;
    return error ? error : outcome(write(fd, parts->iov_base, WEFT__MIN(parts->iov_len, room)));
}

static WEFT__NOINLINE ssize_t write_hushed(weft_stream *stream, const struct iovec *parts,
                                           size_t count) {
    struct weft__hush hush;
    weft__hush_begin(&hush);
    ssize_t written = write_cautiously(stream, parts, count);
    weft__hush_end(&hush, written == -EPIPE || written == -EFBIG);
    return written;
}

static ssize_t write_once(weft_stream *stream, const struct iovec *parts, size_t count) {
    enum { FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL };
    int fd = stream->source.fd;
    if (!weft__stream_is_socket(stream)) return write_hushed(stream, parts, count);
    if (count == 1) return outcome(send(fd, parts->iov_base, parts->iov_len, FLAGS));
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};
    return outcome(sendmsg(fd, &message, FLAGS));
}

ssize_t weft__kernel_write(weft_stream *stream, const struct iovec *parts, size_t count) {
    ssize_t written;
    do written = write_once(stream, parts, count);
    while (written == -EINTR);
    return written ? written : -EIO;
}

ssize_t weft__kernel_sendfile(weft_stream *stream, int fd, int64_t offset, size_t size) {
    if (!weft__stream_is_socket(stream) ||
        (stream->caution && !(fcntl(stream->source.fd, F_GETFL) & O_NONBLOCK)))
        return -EOPNOTSUPP;
    struct weft__hush hush;
    weft__hush_begin(&hush);
    ssize_t sent = outcome(sendfile(stream->source.fd, fd, &(off_t){offset}, size));
    weft__hush_end(&hush, sent != (ssize_t)size && sent != -EAGAIN);
    return sent;
}

/* The peer learns of the end only when the pipe is closed. The number stays the stream's. */
static int let_go_of_pipe(weft_stream *stream) {
    int fd = stream->source.fd;
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0) return -errno;
    weft__source_unwatch(&stream->source);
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
    if (stream->kind != WEFT__LOCAL && connect(fd, &nowhere, sizeof nowhere) == 0) return;
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (stream->kind != WEFT__TCP) shutdown(fd, SHUT_RDWR);
}
