#include "net/listener.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "net/address.h"
#include "net/socket.h"
#include "stream/stream.h"

static const weft_listen_options defaults;

static bool is_valid(const weft_listen_options *options) {
    return memcmp(options->reserved_, defaults.reserved_, sizeof defaults.reserved_) == 0;
}

static int wrap(weft_listener **out, int fd, const weft_listen_options *options) {
    weft_listener *listener = *out = aligned_alloc(_Alignof(weft_listener), sizeof *listener);
    if (!listener) return -ENOMEM;
    memset(listener, 0, sizeof *listener);
    weft__source_init(&listener->source, fd);
    weft__poke(&listener->keepers, 1);
    listener->max_connections = options->max_connections;
    listener->is_tcp = weft__socket_get(fd, SO_PROTOCOL) == IPPROTO_TCP;
    /* Its clients inherit it. */
    if (listener->is_tcp) weft__socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return 0;
}

static bool has_file(const weft_address *address) {
    return address->any.sa_family == AF_UNIX && address->local.sun_path[0];
}

/* What a server leaves behind when it is killed. */
static bool is_stale(const weft_address *address) {
    struct stat status;
    if (lstat(address->local.sun_path, &status) != 0 || !S_ISSOCK(status.st_mode)) return false;
    /* A socket of the wrong type tells the two apart, and a live server sees nothing of it. */
    int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0) return false;
    bool refused = connect(probe, &address->any, address->size) != 0 && errno == ECONNREFUSED;
    close(probe);
    return refused;
}

static int bind_to(int fd, const weft_address *address, const weft_listen_options *options) {
    bool is_local = address->any.sa_family == AF_UNIX;
    int error = is_local ? 0 : weft__socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (!error) error = weft__socket_bind(fd, address, options->reuse_port, options->ipv6_only);
    if (error != -EADDRINUSE || !has_file(address) || !is_stale(address)) return error;
    unlink(address->local.sun_path);
    return weft__socket_bind(fd, address, false, false);
}

static void note_file(weft_listener *listener, const char *path) {
    struct stat status;
    if (lstat(path, &status) != 0) return;
    listener->path = realpath(path, NULL); /* the working directory may change */
    listener->device = status.st_dev;
    listener->inode = status.st_ino;
}

/* Not one that a successor has put in its place. */
static void remove_file(const weft_listener *listener) {
    struct stat status;
    if (listener->path && lstat(listener->path, &status) == 0 &&
        status.st_dev == listener->device && status.st_ino == listener->inode)
        unlink(listener->path);
}

static int listen_on(weft_listener **out, const weft_address *address,
                     const weft_listen_options *options) {
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return -errno;
    int backlog = options->backlog && options->backlog < INT_MAX ? (int)options->backlog : INT_MAX;
    int error = bind_to(fd, address, options);
    bool made_file = !error && has_file(address);
    if (!error) error = wrap(out, fd, options);
    if (!error && listen(fd, backlog) != 0) error = -errno;
    if (!error) {
        if (made_file) note_file(*out, address->local.sun_path);
        return 0;
    }
    if (made_file) unlink(address->local.sun_path);
    free(*out);
    *out = NULL;
    close(fd);
    return error;
}

int weft_listen_with(weft_listener **out, const char *address, const weft_listen_options *options) {
    struct weft__addresses addresses;
    *out = NULL;
    if (!options) options = &defaults;
    int error = is_valid(options) ? weft__address_resolve(address, true, &addresses) : -EINVAL;
    if (error) return error;
    weft__addresses_prefer_ipv4(&addresses, options->ipv6_only);
    for (size_t i = 0; i < addresses.count; i++) {
        error = listen_on(out, &addresses.at[i], options);
        if (!weft__address_is_lacking(error)) break;
    }
    return error;
}

int weft_listen(weft_listener **out, const char *address) {
    return weft_listen_with(out, address, NULL);
}

int weft_listener_from_fd(weft_listener **out, int fd, const weft_listen_options *options) {
    *out = NULL;
    if (!options) options = &defaults;
    int listens = weft__socket_get(fd, SO_ACCEPTCONN);
    if (listens < 0) return listens;
    if (!listens || weft__socket_get(fd, SO_TYPE) != SOCK_STREAM || !is_valid(options))
        return -EINVAL;
    if (fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) || fcntl(fd, F_SETFD, FD_CLOEXEC))
        return -errno;
    return wrap(out, fd, options);
}

int weft_listener_fd(const weft_listener *listener) {
    return listener->source.fd;
}

/* accept(2) reports the troubles of a client that is gone as if they were the listener's. */
static bool is_clients_fault(int error) {
    static const int faults[] = {EINTR,     ECONNABORTED, EPROTO,      ENETDOWN, ENOPROTOOPT, EPERM,
                                 EHOSTDOWN, EHOSTUNREACH, ENETUNREACH, ENONET,   ETIMEDOUT};
    for (size_t i = 0; i < WEFT__COUNT_OF(faults); i++)
        if (faults[i] == error) return true;
    return false;
}

static int attempt_accept(struct weft__source *source, void *data) {
    enum { MOST_TRIES = 64 /* a filter that refuses the call would never run out */ };
    weft_listener *listener = WEFT__CONTAINER_OF(source, weft_listener, source);
    weft_stream *stream = weft__stream_new(-1, listener->is_tcp ? WEFT__TCP : WEFT__LOCAL);
    if (!stream) return -ENOMEM;
    int error = 0;
    for (unsigned tries = 0; tries < MOST_TRIES && (!error || is_clients_fault(error)); tries++) {
        weft__io_excuse_stall(true);
        stream->source.fd = accept4(source->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        weft__io_excuse_stall(false);
        if (stream->source.fd >= 0) {
            *(weft_stream **)data = stream;
            return 0;
        }
        error = errno;
    }
    free(stream);
    return is_clients_fault(error) ? -ECONNABORTED : -error;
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

void weft__listener_keep(weft_listener *listener) {
    weft__fetch_add(&listener->keepers, 1);
}

void weft__listener_let_go(weft_listener *listener) {
    if (weft__fetch_sub(&listener->keepers, 1) != 1) return;
    free(listener->path);
    free(listener);
}

int weft_listener_close(weft_listener *listener) {
    if (!listener) return 0;
    remove_file(listener);
    weft__latch_set(&listener->closing);
    weft__listener_set_draining(listener);
    weft__source_close(&listener->source);
    close(listener->source.fd);
    weft__listener_let_go(listener);
    return 0;
}
