/* The hooks of the read and recv families. */
#include "fd_call.h"
#include "transfer.h"

static ssize_t read_parts(struct weft__interception *self, int fd, const struct iovec *parts,
                          int count) {
    int saved_errno = errno;
    return weft__libc_result(weft__any_read(self, fd, parts, count), saved_errno);
}

static ssize_t receive(struct weft__interception *self, int fd, struct msghdr *message, int flags,
                       enum weft__receiving what) {
    int saved_errno = errno;
    return weft__libc_result(weft__socket_receive(self, fd, message, flags, what), saved_errno);
}

WEFT__HOOK(ssize_t, read, int fd, void *buffer, size_t size) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return WEFT__NEXT(read)(fd, buffer, size);
    return read_parts(self, fd, &(struct iovec){buffer, size}, 1);
}

WEFT__HOOK(ssize_t, readv, int fd, const struct iovec *parts, int count) {
    struct weft__interception *self = weft__intercepting();
    return self ? read_parts(self, fd, parts, count) : WEFT__NEXT(readv)(fd, parts, count);
}

/* With an offset it is for files, and its only flag for sockets and pipes is RWF_NOWAIT. */
WEFT__HOOK(ssize_t, preadv2, int fd, const struct iovec *parts, int count, off_t offset,
           int flags) {
    if (offset == -1 && flags == 0) return weft__hook_readv(fd, parts, count);
    return WEFT__NEXT(preadv2)(fd, parts, count, offset, flags);
}

WEFT__HOOK(ssize_t, preadv64v2, int fd, const struct iovec *parts, int count, off64_t offset,
           int flags) {
    return weft__hook_preadv2(fd, parts, count, offset, flags);
}

WEFT__HOOK(ssize_t, recv, int fd, void *buffer, size_t size, int flags) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return WEFT__NEXT(recv)(fd, buffer, size, flags);
    struct msghdr message = {.msg_iov = &(struct iovec){buffer, size}, .msg_iovlen = 1};
    return receive(self, fd, &message, flags, WEFT__BYTES_ONLY);
}

WEFT__HOOK(ssize_t, recvfrom, int fd, void *buffer, size_t size, int flags, __SOCKADDR_ARG from,
           socklen_t *from_size) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return WEFT__NEXT(recvfrom)(fd, buffer, size, flags, from, from_size);
    struct msghdr message = {.msg_name = from_size ? from.__sockaddr__ : NULL,
                             .msg_iov = &(struct iovec){buffer, size},
                             .msg_iovlen = 1};
    if (message.msg_name) message.msg_namelen = *from_size;
    ssize_t result = receive(self, fd, &message, flags, WEFT__BYTES_ONLY);
    if (result >= 0 && from_size && message.msg_name) *from_size = message.msg_namelen;
    return result;
}

WEFT__HOOK(ssize_t, recvmsg, int fd, struct msghdr *message, int flags) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return WEFT__NEXT(recvmsg)(fd, message, flags);
    return receive(self, fd, message, flags, WEFT__MESSAGE);
}

/* As in the kernel, the timeout is looked at only after each message. */
WEFT__HOOK(int, recvmmsg, int fd, struct mmsghdr *messages, unsigned count, int flags,
           struct timespec *timeout) {
    struct weft__interception *self = weft__intercepting();
    if (!self || count == 0 || flags & (MSG_DONTWAIT | MSG_ERRQUEUE) ||
        (timeout && !weft__is_valid_span(timeout)))
        return WEFT__NEXT(recvmmsg)(fd, messages, count, flags, timeout);
    int saved_errno = errno;
    int64_t due = weft__due_after(timeout);
    ssize_t result = 0;
    int done = 0, held = weft__fd_hold(fd);
    while ((unsigned)done < count) {
        result = weft__socket_receive(self, held, &messages[done].msg_hdr, flags & ~MSG_WAITFORONE,
                                      done ? WEFT__LATER_MESSAGE : WEFT__MESSAGE);
        if (result < 0) break;
        messages[done++].msg_len = (unsigned)result;
        if (flags & MSG_WAITFORONE) flags |= MSG_DONTWAIT;
        int64_t left = weft__time_until(due);
        if (timeout) *timeout = weft__to_timespec(left);
        if (left == 0) break;
    }
    weft__fd_drop(held, fd);
    return (int)weft__libc_result(done ? done : result, saved_errno);
}

/* In each fortified form, the C library's own reports a buffer that is too small. */

WEFT__HOOK(ssize_t, __read_chk, int fd, void *buffer, size_t size, size_t room) {
    if (size > room) return WEFT__NEXT(__read_chk)(fd, buffer, size, room);
    return weft__hook_read(fd, buffer, size);
}

WEFT__HOOK(ssize_t, __recv_chk, int fd, void *buffer, size_t size, size_t room, int flags) {
    if (size > room) return WEFT__NEXT(__recv_chk)(fd, buffer, size, room, flags);
    return weft__hook_recv(fd, buffer, size, flags);
}

WEFT__HOOK(ssize_t, __recvfrom_chk, int fd, void *buffer, size_t size, size_t room, int flags,
           __SOCKADDR_ARG from, socklen_t *from_size) {
    if (size > room)
        return WEFT__NEXT(__recvfrom_chk)(fd, buffer, size, room, flags, from, from_size);
    return weft__hook_recvfrom(fd, buffer, size, flags, from, from_size);
}
