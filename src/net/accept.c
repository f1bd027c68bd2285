/* Taking a client from a listener's backlog. */
#include <stdlib.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "net/listener.h"
#include "stream/linger.h"
#include "stream/stream.h"

/* accept(2) reports the troubles of a client that is gone as if they were the listener's. */
static bool is_clients_fault(int error) {
    static const int faults[] = {EINTR,     ECONNABORTED, EPROTO,      ENETDOWN, ENOPROTOOPT, EPERM,
                                 EHOSTDOWN, EHOSTUNREACH, ENETUNREACH, ENONET,   ETIMEDOUT};
    for (size_t i = 0; i < WEFT__COUNT_OF(faults); i++)
        if (error == -faults[i]) return true;
    return false;
}

/* accept(2) has no flag against blocking, and O_NONBLOCK belongs to all who hold the socket:
 * systemd clears it whenever it starts one of them. The poll covers a holder that clears it again
 * just now, and setting it covers one that takes the client first. */
static int ensure_no_blocking(weft_listener *listener) {
    if (!weft__listener_is_shared(listener)) return 0;
    int error = weft__source_is_readable(&listener->source, NULL);
    if (error) return error;
    return ioctl(listener->source.fd, FIONBIO, &(int){1}) == 0 ? 0 : -errno;
}

/* accept(2) fails for want of a descriptor before it looks at the backlog. */
static bool has_client(weft_listener *listener, int error) {
    return error != -EAGAIN && weft__source_is_readable(&listener->source, NULL) == 0;
}

/* Gives the descriptor or an error. */
static int accept_once(weft_listener *listener) {
    int error = ensure_no_blocking(listener);
    if (error) return error;
    int fd;
    do fd = weft__fd_new(accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    while (fd < 0 && has_client(listener, fd) && weft__linger_give_way(fd));
    return fd;
}

int weft__listener_try_accept(weft_listener *listener, weft_stream **out) {
    enum { MOST_TRIES = 64 /* a filter that refuses the call would never run out */ };
    /* It comes first, so that without memory the client stays in the backlog. */
    weft_stream *stream = weft__stream_new(-1, listener->is_tcp ? WEFT__TCP : WEFT__LOCAL);
    if (!stream) return -ENOMEM;
    stream->source.is_private = listener->is_tcp;
    int fd = accept_once(listener);
    for (unsigned tries = 1; tries < MOST_TRIES && is_clients_fault(fd); tries++)
        fd = accept_once(listener);
    if (fd < 0) {
        free(stream);
        return is_clients_fault(fd) ? -ECONNABORTED : fd;
    }
    weft__listener_let_packets_in(listener, fd);
    stream->source.fd = fd;
    *out = stream;
    return 0;
}

static int attempt_accept(struct weft__source *source, void *out) {
    weft_listener *listener = WEFT__CONTAINER_OF(source, weft_listener, source);
    int result = weft__listener_try_accept(listener, out);
    weft__poke(&listener->streak, result ? 0 : weft__peek(&listener->streak) + 1);
    return result;
}

static const struct weft__source_op accepting =
    WEFT__SOURCE_OP("weft_accept", WEFT__IN, attempt_accept);

int weft_accept(weft_listener *listener, weft_stream **out) {
    *out = NULL;
    return weft__source_wait(&accepting, &listener->source, out);
}

weft_op weft_op_accept(weft_listener *listener, weft_stream **out) {
    return weft__op_new(&accepting.type, &listener->source, out);
}
