/* The hooks of the write and send families. */
#include "fd_call.h"
#include "transfer.h"

static ssize_t write_parts(struct weft__interception *self, int fd, const struct iovec *parts,
                           int count) {
    int saved_errno = errno;
    return weft__libc_result(weft__any_write(self, fd, parts, count), saved_errno);
}

static ssize_t send_message(struct weft__interception *self, int fd, const struct msghdr *message,
                            int flags) {
    int saved_errno = errno;
    return weft__libc_result(weft__socket_send(self, fd, message, flags), saved_errno);
}

WEFT__HOOK(ssize_t, write, int fd, const void *bytes, size_t size) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return WEFT__NEXT(write)(fd, bytes, size);
    return write_parts(self, fd, &(struct iovec){(void *)bytes, size}, 1);
}

WEFT__HOOK(ssize_t, writev, int fd, const struct iovec *parts, int count) {
    struct weft__interception *self = weft__intercepting();
    return self ? write_parts(self, fd, parts, count) : WEFT__NEXT(writev)(fd, parts, count);
}

WEFT__HOOK(ssize_t, pwritev2, int fd, const struct iovec *parts, int count, off_t offset,
           int flags) {
    if (offset == -1 && flags == 0) return weft__hook_writev(fd, parts, count);
    return WEFT__NEXT(pwritev2)(fd, parts, count, offset, flags);
}

WEFT__HOOK(ssize_t, pwritev64v2, int fd, const struct iovec *parts, int count, off64_t offset,
           int flags) {
    return weft__hook_pwritev2(fd, parts, count, offset, flags);
}

WEFT__HOOK(ssize_t, send, int fd, const void *bytes, size_t size, int flags) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return WEFT__NEXT(send)(fd, bytes, size, flags);
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};
    return send_message(self, fd, &message, flags);
}

WEFT__HOOK(ssize_t, sendto, int fd, const void *bytes, size_t size, int flags,
           __CONST_SOCKADDR_ARG to, socklen_t to_size) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return WEFT__NEXT(sendto)(fd, bytes, size, flags, to, to_size);
    struct msghdr message = {.msg_name = (void *)to.__sockaddr__,
                             .msg_namelen = to_size,
                             .msg_iov = &(struct iovec){(void *)bytes, size},
                             .msg_iovlen = 1};
    return send_message(self, fd, &message, flags);
}

WEFT__HOOK(ssize_t, sendmsg, int fd, const struct msghdr *message, int flags) {
    struct weft__interception *self = weft__intercepting();
    return self ? send_message(self, fd, message, flags) : WEFT__NEXT(sendmsg)(fd, message, flags);
}

static size_t size_of(const struct msghdr *message) {
    size_t size = 0;
    for (size_t i = 0; i < message->msg_iovlen; i++) size += message->msg_iov[i].iov_len;
    return size;
}

WEFT__HOOK(int, sendmmsg, int fd, struct mmsghdr *messages, unsigned count, int flags) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return WEFT__NEXT(sendmmsg)(fd, messages, count, flags);
    if (count == 0 || flags & MSG_DONTWAIT)
        return WEFT__NEXT(sendmmsg)(fd, messages, count, flags | MSG_NOSIGNAL);
    int saved_errno = errno;
    ssize_t result = 0;
    int done = 0, held = weft__fd_hold(fd);
    while ((unsigned)done < count && done < UIO_MAXIOV) {
        struct mmsghdr *message = &messages[done];
        result = weft__socket_send(self, held, &message->msg_hdr, flags);
        if (result < 0) break;
        message->msg_len = (unsigned)result;
        done++;
        if ((size_t)result < size_of(&message->msg_hdr)) break;
    }
    weft__fd_drop(held, fd);
    return (int)weft__libc_result(done ? done : result, saved_errno);
}

/* sendfile has no flag against blocking or SIGPIPE, so the bytes go through a buffer. */
static ssize_t copy_file(struct weft__interception *self, int to, int from, off_t start,
                         size_t size) {
    char buffer[16384];
    size_t done = 0;
    while (done < size) {
        size_t wanted = size - done < sizeof buffer ? size - done : sizeof buffer;
        ssize_t got = weft__or_errno(pread(from, buffer, wanted, start + (off_t)done));
        ssize_t sent =
            got <= 0 ? got : weft__any_write(self, to, &(struct iovec){buffer, (size_t)got}, 1);
        if (sent <= 0) return done ? (ssize_t)done : sent;
        done += (size_t)sent;
        if (sent < got) break;
    }
    return (ssize_t)done;
}

WEFT__HOOK(ssize_t, sendfile, int to, int from, off_t *offset, size_t size) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return WEFT__NEXT(sendfile)(to, from, offset, size);
    int saved_errno = errno;
    enum weft__fd_kind kind = weft__fd_kind_of(to, NULL);
    off_t start = offset ? *offset : lseek(from, 0, SEEK_CUR);
    if (start < 0 || (kind != WEFT__FD_SOCKET && kind != WEFT__FD_PIPE))
        return WEFT__NEXT(sendfile)(to, from, offset, size);
    int held = weft__fd_hold(to);
    ssize_t sent = copy_file(self, held, from, start, size);
    weft__fd_drop(held, to);
    if (sent > 0 && offset) *offset += sent;
    if (sent > 0 && !offset) lseek(from, sent, SEEK_CUR);
    return weft__libc_result(sent, saved_errno);
}

WEFT__HOOK(ssize_t, sendfile64, int to, int from, off64_t *offset, size_t size) {
    return weft__hook_sendfile(to, from, offset, size);
}
