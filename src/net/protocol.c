/* The protocol adapter. The connection's task goes in rounds: it clears `changed`, sends, reads
 * once, and waits without a stack for the stream or for `changed`.
 *
 * Other threads touch only `shared`, under the lock, and set `changed` before they let go of it.
 * The task clears `changed` before it looks at `shared`, so it misses nothing. Bytes pass from
 * `queued` to `sending`, which is the task's alone, so that it sends with no lock held. */
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <weft/event.h>
#include <weft/net.h>
#include <weft/protocol.h>
#include <weft/select.h>
#include <weft/task.h>
#include <weft/time.h>

#include "stream/bytes.h"
#include "task/spawn.h"
#include "wait/wait.h"

enum {
    LARGEST_PIECE = 16 * 1024
}; /* of input, so that an echo cannot overshoot the mark by much */
enum { LOW_MARK = 16 * 1024, HIGH_MARK = 64 * 1024 };
#define MOST_UNCHECKED ((size_t)64 * 1024 * 1024)
#define CLOSING_PATIENCE WEFT_SECONDS(30)

struct shared {
    size_t buffered; /* in `queued` and `sending` */
    size_t low, high;
    int64_t idle, idle_from;
    int error;
    bool reading_paused, ending, closing;
};

struct weft_transport {
    weft_stream *stream;
    const weft_protocol *protocol;
    weft_task *task;

    pthread_mutex_t lock;
    struct shared shared;
    struct weft__bytes *queued;
    weft_event changed;

    /* The rest is the task's. */
    void *arg;
    struct weft__bytes *sending;
    int64_t moved_at;
    bool moved; /* since moved_at was set */
    bool owns_stream, in_data, peer_ended, ended, dismissed;
    bool writing_paused; /* with no pause_writing, it holds reading back */
    weft_op ops[3];
};

static struct shared *lock(weft_transport *transport) {
    pthread_mutex_lock(&transport->lock);
    return &transport->shared;
}

static void unlock(weft_transport *transport) {
    pthread_mutex_unlock(&transport->lock);
}

/* The task itself looks at `shared` again before it waits. */
static void unlock_changed(weft_transport *transport) {
    if (weft_self() != transport->task) weft_event_set(&transport->changed);
    unlock(transport);
}

static struct shared snapshot(weft_transport *transport) {
    struct shared shared = *lock(transport);
    unlock(transport);
    return shared;
}

/* Keeps the first failure. Results that are not negative change nothing. */
static void note(weft_transport *transport, int result) {
    if (result >= 0) return;
    struct shared *shared = lock(transport);
    if (!shared->error) shared->error = result;
    unlock_changed(transport);
}

static void mind_marks(weft_transport *transport) {
    const weft_protocol *protocol = transport->protocol;
    struct shared shared = snapshot(transport);
    if (shared.error) return;
    if (transport->writing_paused) {
        if (shared.buffered > shared.low) return;
        transport->writing_paused = false;
        if (protocol->resume_writing) protocol->resume_writing(transport, transport->arg);
    } else if (shared.buffered > shared.high && (protocol->pause_writing || transport->in_data)) {
        transport->writing_paused = true;
        if (protocol->pause_writing) protocol->pause_writing(transport, transport->arg);
    }
}

/* Sends what can go now, and returns how much that was. */
static size_t send_some(weft_transport *transport, const char *data, size_t size) {
    ssize_t sent = weft_try_write(transport->stream, data, size);
    if (sent > 0) transport->moved = true;
    if (sent < 0 && sent != -EAGAIN) note(transport, (int)sent);
    return sent > 0 ? (size_t)sent : 0;
}

static void send_buffered(weft_transport *transport) {
    struct weft__bytes **sending = &transport->sending;
    if (!*sending) {
        lock(transport);
        *sending = transport->queued;
        transport->queued = NULL;
        unlock(transport);
        if (!*sending) return;
    }
    size_t sent = send_some(transport, weft__bytes_front(*sending), weft__bytes_size(*sending));
    weft__bytes_drop(sending, sent);
    lock(transport)->buffered -= sent;
    unlock(transport);
}

/* With the lock held. Keeps a copy, or gives the error that ends the connection. */
static int keep(weft_transport *transport, struct weft__bytes **into, const void *bytes,
                size_t size) {
    struct shared *shared = &transport->shared;
    /* Nothing else holds back a writer that is neither a callback nor told to pause. */
    bool is_unchecked = weft_self() != transport->task && !transport->protocol->pause_writing;
    if (is_unchecked && shared->buffered > WEFT__MAX(shared->high, MOST_UNCHECKED)) return -ENOBUFS;
    if (size > SSIZE_MAX / 2 || !weft__bytes_add(into, bytes, size)) return -ENOMEM;
    shared->buffered += size;
    return 0;
}

int weft_transport_write(weft_transport *transport, const void *bytes, size_t size) {
    bool own = weft_self() == transport->task;
    struct weft__bytes **into = &transport->queued;
    struct shared *shared = lock(transport);
    bool open = !shared->error && !shared->ending;
    if (open && size && own && !shared->buffered) {
        /* No copy is needed. What others queue meanwhile goes after the rest of this. */
        unlock(transport);
        size_t sent = send_some(transport, bytes, size);
        if (sent == size) return 0;
        bytes = (const char *)bytes + sent;
        size -= sent;
        into = &transport->sending;
        open = !lock(transport)->error;
    }
    int result = open ? 0 : -EPIPE;
    if (open && size) result = shared->error = keep(transport, into, bytes, size);
    unlock_changed(transport);
    if (own && !transport->writing_paused) mind_marks(transport);
    return result;
}

static bool wants_input(const weft_transport *transport, const struct shared *shared) {
    bool held = transport->writing_paused && !transport->protocol->pause_writing;
    return !(shared->error || shared->closing || shared->reading_paused || transport->peer_ended ||
             held);
}

static void receive(weft_transport *transport) {
    const weft_protocol *protocol = transport->protocol;
    const void *bytes;
    ssize_t size = weft_try_peek(transport->stream, &bytes, 1);
    size = WEFT__MIN(size, LARGEST_PIECE);
    if (size == -EAGAIN) return;
    transport->moved = true;
    int result = (int)size;
    if (size == 0) {
        transport->peer_ended = true;
        if (protocol->end) result = protocol->end(transport, transport->arg);
        if (result == 0) weft_transport_close(transport);
    } else if (size > 0 && protocol->data) {
        transport->in_data = true;
        result = protocol->data(transport, bytes, (size_t)size, transport->arg);
        transport->in_data = false;
    }
    if (size > 0) weft_consume(transport->stream, (size_t)size);
    note(transport, result);
}

static int finish(weft_transport *transport, int error) {
    note(transport, error ? error : -EPIPE);
    /* A plain close would pass a stream that was cut short off as complete. */
    if (error) weft_abort(transport->stream);
    if (transport->protocol->lost) {
        WEFT_SHIELD(); /* it must take the transport back, whatever locks that needs */
        transport->protocol->lost(transport, error, transport->arg);
    }
    if (transport->owns_stream) weft_close(transport->stream);
    snapshot(transport); /* lets the thread whose call ended the connection leave the lock */
    pthread_mutex_destroy(&transport->lock);
    weft__bytes_clear(&transport->queued);
    weft__bytes_clear(&transport->sending);
    free(transport);
    return error;
}

static int64_t deadline_of(weft_transport *transport, const struct shared *shared) {
    int64_t idle =
        shared->idle == WEFT_FOREVER && shared->closing ? CLOSING_PATIENCE : shared->idle;
    if (idle == WEFT_FOREVER) return WEFT_FOREVER;
    if (transport->moved) transport->moved_at = weft_now();
    transport->moved = false;
    int64_t deadline;
    int64_t from = WEFT__MAX(transport->moved_at, shared->idle_from);
    return __builtin_add_overflow(from, idle, &deadline) ? WEFT_FOREVER : deadline;
}

static weft_op input_op(const weft_transport *transport) {
    bool may_dismiss = transport->protocol->dismiss && !transport->dismissed;
    return may_dismiss ? weft_op_request(transport->stream) : weft_op_readable(transport->stream);
}

static int run_round(void *arg, int ready);

static int wait_for_work(weft_transport *transport) {
    struct shared shared = snapshot(transport);
    if (shared.error) return finish(transport, shared.error);
    WEFT_DEADLINE(deadline_of(transport, &shared));
    if (shared.ending && !shared.buffered && !transport->ended) {
        int error = weft_shutdown(transport->stream);
        if (error) return finish(transport, error);
        transport->ended = true;
    }
    if (transport->ended && (shared.closing || transport->peer_ended)) return finish(transport, 0);

    size_t count = 0;
    transport->ops[count++] = weft_op_event(&transport->changed);
    if (wants_input(transport, &shared)) transport->ops[count++] = input_op(transport);
    if (shared.buffered) transport->ops[count++] = weft_op_writable(transport->stream);
    return weft_then_select(transport->ops, count, run_round, transport);
}

static int run_round(void *arg, int ready) {
    weft_transport *transport = arg;
    int result = ready < 0 ? ready : transport->ops[ready].result;
    if (result == -ESHUTDOWN) {
        transport->dismissed = true;
        result = transport->protocol->dismiss(transport, transport->arg);
    }
    note(transport, result);
    weft_event_clear(&transport->changed);
    struct shared shared = snapshot(transport);
    if (!shared.error && (shared.buffered || transport->writing_paused)) {
        send_buffered(transport);
        mind_marks(transport);
        shared = snapshot(transport);
    }
    if (wants_input(transport, &shared)) receive(transport);
    return wait_for_work(transport);
}

static int begin(void *arg) {
    weft_transport *transport = arg;
    transport->task = weft_self();
    if (transport->protocol->made)
        note(transport, transport->protocol->made(transport, transport->arg));
    return wait_for_work(transport);
}

static int new_transport(weft_transport **out, weft_stream *stream, const weft_protocol *protocol,
                         void *arg) {
    for (size_t i = 0; i < WEFT__COUNT_OF(protocol->reserved_); i++)
        if (protocol->reserved_[i]) return -EINVAL;
    *out = malloc(sizeof **out);
    if (!*out) return -ENOMEM;
    **out = (weft_transport){.stream = stream,
                             .protocol = protocol,
                             .arg = arg,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .shared = {.low = LOW_MARK, .high = HIGH_MARK, .idle = WEFT_FOREVER}};
    return 0;
}

int weft_protocol_run(weft_stream *stream, const weft_protocol *protocol, void *arg) {
    weft_transport *transport;
    int error = new_transport(&transport, stream, protocol, arg);
    return error ? error : begin(transport);
}

weft_task *weft_protocol_spawn(weft_stream *stream, const weft_protocol *protocol, void *arg) {
    weft_runtime *runtime = weft__task_worker(__func__)->runtime;
    weft_transport *transport;
    if (new_transport(&transport, stream, protocol, arg)) return NULL;
    transport->owns_stream = true;
    /* Only a task can close the stream, which may wait, and only `lost` can free `arg`. */
    struct weft__spawn spawn = {.fn = begin, .arg = transport, .must_run = true};
    weft_task *task;
    if (weft__spawn(runtime, &spawn, &task) == 0) return task;
    free(transport);
    return NULL;
}

size_t weft_transport_buffered(weft_transport *transport) {
    return snapshot(transport).buffered;
}

int weft_transport_set_marks(weft_transport *transport, size_t low, size_t high) {
    if (low > high) return -EINVAL;
    struct shared *shared = lock(transport);
    shared->low = low;
    shared->high = high;
    weft_event_set(&transport->changed); /* only a new round compares with the marks */
    unlock(transport);
    return 0;
}

void weft_transport_pause_reading(weft_transport *transport) {
    lock(transport)->reading_paused = true;
    unlock_changed(transport);
}

void weft_transport_resume_reading(weft_transport *transport) {
    lock(transport)->reading_paused = false;
    unlock_changed(transport);
}

void weft_transport_set_timeout(weft_transport *transport, int64_t idle) {
    struct shared *shared = lock(transport);
    shared->idle = idle;
    shared->idle_from = weft_now();
    unlock_changed(transport);
}

void weft_transport_end(weft_transport *transport) {
    lock(transport)->ending = true;
    unlock_changed(transport);
}

void weft_transport_close(weft_transport *transport) {
    struct shared *shared = lock(transport);
    if (!shared->closing) shared->idle_from = weft_now();
    shared->ending = shared->closing = true;
    unlock_changed(transport);
}

void weft_transport_abort(weft_transport *transport) {
    note(transport, -ECONNABORTED);
}

void weft_transport_set_arg(weft_transport *transport, void *arg) {
    transport->arg = arg;
}

weft_stream *weft_transport_stream(const weft_transport *transport) {
    return transport->stream;
}
