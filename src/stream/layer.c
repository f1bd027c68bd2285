/* Layers. A layer never waits: what it writes goes into `out`, and it is given more only once that
 * is empty. So a layer needs no way to resume a write, and a read may write. */
#include <stdlib.h>

#include "stream/stream.h"

enum { MOST_UNSENT = 1024 * 1024 };

ssize_t weft_layer_read(weft_layer *layer, void *buffer, size_t size) {
    return size ? weft__stream_read(layer->stream, layer->below, &layer->in, buffer, size) : 0;
}

int weft__layer_feed(weft_stream *stream, weft_layer *layer, const void *data, size_t size) {
    if (!layer) {
        if (weft__bytes_size(stream->out) >= MOST_UNSENT) return -ENOBUFS;
        return weft__bytes_add(&stream->out, data, size) ? 0 : -ENOMEM;
    }
    for (size_t fed = 0; fed < size;) {
        size_t most = WEFT__MIN(size - fed, WEFT__BULK_SIZE);
        ssize_t count = layer->calls->write(layer->state, layer, (const char *)data + fed, most);
        if (count <= 0) return count && count != -EAGAIN ? (int)count : -EPROTO;
        fed += (size_t)count;
    }
    return 0;
}

ssize_t weft_layer_write(weft_layer *layer, const void *data, size_t size) {
    weft_stream *stream = layer->stream;
    int error = stream->write_error;
    if (!error) error = weft__layer_feed(stream, layer->below, data, size);
    return error ? error : (ssize_t)size;
}

int weft__layer_flush(weft_stream *stream) {
    weft_layer *top = stream->top;
    if (!top || !top->out) return 0;
    int error =
        weft__layer_feed(stream, top, weft__bytes_front(top->out), weft__bytes_size(top->out));
    weft__bytes_clear(&top->out);
    return error;
}

int weft__layers_shut_down(weft_stream *stream) {
    int error = 0;
    for (weft_layer *layer = stream->top; layer && !error; layer = layer->below)
        if (layer->calls->shutdown) error = layer->calls->shutdown(layer->state, layer);
    return error == -EAGAIN ? -EPROTO : error;
}

void weft__layers_free(weft_stream *stream) {
    for (weft_layer *layer; (layer = stream->top);) {
        stream->top = layer->below;
        if (layer->calls->free) layer->calls->free(layer->state);
        weft__bytes_clear(&layer->in);
        weft__bytes_clear(&layer->out);
        free(layer);
    }
}

static int attempt_handshake(struct weft__source *source, void *data) {
    weft_stream *stream = weft__stream_of(source);
    weft_layer *layer = data;
    if (stream->fault) return stream->fault;
    weft__source_hold_lock_long(source);
    int result = layer->calls->open ? layer->calls->open(layer->state, layer) : 0;
    if (result == -EAGAIN) return weft__stream_await_input(stream);
    weft__stream_start_flush(stream, NULL); /* after a failure too: it may say why */
    return WEFT__MIN(result, 0);
}

static bool is_valid(const weft_layer_calls *calls) {
    for (size_t i = 0; i < WEFT__COUNT_OF(calls->reserved_); i++)
        if (calls->reserved_[i]) return false;
    return calls->read && calls->write;
}

static int put_on_top(weft_stream *stream, const weft_layer_calls *calls, void *state) {
    if (!is_valid(calls)) return -EINVAL;
    weft_layer *layer = malloc(sizeof *layer);
    if (!layer) return -ENOMEM;
    weft__stream_lock(stream);
    int error = stream->fault ? stream->fault : weft__layer_flush(stream);
    if (!error) {
        *layer = (weft_layer){calls, state, stream, stream->top, stream->in};
        stream->top = layer;
        stream->in = NULL;
        stream->needs_more = false;
    }
    weft__stream_unlock(stream);
    if (error) free(layer);
    return error;
}

int weft_stream_push(weft_stream *stream, const weft_layer_calls *calls, void *state) {
    static const struct weft__source_op handshake =
        WEFT__STREAM_OP("weft_stream_push", WEFT__IN, attempt_handshake);
    weft__task_worker(__func__);
    weft__source_hold(&stream->source);
    int error = put_on_top(stream, calls, state);
    if (!error)
        error = weft__wait(&handshake.type, &stream->source, stream->top);
    else if (calls->free)
        calls->free(state);
    if (error) {
        struct weft__tasks woken = {0};
        weft__stream_lock(stream);
        if (!stream->fault) weft__stream_fail(stream, -ENOTCONN, &woken);
        weft__stream_fail_writes(stream, -ENOTCONN);
        weft__stream_unlock_waking(stream, &woken);
    }
    weft__source_release(&stream->source);
    return error;
}

void *weft_stream_layer(weft_stream *stream, const weft_layer_calls *calls) {
    weft__stream_lock(stream);
    weft_layer *layer = stream->top;
    while (layer && layer->calls != calls) layer = layer->below;
    weft__stream_unlock(stream);
    return layer ? layer->state : NULL;
}
