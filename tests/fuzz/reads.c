/* Every kind of read, against a plain model, with the bytes arriving in arbitrary pieces.
 *
 * The input is a list of steps. Time is virtual, so a read that must wait times out at once. */
#include <sys/socket.h>
#include <unistd.h>
#include <weft/weft.h>

#include "fuzz/fuzz.h"

enum { MOST_STEPS = 48, MOST_BYTES = 48 * 1024, MOST_DELIMITER = 4 };
enum step { SEND, SEND_RUN, END, SOME, EXACT, LINE, UNTIL, STEPS };

struct trial {
    const uint8_t *input;
    size_t left;
    weft_stream *stream;
    int peer; /* -1 once it has ended */
    size_t sent, taken;
    char bytes[MOST_BYTES];
};

struct read {
    enum step kind;
    bool waits;
    size_t size;
    char delimiter[MOST_DELIMITER];
    size_t delimiter_size;
};

static uint8_t next(struct trial *trial) {
    if (!trial->left) return 0;
    trial->left--;
    return *trial->input++;
}

/* Mostly small, and at times past the stream's buffers. */
static size_t next_size(struct trial *trial) {
    size_t size = next(trial);
    return size < 224 ? size % 32 : (size - 224) * 512 + next(trial);
}

/* Few letters, so that delimiters often match, overlap and nearly match. */
static char next_letter(struct trial *trial) {
    return "\n\ra"[next(trial) % 4];
}

static void send_piece(struct trial *trial, bool is_run) {
    size_t size = next_size(trial);
    if (trial->peer < 0 || size > MOST_BYTES - trial->sent) return;
    char *piece = trial->bytes + trial->sent;
    if (is_run) memset(piece, next_letter(trial), size);
    for (size_t i = 0; i < size && !is_run; i++) piece[i] = next_letter(trial);
    ssize_t count = write(trial->peer, piece, size);
    if (count > 0) trial->sent += (size_t)count;
}

/* What the read must give: for SOME, the most that it may. */
static ssize_t model(const struct trial *trial, const struct read *read) {
    const char *bytes = trial->bytes + trial->taken;
    size_t have = trial->sent - trial->taken;
    ssize_t lacking = trial->peer >= 0 ? -EAGAIN : have ? -ENODATA : 0;
    if (read->kind == SOME && have) return (ssize_t)(have < read->size ? have : read->size);
    if (read->kind == SOME || read->kind == EXACT)
        return have >= read->size ? (ssize_t)read->size : lacking;

    if (!read->delimiter_size) return -EINVAL;
    if (!read->size) return -EMSGSIZE;
    size_t limit = read->size - (read->kind == LINE);
    for (size_t end = read->delimiter_size; end <= have && end <= limit; end++)
        if (!memcmp(bytes + end - read->delimiter_size, read->delimiter, read->delimiter_size))
            return (ssize_t)end;
    if (have >= read->size) return -EMSGSIZE;
    return read->kind == LINE && trial->peer < 0 ? (ssize_t)have : lacking;
}

static ssize_t perform(weft_stream *stream, const struct read *read, char *buffer) {
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    switch (read->kind) {
    case SOME:
        return (read->waits ? weft_read : weft_try_read)(stream, buffer, read->size);
    case EXACT:
        return weft_read_exact(stream, buffer, read->size);
    case LINE:
        return (read->waits ? weft_read_line : weft_try_read_line)(stream, buffer, read->size);
    default:
        return (read->waits ? weft_read_until : weft_try_read_until)(
            stream, buffer, read->size, read->delimiter, read->delimiter_size);
    }
}

static ssize_t check_read(struct trial *trial, const struct read *read) {
    char *buffer = malloc(read->size);
    ssize_t expected = model(trial, read);
    ssize_t count = perform(trial->stream, read, buffer);
    check_context("read %d, waits %d, size %zu, after %zu of %zu bytes", read->kind, read->waits,
                  read->size, trial->taken, trial->sent);
    if (read->kind == SOME && expected > 0)
        CHECK(count > 0 && count <= expected);
    else
        CHECK_EQ(count, expected == -EAGAIN && read->waits ? -ETIMEDOUT : expected);
    if (count > 0) {
        CHECK(memcmp(buffer, trial->bytes + trial->taken, (size_t)count) == 0);
        trial->taken += (size_t)count;
    }
    if (count >= 0 && read->kind == LINE) CHECK_EQ(buffer[count], '\0');
    free(buffer);
    return count;
}

static void end_input(struct trial *trial) {
    if (trial->peer >= 0) close(trial->peer);
    trial->peer = -1;
}

static void take_step(struct trial *trial) {
    uint8_t code = next(trial);
    struct read read = {code % STEPS, code >= 128 || code % STEPS == EXACT, 0, "\n", 1};
    if (read.kind == END) {
        end_input(trial);
    } else if (read.kind < END) {
        send_piece(trial, read.kind == SEND_RUN);
    } else {
        read.size = next_size(trial);
        if (read.kind == UNTIL) read.delimiter_size = next(trial) % (MOST_DELIMITER + 1);
        for (size_t i = 0; read.kind == UNTIL && i < read.delimiter_size; i++)
            read.delimiter[i] = next_letter(trial);
        check_read(trial, &read);
    }
}

static ssize_t pass_up(void *unused, weft_layer *layer, void *buffer, size_t size) {
    (void)unused;
    return weft_layer_read(layer, buffer, size);
}

static ssize_t pass_down(void *unused, weft_layer *layer, const void *data, size_t size) {
    (void)unused;
    return weft_layer_write(layer, data, size);
}

static int run_trial(void *arg) {
    static const weft_layer_calls layer = {.read = pass_up, .write = pass_down};
    struct trial *trial = arg;
    uint8_t kind = next(trial);
    int ends[2];
    CHECK_OK(kind & 1 ? pipe2(ends, O_NONBLOCK)
                      : socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    trial->peer = ends[1];
    CHECK_OK(weft_stream_from_fd(&trial->stream, ends[0]));
    if (kind & 2) CHECK_OK(weft_stream_push(trial->stream, &layer, NULL));
    for (int i = 0; i < MOST_STEPS && trial->left; i++) take_step(trial);

    end_input(trial);
    while (check_read(trial, &(struct read){SOME, true, MOST_BYTES})) continue;
    return weft_close(trial->stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct trial trial;
    trial.input = data;
    trial.left = size;
    trial.sent = trial.taken = 0;
    static weft_runtime *runtime;
    if (!runtime) CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.virtual_time = true}));
    CHECK_OK(weft_join(weft_runtime_spawn(runtime, run_trial, &trial)));
    return 0;
}
