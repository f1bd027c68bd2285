/* Datagram sockets. A datagram moves only inside a non-blocking system call that the waiting task
 * makes itself, so a failed wait never took one. */
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <weft/time.h>
#include <weft/udp.h>

#include "base/clock.h"
#include "base/fd.h"
#include "io/source.h"
#include "net/address.h"
#include "net/socket.h"
#include "os/launches.h"
#include "stream/passing.h"
#include "wait/wait.h"

enum { LARGEST_BATCH = 64 };

#define SHORTEST_PAUSE WEFT_US(50)
#define LONGEST_PAUSE WEFT_MS(50)

/* A Unix socket that sends to a full receiver, and is not connected to it, polls as writable all
 * the same, and no event tells of new room. So such sends wait for a timer instead. */
struct pacer {
    struct weft__source timer;
    int64_t pause; /* doubles while no send succeeds */
};

struct weft_udp {
    struct weft__source source;
    struct pacer pacer; /* its descriptor is -1 unless this is a Unix socket */
    uint32_t id;
};

/* The real layout of weft_datagram.private_: the local address at which it arrived. The kernel
 * would give a reply from a wildcard socket whichever address its routes prefer. */
struct arrival {
    int family;            /* AF_UNSPEC: the kernel chooses */
    uint32_t conversation; /* a send in any other is no reply, and the kernel chooses for it */
    union {
        struct in_pktinfo v4;
        struct in6_pktinfo v6;
    };
};

_Static_assert(sizeof(struct arrival) <= sizeof(((weft_datagram *)0)->private_), "it must fit");

/* What a msghdr points to. There is room for control messages that the user has turned on. */
struct envelope {
    struct iovec bytes;
    _Alignas(struct cmsghdr) char control[128];
};

struct batch {
    weft_datagram *datagrams;
    unsigned count;
};

static weft_udp *udp_of(struct weft__source *source) {
    return WEFT__CONTAINER_OF(source, weft_udp, source);
}

/* A hash of the socket and of the peer's host. For one socket and IPv4 it has no collisions. */
static uint32_t conversation_of(const weft_udp *udp, const weft_address *peer) {
    const uint32_t golden_ratio = 0x9e3779b9;
    uint32_t words[4] = {0};
    if (peer->any.sa_family == AF_INET) words[0] = peer->v4.sin_addr.s_addr;
    if (peer->any.sa_family == AF_INET6) memcpy(words, &peer->v6.sin6_addr, sizeof words);
    uint32_t hash = udp->id;
    for (size_t i = 0; i < WEFT__COUNT_OF(words); i++) hash = hash * golden_ratio + words[i];
    return hash;
}

static struct msghdr header_to_receive(weft_datagram *datagram, struct envelope *envelope) {
    envelope->bytes = (struct iovec){datagram->data, datagram->capacity};
    return (struct msghdr){.msg_name = &datagram->peer.local,
                           .msg_namelen = sizeof datagram->peer.local,
                           .msg_iov = &envelope->bytes,
                           .msg_iovlen = 1,
                           .msg_control = envelope->control,
                           .msg_controllen = sizeof envelope->control};
}

/* A Unix peer can attach descriptors, and nobody else would learn of them. */
static void close_passed(const struct cmsghdr *note) {
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= note->cmsg_len; at += sizeof(int)) {
        int fd;
        memcpy(&fd, CMSG_DATA(note) + at, sizeof fd);
        close(fd);
    }
}

static struct arrival read_notes(struct msghdr *header) {
    struct arrival arrival = {0};
    for (struct cmsghdr *note = CMSG_FIRSTHDR(header); note; note = CMSG_NXTHDR(header, note)) {
        if (note->cmsg_level == SOL_SOCKET &&
            (note->cmsg_type == SCM_RIGHTS || note->cmsg_type == WEFT__SCM_PIDFD)) {
            close_passed(note);
        } else if (note->cmsg_level == IPPROTO_IP && note->cmsg_type == IP_PKTINFO &&
                   note->cmsg_len == CMSG_LEN(sizeof arrival.v4)) {
            memcpy(&arrival.v4, CMSG_DATA(note), sizeof arrival.v4);
            arrival.v4.ipi_ifindex = 0; /* the way out is still for the routes to choose */
            arrival.family = AF_INET;
        } else if (note->cmsg_level == IPPROTO_IPV6 && note->cmsg_type == IPV6_PKTINFO &&
                   note->cmsg_len == CMSG_LEN(sizeof arrival.v6) && arrival.family != AF_INET) {
            memcpy(&arrival.v6, CMSG_DATA(note), sizeof arrival.v6);
            if (!IN6_IS_ADDR_LINKLOCAL(&arrival.v6.ipi6_addr)) arrival.v6.ipi6_ifindex = 0;
            if (!IN6_IS_ADDR_MULTICAST(&arrival.v6.ipi6_addr)) arrival.family = AF_INET6;
        }
    }
    return arrival;
}

static int received(const weft_udp *udp, weft_datagram *datagram, struct msghdr *header,
                    size_t whole) {
    datagram->size = WEFT__MIN(whole, datagram->capacity);
    datagram->cut = whole - datagram->size;
    datagram->peer.size = WEFT__MIN(header->msg_namelen, sizeof datagram->peer.local);
    if (datagram->peer.size) weft__address_unmap(&datagram->peer);
    struct arrival arrival = read_notes(header);
    arrival.conversation = conversation_of(udp, &datagram->peer);
    memcpy(datagram->private_, &arrival, sizeof arrival);
    return (int)datagram->size;
}

static void attach(struct msghdr *header, struct envelope *envelope, int level, int type,
                   const void *data, size_t size) {
    header->msg_control = memset(envelope->control, 0, CMSG_SPACE(size));
    header->msg_controllen = CMSG_SPACE(size);
    struct cmsghdr note = {.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(envelope->control, &note, sizeof note);
    memcpy(envelope->control + CMSG_LEN(0), data, size);
}

static struct msghdr header_to_send(const weft_udp *udp, weft_datagram *datagram,
                                    struct envelope *envelope) {
    envelope->bytes = (struct iovec){datagram->data, datagram->size};
    struct msghdr header = {.msg_name = datagram->peer.size ? &datagram->peer.local : NULL,
                            .msg_namelen = datagram->peer.size,
                            .msg_iov = &envelope->bytes,
                            .msg_iovlen = 1};
    struct arrival arrival;
    memcpy(&arrival, datagram->private_, sizeof arrival);
    if (arrival.conversation != conversation_of(udp, &datagram->peer)) return header;
    if (arrival.family == AF_INET)
        attach(&header, envelope, IPPROTO_IP, IP_PKTINFO, &arrival.v4, sizeof arrival.v4);
    else if (arrival.family == AF_INET6)
        attach(&header, envelope, IPPROTO_IPV6, IPV6_PKTINFO, &arrival.v6, sizeof arrival.v6);
    return header;
}

/* MSG_TRUNC asks for the whole length of a datagram that is cut. */
enum {
    RECEIVE_FLAGS = MSG_DONTWAIT | MSG_TRUNC | MSG_CMSG_CLOEXEC,
    SEND_FLAGS = MSG_DONTWAIT | MSG_NOSIGNAL
};

static int receive_one(struct weft__source *source, void *datagram) {
    struct envelope envelope;
    struct msghdr header = header_to_receive(datagram, &envelope);
    ssize_t whole = recvmsg(source->fd, &header, RECEIVE_FLAGS);
    return whole < 0 ? -errno : received(udp_of(source), datagram, &header, (size_t)whole);
}

static int receive_batch(struct weft__source *source, void *data) {
    const struct batch *batch = data;
    struct envelope envelopes[LARGEST_BATCH];
    struct mmsghdr headers[LARGEST_BATCH];
    for (unsigned i = 0; i < batch->count; i++)
        headers[i].msg_hdr = header_to_receive(&batch->datagrams[i], &envelopes[i]);
    int count = recvmmsg(source->fd, headers, batch->count, RECEIVE_FLAGS, NULL);
    if (count < 0) return -errno;
    for (unsigned i = 0; i < batch->count && i < (unsigned)count; i++)
        received(udp_of(source), &batch->datagrams[i], &headers[i].msg_hdr, headers[i].msg_len);
    return count;
}

static int send_one(struct weft__source *source, void *datagram) {
    struct envelope envelope;
    struct msghdr header = header_to_send(udp_of(source), datagram, &envelope);
    ssize_t sent = sendmsg(source->fd, &header, SEND_FLAGS);
    return sent < 0 ? -errno : (int)sent;
}

static int send_batch(struct weft__source *source, void *data) {
    const struct batch *batch = data;
    struct envelope envelopes[LARGEST_BATCH];
    struct mmsghdr headers[LARGEST_BATCH];
    for (unsigned i = 0; i < batch->count; i++)
        headers[i].msg_hdr = header_to_send(udp_of(source), &batch->datagrams[i], &envelopes[i]);
    int count = sendmmsg(source->fd, headers, batch->count, SEND_FLAGS);
    return count < 0 ? -errno : count;
}

/* Makes one attempt at `send`, and sees to it that the timer is running if that must wait. */
static int send_paced(int (*send)(struct weft__source *, void *), struct weft__source *timer,
                      void *data) {
    weft_udp *udp = WEFT__CONTAINER_OF(timer, weft_udp, pacer.timer);
    struct pacer *pacer = &udp->pacer;
    int result = send(&udp->source, data);
    if (result != -EAGAIN) {
        pacer->pause = 0;
        return result;
    }
    struct itimerspec next;
    if (timerfd_gettime(timer->fd, &next) != 0) return -errno;
    if (next.it_value.tv_sec || next.it_value.tv_nsec) return -EAGAIN;
    pacer->pause = WEFT__MIN(WEFT__MAX(2 * pacer->pause, SHORTEST_PAUSE), LONGEST_PAUSE);
    next.it_value = weft__timespec(pacer->pause);
    return timerfd_settime(timer->fd, 0, &next, NULL) == 0 ? -EAGAIN : -errno;
}

static int send_one_paced(struct weft__source *timer, void *datagram) {
    return send_paced(send_one, timer, datagram);
}

static int send_batch_paced(struct weft__source *timer, void *batch) {
    return send_paced(send_batch, timer, batch);
}

/* Each sender may wait for another receiver, so all try again. */
static void on_pause_over(struct weft__source *timer, const struct weft__event *event,
                          struct weft__tasks *woken) {
    (void)event;
    weft__source_wake_all(timer, WEFT__IN, woken);
}

static const struct weft__source_op receiving =
    WEFT__SOURCE_OP("weft_udp_receive", WEFT__IN, receive_one);
static const struct weft__source_op receiving_many =
    WEFT__SOURCE_OP("weft_udp_receive_many", WEFT__IN, receive_batch);

/* One call's two ways to wait: for the socket, and for its pacer. */
struct sending {
    struct weft__source_op plain, paced;
};

static const struct sending sending = {WEFT__SOURCE_OP("weft_udp_send", WEFT__OUT, send_one),
                                       WEFT__SOURCE_OP("weft_udp_send", WEFT__IN, send_one_paced)};
static const struct sending sending_many = {
    WEFT__SOURCE_OP("weft_udp_send_many", WEFT__OUT, send_batch),
    WEFT__SOURCE_OP("weft_udp_send_many", WEFT__IN, send_batch_paced)};

static bool is_paced(const weft_udp *udp, const weft_datagram *first) {
    return udp->pacer.timer.fd >= 0 && first->peer.size;
}

int weft_udp_receive(weft_udp *udp, weft_datagram *datagram) {
    return weft__source_wait(&receiving, &udp->source, datagram);
}

int weft_udp_receive_many(weft_udp *udp, weft_datagram datagrams[], size_t count) {
    struct batch batch = {datagrams, (unsigned)WEFT__MIN(count, LARGEST_BATCH)};
    return count ? weft__source_wait(&receiving_many, &udp->source, &batch) : -EINVAL;
}

/* A send seldom waits, so it is first tried without the source's lock: senders on many workers
 * then share a socket without taking turns. */
static int send_with(const struct sending *ways, weft_udp *udp, const weft_datagram *first,
                     void *data) {
    if (is_paced(udp, first)) return weft__source_wait(&ways->paced, &udp->pacer.timer, data);
    const struct weft__source_op *op = &ways->plain;
    weft__task_worker(op->type.call);
    weft__source_hold(&udp->source);
    int result = weft__wait_begin(op->type.call, WEFT__SYSTEM_CALL_COST);
    if (result == 0) result = op->attempt(&udp->source, data);
    if (result == -EAGAIN || result == -EINTR) result = weft__source_wait(op, &udp->source, data);
    weft__source_release(&udp->source);
    return result;
}

int weft_udp_send(weft_udp *udp, const weft_datagram *datagram) {
    return send_with(&sending, udp, datagram, (void *)datagram);
}

int weft_udp_send_to(weft_udp *udp, const void *data, size_t size, const weft_address *to) {
    weft_datagram datagram = {.data = (void *)data, .size = size};
    if (to) datagram.peer = *to;
    return weft_udp_send(udp, &datagram);
}

int weft_udp_send_many(weft_udp *udp, const weft_datagram datagrams[], size_t count) {
    struct batch batch = {(weft_datagram *)datagrams, (unsigned)WEFT__MIN(count, LARGEST_BATCH)};
    return count ? send_with(&sending_many, udp, datagrams, &batch) : -EINVAL;
}

weft_op weft_op_udp_receive(weft_udp *udp, weft_datagram *datagram) {
    return weft__op_new(&receiving.type, &udp->source, datagram);
}

weft_op weft_op_udp_send(weft_udp *udp, const weft_datagram *datagram) {
    /* The datagram may get another peer before the op takes effect. */
    if (udp->pacer.timer.fd >= 0)
        return weft__op_new(&sending.paced.type, &udp->pacer.timer, (void *)datagram);
    return weft__op_new(&sending.plain.type, &udp->source, (void *)datagram);
}

/* Must come before bind: the kernel notes the local address as a datagram is queued. */
static int note_arrivals(int fd, const weft_address *own) {
    bool v4 = own->any.sa_family == AF_INET && own->v4.sin_addr.s_addr == htonl(INADDR_ANY);
    bool v6 = own->any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&own->v6.sin6_addr);
    int error = v6 ? weft__socket_set(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1) : 0;
    return !error && (v4 || v6) ? weft__socket_set(fd, IPPROTO_IP, IP_PKTINFO, 1) : error;
}

static int bind_to(int fd, const weft_address *address, const weft_udp_options *options) {
    int error = note_arrivals(fd, address);
    return error ? error : weft__socket_bind(fd, address, options->reuse_port, options->ipv6_only);
}

static int connect_to(int fd, const weft_address *address) {
    if (connect(fd, &address->any, address->size) < 0) return -errno;
    return weft__socket_reached_itself(fd, address) ? -ECONNREFUSED : 0;
}

static int adopt(weft_udp **out, int fd, const weft_address *address) {
    static _Atomic uint32_t last_id;
    weft_udp *udp = calloc(1, sizeof *udp);
    if (!udp) return -ENOMEM;
    bool is_local = address->any.sa_family == AF_UNIX;
    int timer = is_local ? weft__fd_new(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) : -1;
    if (is_local && timer < 0) {
        free(udp);
        return timer;
    }
    weft__source_init(&udp->source, fd);
    weft__source_init(&udp->pacer.timer, timer);
    udp->pacer.timer.on_event = on_pause_over;
    udp->id = weft__fetch_add(&last_id, 1);
    *out = udp;
    return 0;
}

/* Binds with `options`, and connects without. */
static int open_at(weft_udp **out, const weft_address *address, const weft_udp_options *options) {
    int fd = weft__socket_open(address->any.sa_family, SOCK_DGRAM);
    if (fd < 0) return fd;
    int error = options ? bind_to(fd, address, options) : connect_to(fd, address);
    if (!error) error = adopt(out, fd, address);
    if (error) close(fd);
    return error;
}

/* A socket that was given the very port that it sends to would hear only itself. */
static int open_apart(weft_udp **out, const weft_address *address,
                      const weft_udp_options *options) {
    enum { MOST_TRIES = 8 /* each draws another port */ };
    int error = -ECONNREFUSED;
    for (int i = 0; i < MOST_TRIES && error == -ECONNREFUSED; i++)
        error = open_at(out, address, options);
    return error;
}

static int open_first(weft_udp **out, const char *text, const weft_udp_options *options) {
    struct weft__addresses found;
    int error = weft__address_resolve(text, options != NULL, &found);
    if (error) return error;
    if (found.at[0].any.sa_family == AF_UNIX) return -EAFNOSUPPORT;
    weft__addresses_prefer_ipv4(&found, options && options->ipv6_only);
    for (size_t i = 0; i < found.count; i++) {
        error = open_apart(out, &found.at[i], options);
        if (!weft__address_is_lacking(error)) break;
    }
    return error;
}

int weft_udp_bind_with(weft_udp **out, const char *address, const weft_udp_options *options) {
    static const weft_udp_options defaults;
    *out = NULL;
    if (!options) options = &defaults;
    if (memcmp(options->reserved_, defaults.reserved_, sizeof defaults.reserved_) != 0)
        return -EINVAL;
    return open_first(out, address, options);
}

int weft_udp_bind(weft_udp **out, const char *address) {
    return weft_udp_bind_with(out, address, NULL);
}

int weft_udp_connect(weft_udp **out, const char *address) {
    *out = NULL;
    return open_first(out, address, NULL);
}

int weft_udp_from_fd(weft_udp **out, int fd) {
    *out = NULL;
    int type = weft__socket_get(fd, SO_TYPE);
    if (type != SOCK_DGRAM) return type < 0 ? type : -EPROTOTYPE;
    weft_address own;
    int error = weft__socket_address(fd, false, &own);
    if (!error) error = note_arrivals(fd, &own);
    return error ? error : adopt(out, fd, &own);
}

int weft_udp_fd(const weft_udp *udp) {
    return udp->source.fd;
}

int weft_udp_address(const weft_udp *udp, char *text, size_t size) {
    return weft__socket_describe(udp->source.fd, false, text, size);
}

static void close_source(struct weft__source *source) {
    weft__source_close(source);
    close(source->fd);
}

void weft_udp_close(weft_udp *udp) {
    if (!udp) return;
    if (udp->pacer.timer.fd >= 0) close_source(&udp->pacer.timer);
    close_source(&udp->source);
    weft__launches_await(__func__);
    free(udp);
}
