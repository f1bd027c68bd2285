/* A stream's lock. A step notes whom to wake, and the unlock does it. */
#include <poll.h>

#include "io/receive.h"
#include "stream/stream.h"

void weft__stream_wake(weft_stream *stream, struct weft__tasks *woken) {
    if (stream->wake_readers) weft__source_wake_all(&stream->source, WEFT__IN, woken);
    if (stream->wake_writers) weft__source_wake_all(&stream->source, WEFT__OUT, woken);
    stream->wake_readers = stream->wake_writers = false;
}

void weft__stream_unlock_waking(weft_stream *stream, struct weft__tasks *woken) {
    weft__stream_wake(stream, woken);
    weft__source_unlock(&stream->source);
    weft__wake_all(woken);
}

int weft__stream_lock_contended(weft_stream *stream, const char *call) {
    weft__source_hold(&stream->source);
    weft__source_lock_or_park(&stream->source, call);
    int fault = stream->fault;
    /* With no fault nobody is closing it, and the lock keeps that so. */
    if (fault) weft__stream_unlock(stream);
    weft__source_release(&stream->source);
    return fault;
}

bool weft__stream_try(struct weft__op *op) {
    weft_stream *stream = op->object;
    struct weft__tasks woken = {0};
    weft__stream_lock(stream);
    int result = weft__source_op_of(op)->attempt(&stream->source, op->data);
    weft__stream_wake(stream, &woken); /* first, since that raises the epoch which the op notes */
    bool done = weft__source_tried(op, result);
    weft__source_unlock(&stream->source);
    weft__wake_all(&woken);
    return done;
}

/* Another reader may put it on a ring again meanwhile, but only after a read that found nothing. */
void weft__stream_leave_ring(weft_stream *stream) {
    struct weft__source *source = &stream->source;
    if (!source->ring_hub) return;
    for (unsigned rounds = 0; !weft__receive_leave(source);) {
        weft__stream_unlock(stream);
        weft__poll_own_hub(0); /* an event that is deferred there has nobody else to deliver it */
        weft__backoff(&rounds);
        weft__stream_lock(stream);
        if (!source->is_leaving) break;
    }
    stream->would_block = false;
    stream->wake_readers = true; /* they need a new watch, and there may have been no event */
}

/* Makes the next read see all that has come. An owner that sleeps in its ring may have taken bytes
 * that are neither in the socket nor reported yet, so then there is no way around waking it. */
static void catch_up(weft_stream *stream) {
    struct weft__tasks woken = {0};
    int result = 1;
    weft__stream_lock(stream);
    while (result > 0 && weft__stream_is_receiving(stream))
        result = weft__receive_catch_up(&stream->source, &woken);
    if (result == -EBUSY) weft__stream_leave_ring(stream);
    /* As the event would tell it. An end that is not known of would hide behind a short read. */
    struct pollfd entry = {stream->source.fd, POLLIN | POLLRDHUP};
    if (!weft__stream_is_receiving(stream) && poll(&entry, 1, 0) != 0) stream->would_block = false;
    stream->hung_up |= (entry.revents & ~POLLIN) != 0;
    weft__stream_unlock_waking(stream, &woken);
}

bool weft__stream_try_last(struct weft__op *op) {
    if (weft__source_op_of(op)->direction == WEFT__IN) catch_up(op->object);
    return weft__source_try_last(op);
}

void weft__stream_fail(weft_stream *stream, int fault, struct weft__tasks *woken) {
    stream->fault = (int16_t)fault;
    stream->source.epoch++;
    weft__waiters_finish_all(&stream->source.waiters[WEFT__IN], fault, woken);
    weft__waiters_finish_all(&stream->source.waiters[WEFT__OUT], fault, woken);
    weft__waiters_finish_all(&stream->writers, fault, woken);
    weft__bytes_clear(&stream->in);
}
