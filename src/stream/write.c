/* Writing. A write that is done in one step needs only the stream's lock. One that must wait
 * becomes the writer, which keeps other writes out until it ends. They follow in the order of their
 * calls. */
#include <limits.h>
#include <unistd.h>

#include "stream/passing.h"
#include "stream/stream.h"

#define LONGEST_STANDSTILL WEFT_SECONDS(30) /* of a close that has bytes to send */
#define LOOK_INTERVAL WEFT_SECONDS(1)

struct job;
/* With the stream locked. Gives 0 when done, WEFT__CALL_AGAIN, -EAGAIN or an error. */
typedef int write_step(weft_stream *stream, struct job *job);

struct job {
    write_step *step;
    struct weft__output output;
    bool is_for_close; /* the stream's fault, which the close has set, does not stop it */
    int file;
    int64_t offset;
    size_t size;
    const int *fds; /* `size` of them, to go with the first byte */
};

static int step_all(weft_stream *stream, struct job *job) {
    return weft__stream_send(stream, &job->output);
}

/* Bytes that a layer has taken count as written, and follow in the background. */
static int step_some(weft_stream *stream, struct job *job) {
    int result = weft__stream_send(stream, &job->output);
    if (!job->output.sent || (stream->top && stream->write_error)) return result;
    if (stream->out) {
        stream->has_unsent = true;
        weft__stream_start_flush(stream, NULL);
    }
    return 0;
}

static int step_flush(weft_stream *stream, struct job *job) {
    if (stream->write_error) return stream->has_unsent ? stream->write_error : 0;
    return weft__stream_send(stream, &job->output);
}

/* Sends all that is buffered, and then the layers' ends. */
static int step_end(weft_stream *stream, struct job *job) {
    int result = weft__stream_send(stream, &job->output);
    if (result || stream->layers_are_shut || !stream->top) return result;
    stream->layers_are_shut = true;
    int error = weft__layers_shut_down(stream);
    return error ? weft__stream_fail_writes(stream, error)
                 : weft__stream_send(stream, &job->output);
}

static int step_shutdown(weft_stream *stream, struct job *job) {
    if (stream->output_state == WEFT__OUTPUT_SHUT) return 0;
    if (stream->write_error) return stream->write_error;
    int result = step_end(stream, job);
    if (!result) result = weft__kernel_shutdown(stream);
    /* A peer that has closed answers a layer's end with a reset, though it lacks no data. */
    bool input_has_failed = stream->ending < 0;
    if (result == -EPIPE && stream->layers_are_shut && !input_has_failed) result = 0;
    if (result) return result;
    stream->output_state = WEFT__OUTPUT_SHUT;
    weft__stream_fail_writes(stream, -EPIPE);
    return 0;
}

static int copy_file(weft_stream *stream, struct job *job, int64_t offset, size_t size) {
    size_t capacity = WEFT__BULK_SIZE;
    char *block = weft__block_new(&capacity);
    if (!block) return -ENOMEM;
    weft__source_hold_lock_long(&stream->source);
    ssize_t count = pread(job->file, block, WEFT__MIN(size, WEFT__BULK_SIZE), offset);
    int result = 0;
    if (count < 0) result = errno == EINTR ? WEFT__CALL_AGAIN : -errno;
    if (count > 0) {
        struct iovec part = {block, (size_t)count};
        struct weft__output output = weft__output_of(&part, 1);
        result = weft__stream_send(stream, &output);
        job->output.sent += output.sent;
        if (!result && job->output.sent < job->size) result = WEFT__CALL_AGAIN;
    }
    weft__block_free(block, capacity);
    return result;
}

static int step_file(weft_stream *stream, struct job *job) {
    int result = weft__stream_send(stream, &job->output);
    size_t size = WEFT__MIN(job->size - job->output.sent, WEFT__MOST_AT_ONCE);
    if (result || !size) return result;
    int64_t offset = job->offset + (int64_t)job->output.sent;
    ssize_t count =
        stream->top ? -EOPNOTSUPP : weft__kernel_sendfile(stream, job->file, offset, size);
    if (count == -EPIPE || count == -ECONNRESET || count == -ETIMEDOUT)
        return weft__stream_fail_writes(stream, (int)count);
    /* For other errors, a plain read and write tell which of the two is at fault. */
    if (count < 0) return count == -EAGAIN ? -EAGAIN : copy_file(stream, job, offset, size);
    job->output.sent += (size_t)count;
    return count && job->output.sent < job->size ? WEFT__CALL_AGAIN : 0;
}

static int step_with_fds(weft_stream *stream, struct job *job) {
    struct weft__output *output = &job->output;
    if (output->sent) return step_all(stream, job);
    if (stream->top) return -EINVAL;
    int result = weft__stream_send(stream, &(struct weft__output){0});
    if (result) return result;
    struct iovec first = {output->parts->iov_base,
                          WEFT__MIN(output->parts->iov_len, WEFT__MOST_AT_ONCE)};
    ssize_t count = weft__kernel_write_fds(stream, first, job->fds, job->size);
    if (count == -EPIPE || count == -ECONNRESET)
        return weft__stream_fail_writes(stream, (int)count);
    /* Other errors are about the descriptors, and leave the stream as it was. */
    if (count < 0) return (int)count;
    weft__output_advance(output, (size_t)count);
    return step_all(stream, job);
}

static int run_step(weft_stream *stream, struct job *job) {
    int result = job->step(stream, job);
    stream->is_mid_message = result && job->output.sent;
    return result;
}

static int attempt_job(struct weft__source *source, void *data) {
    weft_stream *stream = weft__stream_of(source);
    struct job *job = data;
    if (stream->fault && !job->is_for_close) return stream->fault;
    int result = run_step(stream, job);
    return result == -EAGAIN ? weft__stream_await_room(stream) : result;
}

static const struct weft__source_op writing = WEFT__STREAM_OP("weft_write", WEFT__OUT, attempt_job);

static bool try_to_become_writer(struct weft__op *op) {
    weft_stream *stream = op->object;
    weft__stream_lock(stream);
    op->result = stream->fault;
    bool is_over = stream->fault || !stream->has_writer;
    if (!stream->fault) stream->has_writer = true;
    weft__stream_unlock(stream);
    return is_over;
}

static bool enlist_writer(struct weft__op *op) {
    weft_stream *stream = op->object;
    weft__stream_lock(stream);
    bool waits = stream->has_writer && !stream->fault;
    if (waits) weft__waiters_add(&stream->writers, op);
    weft__stream_unlock(stream);
    return waits;
}

static void withdraw_writer(struct weft__op *op) {
    weft_stream *stream = op->object;
    weft__waiters_withdraw(&stream->source.lock, &stream->writers, op);
}

static const struct weft__op_type becoming_writer = {"weft_write", try_to_become_writer,
                                                     enlist_writer, withdraw_writer};

/* After a job failed. If the peer has a part of a message, nothing may follow, not even an end. */
static void note_failure(weft_stream *stream, const struct job *job) {
    if (job->output.sent) stream->output_state = WEFT__OUTPUT_TRUNCATED;
    if (job->output.sent || stream->layers_are_shut) weft__stream_fail_writes(stream, -EPIPE);
}

static int run_as_writer(weft_stream *stream, struct job *job) {
    int result;
    do result = weft__wait(&writing.type, &stream->source, job);
    while (result > 0);

    struct weft__tasks woken = {0};
    weft__stream_lock(stream);
    if (result) note_failure(stream, job);
    struct weft__op *next = weft__waiters_claim(&stream->writers);
    if (next) weft__op_finish(next, 0, &woken);
    stream->has_writer = next != NULL;
    stream->wake_writers |= !next;
    weft__stream_unlock_waking(stream, &woken);
    return result;
}

/* Called with the stream locked, once the wait has begun. */
static int run_locked(weft_stream *stream, struct job *job) {
    bool is_queued = stream->has_writer;
    int result = stream->fault;
    if (!result) result = is_queued ? -EAGAIN : run_step(stream, job);
    if (WEFT__LIKELY(result <= 0 && result != -EAGAIN)) {
        if (result) note_failure(stream, job);
        weft__stream_unlock(stream);
        return result;
    }
    stream->has_writer = true;
    weft__source_hold(&stream->source);
    weft__stream_unlock(stream);
    weft__foreground_begin(); /* to be the writer is to hold a lock */
    result = is_queued ? weft__wait(&becoming_writer, stream, NULL) : 0;
    if (!result) result = run_as_writer(stream, job);
    weft__source_release(&stream->source);
    weft__foreground_end();
    return result;
}

static ssize_t run(weft_stream *stream, struct job *job, const char *call) {
    int error = weft__stream_begin(stream, call);
    if (!error) error = run_locked(stream, job);
    return weft__wait_end(error ? error : (ssize_t)job->output.sent);
}

static ssize_t write_one(weft_stream *stream, write_step *step, const void *data, size_t size,
                         const char *call) {
    if (size > SSIZE_MAX) return -EINVAL;
    struct iovec part = {(void *)data, size};
    return run(stream, &(struct job){step, {&part, size != 0}}, call);
}

ssize_t weft_write(weft_stream *stream, const void *data, size_t size) {
    return write_one(stream, step_all, data, size, __func__);
}

ssize_t weft_write_some(weft_stream *stream, const void *data, size_t size) {
    return write_one(stream, step_some, data, size, __func__);
}

ssize_t weft_writev(weft_stream *stream, const struct iovec *parts, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        if (parts[i].iov_len > SSIZE_MAX - total) return -EINVAL;
        total += parts[i].iov_len;
    }
    return run(stream, &(struct job){step_all, weft__output_of(parts, count)}, __func__);
}

ssize_t weft_write_fds(weft_stream *stream, const void *data, size_t size, const int fds[],
                       size_t count) {
    if (!count) return weft_write(stream, data, size);
    if (!size || size > SSIZE_MAX || count > WEFT_MOST_FDS) return -EINVAL;
    if (!weft__stream_can_pass_fds(stream)) return -EAFNOSUPPORT;
    struct iovec part = {(void *)data, size};
    return run(stream, &(struct job){step_with_fds, {&part, 1}, .size = count, .fds = fds},
               __func__);
}

static bool add_to_buffer(weft_stream *stream, const void *data, size_t size) {
    if (stream->fault || stream->write_error || stream->has_writer) return false;
    struct weft__bytes **out = stream->top ? &stream->top->out : &stream->out;
    if (weft__bytes_size(*out) + size > WEFT__BUFFER_SIZE || !weft__bytes_add(out, data, size))
        return false;
    if (size && !stream->has_unsent) {
        stream->has_unsent = true;
        /* A read or a copy sends the buffer before it parks. One that has parked must do so now. */
        stream->wake_readers = stream->wake_writers = true;
    }
    return true;
}

ssize_t weft_write_buffered(weft_stream *stream, const void *data, size_t size) {
    if (size > SSIZE_MAX) return -EINVAL;
    int error = weft__stream_begin(stream, __func__);
    if (error) return weft__wait_end(error);
    if (add_to_buffer(stream, data, size)) {
        weft__stream_unlock(stream);
    } else {
        struct iovec part = {(void *)data, size};
        error = run_locked(stream, &(struct job){step_all, {&part, size != 0}});
    }
    return weft__wait_end(error ? error : (ssize_t)size);
}

int weft_flush(weft_stream *stream) {
    return (int)run(stream, &(struct job){step_flush}, __func__);
}

ssize_t weft_sendfile(weft_stream *stream, int fd, int64_t offset, size_t size) {
    if (offset < 0) return -EINVAL;
    size = WEFT__MIN(size, (size_t)(INT64_MAX - offset));
    return run(stream, &(struct job){step_file, .file = fd, .offset = offset, .size = size},
               __func__);
}

int weft_shutdown(weft_stream *stream) {
    weft__task_worker(__func__);
    weft__stream_lock(stream);
    return run_locked(stream, &(struct job){step_shutdown});
}

/* Sends what needs no wait. Returns the step's result, and how many bytes are left. */
static int end_now(weft_stream *stream, struct job *job, size_t *left) {
    weft__stream_lock(stream);
    int result;
    do result = step_end(stream, job);
    while (result > 0);
    *left = weft__bytes_size(stream->out);
    weft__stream_unlock(stream);
    return result;
}

/* The kernel tells of room only when there is much of it, so this also looks now and then. */
static int end_while_peer_reads(weft_stream *stream, struct job *job, size_t left) {
    for (int64_t progress_at = weft_now(); weft_now() - progress_at < LONGEST_STANDSTILL;) {
        int result;
        {
            WEFT_TIMEOUT(LOOK_INTERVAL);
            result = weft__wait(&writing.type, &stream->source, job);
        }
        if (result != WEFT__CALL_AGAIN && (result != -ETIMEDOUT || weft_check())) return result;
        size_t before = left;
        result = end_now(stream, job, &left);
        if (result != -EAGAIN) return result;
        if (left != before) progress_at = weft_now();
    }
    return -ETIMEDOUT;
}

int weft__stream_send_last(weft_stream *stream) {
    struct job job = {step_end, .is_for_close = true};
    weft__stream_lock(stream);
    /* A write that the close has cut short must not be given a clean end. */
    if (stream->is_mid_message) weft__stream_fail_writes(stream, -EPIPE);
    weft__stream_unlock(stream);
    size_t left;
    int result = end_now(stream, &job, &left);
    if (result == -EAGAIN && weft_self()) result = end_while_peer_reads(stream, &job, left);

    weft__stream_lock(stream);
    if (!stream->has_unsent) result = 0;
    weft__stream_unlock(stream);
    return result;
}

static int write_now(weft_stream *stream, const void *data, size_t size) {
    if (stream->fault) return stream->fault;
    if (stream->has_writer) return -EAGAIN;
    struct iovec part = {(void *)data, WEFT__MIN(size, WEFT__MOST_AT_ONCE)};
    struct job job = {step_some, {&part, size != 0}};
    int result;
    do result = step_some(stream, &job);
    while (result > 0);
    return result ? result : (int)job.output.sent;
}

ssize_t weft_try_write(weft_stream *stream, const void *data, size_t size) {
    weft__task_worker(__func__);
    weft__stream_lock(stream);
    int result = write_now(stream, data, size);
    weft__stream_unlock(stream);
    return result;
}

/* A writer wakes the others when it is done. */
static int await_writer_or_room(weft_stream *stream) {
    return stream->has_writer ? -EAGAIN : weft__stream_await_room(stream);
}

int weft__stream_write_or_await(weft_stream *stream, const void *data, size_t size) {
    int result = write_now(stream, data, size);
    return result == -EAGAIN ? await_writer_or_room(stream) : result;
}

static int attempt_writable(struct weft__source *source, void *unused) {
    (void)unused;
    weft_stream *stream = weft__stream_of(source);
    int result = write_now(stream, NULL, 0);
    if (!result) result = weft__source_is_writable(source, NULL);
    return result == -EAGAIN ? await_writer_or_room(stream) : stream->fault;
}

weft_op weft_op_writable(weft_stream *stream) {
    static const struct weft__source_op writable =
        WEFT__STREAM_OP("weft_op_writable", WEFT__OUT, attempt_writable);
    return weft__op_new(&writable.type, &stream->source, NULL);
}
