#include "transfer.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "fd_call.h"

struct transfer {
    struct weft__fd_call call;
    struct msghdr *message; /* its parts are never changed */
    size_t control_room;
    int flags;
    bool is_later; /* see WEFT__LATER_MESSAGE */
    size_t least;  /* a receive on a stream waits for so many bytes, if it has room for them */
    size_t done;
    size_t part, offset; /* where the next byte is */
    struct iovec rest;   /* of a part that is half done */
};

static struct transfer transfer_of(struct weft__interception *self, int fd, short events,
                                   struct msghdr *message) {
    return (struct transfer){.call = {.self = self, .fd = fd, .events = events},
                             .message = message,
                             .control_room = message->msg_controllen};
}

/* The parts for the next attempt. */
static struct msghdr remainder_of(struct transfer *transfer) {
    struct iovec *parts = transfer->message->msg_iov + transfer->part;
    if (transfer->offset == 0)
        return (struct msghdr){.msg_iov = parts,
                               .msg_iovlen = transfer->message->msg_iovlen - transfer->part};
    transfer->rest = (struct iovec){(char *)parts->iov_base + transfer->offset,
                                    parts->iov_len - transfer->offset};
    return (struct msghdr){.msg_iov = &transfer->rest, .msg_iovlen = 1};
}

/* Returns whether all is done. */
static bool advance(struct transfer *transfer, size_t count) {
    const struct msghdr *message = transfer->message;
    transfer->call.vain = 0;
    transfer->done += count;
    transfer->offset += count;
    while (transfer->part < message->msg_iovlen &&
           transfer->offset >= message->msg_iov[transfer->part].iov_len)
        transfer->offset -= message->msg_iov[transfer->part++].iov_len;
    return transfer->part == message->msg_iovlen;
}

/* Bytes that have moved are reported, rather than what stopped the rest. */
static ssize_t run(struct transfer *transfer, ssize_t (*attempt)(struct weft__fd_call *, int)) {
    transfer->call.attempt = attempt;
    transfer->call.has_steps = transfer->call.events == POLLOUT || transfer->least > 1;
    ssize_t result = weft__fd_call_run(&transfer->call);
    return transfer->done > 0 ? (ssize_t)transfer->done : result;
}

/* Whether poll(2) tells of `event` now. */
static bool shows(int fd, short event) {
    struct pollfd entry = {fd, event};
    return WEFT__NEXT(poll)(&entry, 1, 0) > 0 && entry.revents & event;
}

/* The kernel reports a reset once. After some bytes have moved, that is left to the next call, to
 * which the reset would otherwise look like a clean end. */
static bool must_leave_error(const struct transfer *transfer, int fd) {
    struct pollfd entry = {.fd = fd};
    if (transfer->done == 0 || WEFT__NEXT(poll)(&entry, 1, 0) <= 0) return false;
    int unread = 0;
    if (transfer->call.events == POLLIN) ioctl(fd, FIONREAD, &unread);
    return entry.revents == (POLLERR | POLLHUP) && unread == 0;
}

/* The plain calls are quicker, since the kernel has no header to copy. */
static bool is_plain(const struct msghdr *message) {
    return message->msg_iovlen == 1 && !message->msg_name && !message->msg_control;
}

static ssize_t try_send(struct weft__fd_call *call, int fd) {
    struct transfer *transfer = (struct transfer *)call;
    if (must_leave_error(transfer, fd)) return 0;
    struct msghdr next = transfer->done ? remainder_of(transfer) : *transfer->message;
    int flags = transfer->flags | MSG_DONTWAIT | MSG_NOSIGNAL;
    ssize_t sent = weft__or_errno(
        is_plain(&next) ? WEFT__NEXT(send)(fd, next.msg_iov->iov_base, next.msg_iov->iov_len, flags)
                        : WEFT__NEXT(sendmsg)(fd, &next, flags));
    /* With TCP Fast Open, the first send is the connect. */
    transfer->flags &= ~MSG_FASTOPEN;
    if (sent == -EINPROGRESS && weft__fd_blocks(fd)) return -EAGAIN;
    if (sent < 0) return sent;
    return advance(transfer, (size_t)sent) ? 0 : -EAGAIN;
}

static bool is_stream(int fd) {
    int type = 0;
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_STREAM;
}

static bool has_descriptors(struct msghdr *message) {
    for (struct cmsghdr *item = CMSG_FIRSTHDR(message); item; item = CMSG_NXTHDR(message, item))
        if (item->cmsg_level == SOL_SOCKET && item->cmsg_type == SCM_RIGHTS) return true;
    return message->msg_flags & MSG_CTRUNC;
}

/* For MSG_WAITALL and SO_RCVLOWAT. A peek sees the same bytes again, so it starts afresh each time.
 */
static ssize_t want_more(struct transfer *transfer, int fd, size_t received) {
    bool peeks = transfer->flags & MSG_PEEK;
    if (peeks) transfer->done = 0;
    unsigned vain = transfer->call.vain;
    if (advance(transfer, received) || transfer->done >= transfer->least) return 0;
    if (has_descriptors(transfer->message) || !is_stream(fd)) return 0;
    if (!peeks) return -EAGAIN;
    transfer->part = transfer->offset = 0;
    transfer->call.vain = vain;
    if (WEFT__NEXT(poll)(&(struct pollfd){fd, POLLRDHUP}, 1, 0) == 0) return WEFT__TRY_LATER;
    /* No more will come, but some may have come since the peek. */
    transfer->least = 1;
    transfer->done = 0;
    transfer->call.vain = 0;
    return transfer->call.attempt(&transfer->call, fd);
}

/* After a shutdown, a datagram socket gives 0 to a call that blocks, but EAGAIN to an attempt. */
static bool has_ended(const struct weft__fd_call *call, int fd) {
    return call->vain > 0 && shows(fd, POLLRDHUP);
}

static ssize_t try_receive(struct weft__fd_call *call, int fd) {
    struct transfer *transfer = (struct transfer *)call;
    if (must_leave_error(transfer, fd)) return 0;
    if (transfer->is_later && transfer->done == 0 && shows(fd, POLLERR)) return -EIO;
    bool is_last_try = has_ended(call, fd);
    struct msghdr *message = transfer->message;
    struct msghdr next = remainder_of(transfer);
    next.msg_name = message->msg_name;
    next.msg_namelen = message->msg_namelen;
    next.msg_control = message->msg_control;
    next.msg_controllen = transfer->control_room;
    int flags = transfer->flags | MSG_DONTWAIT;
    ssize_t received = weft__or_errno(WEFT__NEXT(recvmsg)(fd, &next, flags));
    if (received == -EAGAIN && is_last_try) {
        received = 0;
        next = (struct msghdr){0};
    }
    if (received < 0) return received;
    if (transfer->done == 0) message->msg_namelen = next.msg_namelen;
    message->msg_controllen = next.msg_controllen;
    message->msg_flags = next.msg_flags;
    return received > 0 && transfer->least > 1 ? want_more(transfer, fd, (size_t)received)
                                               : received;
}

static ssize_t try_receive_plain(struct weft__fd_call *call, int fd) {
    struct transfer *transfer = (struct transfer *)call;
    if (call->vain > 0) return try_receive(call, fd);
    const struct iovec *part = transfer->message->msg_iov;
    return weft__or_errno(
        WEFT__NEXT(recv)(fd, part->iov_base, part->iov_len, transfer->flags | MSG_DONTWAIT));
}

ssize_t weft__socket_receive(struct weft__interception *self, int fd, struct msghdr *message,
                             int flags, enum weft__receiving what) {
    bool is_later = what == WEFT__LATER_MESSAGE;
    if (flags & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE)) {
        if (is_later && shows(fd, POLLERR)) return -EIO;
        return weft__or_errno(WEFT__NEXT(recvmsg)(fd, message, flags));
    }
    int error = weft__fd_call_begin(self, fd, true);
    if (error) return error;
    int low_mark = 1;
    if (getsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &low_mark, &(socklen_t){sizeof low_mark}) != 0 &&
        errno == ENOTSOCK)
        return -ENOTSOCK;
    struct transfer transfer = transfer_of(self, fd, POLLIN, message);
    transfer.call.is_socket = true;
    transfer.flags = flags;
    transfer.is_later = is_later;
    transfer.least = flags & MSG_WAITALL ? SIZE_MAX : (size_t)low_mark;
    /* The answer to what was just sent has hardly come yet. But TCP does not poll ready below its
     * low mark, even if the bytes would fill this call's buffer. */
    transfer.call.waits_first = self->sent_on == fd && low_mark == 1;
    self->sent_on = -1;
    bool plain = what == WEFT__BYTES_ONLY && is_plain(message) && transfer.least == 1;
    return run(&transfer, plain ? try_receive_plain : try_receive);
}

ssize_t weft__socket_send(struct weft__interception *self, int fd, const struct msghdr *message,
                          int flags) {
    if (flags & MSG_DONTWAIT)
        return weft__or_errno(WEFT__NEXT(sendmsg)(fd, message, flags | MSG_NOSIGNAL));
    /* A write that fits never yields, so a signal handler may make one. */
    int error = weft__fd_call_begin(self, fd, false);
    if (error) return error;
    struct transfer transfer = transfer_of(self, fd, POLLOUT, (struct msghdr *)message);
    transfer.call.is_socket = true;
    transfer.flags = flags;
    ssize_t sent = run(&transfer, try_send);
    self->sent_on = sent > 0 ? fd : -1;
    return sent;
}

static ssize_t try_read(struct weft__fd_call *call, int fd) {
    const struct msghdr *message = ((struct transfer *)call)->message;
    return weft__or_errno(WEFT__NEXT(preadv2)(fd, message->msg_iov, (int)message->msg_iovlen, -1,
                                              call->is_gated ? 0 : RWF_NOWAIT));
}

/* Only sockets have a flag against SIGPIPE, so here it is blocked, and then taken back. */
static ssize_t write_without_signal(int fd, const struct msghdr *parts, int flags) {
    sigset_t pipe_signal, saved;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal, &saved);
    ssize_t result =
        weft__or_errno(WEFT__NEXT(pwritev2)(fd, parts->msg_iov, (int)parts->msg_iovlen, -1, flags));
    if (result == -EPIPE) sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return result;
}

/* A pipe that polls ready takes PIPE_BUF bytes. So many are written whole, as pipe(7) promises. */
static void cut_to_fit(struct transfer *transfer, struct msghdr *next) {
    size_t size = 0, count = 0;
    while (count < next->msg_iovlen && next->msg_iov[count].iov_len <= PIPE_BUF - size)
        size += next->msg_iov[count++].iov_len;
    if (count == 0 && next->msg_iovlen > 0) {
        transfer->rest = (struct iovec){next->msg_iov->iov_base, PIPE_BUF};
        next->msg_iov = &transfer->rest;
        count = 1;
    }
    next->msg_iovlen = count;
}

static ssize_t try_write(struct weft__fd_call *call, int fd) {
    struct transfer *transfer = (struct transfer *)call;
    struct msghdr next = remainder_of(transfer);
    if (call->is_gated) cut_to_fit(transfer, &next);
    ssize_t written = write_without_signal(fd, &next, call->is_gated ? 0 : RWF_NOWAIT);
    if (written < 0) return written;
    return advance(transfer, (size_t)written) ? 0 : -EAGAIN;
}

/* Named pipes refuse RWF_NOWAIT, and so do all pipes before Linux 6.4. */
static ssize_t run_on_pipe(struct transfer *transfer, struct weft__file_id file,
                           ssize_t (*attempt)(struct weft__fd_call *, int)) {
    ssize_t result = run(transfer, attempt);
    if (result != -EOPNOTSUPP) return result;
    /* The wrong end of a pipe would never poll ready. */
    int wrong_mode = transfer->call.events == POLLIN ? O_WRONLY : O_RDONLY;
    if ((fcntl(transfer->call.fd, F_GETFL) & O_ACCMODE) == wrong_mode) return -EBADF;
    weft__fd_call_gate(&transfer->call, file);
    return run(transfer, attempt);
}

static bool is_empty(const struct iovec *parts, int count) {
    while (count > 0 && parts[count - 1].iov_len == 0) count--;
    return count == 0;
}

ssize_t weft__any_read(struct weft__interception *self, int fd, const struct iovec *parts,
                       int count) {
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count};
    /* A read of nothing returns at once, where a receive of nothing would take a datagram. */
    if (count >= 0 && count <= IOV_MAX && !is_empty(parts, count)) {
        ssize_t result = weft__socket_receive(self, fd, &message, 0, WEFT__BYTES_ONLY);
        if (result != -ENOTSOCK) return result;
        struct weft__file_id file = {0};
        struct transfer transfer = transfer_of(self, fd, POLLIN, &message);
        if (weft__fd_kind_of(fd, &file) != WEFT__FD_OTHER && weft__fd_blocks(fd))
            return run_on_pipe(&transfer, file, try_read);
    }
    return weft__or_errno(WEFT__NEXT(readv)(fd, parts, count));
}

ssize_t weft__any_write(struct weft__interception *self, int fd, const struct iovec *parts,
                        int count) {
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count};
    if (count > 0 && count <= IOV_MAX) {
        ssize_t result = weft__socket_send(self, fd, &message, 0);
        if (result != -ENOTSOCK) return result;
        struct weft__file_id file = {0};
        struct transfer transfer = transfer_of(self, fd, POLLOUT, &message);
        if (weft__fd_kind_of(fd, &file) == WEFT__FD_PIPE)
            return weft__fd_blocks(fd) && !is_empty(parts, count)
                       ? run_on_pipe(&transfer, file, try_write)
                       : write_without_signal(fd, &message, 0);
    }
    return weft__or_errno(WEFT__NEXT(writev)(fd, parts, count));
}
