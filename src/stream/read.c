/* Reading. Each kind of read is one step, with the stream locked, that gives its result or -EAGAIN.
 * The try call makes that step once; the waiting call makes it again each time that it is woken. */
#include <stdlib.h>

#include "io/receive.h"
#include "stream/stream.h"

/* A step that is done leaves its count in the `reading`, since that may not fit in an int. */
enum { DONE = 0 };

struct reading {
    void *buffer;
    size_t size;
    const char *delimiter;
    size_t delimiter_size;
    bool is_line;   /* the end of the stream ends it too, and a NUL follows */
    size_t count;   /* the result */
    bool was_tried; /* The first try gave -EAGAIN at `epoch`, before there was an op. */
    uint32_t epoch;
};

/* Returns DONE, WEFT__CALL_AGAIN, -EAGAIN or an error. */
typedef int read_step(weft_stream *stream, struct reading *reading);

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

/* For a step that needs more than is buffered: `wanted` more, or with SIZE_MAX however much there
 * is. Gives WEFT__CALL_AGAIN, -EAGAIN, an error, or DONE at the end. */
static int fill_more(weft_stream *stream, size_t wanted) {
    size_t room = stream->reads_in_bulk ? WEFT__BULK_SIZE / 2 : WEFT__BUFFER_SIZE / 4;
    /* The room doubles, so that a large read needs memory only as its bytes come. */
    if (wanted != SIZE_MAX) room = WEFT__MAX(room, WEFT__MIN(wanted, weft__bytes_size(stream->in)));
    ssize_t count = weft__stream_fill(stream, room, wanted);
    return count > 0 ? WEFT__CALL_AGAIN : (int)count;
}

/* The same, for a step to which the end is clean only if nothing is buffered. */
static int fill_or_finish(weft_stream *stream, struct reading *reading, size_t wanted) {
    int result = fill_more(stream, wanted);
    if (result != DONE) return result;
    size_t size = weft__bytes_size(stream->in);
    return !size || reading->is_line ? take(stream, reading, size) : -ENODATA;
}

static int step_exact(weft_stream *stream, struct reading *reading) {
    size_t size = weft__bytes_size(stream->in);
    if (size >= reading->size) return take(stream, reading, reading->size);
    return fill_or_finish(stream, reading, reading->size - size);
}

/* `buffer` is where the pointer goes. */
static int step_peek(weft_stream *stream, struct reading *reading) {
    weft__bytes_end_loan(&stream->lent);
    size_t size = weft__bytes_size(stream->in);
    if (size < reading->size) return fill_or_finish(stream, reading, SIZE_MAX);
    *(const void **)reading->buffer = weft__bytes_lend(stream->in, &stream->lent);
    reading->count = size;
    return DONE;
}

/* `buffer` is where the pointer goes. The bytes stay in the stream until all have come. */
static int step_to_end(weft_stream *stream, struct reading *reading) {
    size_t size = weft__bytes_size(stream->in);
    if (size > reading->size) return -EMSGSIZE;
    int result = fill_more(stream, SIZE_MAX);
    if (result != DONE) return result;
    char *all = malloc(size + 1);
    if (!all) return -ENOMEM;
    reading->count = size ? weft__bytes_take(&stream->in, all, size) : 0;
    all[size] = '\0';
    *(char **)reading->buffer = all;
    return DONE;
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
    if (in->searched >= length && in->delimiter_hash == fingerprint(reading))
        from = WEFT__MIN(in->searched - length + 1, size);
    const char *front = weft__bytes_front(in);
    const char *found = length == 1 ? memchr(front + from, *reading->delimiter, size - from)
                                    : memmem(front + from, size - from, reading->delimiter, length);
    if (found) return (size_t)(found - front) + length;
    in->searched = size;
    in->delimiter_hash = fingerprint(reading);
    return 0;
}

static int step_until(weft_stream *stream, struct reading *reading) {
    if (!reading->delimiter_size) return -EINVAL;
    if (!reading->size) return -EMSGSIZE;
    size_t size = weft__bytes_size(stream->in);
    size_t limit = WEFT__MIN(size, reading->size - reading->is_line);
    size_t count = size ? search(stream->in, limit, reading) : 0;
    if (count) return take(stream, reading, count);
    /* A line that fills the limit is whole if the stream ends there. */
    return size >= reading->size ? -EMSGSIZE : fill_or_finish(stream, reading, SIZE_MAX);
}

/* Goes on while bytes keep coming, but not for so long that others starve. */
WEFT__INLINE int run_step(read_step *step, weft_stream *stream, struct reading *reading) {
    if (stream->fault) return stream->fault;
    size_t stop_at = weft__bytes_size(stream->in) + WEFT__MOST_AT_ONCE;
    int result;
    do result = step(stream, reading);
    while (result == WEFT__CALL_AGAIN && weft__bytes_size(stream->in) < stop_at);
    if (result != DONE) return result;
    /* What is left, here or inside a layer, may suit another reader. */
    if (stream->needs_more || stream->top) stream->wake_readers = true;
    stream->needs_more = false;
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

static int attempt_peek(struct weft__source *source, void *reading) {
    return attempt(step_peek, source, reading);
}

static int attempt_to_end(struct weft__source *source, void *reading) {
    return attempt(step_to_end, source, reading);
}

static int attempt_readable(struct weft__source *source, void *unused) {
    (void)unused;
    weft_stream *stream = weft__stream_of(source);
    if (stream->fault) return stream->fault;
    if (stream->in && !stream->needs_more) return 0;
    ssize_t result;
    if (weft__stream_reads_ahead(stream) || stream->top || stream->ending)
        result = weft__stream_fill(
            stream, stream->reads_in_bulk ? WEFT__BULK_SIZE : WEFT__RECEIVE_SIZE, SIZE_MAX);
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
    {                                                                                              \
        {name,                                                                                     \
         weft__stream_try,                                                                         \
         enlist_reader,                                                                            \
         weft__source_withdraw,                                                                    \
         .try_last = weft__stream_try_last,                                                        \
         .may_wake = weft__stream_may_wake},                                                       \
            WEFT__IN, attempt                                                                      \
    }

static const struct weft__source_op reading_some = READ_OP("weft_read", attempt_some);
static const struct weft__source_op reading_exact = READ_OP("weft_read_exact", attempt_exact);
static const struct weft__source_op reading_line = READ_OP("weft_read_line", attempt_until);
static const struct weft__source_op reading_until = READ_OP("weft_read_until", attempt_until);
static const struct weft__source_op peeking = READ_OP("weft_peek", attempt_peek);
static const struct weft__source_op reading_to_end = READ_OP("weft_read_to_end", attempt_to_end);
static const struct weft__source_op readable =
    WEFT__STREAM_OP("weft_op_readable", WEFT__IN, attempt_readable);

/* Gives received bytes to the stream. The first waiter is done at once if they are all it needs. */
static void deliver_received(weft_stream *stream, const char *bytes, size_t size,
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
    if (!weft__bytes_add(weft__stream_kernel_queue(stream), bytes + count, size - count))
        weft__stream_end_input(stream, -ENOMEM);
    stream->needs_more = false;
    if (!op) return;
    if (count || op->type == &readable.type)
        weft__op_finish(op, DONE, woken);
    else
        weft__op_retry(op, woken);
}

void weft__stream_on_input(weft_stream *stream, const struct weft__event *event,
                           struct weft__tasks *woken) {
    stream->wake_readers = true;
    stream->would_block = false;
    stream->hung_up |= event->exceptional;
    /* After an error, such as a lack of memory for earlier bytes, later ones would leave a gap. */
    bool is_wanted = event->received && !stream->ending && !stream->fault;
    if (is_wanted && event->result <= 0) {
        weft__stream_end_input(stream, event->result);
    } else if (is_wanted) {
        stream->reads_in_bulk = event->result == WEFT__RECEIVE_SIZE;
        deliver_received(stream, event->bytes, (size_t)event->result, woken);
    }
    if (weft__stream_is_receiving(stream) &&
        (stream->fault || weft__stream_interest(stream) != WEFT__RECEIVE))
        weft__receive_cancel(&stream->source);
}

/* With the stream locked, which this ends: goes on from a step that gave -EAGAIN or
 * WEFT__CALL_AGAIN.
 */
static int wait_to_read(const struct weft__source_op *op, weft_stream *stream,
                        struct reading *reading, int result) {
    reading->was_tried = result == -EAGAIN;
    reading->epoch = weft__source_note_epoch(&stream->source);
    weft__source_hold(&stream->source);
    weft__stream_unlock(stream);
    if (result == -EAGAIN) result = weft__wait_parked(&op->type, &stream->source, reading);
    while (result == WEFT__CALL_AGAIN) result = weft__wait(&op->type, &stream->source, reading);
    weft__source_release(&stream->source);
    return result;
}

WEFT__INLINE ssize_t read_with(const struct weft__source_op *op, read_step *step,
                               weft_stream *stream, struct reading *reading) {
    int result = weft__stream_begin(stream, op->type.call);
    if (result) return weft__wait_end(result);
    result = attempt(step, &stream->source, reading);
    if (result == -EAGAIN || result == WEFT__CALL_AGAIN)
        result = wait_to_read(op, stream, reading, result);
    else
        weft__stream_unlock(stream);
    return weft__wait_end(result == DONE ? (ssize_t)reading->count : result);
}

static int run_without_limit(read_step *step, weft_stream *stream, struct reading *reading) {
    int result;
    do result = run_step(step, stream, reading);
    while (result == WEFT__CALL_AGAIN);
    return result;
}

static ssize_t try_with(const char *call, read_step *step, weft_stream *stream,
                        struct reading *reading) {
    weft__task_worker(call);
    weft__stream_lock(stream);
    struct weft__tasks woken = {0};
    bool was_blocked = stream->would_block || weft__stream_is_receiving(stream);
    int result = run_without_limit(step, stream, reading);
    /* News of bytes may be on its way, and a try does not wait for it. */
    if (result == -EAGAIN && was_blocked) {
        if (weft__stream_is_receiving(stream)) weft__receive_catch_up(&stream->source, &woken);
        stream->would_block = false;
        result = run_without_limit(step, stream, reading);
    }
    if (result == -EAGAIN) stream->needs_more = stream->in != NULL;
    weft__stream_unlock_waking(stream, &woken);
    return result == DONE ? (ssize_t)reading->count : result;
}

ssize_t weft_read(weft_stream *stream, void *buffer, size_t size) {
    return read_with(&reading_some, step_some, stream, &(struct reading){buffer, size});
}

ssize_t weft_read_exact(weft_stream *stream, void *buffer, size_t size) {
    return read_with(&reading_exact, step_exact, stream, &(struct reading){buffer, size});
}

ssize_t weft_read_line(weft_stream *stream, char *line, size_t size) {
    return read_with(&reading_line, step_until, stream,
                     &(struct reading){line, size, "\n", 1, .is_line = true});
}

ssize_t weft_read_until(weft_stream *stream, void *buffer, size_t size, const void *delimiter,
                        size_t delimiter_size) {
    return read_with(&reading_until, step_until, stream,
                     &(struct reading){buffer, size, delimiter, delimiter_size});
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

ssize_t weft_read_to_end(weft_stream *stream, char **bytes, size_t limit) {
    *bytes = NULL;
    return read_with(&reading_to_end, step_to_end, stream, &(struct reading){bytes, limit});
}

ssize_t weft_peek(weft_stream *stream, const void **bytes, size_t least) {
    *bytes = NULL;
    return read_with(&peeking, step_peek, stream, &(struct reading){bytes, WEFT__MAX(least, 1)});
}

ssize_t weft_try_peek(weft_stream *stream, const void **bytes, size_t least) {
    *bytes = NULL;
    return try_with(__func__, step_peek, stream, &(struct reading){bytes, WEFT__MAX(least, 1)});
}

int weft_consume(weft_stream *stream, size_t count) {
    weft__stream_lock(stream);
    weft__bytes_end_loan(&stream->lent);
    int error = stream->fault;
    if (!error && count > weft__bytes_size(stream->in)) error = -EINVAL;
    if (!error && count) weft__bytes_drop(&stream->in, count);
    weft__stream_unlock(stream);
    return error;
}

weft_op weft_op_readable(weft_stream *stream) {
    return weft__op_new(&readable.type, &stream->source, NULL);
}
