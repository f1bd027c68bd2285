/* A stream's life: adoption, events, abort and close. */
#include "stream/stream.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"
#include "io/receive.h"

static void stir(weft_stream *stream, struct weft__tasks *woken) {
    if (stream->stir_in) weft__source_stir(&stream->source, WEFT__IN, woken);
    if (stream->stir_out) weft__source_stir(&stream->source, WEFT__OUT, woken);
    stream->stir_in = stream->stir_out = false;
}

void weft__stream_unlock_waking(weft_stream *stream, struct weft__tasks *woken) {
    stir(stream, woken);
    weft__spin_unlock(&stream->source.lock);
    weft__wake_all(woken);
}

bool weft__stream_try(struct weft__op *op) {
    weft_stream *stream = op->object;
    struct weft__tasks woken = {0};
    weft__stream_lock(stream);
    int result = weft__source_op_of(op)->attempt(&stream->source, op->data);
    stir(stream, &woken);
    bool done = weft__source_tried(op, result);
    weft__spin_unlock(&stream->source.lock);
    weft__wake_all(&woken);
    return done;
}

static void on_event(struct weft__source *source, const struct weft__event *event,
                     struct weft__tasks *woken) {
    weft_stream *stream = weft__stream_of(source);
    if (source->closer) return; /* what it brings is dropped */
    if (event->ready[WEFT__IN]) weft__stream_on_input(stream, event, woken);
    if (event->ready[WEFT__OUT]) {
        stream->stir_out = true;
        if (stream->draining) weft__stream_drain(stream, event->hub);
    }
    stir(stream, woken);
}

weft_stream *weft__stream_new(int fd, enum weft__stream_kind kind) {
    weft_stream *stream = malloc(sizeof *stream);
    if (!stream) return NULL;
    *stream = (weft_stream){.kind = (uint8_t)kind};
    weft__source_init(&stream->source, fd);
    stream->source.on_event = on_event;
    return stream;
}

static int socket_option(int fd, int name) {
    int value = -1;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static weft_stream *stream_of_socket(int fd) {
    bool is_tcp = socket_option(fd, SO_PROTOCOL) == IPPROTO_TCP;
    return weft__stream_new(fd, is_tcp ? WEFT__TCP : WEFT__LOCAL);
}

weft_stream *weft__stream_of_socket(int fd) {
    weft_stream *stream = stream_of_socket(fd);
    if (stream) stream->source.is_private = stream->kind == WEFT__TCP;
    return stream;
}

weft_stream *weft__stream_of_pipe(int fd) {
    return weft__stream_new(fd, WEFT__PIPE);
}

static weft_stream *adopt(int fd, mode_t mode) {
    if (S_ISREG(mode) || S_ISBLK(mode)) return weft__stream_new(fd, WEFT__FILE);
    if (!S_ISSOCK(mode)) return weft__stream_new(fd, isatty(fd) ? WEFT__TERMINAL : WEFT__PIPE);
    if (fd > STDERR_FILENO && socket_option(fd, SO_TYPE) == SOCK_STREAM)
        return stream_of_socket(fd);
    return weft__stream_new(fd, WEFT__SHARED_SOCKET);
}

int weft_stream_from_fd(weft_stream **out, int fd) {
    struct stat status;
    *out = NULL;
    if (fstat(fd, &status) != 0) return -errno;
    if (S_ISDIR(status.st_mode)) return -EISDIR;
    weft_stream *stream = *out = adopt(fd, status.st_mode);
    if (!stream) return -ENOMEM;
    /* Whoever shares the descriptor may clear O_NONBLOCK at any time. */
    if (stream->kind != WEFT__FILE)
        stream->caution = weft__kernel_allows(6, 4) ? WEFT__BY_FLAG : WEFT__BY_POLL;
    return 0;
}

/* Others may hold the socket from now on, so no ring may take its bytes or keep it open. */
static void end_privacy(weft_stream *stream) {
    struct weft__source *source = &stream->source;
    source->is_private = false;
    for (unsigned rounds = 0; source->ring_hub && !weft__receive_leave(source);) {
        /* The owner is on its way through its ring, or an event has to be delivered first. */
        struct weft__hub *own = weft__own_hub();
        weft__stream_unlock(stream);
        if (own) own->poller.calls->poll(&own->poller, 0);
        weft__backoff(&rounds);
        weft__stream_lock(stream);
    }
    stream->dry = false;
    stream->stir_in = true;
}

int weft_stream_fd(const weft_stream *given) {
    weft_stream *stream = (weft_stream *)given;
    if (stream->kind != WEFT__TCP) return stream->source.fd;
    weft__stream_lock(stream);
    if (stream->source.is_private || stream->source.ring_hub) end_privacy(stream);
    int fd = stream->source.fd;
    weft__stream_unlock(stream);
    return fd;
}

void weft__stream_fail(weft_stream *stream, int fault, struct weft__tasks *woken) {
    stream->fault = (int16_t)fault;
    weft__poke(&stream->source.lease.tenant, NULL); /* the lock has left none but the caller */
    stream->source.epoch++;
    weft__waiters_finish_all(&stream->source.waiters[WEFT__IN], fault, woken);
    weft__waiters_finish_all(&stream->source.waiters[WEFT__OUT], fault, woken);
    weft__waiters_finish_all(&stream->writers, fault, woken);
    weft__bytes_clear(&stream->in);
}

void weft_abort(weft_stream *stream) {
    struct weft__tasks woken = {0};
    weft__stream_lock(stream);
    if (stream->fault != -ECONNABORTED && !stream->closed) {
        weft__stream_fail(stream, -ECONNABORTED, &woken);
        weft__stream_fail_writes(stream, -ECONNABORTED);
        weft__kernel_reset(stream);
    }
    weft__stream_unlock_waking(stream, &woken);
}

int weft_close(weft_stream *stream) {
    if (!stream) return 0;
    struct weft__tasks woken = {0};
    weft__stream_lock(stream);
    bool was_closed = stream->closed;
    weft__stream_fail(stream, -EBADF, &woken);
    bool is_plain = !stream->owes && !stream->out && !stream->top;
    stream->closed |= is_plain;
    weft__stream_unlock_waking(stream, &woken);

    int result = 0;
    if (!was_closed) {
        if (!is_plain) {
            result = weft__stream_send_last(stream); /* which weft_abort may still cut short */
            weft__stream_lock(stream);
            stream->closed = true;
            weft__stream_unlock(stream);
        }
        weft__source_close(&stream->source);
        /* A ring holds the socket until its owner cancels, and that may be stuck. */
        if (stream->source.is_private && stream->source.was_on_ring)
            shutdown(stream->source.fd, SHUT_RDWR);
        weft__layers_free(stream);
        weft__bytes_clear(&stream->in);
        weft__bytes_clear(&stream->out);
        /* A file system may report a failed write only now. */
        if (close(stream->source.fd) != 0 && errno != EINTR && !result) result = -errno;
    }
    if (!stream->server) {
        free(stream);
        return result;
    }
    weft__stream_lock(stream);
    stream->source.fd = -1;
    weft__stream_unlock(stream);
    return result;
}
