#include <stdlib.h>

#include "soak/soak.h"

enum { CHUNK = 2048, STALL_ODDS = 200 };

struct session {
    weft_stream *stream;
    struct script script;
    struct rng rng;
    uint64_t received;
};

static int end_session(struct session *session, ssize_t result) {
    enum ending ending = session->script.ending;
    bool may_be_reset = ending != CLEAN && ending < SERVER_RESETS;
    bool is_explained = result == 0 ||
                        (may_be_reset && (result == -ECONNRESET || result == -EPIPE)) ||
                        (ending == SERVER_RESETS && result == -ECONNABORTED) ||
                        (ending == SERVER_TIMES_OUT && result == -ETIMEDOUT);
    CHECK_THAT(is_explained, "a handler of style %u, ending %u, got: %s", session->script.style,
               ending, strerror((int)-result));
    if (ending == CLEAN) CHECK_EQ(session->received, session->script.length);
    free(session);
    return 0;
}

static void take(struct session *session, const char *bytes, size_t size) {
    check_bytes(bytes, size, session->script.seed, session->received);
    session->received += size;
    if (rng_below(&session->rng, STALL_ODDS) != 0) return;
    tally.stalls++;
    CHECK_OK(weft_sleep(WEFT_MS(rng_below(&session->rng, 100))));
}

static bool has_reached(const struct session *session, enum ending ending) {
    return session->script.ending == ending && session->received == session->script.length;
}

/* The count, or why the connection ends. */
static ssize_t echo(struct session *session, const char *bytes, ssize_t count) {
    if (count <= 0) return count;
    take(session, bytes, (size_t)count);
    if (has_reached(session, SERVER_RESETS)) weft_abort(session->stream);
    bool buffers = session->script.seed & 1;
    return (buffers ? weft_write_buffered : weft_write)(session->stream, bytes, (size_t)count);
}

static ssize_t read_impatiently(struct session *session, char bytes[CHUNK]) {
    size_t size = 1 + rng_below(&session->rng, CHUNK);
    bool gives_up = has_reached(session, SERVER_TIMES_OUT);
    if (gives_up || rng_below(&session->rng, 4) == 0) {
        WEFT_TIMEOUT(tiny_timeout(&session->rng));
        ssize_t count = weft_read(session->stream, bytes, size);
        if (!timed_out(count) || gives_up) return count;
    }
    return weft_read(session->stream, bytes, size);
}

static int serve_with_stack(struct session *session) {
    char bytes[CHUNK];
    ssize_t count;
    do count = echo(session, bytes, read_impatiently(session, bytes));
    while (count > 0);
    return end_session(session, count);
}

static int serve_without_stack(void *arg, int result) {
    struct session *session = arg;
    char bytes[CHUNK];
    if (timed_out(result) && !has_reached(session, SERVER_TIMES_OUT)) result = 0;
    if (result) return end_session(session, result);
    ssize_t count;
    do count = echo(session, bytes, weft_try_read(session->stream, bytes, sizeof bytes));
    while (count > 0);
    if (count != -EAGAIN) return end_session(session, count);
    bool is_impatient = has_reached(session, SERVER_TIMES_OUT) || !rng_below(&session->rng, 4);
    WEFT_TIMEOUT(is_impatient ? tiny_timeout(&session->rng) : WEFT_FOREVER);
    return weft_then(weft_op_readable(session->stream), serve_without_stack, session);
}

static int on_data(weft_transport *transport, const void *bytes, size_t size, void *session) {
    take(session, bytes, size);
    if (has_reached(session, SERVER_RESETS)) {
        weft_transport_abort(transport);
        return 0;
    }
    if (has_reached(session, SERVER_TIMES_OUT)) weft_transport_set_timeout(transport, WEFT_MS(1));
    return weft_transport_write(transport, bytes, size);
}

static void on_lost(weft_transport *transport, int error, void *session) {
    (void)transport;
    end_session(session, error);
}

/* It sees no bytes, so only the client checks them. */
static int serve_as_copy(struct session *session) {
    size_t copied;
    int result;
    for (bool is_impatient = true;; is_impatient = false) {
        WEFT_TIMEOUT(is_impatient ? tiny_timeout(&session->rng) : WEFT_FOREVER);
        result = weft_copy(session->stream, session->stream, SIZE_MAX, &copied);
        session->received += copied;
        if (!timed_out(result)) return end_session(session, result);
    }
}

int serve_client(weft_stream *stream, void *unused) {
    static const weft_protocol protocol = {.data = on_data, .lost = on_lost};
    (void)unused;
    struct session *session = calloc(1, sizeof *session);
    CHECK(session);
    CHECK_EQ(weft_read_exact(stream, &session->script, sizeof session->script),
             sizeof session->script);
    CHECK_EQ(weft_write(stream, "+", 1), 1);
    session->stream = stream;
    session->rng.state = ~session->script.seed;
    switch (session->script.style) {
    case WITH_STACK:
        return serve_with_stack(session);
    case WITHOUT_STACK:
        return serve_without_stack(session, 0);
    case AS_PROTOCOL:
        return weft_protocol_run(stream, &protocol, session);
    default:
        return serve_as_copy(session);
    }
}
