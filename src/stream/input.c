/* Getting bytes from the kernel and through the layers, with the stream locked and no wait. */
#include <limits.h>

#include "stream/stream.h"

enum { MUST_ASK = 1 };

/* A layer may take input for ever and give nothing, as TLS does with key updates. After this many
 * reads of a socket it is told that nothing is left, so the task parks and can be cancelled. */
enum { MOST_READS_WITHOUT_OUTPUT = 4 };

int weft__stream_end_input(weft_stream *stream, ssize_t result) {
    stream->wake_readers = true;
    /* A FIFO gets another writer, a terminal goes on after Ctrl-D, and a file grows. */
    if (!result && !weft__stream_is_socket(stream)) return 0;
    /* The kernel reports a reset once, to whichever half asks first. Nor is an end clean that may
     * be the peer's answer to a failed write. */
    if (!result && stream->write_error != -EPIPE) result = stream->write_error;
    stream->ending = (int16_t)(result ? result : WEFT__ENDED);
    return (int)result;
}

static ssize_t read_kernel(weft_stream *stream, void *buffer, size_t size) {
    if (stream->kind != WEFT__MESSAGES) size = WEFT__MIN(size, WEFT__MOST_AT_ONCE);
    ssize_t count = weft__kernel_read(stream, buffer, size);
    if (count <= 0 && count != -EAGAIN) return weft__stream_end_input(stream, count);
    stream->would_block =
        count < 0 || ((size_t)count < size && stream->kind == WEFT__TCP && !stream->hung_up);
    if (count > 0) stream->reads_in_bulk = count >= WEFT__RECEIVE_SIZE;
    if (WEFT__UNLIKELY(stream->top) && count > 0 && weft__stream_is_socket(stream)) {
        if (stream->reads_without_output < MOST_READS_WITHOUT_OUTPUT)
            stream->reads_without_output++;
        stream->would_block |= stream->reads_without_output == MOST_READS_WITHOUT_OUTPUT;
    }
    return count;
}

/* What `from` is known to give: the end, an error or -EAGAIN. Or else MUST_ASK. */
static int known_result(const weft_stream *stream, const weft_layer *from) {
    int ending = from ? from->ending : stream->ending;
    if (ending) return ending == WEFT__ENDED ? 0 : ending;
    return !from && (stream->would_block || weft__stream_is_receiving(stream)) ? -EAGAIN : MUST_ASK;
}

static ssize_t produce(weft_stream *stream, weft_layer *from, void *buffer, size_t size) {
    weft__source_hold_lock_long(&stream->source);
    if (!from) return read_kernel(stream, buffer, size);
    ssize_t count = from->calls->read(from->state, from, buffer, WEFT__MIN(size, INT_MAX));
    if (count <= 0 && count != -EAGAIN) from->ending = count ? (int)count : WEFT__ENDED;
    if (count > 0 && from == stream->top) {
        if (stream->reads_without_output == MOST_READS_WITHOUT_OUTPUT) stream->would_block = false;
        stream->reads_without_output = 0;
    }
    /* Beneath the top, a layer is in the middle of a call, and a flush could enter it again. */
    if (from == stream->top && stream->out && !stream->is_flushing)
        weft__stream_start_flush(stream, NULL);
    return count;
}

static ssize_t fill(weft_stream *stream, weft_layer *from, struct weft__bytes **in, size_t room,
                    size_t most) {
    ssize_t count = known_result(stream, from);
    if (count <= 0) return count;
    if (!from && stream->kind == WEFT__MESSAGES) {
        count = weft__kernel_message_size(stream);
        if (count <= 0) return count == -EAGAIN ? count : weft__stream_end_input(stream, count);
        room = most = (size_t)count;
    } else if (from || weft__stream_reads_ahead(stream)) {
        most = SIZE_MAX;
    }
    if (!weft__bytes_reserve(in, room)) return -ENOMEM;
    size_t size = WEFT__MIN((*in)->capacity - (*in)->end, most);
    count = produce(stream, from, (*in)->data + (*in)->end, size);
    weft__bytes_commit(in, count > 0 ? (size_t)count : 0);
    if (count > 0) stream->wake_readers = true;
    return count;
}

ssize_t weft__stream_fill(weft_stream *stream, size_t room, size_t most) {
    ssize_t count = fill(stream, stream->top, &stream->in, room, most);
    if (count > 0) stream->needs_more = false;
    return count;
}

/* A small read of a socket takes what else has come too, and so learns that nothing is left. */
static bool goes_through_queue(const weft_stream *stream, const weft_layer *from, bool is_users,
                               size_t size) {
    if (!from && stream->kind == WEFT__MESSAGES) return true;
    if (!weft__stream_reads_ahead(stream)) return false;
    if (!is_users) return size < WEFT__BULK_SIZE;
    return !from && size < WEFT__RECEIVE_SIZE;
}

ssize_t weft__stream_read(weft_stream *stream, weft_layer *from, struct weft__bytes **in,
                          void *buffer, size_t size) {
    if (!*in) {
        ssize_t count = known_result(stream, from);
        if (count <= 0) return count;
        if (!goes_through_queue(stream, from, in == &stream->in, size))
            return produce(stream, from, buffer, size);
        size_t room = stream->reads_in_bulk ? WEFT__BULK_SIZE : WEFT__RECEIVE_SIZE;
        count = fill(stream, from, in, room, SIZE_MAX);
        if (count <= 0) return count;
        assert(*in);
    }
    return (ssize_t)weft__bytes_take(in, buffer, size);
}

struct weft__bytes **weft__stream_kernel_queue(weft_stream *stream) {
    struct weft__bytes **in = &stream->in;
    for (weft_layer *layer = stream->top; layer; layer = layer->below) in = &layer->in;
    return in;
}

/* Back-pressure: a stream that holds a buffer's worth, or whose bytes come that fast, leaves the
 * rest in the socket, where TCP slows the sender down, and reads it in place. After a hang-up a
 * ring's poll would always be ready. */
enum weft__interest weft__stream_interest(weft_stream *stream) {
    if (stream->hung_up || stream->ending) return WEFT__WATCH_IN;
    bool is_full = weft__bytes_size(*weft__stream_kernel_queue(stream)) >= WEFT__RECEIVE_SIZE;
    return stream->reads_in_bulk || is_full ? WEFT__POLL_IN : WEFT__RECEIVE;
}

int weft__stream_await_input(weft_stream *stream) {
    if (stream->has_unsent || stream->out) weft__stream_start_flush(stream, NULL);
    if (stream->in) weft__bytes_shrink(&stream->in);
    if (WEFT__UNLIKELY(stream->reads_without_output == MOST_READS_WITHOUT_OUTPUT)) {
        stream->reads_without_output = 0;
        weft__source_remind(&stream->source);
    }
    int error =
        weft__source_watch(&stream->source, weft__hub_for_watches(), weft__stream_interest(stream));
    return error ? error : -EAGAIN;
}
