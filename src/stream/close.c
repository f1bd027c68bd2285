/* The ways in which a stream lets go of its descriptor: sharing it, abort, close and detach. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "stream/keepalive.h"
#include "stream/linger.h"
#include "stream/pair.h"
#include "stream/passing.h"
#include "stream/stream.h"

/* Others may hold the descriptor from now on, so no ring may take its bytes. This may give up the
 * lock for a while. */
static void mark_shared(weft_stream *stream) {
    struct weft__source *source = &stream->source;
    weft__pair_give_out(stream);
    source->is_private = false;
    if (stream->nonblocking == WEFT__FLAG_IS_SET) stream->nonblocking = WEFT__PER_CALL;
    if (!source->ring_hub) return;
    bool is_own_ring = source->ring_hub == weft__own_hub();
    weft__stream_leave_ring(stream);
    /* The ring holds the socket until the cancel has completed, which only its owner can do. */
    if (is_own_ring) {
        weft__stream_unlock(stream);
        weft__poll_own_hub(SIZE_MAX);
        weft__stream_lock(stream);
    }
}

int weft_stream_fd(const weft_stream *given) {
    weft_stream *stream = (weft_stream *)given;
    if (stream->kind == WEFT__FILE) return stream->source.fd;
    weft__source_hold(&stream->source);
    weft__stream_lock(stream);
    if (!stream->is_closed) mark_shared(stream);
    int fd = stream->source.fd;
    weft__stream_unlock(stream);
    weft__source_release(&stream->source);
    return fd;
}

void weft_abort(weft_stream *stream) {
    struct weft__tasks woken = {0};
    weft__stream_lock(stream);
    if (stream->fault != -ECONNABORTED && !stream->is_closed) {
        weft__stream_fail(stream, -ECONNABORTED, &woken);
        weft__stream_fail_writes(stream, -ECONNABORTED);
        weft__kernel_reset(stream);
    }
    weft__stream_unlock_waking(stream, &woken);
}

/* Once no call is under way: frees all that the stream holds but its descriptor. */
static void free_parts(weft_stream *stream) {
    weft__pair_leave(stream);
    weft__keepalive_stop(stream);
    weft__passing_free(stream);
    weft__layers_free(stream);
    weft__bytes_end_loan(&stream->lent);
    weft__bytes_clear(&stream->in);
    weft__bytes_clear(&stream->out);
    weft__kernel_close_reopened(stream);
}

static void free_unless_served(weft_stream *stream) {
    if (!stream->server) {
        free(stream);
        return;
    }
    weft__stream_lock(stream);
    stream->source.fd = -1;
    weft__stream_unlock(stream);
}

/* Returns whether it has taken the descriptor over. */
static bool end_connection(weft_stream *stream, bool has_lost_bytes) {
    int fd = stream->source.fd;
    weft__stream_lock(stream); /* a served stream's record may still be called */
    enum weft__output_state state = stream->output_state;
    bool is_private = stream->source.is_private;
    /* Once the peer's end has been read, no input is left that could cause a reset. */
    bool is_at_risk = stream->has_ever_sent && stream->ending != WEFT__ENDED;
    weft__stream_unlock(stream);
    if (state == WEFT__OUTPUT_TRUNCATED || has_lost_bytes) {
        weft__kernel_reset(stream);
        return false;
    }
    /* This sends the FIN though a ring, whose owner may be stuck, still holds the socket. And it
     * comes before the reset that unread input causes, so the peer reads a clean end. */
    if (is_private && state != WEFT__OUTPUT_SHUT) shutdown(fd, SHUT_WR);
    return is_at_risk && weft__linger_begin(fd, is_private);
}

static bool is_tcp(const weft_stream *stream) {
    if (stream->kind != WEFT__SHARED_SOCKET) return stream->kind == WEFT__TCP;
    return weft__kind_of_connection(stream->source.fd) == WEFT__TCP;
}

static int close_descriptor(weft_stream *stream, bool has_lost_bytes) {
    if (is_tcp(stream) && end_connection(stream, has_lost_bytes)) return 0;
    /* A file system may report a failed write only now. */
    return close(stream->source.fd) != 0 && errno != EINTR ? -errno : 0;
}

int weft_close(weft_stream *stream) {
    if (!stream) return 0;
    struct weft__tasks woken = {0};
    weft__stream_lock(stream);
    bool was_closed = stream->is_closed;
    weft__stream_fail(stream, -EBADF, &woken);
    bool must_send = stream->has_unsent || stream->out || stream->top;
    stream->is_closed |= !must_send;
    weft__stream_unlock_waking(stream, &woken);

    int result = 0;
    if (!was_closed) {
        if (must_send) {
            result = weft__stream_send_last(stream); /* which weft_abort may still cut short */
            weft__stream_lock(stream);
            stream->is_closed = true;
            weft__stream_unlock(stream);
        }
        weft__source_close(&stream->source);
        free_parts(stream);
        int error = close_descriptor(stream, result != 0);
        if (!result) result = error;
    }
    free_unless_served(stream);
    return result;
}

static int check_detachable(weft_stream *stream) {
    if (stream->fault) return stream->fault;
    if (stream->output_state == WEFT__OUTPUT_TRUNCATED) return -EPIPE; /* it needs its reset */
    if (stream->has_writer || stream->has_unsent || weft__passing_has_untaken(stream))
        return -EBUSY;
    return WEFT__MIN(stream->ending, 0); /* the kernel will not report that error again */
}

static int take_unread(weft_stream *stream, void **unread, size_t *size) {
    if (!stream->in) return 0;
    *unread = malloc(weft__bytes_size(stream->in));
    if (!*unread) return -ENOMEM;
    *size = weft__bytes_take(&stream->in, *unread, SIZE_MAX);
    return 0;
}

int weft_stream_detach(weft_stream *stream, void **unread, size_t *size) {
    *unread = NULL;
    *size = 0;
    if (stream->top) return -EINVAL;
    int error = weft_flush(stream);
    if (error) return error;

    struct weft__tasks woken = {0};
    weft__stream_lock(stream);
    if (!stream->fault && stream->kind != WEFT__FILE) mark_shared(stream);
    error = check_detachable(stream);
    if (!error) error = take_unread(stream, unread, size);
    if (!error) {
        weft__stream_fail(stream, -EBADF, &woken);
        stream->is_closed = true;
    }
    weft__stream_unlock_waking(stream, &woken);
    if (error) return error;

    int fd = stream->source.fd;
    weft__source_close(&stream->source);
    free_parts(stream);
    free_unless_served(stream);
    return fd;
}
