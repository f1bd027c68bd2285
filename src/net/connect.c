/* weft_connect. The race of RFC 8305 runs in the calling task, as one select over the attempts
 * under way and the time of the next. Each socket is in exactly one attempt until it is closed or
 * becomes the stream, so no cancellation can lose one. */
#include <limits.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <weft/time.h>

#include "io/io.h"
#include "net/address.h"
#include "net/socket.h"
#include "stream/adopt.h"
#include "wait/wait.h"

#define CALL "weft_connect"
#define STAGGER WEFT_MS(250)
#define SHORTEST_RETRY WEFT_US(100)
#define LONGEST_RETRY WEFT_MS(50)

/* What all the attempts of one call share. */
struct plan {
    const weft_connect_options *options;
    struct weft__addresses sources; /* valid only if the options name a source */
};

struct attempt {
    struct weft__source source;
    const weft_address *to;
};

/* The close of a socket that has reached itself must leave no TIME_WAIT on the port, where its
 * server is yet to listen. */
static int refuse_itself(int fd) {
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    return -ECONNREFUSED;
}

/* A second connect() tells how the first is doing, in one system call. */
static int check_progress(struct weft__source *source, void *data) {
    const weft_address *to = ((struct attempt *)data)->to;
    if (connect(source->fd, &to->any, to->size) == 0 || errno == EISCONN)
        return weft__socket_reached_itself(source->fd, to) ? refuse_itself(source->fd) : 0;
    return errno == EALREADY ? -EAGAIN : -errno;
}

static const struct weft__source_op connecting = WEFT__SOURCE_OP(CALL, WEFT__OUT, check_progress);

static int close_with(int fd, int error) {
    close(fd);
    return error;
}

static int bind_to_source(int fd, int family, const struct weft__addresses *sources) {
    for (size_t i = 0; i < sources->count; i++) {
        const weft_address *source = &sources->at[i];
        if (source->any.sa_family != family) continue;
        int port = weft__address_port(source);
        /* If connect(2) chooses the port, connections to different peers can share one. */
        if (port == 0) weft__socket_set(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
        if (port > 0) weft__socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        return weft__socket_bind(fd, source, false, false);
    }
    return -EAFNOSUPPORT;
}

static int set_buffer(int fd, int name, unsigned size) {
    return size ? weft__socket_set(fd, SOL_SOCKET, name, (int)WEFT__MIN(size, INT_MAX)) : 0;
}

static int set_device(int fd, const char *device) {
    if (!device) return 0;
    /* The kernel would cut a long name short, and take an empty one for any device. */
    size_t size = weft__address_trim(&device);
    if (!size || size >= IF_NAMESIZE) return -ENODEV;
    return setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, (socklen_t)size) ? -errno : 0;
}

static int configure(int fd, int family, const struct plan *plan) {
    const weft_connect_options *options = plan->options;
    int error = family == AF_UNIX ? 0 : weft__socket_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (!error) error = set_buffer(fd, SO_SNDBUF, options->send_buffer);
    if (!error) error = set_buffer(fd, SO_RCVBUF, options->receive_buffer);
    if (!error) error = set_device(fd, options->device);
    if (!error && options->prepare) error = options->prepare(fd, options->arg);
    if (!error && options->source) error = bind_to_source(fd, family, &plan->sources);
    return error > 0 ? -EINVAL : error;
}

static int open_socket(const weft_address *to, const struct plan *plan) {
    int fd = weft__socket_open(to->any.sa_family, SOCK_STREAM);
    if (fd < 0) return fd;
    int error = configure(fd, to->any.sa_family, plan);
    return error ? close_with(fd, error) : fd;
}

static int begin(struct attempt *attempt, const weft_address *to, const struct plan *plan) {
    int fd = open_socket(to, plan);
    if (fd < 0) return fd;
    if (connect(fd, &to->any, to->size) < 0 && errno != EINPROGRESS) return close_with(fd, -errno);
    weft__source_init(&attempt->source, fd);
    attempt->to = to;
    return 0;
}

/* Like the three below, returns the socket or an error. */
static int finish(struct attempt *attempt, int error) {
    int fd = attempt->source.fd;
    weft__source_close(&attempt->source);
    return error ? close_with(fd, error) : fd;
}

static int connect_one(const weft_address *to, const struct plan *plan) {
    struct attempt attempt;
    int error = begin(&attempt, to, plan);
    if (error) return error;
    return finish(&attempt, weft__source_wait(&connecting, &attempt.source, &attempt));
}

/* A Unix socket connects at once or finds the backlog full, and no event tells of new room. */
static int connect_local(const weft_address *to, const struct plan *plan) {
    int fd = open_socket(to, plan);
    if (fd < 0) return fd;
    for (int64_t pause = SHORTEST_RETRY; connect(fd, &to->any, to->size) < 0;
         pause = WEFT__MIN(2 * pause, LONGEST_RETRY)) {
        int error = errno == EAGAIN ? weft_sleep(pause) : -errno;
        if (error) return close_with(fd, error);
    }
    return fd;
}

static int more_telling(int first, int second) {
    return !first || weft__address_is_lacking(first) ? second : first;
}

static int race(const struct weft__addresses *to, const struct plan *plan) {
    struct attempt attempts[WEFT_MOST_ADDRESSES];
    struct attempt *running[WEFT_MOST_ADDRESSES];
    weft_op ops[WEFT_MOST_ADDRESSES + 1];
    size_t begun = 0;
    size_t count = 0;
    int result = 0;

    /* Each round follows a failure or the stagger, and either lets one more attempt begin. */
    for (;;) {
        for (bool failed = true; failed && begun < to->count; begun++) {
            int error = begin(&attempts[begun], &to->at[begun], plan);
            failed = error != 0;
            if (failed)
                result = more_telling(result, error);
            else
                running[count++] = &attempts[begun];
        }
        if (!count) return result;

        for (size_t i = 0; i < count; i++)
            ops[i] = weft__op_new(&connecting.type, &running[i]->source, running[i]);
        ops[count] = weft_op_sleep(STAGGER);
        int ready = weft__wait_any(ops, count + (begun < to->count), CALL);
        if (ready < 0) {
            result = ready;
            break;
        }
        if ((size_t)ready >= count) continue;
        int fd = finish(running[ready], ops[ready].result);
        running[ready] = running[--count];
        if (fd >= 0) {
            result = fd;
            break;
        }
        result = more_telling(result, fd);
    }
    while (count) finish(running[--count], -ECANCELED);
    return result;
}

/* A source seldom has a port, so it may lack one, and an IPv6 address its brackets too. */
static int resolve_source(const char *text, struct weft__addresses *out) {
    int error = weft__address_resolve(text, true, out);
    int size = (int)WEFT__MIN(weft__address_trim(&text), WEFT_HOST_SIZE);
    if (error != -EINVAL || !size) return error;
    char whole[WEFT_HOST_SIZE + sizeof "[]:0"];
    bool is_bare = text[0] != '[' && strchr(text, ':');
    snprintf(whole, sizeof whole, is_bare ? "[%.*s]:0" : "%.*s:0", size, text);
    return weft__address_resolve(whole, true, out);
}

static int connect_any(const struct weft__addresses *to, const struct plan *plan) {
    if (to->at[0].any.sa_family == AF_UNIX) return connect_local(to->at, plan);
    return to->count == 1 ? connect_one(to->at, plan) : race(to, plan);
}

int weft_connect_with(weft_stream **out, const char *address, const weft_connect_options *options) {
    static const weft_connect_options defaults;
    *out = NULL;
    weft__task_worker(CALL);
    if (!options) options = &defaults;
    if (memcmp(options->reserved_, defaults.reserved_, sizeof defaults.reserved_) != 0)
        return -EINVAL;
    struct weft__addresses to;
    struct plan plan;
    plan.options = options;
    int error = weft__wait_begin(CALL, WEFT__SYSTEM_CALL_COST);
    if (!error) error = weft__address_resolve(address, false, &to);
    if (!error && options->source) error = resolve_source(options->source, &plan.sources);
    if (error) return error;

    int fd = connect_any(&to, &plan);
    if (fd < 0) return fd;
    *out = weft__stream_of_socket(fd);
    return *out ? 0 : close_with(fd, -ENOMEM);
}

int weft_connect(weft_stream **out, const char *address) {
    return weft_connect_with(out, address, NULL);
}
