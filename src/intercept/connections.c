/* The hooks of connect and accept, which have no flag against blocking. */
#include <fcntl.h>

#include "fd_call.h"

struct connecting {
    struct weft__fd_call call;
    __CONST_SOCKADDR_ARG address;
    socklen_t size;
    int flags;
    int at_timeout; /* what the kernel would say if SO_SNDTIMEO ended the call now */
};

/* The socket is non-blocking only during the system call. Calling again, rather than asking for
 * SO_ERROR, leaves it in the state that a blocking call would. */
static ssize_t try_connect(struct weft__fd_call *call, int fd) {
    struct connecting *connecting = (struct connecting *)call;
    fcntl(fd, F_SETFL, connecting->flags | O_NONBLOCK);
    int result =
        (int)weft__or_errno(WEFT__NEXT(connect)(fd, connecting->address, connecting->size));
    fcntl(fd, F_SETFL, connecting->flags);
    if (result != -EINPROGRESS && result != -EALREADY && result != -EAGAIN) return result;
    if (!connecting->at_timeout) connecting->at_timeout = result;
    /* EAGAIN means that a Unix listener's backlog is full. */
    return result == -EAGAIN ? WEFT__TRY_LATER : -EAGAIN;
}

WEFT__HOOK(int, connect, int fd, __CONST_SOCKADDR_ARG address, socklen_t size) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return WEFT__NEXT(connect)(fd, address, size);
    int saved_errno = errno;
    /* A library may load OpenSSL only when it first needs it. */
    weft__tls_errors_look_for_library();
    struct connecting connecting = {.call = {.self = self,
                                             .fd = fd,
                                             .events = POLLOUT,
                                             .is_socket = true,
                                             .has_steps = true,
                                             .attempt = try_connect},
                                    .address = address,
                                    .size = size,
                                    .flags = fcntl(fd, F_GETFL)};
    if (connecting.flags < 0 || connecting.flags & O_NONBLOCK)
        return WEFT__NEXT(connect)(fd, address, size);
    ssize_t result = weft__fd_call_begin(self, fd, true);
    if (result == 0) result = weft__fd_call_run(&connecting.call);
    return (int)weft__libc_result(result == -EAGAIN ? connecting.at_timeout : result, saved_errno);
}

struct accepting {
    struct weft__fd_call call;
    __SOCKADDR_ARG address;
    socklen_t *size;
    int flags;
};

static ssize_t try_accept(struct weft__fd_call *call, int fd) {
    struct accepting *accepting = (struct accepting *)call;
    return weft__or_errno(
        WEFT__NEXT(accept4)(fd, accepting->address, accepting->size, accepting->flags));
}

static bool is_listening(int fd) {
    int listens = 0;
    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
    return listens;
}

/* A listener is often shared, so its flags are left alone even for a moment. Another process may
 * then take the client first, and the attempt blocks until the next. On the pool, that holds up no
 * other task. */
WEFT__HOOK(int, accept4, int fd, __SOCKADDR_ARG address, socklen_t *size, int flags) {
    struct weft__interception *self = weft__intercepting();
    if (!self || !weft__fd_blocks(fd) || !is_listening(fd))
        return WEFT__NEXT(accept4)(fd, address, size, flags);
    int saved_errno = errno;
    struct accepting accepting = {.call = {.self = self,
                                           .fd = fd,
                                           .events = POLLIN,
                                           .is_socket = true,
                                           .waits_first = true,
                                           .uses_pool = true,
                                           .attempt = try_accept},
                                  .address = address,
                                  .size = size,
                                  .flags = flags};
    struct weft__file_id file = {0};
    weft__fd_kind_of(fd, &file);
    weft__fd_call_gate(&accepting.call, file);
    ssize_t result = weft__fd_call_begin(self, fd, true);
    if (result == 0) result = weft__fd_call_run(&accepting.call);
    return (int)weft__libc_result(result, saved_errno);
}

WEFT__HOOK(int, accept, int fd, __SOCKADDR_ARG address, socklen_t *size) {
    if (!weft__intercepting()) return WEFT__NEXT(accept)(fd, address, size);
    return weft__hook_accept4(fd, address, size, 0);
}
