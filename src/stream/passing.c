/* A stream reads ahead, so descriptors cannot be tied to one read. They wait in a queue of their
 * own, which each has joined by the time that the first byte sent with it can be read. */
#include "stream/passing.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "stream/stream.h"

enum { MOST_UNTAKEN = 1024 };

struct weft__passed {
    struct weft__bytes *fds;
    int error; /* why some were lost. Later ones would be taken for those, so they are closed. */
};

struct control {
    _Alignas(struct cmsghdr) char bytes[CMSG_SPACE(WEFT_MOST_FDS * sizeof(int)) + 256];
};

bool weft__stream_can_pass_fds(const weft_stream *stream) {
    int family = AF_UNSPEC;
    getsockopt(stream->source.fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    return family == AF_UNIX;
}

bool weft__passing_is_on(const weft_stream *stream) {
    return stream->kind != WEFT__TCP && stream->passed;
}

bool weft__passing_has_untaken(const weft_stream *stream) {
    return weft__passing_is_on(stream) && stream->passed->fds;
}

static void keep(struct weft__passed *passed, int received) {
    int fd = weft__fd_new(received);
    int error = passed->error ? passed->error : WEFT__MIN(fd, 0);
    if (!error && weft__bytes_size(passed->fds) == MOST_UNTAKEN * sizeof fd) error = -ETOOMANYREFS;
    if (!error && !weft__bytes_add(&passed->fds, &fd, sizeof fd)) error = -ENOMEM;
    if (error && fd >= 0) close(fd);
    passed->error = error;
}

ssize_t weft__passing_receive(weft_stream *stream, void *buffer, size_t size) {
    struct control control;
    struct msghdr message = {.msg_iov = &(struct iovec){buffer, size},
                             .msg_iovlen = 1,
                             .msg_control = control.bytes,
                             .msg_controllen = sizeof control.bytes};
    ssize_t count = recvmsg(stream->source.fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count < 0) return count;
    for (struct cmsghdr *note = CMSG_FIRSTHDR(&message); note; note = CMSG_NXTHDR(&message, note)) {
        bool is_passed = note->cmsg_type == SCM_RIGHTS;
        if (note->cmsg_level != SOL_SOCKET || !(is_passed || note->cmsg_type == WEFT__SCM_PIDFD))
            continue;
        for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= note->cmsg_len; at += sizeof(int)) {
            int fd;
            memcpy(&fd, CMSG_DATA(note) + at, sizeof fd);
            if (is_passed)
                keep(stream->passed, fd);
            else if (fd >= 0)
                close(fd);
        }
    }
    /* There is room for the most that a message can have, so the kernel could not make them all. */
    if (message.msg_flags & MSG_CTRUNC && !stream->passed->error) stream->passed->error = -EMFILE;
    return count;
}

ssize_t weft__passing_send(weft_stream *stream, struct iovec bytes, const int fds[], size_t count) {
    struct control control = {0};
    size_t size = count * sizeof *fds;
    struct cmsghdr note = {
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.bytes, &note, sizeof note);
    memcpy(control.bytes + CMSG_LEN(0), fds, size);
    struct msghdr message = {.msg_iov = &bytes,
                             .msg_iovlen = 1,
                             .msg_control = control.bytes,
                             .msg_controllen = CMSG_SPACE(size)};
    return sendmsg(stream->source.fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static int take(struct weft__passed *passed) {
    if (!passed->fds) return passed->error ? passed->error : -ENOMSG;
    int fd;
    weft__bytes_take(&passed->fds, &fd, sizeof fd);
    return fd;
}

void weft__passing_free(weft_stream *stream) {
    if (!weft__passing_is_on(stream)) return;
    while (stream->passed->fds) close(take(stream->passed));
    free(stream->passed);
    stream->passed = NULL;
}

static int turn_on(weft_stream *stream) {
    if (stream->fault || stream->passed) return stream->fault;
    if (stream->top) return -EINVAL;
    if (stream->in) return -EBUSY;
    stream->passed = calloc(1, sizeof *stream->passed);
    return stream->passed ? 0 : -ENOMEM;
}

int weft_stream_accept_fds(weft_stream *stream) {
    if (!weft__stream_can_pass_fds(stream)) return -EAFNOSUPPORT;
    weft__stream_lock(stream);
    int error = turn_on(stream);
    weft__stream_unlock(stream);
    return error;
}

int weft_take_fd(weft_stream *stream) {
    weft__stream_lock(stream);
    int result = stream->fault;
    if (!result) result = weft__passing_is_on(stream) ? take(stream->passed) : -EINVAL;
    weft__stream_unlock(stream);
    return result;
}
