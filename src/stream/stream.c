/* Making streams, and passing events on to their two halves. */
#include "stream/stream.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "stream/pair.h"

static void on_event(struct weft__source *source, const struct weft__event *event,
                     struct weft__tasks *woken) {
    weft_stream *stream = weft__stream_of(source);
    if (weft__source_is_closing(source)) return; /* what it brings is dropped */
    if (event->ready[WEFT__IN]) weft__stream_on_input(stream, event, woken);
    if (event->ready[WEFT__OUT]) {
        stream->wake_writers = true;
        if (stream->is_flushing) weft__stream_start_flush(stream, event->hub);
    }
    weft__stream_wake(stream, woken);
}

static void init(weft_stream *stream, int fd, enum weft__stream_kind kind) {
    *stream = (weft_stream){.kind = (uint8_t)kind};
    weft__source_init(&stream->source, fd);
    stream->source.on_event = on_event;
}

weft_stream *weft__stream_new(int fd, enum weft__stream_kind kind) {
    weft_stream *stream = malloc(sizeof *stream);
    if (stream) init(stream, fd, kind);
    return stream;
}

static int socket_option(int fd, int name) {
    int value = -1;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

enum weft__stream_kind weft__kind_of_connection(int fd) {
    int protocol = socket_option(fd, SO_PROTOCOL);
    return protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP ? WEFT__TCP : WEFT__LOCAL;
}

weft_stream *weft__stream_of_socket(int fd) {
    weft_stream *stream = weft__stream_new(fd, weft__kind_of_connection(fd));
    if (stream) stream->source.is_private = stream->kind == WEFT__TCP;
    return stream;
}

weft_stream *weft__stream_of_pipe(int fd) {
    return weft__stream_new(fd, WEFT__PIPE);
}

static enum weft__stream_kind kind_of(int fd, mode_t mode) {
    if (S_ISREG(mode) || S_ISBLK(mode)) return WEFT__FILE;
    if (S_ISFIFO(mode)) return WEFT__PIPE;
    if (!S_ISSOCK(mode)) return WEFT__DEVICE;
    if (socket_option(fd, SO_TYPE) != SOCK_STREAM) return WEFT__MESSAGES;
    return fd <= STDERR_FILENO ? WEFT__SHARED_SOCKET : weft__kind_of_connection(fd);
}

int weft_stream_from_fd(weft_stream **out, int fd) {
    struct stat status;
    *out = NULL;
    if (fstat(fd, &status) != 0) return -errno;
    if (S_ISDIR(status.st_mode)) return -EISDIR;
    weft_stream *stream = weft__stream_new(fd, kind_of(fd, status.st_mode));
    if (!stream) return -ENOMEM;
    if (stream->kind != WEFT__FILE) stream->nonblocking = WEFT__PER_CALL;
    *out = stream;
    return 0;
}

/* Takes the descriptor over, even on failure. */
static int make_end(weft_stream **out, int fd, struct weft__pair *pair) {
    fd = weft__fd_new(fd);
    if (fd < 0) return fd;
    struct weft__pair_end *end = malloc(sizeof *end);
    if (!end) {
        close(fd);
        return -ENOMEM;
    }
    init(&end->stream, fd, WEFT__LOCAL);
    end->stream.is_paired = true;
    end->pair = pair;
    weft__fetch_add(&pair->holders, 1);
    *out = &end->stream;
    return 0;
}

static int make_ends(weft_stream **one, weft_stream **other, struct weft__pair *pair) {
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) != 0) return -errno;
    int first = make_end(one, fds[0], pair);
    int second = make_end(other, fds[1], pair);
    if (!first && !second) return 0;
    weft_close(*one);
    weft_close(*other);
    *one = *other = NULL;
    return first ? first : second;
}

int weft_stream_pair(weft_stream **one, weft_stream **other) {
    *one = *other = NULL;
    struct weft__pair *pair = malloc(sizeof *pair);
    if (!pair) return -ENOMEM;
    *pair = (struct weft__pair){.holders = 1};
    int error = make_ends(one, other, pair);
    weft__pair_release(pair);
    return error;
}
