/* Feeding a child and collecting its output. One select serves all three pipes, so a child that is
 * stuck on any of them is soon relieved. */
#include <weft/process.h>

#include <weft/select.h>

#include <stdlib.h>

#include "os/collection.h"

enum { DEFAULT_OUTPUT_LIMIT = 64 * 1024 * 1024 };

/* In both of these, `stream` is NULL once there is no more to do. */
struct feeder {
    weft_stream *stream;
    const char *rest;
    size_t size;
};

struct collector {
    weft_stream *stream;
    struct weft__collection bytes;
};

static int feed(struct feeder *feeder) {
    ssize_t count = feeder->size ? weft_try_write(feeder->stream, feeder->rest, feeder->size) : 0;
    if (count > 0) {
        feeder->rest += count;
        feeder->size -= (size_t)count;
    }
    if (count == -EPIPE || feeder->size == 0) {
        int error = weft_shutdown(feeder->stream);
        feeder->stream = NULL;
        return error == -EPIPE ? 0 : error;
    }
    return count >= 0 || count == -EAGAIN ? 0 : (int)count;
}

static int collect(struct collector *collector) {
    struct weft__collection *bytes = &collector->bytes;
    if (!weft__collection_make_room(bytes, 0)) return -ENOMEM;
    ssize_t count =
        weft_try_read(collector->stream, bytes->data + bytes->size, bytes->capacity - bytes->size);
    if (count < 0) return count == -EAGAIN ? 0 : (int)count;
    if (count == 0) collector->stream = NULL;
    return weft__collection_add(bytes, (size_t)count) ? 0 : -EMSGSIZE;
}

static int exchange(struct feeder *feeder, struct collector *out, struct collector *err) {
    int error = feeder->stream ? feed(feeder) : 0;
    while (!error && (feeder->stream || out->stream || err->stream)) {
        weft_op ops[3];
        size_t count = 0;
        if (out->stream) ops[count++] = weft_op_readable(out->stream);
        size_t err_index = count;
        if (err->stream) ops[count++] = weft_op_readable(err->stream);
        size_t feeder_index = count;
        if (feeder->stream) ops[count++] = weft_op_writable(feeder->stream);

        int ready = weft_select(ops, count);
        if (ready < 0) return ready;
        if (ops[ready].result < 0) return ops[ready].result;
        if ((size_t)ready == feeder_index)
            error = feed(feeder);
        else
            error = collect((size_t)ready == err_index ? err : out);
    }
    return error;
}

static void default_to_pipe(weft_stdio *stdio) {
    if (stdio->kind == WEFT_STDIO_DEFAULT) stdio->kind = WEFT_STDIO_PIPE;
}

int weft_process_run(weft_output *output, const char *const argv[],
                     const weft_process_options *options, const void *input, size_t input_size) {
    weft_process_options piped = options ? *options : (weft_process_options){0};
    default_to_pipe(&piped.in);
    default_to_pipe(&piped.out);
    default_to_pipe(&piped.err);
    size_t limit = piped.output_limit ? piped.output_limit : DEFAULT_OUTPUT_LIMIT;
    struct collector out = {.bytes.limit = limit}, err = {.bytes.limit = limit};

    weft_process *process = NULL;
    int result = input_size > 0 && piped.in.kind != WEFT_STDIO_PIPE
                     ? -EINVAL
                     : weft_process_start(&process, argv, &piped);
    if (result == 0) {
        struct feeder feeder = {weft_process_stdin(process), input, input_size};
        out.stream = weft_process_stdout(process);
        err.stream = weft_process_stderr(process);
        result = exchange(&feeder, &out, &err);
    }
    if (result == 0) result = weft_process_wait(process);
    weft_process_close(process);

    *output = (weft_output){weft__collection_finish(&out.bytes), out.bytes.size,
                            weft__collection_finish(&err.bytes), err.bytes.size};
    return output->out && output->err ? result : -ENOMEM;
}

void weft_output_free(weft_output *output) {
    free(output->out);
    free(output->err);
    *output = (weft_output){0};
}
