/* The addresses and options of sockets. */
#include "net/socket.h"

#include <netinet/tcp.h>
#include <weft/time.h>

#include "base/fd.h"
#include "net/address.h"
#include "net/listener.h"
#include "stream/keepalive.h"
#include "stream/linger.h"
#include "stream/stream.h"

int weft__socket_open(int family, int type) {
    int fd;
    do fd = weft__fd_new(socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    while (weft__linger_give_way(fd));
    return fd;
}

int weft__socket_set(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value) ? -errno : 0;
}

int weft__socket_get(int fd, int name) {
    int value;
    return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value}) ? -errno : value;
}

int weft__socket_address(int fd, bool peer, weft_address *address) {
    *address = (weft_address){.size = sizeof address->local};
    int failed = peer ? getpeername(fd, &address->any, &address->size)
                      : getsockname(fd, &address->any, &address->size);
    address->size = WEFT__MIN(address->size, sizeof address->local);
    return failed ? -errno : 0;
}

int weft__socket_describe(int fd, bool peer, char *text, size_t size) {
    weft_address address;
    int error = weft__socket_address(fd, peer, &address);
    return error ? error : weft_address_format(&address, text, size);
}

/* Only the kernel knows which host `to` came to mean: 0.0.0.0 is loopback, for one. */
bool weft__socket_reached_itself(int fd, const weft_address *to) {
    weft_address own;
    weft_address peer;
    if (weft__socket_address(fd, false, &own)) return false;
    if (weft__address_port(&own) != weft__address_port(to)) return false;
    return weft__socket_address(fd, true, &peer) == 0 && weft_address_equal(&own, &peer);
}

int weft__socket_bind(int fd, const weft_address *address, bool reuse_port, bool ipv6_only) {
    int family = address->any.sa_family;
    int error = 0;
    if (reuse_port && family != AF_UNIX) error = weft__socket_set(fd, SOL_SOCKET, SO_REUSEPORT, 1);
    if (!error && family == AF_INET6)
        error = weft__socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, ipv6_only);
    if (!error && bind(fd, &address->any, address->size) != 0) error = -errno;
    return error;
}

int weft_listener_port(const weft_listener *listener) {
    weft_address address;
    int error = weft__socket_address(listener->source.fd, false, &address);
    return error ? error : weft__address_port(&address);
}

int weft_listener_address(const weft_listener *listener, char *text, size_t size) {
    return weft__socket_describe(listener->source.fd, false, text, size);
}

int weft_stream_local_address(const weft_stream *stream, char *text, size_t size) {
    return weft__socket_describe(stream->source.fd, false, text, size);
}

int weft_stream_peer_address(const weft_stream *stream, char *text, size_t size) {
    return weft__socket_describe(stream->source.fd, true, text, size);
}

int weft_stream_peer_credentials(const weft_stream *stream, weft_credentials *out) {
    int fd = stream->source.fd;
    /* For other families the kernel reports success, with a user that does not exist. */
    int family = weft__socket_get(fd, SO_DOMAIN);
    if (family != AF_UNIX) return family < 0 ? family : -EAFNOSUPPORT;
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer})) return -errno;
    if (peer.uid == (uid_t)-1) return -ENOTCONN;
    *out = (weft_credentials){.pid = peer.pid, .uid = peer.uid, .gid = peer.gid};
    return 0;
}

int weft_stream_set_option(weft_stream *stream, int level, int name, int value) {
    return weft__socket_set(stream->source.fd, level, name, value);
}

int weft_stream_get_option(const weft_stream *stream, int level, int name, int *value) {
    socklen_t size = sizeof *value;
    return getsockopt(stream->source.fd, level, name, value, &size) ? -errno : 0;
}

int weft_stream_set_keepalive(weft_stream *stream, int64_t idle) {
    enum { PROBES = WEFT__KEEPALIVE_PROBES, MOST_SECONDS = 9 * 60 * 60 };
    if (idle < 0 || idle > WEFT_SECONDS(MOST_SECONDS)) return -EINVAL;
    int seconds = (int)((idle + WEFT_SECONDS(1) - 1) / WEFT_SECONDS(1));
    int error = 0;
    if (seconds) {
        int interval = (seconds + PROBES - 1) / PROBES;
        error = weft_stream_set_option(stream, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
        if (!error) error = weft_stream_set_option(stream, IPPROTO_TCP, TCP_KEEPINTVL, interval);
        if (!error) error = weft_stream_set_option(stream, IPPROTO_TCP, TCP_KEEPCNT, PROBES);
    }
    if (!error) error = weft_stream_set_option(stream, SOL_SOCKET, SO_KEEPALIVE, seconds != 0);
    return error ? error : weft__keepalive_set(stream, WEFT_SECONDS(seconds));
}
