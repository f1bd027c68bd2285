/* A listener's life: opening or adopting its socket, and closing it. */
#include "net/listener.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "net/address.h"
#include "net/inherited.h"
#include "net/socket.h"
#include "os/launches.h"
#include "wait/wait.h"

static const weft_listen_options defaults;
static const struct weft__op_type closing = WEFT__LATCH_OP("weft_listener_close");
static _Atomic unsigned forks;

static void count_fork(void) {
    weft__fetch_add(&forks, 1);
}

static void start_counting_forks(void) {
    pthread_atfork(count_fork, NULL, NULL);
}

bool weft__listener_is_shared(const weft_listener *listener) {
    return weft__load(&listener->is_given_out, seq_cst) ||
           listener->forks != weft__load(&forks, seq_cst);
}

static bool is_valid(const weft_listen_options *options) {
    return options->file_mode <= ACCESSPERMS &&
           memcmp(options->reserved_, defaults.reserved_, sizeof defaults.reserved_) == 0;
}

static int wrap(weft_listener **out, int fd, const weft_listen_options *options) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_counting_forks);
    weft_listener *listener = *out = aligned_alloc(_Alignof(weft_listener), sizeof *listener);
    if (!listener) return -ENOMEM;
    memset(listener, 0, sizeof *listener);
    weft__source_init(&listener->source, fd);
    weft__poke(&listener->references, 1);
    listener->fd = fd;
    listener->max_connections = options->max_connections;
    listener->reuses_port = options->reuse_port;
    listener->forks = weft__load(&forks, seq_cst);
    int protocol = weft__socket_get(fd, SO_PROTOCOL);
    listener->is_multipath = protocol == IPPROTO_MPTCP;
    listener->is_tcp = protocol == IPPROTO_TCP || listener->is_multipath;
    /* Its clients inherit it. */
    if (listener->is_tcp) weft__socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return 0;
}

static int bind_to(int fd, const weft_address *address, const weft_listen_options *options) {
    bool is_local = address->any.sa_family == AF_UNIX;
    int error = is_local ? 0 : weft__socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (!error) error = weft__socket_bind(fd, address, options->reuse_port, options->ipv6_only);
    if (error != -EADDRINUSE || !weft__address_has_file(address)) return error;
    if (!weft__socket_file_remove_stale(address)) return error;
    return weft__socket_bind(fd, address, false, false);
}

static int listen_on(weft_listener **out, const weft_address *address,
                     const weft_listen_options *options) {
    int fd = weft__socket_open(address->any.sa_family, SOCK_STREAM);
    if (fd < 0) return fd;
    int backlog = options->backlog && options->backlog < INT_MAX ? (int)options->backlog : INT_MAX;
    int error = bind_to(fd, address, options);
    bool made_file = !error && weft__address_has_file(address);
    /* Nobody can connect before the listen, so the mode holds for every client. */
    if (made_file && options->file_mode && chmod(address->local.sun_path, options->file_mode) != 0)
        error = -errno;
    if (!error) error = wrap(out, fd, options);
    if (!error && listen(fd, backlog) != 0) error = -errno;
    if (!error) {
        if (made_file) weft__socket_file_note(&(*out)->file, address);
        return 0;
    }
    if (made_file) unlink(address->local.sun_path);
    free(*out);
    *out = NULL;
    close(fd);
    return error;
}

static int listen_anew(weft_listener **out, const char *address,
                       const weft_listen_options *options) {
    struct weft__addresses addresses;
    int error = weft__address_resolve(address, true, &addresses);
    if (error) return error;
    weft__addresses_prefer_ipv4(&addresses, options->ipv6_only);
    for (size_t i = 0; i < addresses.count; i++) {
        error = listen_on(out, &addresses.at[i], options);
        if (!weft__address_is_lacking(error)) break;
    }
    return error;
}

static int inherit_or_listen(weft_listener **out, const char *address,
                             const weft_listen_options *options) {
    enum weft__inherited_role role;
    int fd = weft__inherited_take(address, &role);
    if (fd == -ENOENT && !weft__address_is_systemd(address))
        return listen_anew(out, address, options);
    if (fd < 0) return fd;
    int error = weft_listener_from_fd(out, fd, options);
    if (!*out) {
        close(fd);
        return error;
    }
    struct weft__endpoint endpoint;
    if (role == WEFT__INHERITED_WITH_FILE && weft__address_parse(address, &endpoint) == 0) {
        weft__socket_file_note(&(*out)->file, &endpoint.address);
        (*out)->file.is_inherited = true;
    }
    return 0;
}

int weft_listen_with(weft_listener **out, const char *address, const weft_listen_options *options) {
    *out = NULL;
    if (!options) options = &defaults;
    if (!address || !is_valid(options)) return -EINVAL;
    size_t size = weft__address_trim(&address);
    char *trimmed = strndup(address, size);
    if (!trimmed) return -ENOMEM;
    int error = inherit_or_listen(out, trimmed, options);
    if (*out)
        (*out)->address = trimmed;
    else
        free(trimmed);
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
    int error = wrap(out, fd, options);
    if (!error) weft__poke(&(*out)->is_given_out, true);
    return error;
}

int weft_listener_fd(const weft_listener *listener) {
    weft__store(&((weft_listener *)listener)->is_given_out, true, seq_cst);
    return listener->source.fd;
}

void weft_listener_leave_file(weft_listener *listener) {
    weft__store(&listener->file.is_left, true, seq_cst);
}

void weft__listener_retain(weft_listener *listener) {
    weft__fetch_add(&listener->references, 1);
}

void weft__listener_release(weft_listener *listener) {
    if (weft__fetch_sub(&listener->references, 1) != 1) return;
    free(listener->address);
    free(listener->file.path);
    free(listener);
}

/* The kernel drops packets that arrive with fewer hops left. A socket may have both families. */
static void set_least_hops(int fd, int hops) {
    setsockopt(fd, IPPROTO_IP, IP_MINTTL, &hops, sizeof hops);
    setsockopt(fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT, &hops, sizeof hops);
}

/* Until it is closed, a socket that shares its port gets its part of the new clients, and the close
 * resets them. A client whose SYN is dropped sends it again, and then reaches another listener.
 * Handshakes under way still end. A socket filter would need privilege on recent kernels. */
static void drop_new_handshakes(weft_listener *listener) {
    weft__store(&listener->drops_packets, true, seq_cst);
    set_least_hops(listener->source.fd, UINT8_MAX);
}

static bool is_deaf(int fd) {
    int hops = 0;
    getsockopt(fd, IPPROTO_IP, IP_MINTTL, &hops, &(socklen_t){sizeof hops});
    return hops == UINT8_MAX;
}

/* With net.ipv4.tcp_migrate_req, a connection may come from a listener that has closed. A limit
 * that this one has is the user's, unless the flag says otherwise, so that is read last. */
void weft__listener_let_packets_in(const weft_listener *listener, int fd) {
    if (!listener->is_tcp || !listener->reuses_port) return;
    if ((is_deaf(fd) && !is_deaf(listener->fd)) || weft__load(&listener->drops_packets, seq_cst))
        set_least_hops(fd, 0);
}

bool weft__listener_hold(weft_listener *listener) {
    weft__source_hold(&listener->source);
    weft__fence_after_lock(); /* pairs with the source's lock in weft__listener_end_close */
    if (!weft__latch_is_set(&listener->closing)) return true;
    weft__source_release(&listener->source);
    return false;
}

bool weft__listener_begin_hand_over(weft_listener *listener) {
    weft__spin_lock(&listener->lock);
    bool is_open = !listener->is_closing;
    if (is_open) {
        listener->hand_overs++;
        weft__store(&listener->is_given_out, true, seq_cst);
        weft__listener_retain(listener);
        weft__source_hold(&listener->source);
    }
    weft__spin_unlock(&listener->lock);
    return is_open;
}

void weft__listener_end_hand_over(weft_listener *listener, bool succeeded) {
    if (succeeded) weft_listener_leave_file(listener);
    weft__spin_lock(&listener->lock);
    listener->hand_overs--;
    bool is_last_user = listener->is_closing && !listener->hand_overs;
    weft__spin_unlock(&listener->lock);
    if (is_last_user) weft__socket_file_remove(&listener->file);
    weft__listener_release(listener);
}

void weft__listener_begin_close(weft_listener *listener) {
    weft__spin_lock(&listener->lock);
    bool is_first = !listener->is_closing;
    bool is_handing_over = listener->hand_overs;
    listener->is_closing = true;
    if (is_first) weft__source_hold(&listener->source);
    weft__spin_unlock(&listener->lock);
    if (!is_first) {
        weft__wait_shielded(&closing, &listener->closing, NULL);
        return;
    }

    if (!is_handing_over) weft__socket_file_remove(&listener->file);
    if (listener->is_tcp && listener->reuses_port && !weft__listener_is_shared(listener))
        drop_new_handshakes(listener);
    weft__latch_set(&listener->closing);
    weft__listener_set_draining(listener);
    weft__source_release(&listener->source);
}

void weft__listener_end_close(weft_listener *listener, const char *call) {
    if (weft__swap(&listener->is_socket_taken, true)) {
        weft__wait_shielded(&closing, &listener->closed, NULL);
        return;
    }
    weft__source_close(&listener->source);
    close(listener->source.fd);
    listener->source.fd = -1;
    weft__launches_await(call);
    weft__latch_set(&listener->closed);
}

int weft_listener_close(weft_listener *listener) {
    if (!listener) return 0;
    weft__listener_begin_close(listener);
    weft__listener_end_close(listener, __func__);
    weft__listener_release(listener);
    return 0;
}
