/* weft_copy. It takes the input queue of one stream and writes it to the other, so the bytes are
 * not copied on the way. Each of its waits also listens to the stream that it is not using, or a
 * close of that one would wait for the copy. */
#include "stream/stream.h"

struct copy {
    struct weft__bytes *block;
    size_t left;
};

static int attempt_read(struct weft__source *source, void *data) {
    weft_stream *stream = weft__stream_of(source);
    struct copy *copy = data;
    if (stream->fault) return stream->fault;
    weft__bytes_end_loan(&stream->lent); /* the block is about to leave the stream's lock */
    if (!stream->in) {
        bool is_large = stream->reads_in_bulk && copy->left > WEFT__RECEIVE_SIZE;
        ssize_t count =
            weft__stream_fill(stream, is_large ? WEFT__BULK_SIZE : WEFT__RECEIVE_SIZE, copy->left);
        if (count <= 0) return count == -EAGAIN ? weft__stream_await_input(stream) : (int)count;
    }
    copy->block = stream->in;
    stream->in = NULL;
    stream->needs_more = false;
    return 0;
}

static int attempt_write(struct weft__source *source, void *data) {
    struct copy *copy = data;
    size_t size = WEFT__MIN(weft__bytes_size(copy->block), copy->left);
    int count =
        weft__stream_write_or_await(weft__stream_of(source), weft__bytes_front(copy->block), size);
    if (count < 0) return count;
    weft__bytes_drop(&copy->block, (size_t)count);
    copy->left -= (size_t)count;
    return 0;
}

/* The peer that the copy is waiting for may itself be waiting for what is buffered here. */
static int attempt_other(struct weft__source *source, void *unused) {
    (void)unused;
    weft_stream *stream = weft__stream_of(source);
    if (stream->fault) return stream->fault;
    if (stream->has_unsent && !stream->is_flushing) weft__stream_start_flush(stream, NULL);
    return -EAGAIN;
}

static const struct weft__source_op reading_block =
    WEFT__STREAM_OP("weft_copy", WEFT__IN, attempt_read);
static const struct weft__source_op writing_block =
    WEFT__STREAM_OP("weft_copy", WEFT__OUT, attempt_write);
/* It waits among the writers, since they are woken less often. No event can end it. */
static const struct weft__source_op watching_other =
    WEFT__SOURCE_OP_WITH(weft__stream_try, NULL, NULL, "weft_copy", WEFT__OUT, attempt_other);

static int wait_on(const struct weft__source_op *op, weft_stream *stream, weft_stream *other,
                   struct copy *copy) {
    weft_op ops[] = {weft__op_new(&op->type, &stream->source, copy),
                     weft__op_new(&watching_other.type, &other->source, NULL)};
    int index = weft__wait_any(ops, WEFT__COUNT_OF(ops), "weft_copy");
    return index < 0 ? index : ops[index].result;
}

static int give_back(weft_stream *stream, struct weft__bytes *block) {
    weft__stream_lock(stream);
    bool fits = !stream->in || weft__bytes_add(&block, weft__bytes_front(stream->in),
                                               weft__bytes_size(stream->in));
    if (!fits) stream->ending = -ENOMEM;
    if (!fits && stream->top) stream->top->ending = -ENOMEM;
    weft__bytes_clear(&stream->in);
    stream->in = block;
    stream->needs_more = false;
    stream->wake_readers = true;
    weft__stream_unlock(stream);
    return fits ? 0 : -ENOMEM;
}

int weft_copy(weft_stream *to, weft_stream *from, size_t limit, size_t *copied) {
    struct copy copy = {NULL, limit};
    weft__task_worker(__func__);
    weft__source_hold(&to->source);
    weft__source_hold(&from->source);
    int error = limit ? 0 : weft__wait_begin(__func__, 1);
    while (!error && copy.left) {
        if (!copy.block) error = wait_on(&reading_block, from, to, &copy);
        if (!copy.block) break;
        error = wait_on(&writing_block, to, from, &copy);
    }
    int lost = copy.block ? give_back(from, copy.block) : 0;
    weft__source_release(&from->source);
    weft__source_release(&to->source);
    if (copied) *copied = limit - copy.left;
    return error ? error : lost;
}
