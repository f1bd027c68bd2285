/* A stream's lock. A step notes whom to wake, and the unlock does it. */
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

void weft__stream_fail(weft_stream *stream, int fault, struct weft__tasks *woken) {
    stream->fault = (int16_t)fault;
    stream->source.epoch++;
    weft__waiters_finish_all(&stream->source.waiters[WEFT__IN], fault, woken);
    weft__waiters_finish_all(&stream->source.waiters[WEFT__OUT], fault, woken);
    weft__waiters_finish_all(&stream->writers, fault, woken);
    weft__bytes_clear(&stream->in);
}
