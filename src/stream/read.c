/* Reading. Each kind of read is one step, with the stream locked, that gives its result or -EAGAIN.
 * The try call makes that step once; the waiting call makes it again whenever the stream stirs. */
#include <limits.h>

#include "io/receive.h"
#include "stream/stream.h"

/* A step's way to say that it has its result, which may not fit in an int. */
enum { DONE = 0, AGAIN_AT_ONCE = 1 };

/* A layer may take input for ever and give nothing, as TLS does with key updates. After this many
 * reads of a socket it is told that nothing is left, so the task parks and can be cancelled. */
enum { MOST_VAIN_READS = 4 };

struct reading {
    void *buffer;
    size_t size;
    const char *delimiter;
    size_t delimiter_size;
    bool is_line;   /* the end of the stream ends it too, and a NUL follows */
    size_t count;   /* the result */
    bool was_tried; /* in vain and at `epoch`, before there was an op to note that in */
    uint32_t epoch;
};

/* Returns DONE, AGAIN_AT_ONCE, -EAGAIN or an error. */
typedef int read_step(weft_stream *stream, struct reading *reading);

static int end_input(weft_stream *stream, ssize_t result) {
    /* The kernel reports a reset once, to whichever half asks first. Nor is an end clean that may
     * be the peer's answer to a failed write. */
    if (!result && weft__stream_is_socket(stream) && stream->write_error != -EPIPE)
        result = stream->write_error;
    stream->ending = (int16_t)(result ? result : WEFT__ENDED);
    stream->stir_in = true;
    return (int)result;
}

static ssize_t read_kernel(weft_stream *stream, void *buffer, size_t size) {
    size = WEFT__MIN(size, WEFT__MOST_AT_ONCE);
    ssize_t count = weft__kernel_read(stream, buffer, size);
    if (count <= 0 && count != -EAGAIN) return end_input(stream, count);
    stream->dry =
        count < 0 || ((size_t)count < size && stream->kind == WEFT__TCP && !stream->hung_up);
    if (count > 0) stream->bulky = count >= WEFT__RECEIVE_SIZE;
    if (WEFT__UNLIKELY(stream->top) && count > 0 && weft__stream_is_socket(stream)) {
        if (stream->vain_reads < MOST_VAIN_READS) stream->vain_reads++;
        stream->dry |= stream->vain_reads == MOST_VAIN_READS;
    }
    return count;
}

/* What `from` would give without being asked, or 1 if it must be. */
static int foregone(const weft_stream *stream, const weft_layer *from) {
    int ending = from ? from->ending : stream->ending;
    if (ending) return ending == WEFT__ENDED ? 0 : ending;
    return !from && (stream->dry || weft__stream_is_receiving(stream)) ? -EAGAIN : 1;
}

static ssize_t produce(weft_stream *stream, weft_layer *from, void *buffer, size_t size) {
    if (!from) return read_kernel(stream, buffer, size);
    ssize_t count = from->calls->read(from->state, from, buffer, WEFT__MIN(size, INT_MAX));
    if (count <= 0 && count != -EAGAIN) from->ending = count ? (int)count : WEFT__ENDED;
    if (count > 0 && from == stream->top) {
        if (stream->vain_reads == MOST_VAIN_READS) stream->dry = false;
        stream->vain_reads = 0;
    }
    /* Beneath the top, a layer is in the middle of a call, and draining could enter it again. */
    if (from == stream->top && stream->out && !stream->draining) weft__stream_drain(stream, NULL);
    return count;
}

static ssize_t fill(weft_stream *stream, weft_layer *from, struct weft__bytes **in, size_t room) {
    ssize_t count = foregone(stream, from);
    if (count <= 0) return count;
    if (!weft__bytes_reserve(in, room)) return -ENOMEM;
    count = produce(stream, from, (*in)->data + (*in)->end, (*in)->capacity - (*in)->end);
    weft__bytes_commit(in, count > 0 ? (size_t)count : 0);
    if (count > 0) stream->stir_in = true;
    return count;
}

ssize_t weft__stream_fill(weft_stream *stream, size_t room) {
    ssize_t count = fill(stream, stream->top, &stream->in, room);
    if (count > 0) stream->partial = false;
    return count;
}

ssize_t weft__stream_read(weft_stream *stream, weft_layer *from, struct weft__bytes **in,
                          void *buffer, size_t size) {
    if (!*in) {
        ssize_t count = foregone(stream, from);
        if (count <= 0) return count;
        /* A small read takes what else has come too, and so learns that nothing is left. */
        bool is_small =
            in == &stream->in ? !from && size < WEFT__RECEIVE_SIZE : size < WEFT__BULK_SIZE;
        if (!is_small || !weft__stream_reads_ahead(stream))
            return produce(stream, from, buffer, size);
        count = fill(stream, from, in, stream->bulky ? WEFT__BULK_SIZE : WEFT__RECEIVE_SIZE);
        if (count <= 0) return count;
    }
    return (ssize_t)weft__bytes_take(in, buffer, size);
}

static struct weft__bytes **kernel_queue(weft_stream *stream) {
    struct weft__bytes **in = &stream->in;
    for (weft_layer *layer = stream->top; layer; layer = layer->below) in = &layer->in;
    return in;
}

/* Back-pressure: a stream that holds a buffer's worth, or whose bytes come that fast, leaves the
 * rest in the socket, where TCP slows the sender down, and reads it in place. After a hang-up a
 * ring's poll would always be ready. */
static enum weft__interest interest_of(weft_stream *stream) {
    if (stream->hung_up || stream->ending) return WEFT__WATCH_IN;
    bool is_full = weft__bytes_size(*kernel_queue(stream)) >= WEFT__RECEIVE_SIZE;
    return stream->bulky || is_full ? WEFT__POLL_IN : WEFT__RECEIVE;
}

int weft__stream_await_input(weft_stream *stream) {
    if (stream->owes || stream->out) weft__stream_drain(stream, NULL);
    if (stream->in) weft__bytes_shrink(&stream->in);
    if (WEFT__UNLIKELY(stream->vain_reads == MOST_VAIN_READS)) {
        stream->vain_reads = 0;
        weft__source_remind(&stream->source);
    }
    int error = weft__source_watch(&stream->source, weft__hub_for_watches(), interest_of(stream));
    return error ? error : -EAGAIN;
}

static int step_some(weft_stream *stream, struct reading *reading) {
    if (!reading->size) return DONE;
    ssize_t count =
        weft__stream_read(stream, stream->top, &stream->in, reading->buffer, reading->size);
    if (count < 0) return (int)count;
    reading->count = (size_t)count;
    return DONE;
}

WEFT__INLINE int take(weft_stream *stream, struct reading *reading, size_t count) {
    reading->count = count ? weft__bytes_take(&stream->in, reading->buffer, count) : 0;
    if (reading->is_line) ((char *)reading->buffer)[count] = '\0';
    return DONE;
}

/* For a step that needs more than is buffered. */
static int get_more(weft_stream *stream, struct reading *reading, size_t wanted) {
    size_t room = stream->bulky ? WEFT__BULK_SIZE / 2 : WEFT__BUFFER_SIZE / 4;
    size_t size = weft__bytes_size(stream->in);
    ssize_t count = weft__stream_fill(stream, WEFT__MAX(room, WEFT__MIN(wanted, size)));
    if (count) return count > 0 ? AGAIN_AT_ONCE : (int)count;
    return !size || reading->is_line ? take(stream, reading, size) : -ENODATA;
}

static int step_exact(weft_stream *stream, struct reading *reading) {
    size_t size = weft__bytes_size(stream->in);
    if (size >= reading->size) return take(stream, reading, reading->size);
    return get_more(stream, reading, reading->size - size);
}

static uint64_t fingerprint(const struct reading *reading) {
    uint64_t hash = 0xcbf29ce484222325U; /* FNV-1a */
    for (size_t i = 0; i < reading->delimiter_size; i++)
        hash = (hash ^ (unsigned char)reading->delimiter[i]) * 0x100000001b3U;
    return hash;
}

/* How many of the first `size` bytes end with the delimiter, or 0. No byte is searched twice. */
WEFT__INLINE size_t search(struct weft__bytes *in, size_t size, const struct reading *reading) {
    size_t length = reading->delimiter_size;
    size_t from = 0;
    if (in->searched >= length && in->sought == fingerprint(reading))
        from = WEFT__MIN(in->searched - length + 1, size);
    const char *front = weft__bytes_front(in);
    const char *found = length == 1 ? memchr(front + from, *reading->delimiter, size - from)
                                    : memmem(front + from, size - from, reading->delimiter, length);
    if (found) return (size_t)(found - front) + length;
    in->searched = size;
    in->sought = fingerprint(reading);
    return 0;
}

/* How many of the buffered bytes the read would take, or 0 if they are not enough. */
WEFT__INLINE size_t measure(struct weft__bytes *in, const struct reading *reading) {
    size_t size = weft__bytes_size(in);
    if (!size || !reading->size) return 0;
    if (!reading->delimiter_size) return reading->size > size ? 0 : reading->size;
    return search(in, WEFT__MIN(size, reading->size - reading->is_line), reading);
}

static int step_until(weft_stream *stream, struct reading *reading) {
    if (!reading->delimiter_size) return -EINVAL;
    if (!reading->size) return -EMSGSIZE;
    size_t size = weft__bytes_size(stream->in);
    size_t count = measure(stream->in, reading);
    if (count) return take(stream, reading, count);
    /* A line that fills the limit is whole if the stream ends there. */
    return size >= reading->size ? -EMSGSIZE : get_more(stream, reading, 0);
}

/* Goes on while bytes keep coming, but not for so long that others starve. */
WEFT__INLINE int run_step(read_step *step, weft_stream *stream, struct reading *reading) {
    if (stream->fault) return stream->fault;
    size_t stop_at = weft__bytes_size(stream->in) + WEFT__MOST_AT_ONCE;
    int result;
    do result = step(stream, reading);
    while (result == AGAIN_AT_ONCE && weft__bytes_size(stream->in) < stop_at);
    if (result != DONE) return result;
    /* What is left, here or inside a layer, may suit another reader. */
    if (stream->partial || stream->top) stream->stir_in = true;
    stream->partial = false;
    return DONE;
}

WEFT__INLINE int attempt(read_step *step, struct weft__source *source, void *reading) {
    int result = run_step(step, weft__stream_of(source), reading);
    return result == -EAGAIN ? weft__stream_await_input(weft__stream_of(source)) : result;
}

static int attempt_some(struct weft__source *source, void *reading) {
    return attempt(step_some, source, reading);
}

static int attempt_exact(struct weft__source *source, void *reading) {
    return attempt(step_exact, source, reading);
}

static int attempt_until(struct weft__source *source, void *reading) {
    return attempt(step_until, source, reading);
}

static int attempt_readable(struct weft__source *source, void *unused) {
    (void)unused;
    weft_stream *stream = weft__stream_of(source);
    if (stream->fault) return stream->fault;
    if (stream->in && !stream->partial) return 0;
    ssize_t result;
    if (weft__stream_reads_ahead(stream) || stream->top || stream->ending)
        result = weft__stream_fill(stream, stream->bulky ? WEFT__BULK_SIZE : WEFT__RECEIVE_SIZE);
    else
        result = weft__source_is_readable(source, NULL);
    if (result == -EAGAIN) return weft__stream_await_input(stream);
    return 0;
}

static bool enlist_reader(struct weft__op *op) {
    struct reading *reading = op->data;
    if (reading->was_tried) op->result = (int)reading->epoch;
    reading->was_tried = false;
    return weft__source_enlist(op);
}

#define READ_OP(name, attempt)                                                                     \
    { {name, weft__stream_try, enlist_reader, weft__source_withdraw}, WEFT__IN, attempt }

static const struct weft__source_op reading_some = READ_OP("weft_read", attempt_some);
static const struct weft__source_op reading_exact = READ_OP("weft_read_exact", attempt_exact);
static const struct weft__source_op reading_line = READ_OP("weft_read_line", attempt_until);
static const struct weft__source_op reading_until = READ_OP("weft_read_until", attempt_until);
static const struct weft__source_op readable =
    WEFT__STREAM_OP("weft_op_readable", WEFT__IN, attempt_readable);

/* Ends the first waits without their trying again, where the bytes are all that they need. */
static void hand_over(weft_stream *stream, const char *bytes, size_t size,
                      struct weft__tasks *woken) {
    struct weft__link **waiters = &stream->source.waiters[WEFT__IN];
    struct weft__op *op = stream->top ? NULL : weft__waiters_claim(waiters);
    size_t count = 0;
    struct reading *reading = op && !stream->in ? op->data : NULL;
    if (reading && (op->type == &reading_some.type ||
                    (op->type == &reading_exact.type && reading->size <= size))) {
        reading->count = count = WEFT__MIN(size, reading->size);
        memcpy(reading->buffer, bytes, count);
    }
    if (!weft__bytes_add(kernel_queue(stream), bytes + count, size - count))
        end_input(stream, -ENOMEM);
    stream->partial = false;
    if (!op) return;
    if (count || op->type == &readable.type)
        weft__op_finish(op, DONE, woken);
    else
        weft__op_retry(op, woken);
}

void weft__stream_on_input(weft_stream *stream, const struct weft__event *event,
                           struct weft__tasks *woken) {
    stream->stir_in = true;
    stream->dry = false;
    stream->hung_up |= event->exceptional;
    /* After an error, such as a lack of memory for earlier bytes, later ones would leave a gap. */
    bool is_wanted = event->received && !stream->ending && !stream->fault;
    if (is_wanted && event->result <= 0) {
        end_input(stream, event->result);
    } else if (is_wanted) {
        stream->bulky = event->result == WEFT__RECEIVE_SIZE;
        hand_over(stream, event->bytes, (size_t)event->result, woken);
    }
    if (weft__stream_is_receiving(stream) &&
        (stream->fault || interest_of(stream) != WEFT__RECEIVE))
        weft__receive_cancel(&stream->source);
}

/* Goes on from a step that gave `result`, with a hold on the stream that it drops. */
static ssize_t wait_to_read(const struct weft__source_op *op, weft_stream *stream,
                            struct reading *reading, int result) {
    if (result == -EAGAIN) result = weft__wait_parked(&op->type, &stream->source, reading);
    while (result == AGAIN_AT_ONCE) result = weft__wait(&op->type, &stream->source, reading);
    weft__source_release(&stream->source);
    return result == DONE ? (ssize_t)reading->count : result;
}

WEFT__INLINE bool take_as_tenant(weft_stream *stream, struct reading *reading) {
    struct weft__tenant *tenant = weft__stream_step_in(stream);
    if (!tenant) return false;
    size_t count = stream->partial ? 0 : measure(stream->in, reading);
    if (count) take(stream, reading, count);
    weft__lease_step_out(tenant);
    return count;
}

static WEFT__NOINLINE ssize_t begin_slowly(const struct weft__source_op *op, weft_stream *stream,
                                           struct reading *reading) {
    weft__source_hold(&stream->source);
    return wait_to_read(op, stream, reading, AGAIN_AT_ONCE);
}

WEFT__INLINE ssize_t read_locking(const struct weft__source_op *op, read_step *step,
                                  weft_stream *stream, struct reading *reading) {
    weft__stream_lock(stream);
    int result = attempt(step, &stream->source, reading);
    if (WEFT__LIKELY(result != -EAGAIN && result != AGAIN_AT_ONCE)) {
        if (result == DONE && stream->in) weft__stream_earn_lease(stream);
        weft__stream_unlock(stream);
        return result == DONE ? (ssize_t)reading->count : result;
    }
    reading->was_tried = result == -EAGAIN;
    reading->epoch = weft__source_note_epoch(&stream->source);
    weft__source_hold(&stream->source);
    weft__stream_unlock(stream);
    return wait_to_read(op, stream, reading, result);
}

/* `wanted` is a value, so that the tenant's path can keep it in registers. */
WEFT__INLINE ssize_t read_with(const struct weft__source_op *op, read_step *step,
                               weft_stream *stream, struct reading wanted) {
    bool has_begun = weft__stream_begin_at_once(op->type.call);
    bool is_valid = step != step_until || wanted.delimiter_size;
    if (has_begun && is_valid && take_as_tenant(stream, &wanted)) return (ssize_t)wanted.count;
    struct reading reading = wanted;
    return has_begun ? read_locking(op, step, stream, &reading)
                     : begin_slowly(op, stream, &reading);
}

static int run_to_end(read_step *step, weft_stream *stream, struct reading *reading) {
    int result;
    do result = run_step(step, stream, reading);
    while (result == AGAIN_AT_ONCE);
    return result;
}

static ssize_t try_with(const char *call, read_step *step, weft_stream *stream,
                        struct reading *reading) {
    weft__task_worker(call);
    weft__stream_lock(stream);
    struct weft__tasks woken = {0};
    bool was_dry = stream->dry || weft__stream_is_receiving(stream);
    int result = run_to_end(step, stream, reading);
    /* News of bytes may be on its way, and a try does not wait for it. */
    if (result == -EAGAIN && was_dry) {
        if (weft__stream_is_receiving(stream)) weft__receive_catch_up(&stream->source, &woken);
        stream->dry = false;
        result = run_to_end(step, stream, reading);
    }
    if (result == -EAGAIN) stream->partial = stream->in != NULL;
    weft__stream_unlock_waking(stream, &woken);
    return result == DONE ? (ssize_t)reading->count : result;
}

ssize_t weft_read(weft_stream *stream, void *buffer, size_t size) {
    return read_with(&reading_some, step_some, stream, (struct reading){buffer, size});
}

ssize_t weft_read_exact(weft_stream *stream, void *buffer, size_t size) {
    return read_with(&reading_exact, step_exact, stream, (struct reading){buffer, size});
}

ssize_t weft_read_line(weft_stream *stream, char *line, size_t size) {
    return read_with(&reading_line, step_until, stream,
                     (struct reading){line, size, "\n", 1, .is_line = true});
}

ssize_t weft_read_until(weft_stream *stream, void *buffer, size_t size, const void *delimiter,
                        size_t delimiter_size) {
    return read_with(&reading_until, step_until, stream,
                     (struct reading){buffer, size, delimiter, delimiter_size});
}

ssize_t weft_try_read(weft_stream *stream, void *buffer, size_t size) {
    return try_with(__func__, step_some, stream, &(struct reading){buffer, size});
}

ssize_t weft_try_read_line(weft_stream *stream, char *line, size_t size) {
    return try_with(__func__, step_until, stream,
                    &(struct reading){line, size, "\n", 1, .is_line = true});
}

ssize_t weft_try_read_until(weft_stream *stream, void *buffer, size_t size, const void *delimiter,
                            size_t delimiter_size) {
    return try_with(__func__, step_until, stream,
                    &(struct reading){buffer, size, delimiter, delimiter_size});
}

weft_op weft_op_readable(weft_stream *stream) {
    return weft__op_new(&readable.type, &stream->source, NULL);
}
