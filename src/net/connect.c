/* weft_connect. The race of RFC 8305 runs in the calling task, as one select over the attempts
 * under way and the time of the next. Each socket is in exactly one attempt until it is closed or
 * becomes the stream, so no cancellation can lose one. */
#include <netinet/tcp.h>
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

struct attempt {
    struct weft__source source;
    const weft_address *to;
};

/* With nobody listening on a local port, the kernel may pick that very port for our end, and the
 * socket then shakes hands with itself. */
static bool reached_itself(int fd, const weft_address *to) {
    weft_address own;
    return weft__socket_address(fd, false, &own) == 0 && weft_address_equal(&own, to);
}

/* A second connect() tells how the first is doing, in one system call. */
static int check_progress(struct weft__source *source, void *data) {
    const weft_address *to = ((struct attempt *)data)->to;
    if (connect(source->fd, &to->any, to->size) == 0 || errno == EISCONN)
        return reached_itself(source->fd, to) ? -ECONNREFUSED : 0;
    return errno == EALREADY ? -EAGAIN : -errno;
}

static const struct weft__source_op connecting = WEFT__SOURCE_OP(CALL, WEFT__OUT, check_progress);

static int open_socket(const weft_address *to) {
    weft__io_excuse_stall(true);
    int fd = socket(to->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    weft__io_excuse_stall(false);
    return fd < 0 ? -errno : fd;
}

static int close_with(int fd, int error) {
    close(fd);
    return error;
}

static int begin(struct attempt *attempt, const weft_address *to) {
    int fd = open_socket(to);
    if (fd < 0) return fd;
    const int on = 1;
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
        (connect(fd, &to->any, to->size) < 0 && errno != EINPROGRESS))
        return close_with(fd, -errno);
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

static int connect_one(const weft_address *to) {
    struct attempt attempt;
    int error = begin(&attempt, to);
    if (error) return error;
    return finish(&attempt, weft__source_wait(&connecting, &attempt.source, &attempt));
}

/* A Unix socket connects at once or finds the backlog full, and no event tells of new room. */
static int connect_local(const weft_address *to) {
    int fd = open_socket(to);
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

static int race(const struct weft__addresses *to) {
    struct attempt attempts[WEFT_MOST_ADDRESSES];
    struct attempt *running[WEFT_MOST_ADDRESSES];
    weft_op ops[WEFT_MOST_ADDRESSES + 1];
    size_t begun = 0;
    size_t count = 0;
    int result = 0;

    /* Each round follows a failure or the stagger, and either lets one more attempt begin. */
    for (;;) {
        for (bool failed = true; failed && begun < to->count; begun++) {
            int error = begin(&attempts[begun], &to->at[begun]);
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

int weft_connect(weft_stream **out, const char *address) {
    *out = NULL;
    weft__task_worker(CALL);
    struct weft__addresses to;
    int error = weft__wait_begin(CALL, WEFT__SYSTEM_CALL_COST);
    if (!error) error = weft__address_resolve(address, false, &to);
    if (error) return error;

    int fd = to.at[0].any.sa_family == AF_UNIX ? connect_local(to.at)
             : to.count == 1                   ? connect_one(to.at)
                                               : race(&to);
    if (fd < 0) return fd;
    *out = weft__stream_of_socket(fd);
    return *out ? 0 : close_with(fd, -ENOMEM);
}
