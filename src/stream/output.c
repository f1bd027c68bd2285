/* Moving bytes towards the kernel, with the stream locked and without waiting. */
#include "stream/stream.h"

enum { MOST_PARTS = 128, SMALL_PART = 4096 };

void weft__output_advance(struct weft__output *output, size_t count) {
    output->sent += count;
    output->skip += count;
    while (output->count && output->skip >= output->parts->iov_len) {
        output->skip -= output->parts->iov_len;
        output->parts++;
        output->count--;
    }
}

struct weft__output weft__output_of(const struct iovec *parts, size_t count) {
    struct weft__output output = {parts, count};
    weft__output_advance(&output, 0);
    return output;
}

static struct iovec first_part(const struct weft__output *output, size_t most) {
    return (struct iovec){(char *)output->parts->iov_base + output->skip,
                          WEFT__MIN(output->parts->iov_len - output->skip, most)};
}

int weft__stream_fail_writes(weft_stream *stream, int error) {
    /* The kernel knows nothing of a failure such as -ENOMEM. A peer that went on waiting for the
     * bytes would leave a reader here waiting for its reply. */
    bool is_from_peer = error == -EPIPE || error == -ECONNRESET;
    /* After a fault, the abort or the close sees to the peer. */
    bool needs_reset = !stream->write_error && !is_from_peer && !stream->fault;
    if (needs_reset && weft__stream_reads_ahead(stream)) weft__kernel_reset(stream);
    if (!stream->write_error) stream->write_error = (int16_t)error;
    stream->is_flushing = false;
    stream->wake_writers = true;
    weft__bytes_clear(&stream->out);
    if (stream->top) weft__bytes_clear(&stream->top->out);
    return stream->write_error;
}

static WEFT__NOINLINE ssize_t write_gathered(weft_stream *stream, struct weft__output rest) {
    struct iovec parts[MOST_PARTS];
    size_t count = 0;
    if (stream->out)
        parts[count++] =
            (struct iovec){weft__bytes_front(stream->out), weft__bytes_size(stream->out)};
    while (rest.count && count < MOST_PARTS && rest.sent < WEFT__MOST_AT_ONCE) {
        parts[count] = first_part(&rest, WEFT__MOST_AT_ONCE - rest.sent);
        weft__output_advance(&rest, parts[count++].iov_len);
    }
    return weft__kernel_write(stream, parts, count);
}

/* One system call, for `out` and then `output`. */
static ssize_t write_kernel(weft_stream *stream, struct weft__output *output) {
    size_t queued = weft__bytes_size(stream->out);
    ssize_t count;
    if (!queued && output->count == 1) {
        struct iovec part = first_part(output, WEFT__MOST_AT_ONCE);
        count = weft__kernel_write(stream, &part, 1);
    } else if (!output->count) {
        count =
            weft__kernel_write(stream, &(struct iovec){weft__bytes_front(stream->out), queued}, 1);
    } else {
        count = write_gathered(stream,
                               (struct weft__output){output->parts, output->count, output->skip});
    }
    if (count < 0) return count;
    if (queued) weft__bytes_drop(&stream->out, WEFT__MIN((size_t)count, queued));
    if ((size_t)count > queued) weft__output_advance(output, (size_t)count - queued);
    return count;
}

static int feed_after_buffer(weft_stream *stream, struct iovec part) {
    int error = weft__layer_flush(stream);
    return error ? error : weft__layer_feed(stream, stream->top, part.iov_base, part.iov_len);
}

/* Gives the top layer what is buffered for it, and some of `output`. Small parts are joined first,
 * since a layer may make a record of each. */
static int write_layers(weft_stream *stream, struct weft__output *output) {
    weft_layer *top = stream->top;
    int error = 0;
    for (size_t fed = 0; output->count && fed < WEFT__BULK_SIZE && !error;) {
        struct iovec part = first_part(output, WEFT__BULK_SIZE - fed);
        if (part.iov_len < SMALL_PART && (top->out || output->count > 1))
            error = weft__bytes_add(&top->out, part.iov_base, part.iov_len) ? 0 : -ENOMEM;
        else
            error = feed_after_buffer(stream, part);
        weft__output_advance(output, part.iov_len);
        fed += part.iov_len;
    }
    return error ? error : weft__layer_flush(stream);
}

int weft__stream_send(weft_stream *stream, struct weft__output *output) {
    if (stream->write_error) return stream->write_error;
    weft__source_hold_lock_long(&stream->source);
    for (size_t moved = 0; output->count || stream->out || (stream->top && stream->top->out);) {
        if (moved >= WEFT__MOST_AT_ONCE) return WEFT__CALL_AGAIN;
        ssize_t count;
        if (!stream->top)
            count = write_kernel(stream, output);
        else if (stream->out)
            count = write_kernel(stream, &(struct weft__output){0});
        else
            count = write_layers(stream, output);
        if (count == -EAGAIN) return -EAGAIN;
        if (count < 0) return weft__stream_fail_writes(stream, (int)count);
        moved += (size_t)count;
    }
    stream->has_unsent = stream->is_flushing = false;
    return 0;
}

static int watch_output(weft_stream *stream, struct weft__hub *hub) {
    if (!hub) hub = weft__hub_for_watches();
    return hub ? weft__source_watch(&stream->source, hub, WEFT__WATCH_OUT) : -ESHUTDOWN;
}

int weft__stream_await_room(weft_stream *stream) {
    int error = watch_output(stream, NULL);
    return error < 0 ? error : -EAGAIN;
}

void weft__stream_start_flush(weft_stream *stream, struct weft__hub *hub) {
    int result;
    do result = weft__stream_send(stream, &(struct weft__output){0});
    while (result > 0);
    if (result != -EAGAIN) return;
    /* A plain thread, or a runtime that is stopping, leaves the bytes to the next call. */
    int error = watch_output(stream, hub);
    stream->is_flushing = error >= 0;
    if (error < 0 && error != -ESHUTDOWN) weft__stream_fail_writes(stream, error);
}
