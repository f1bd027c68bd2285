/* Running handlers, and dismissing their idle clients during a drain.
 *
 * To close a connection the moment that it is idle would lose a request that is on its way. So a
 * drain goes over its clients in rounds, QUIET apart. A round marks each weft_op_request that is
 * waiting, and ends those that still bear the last round's mark. The mark is in the op's `result`,
 * which a listed op does not use and which each new try overwrites. So until a drain begins, such a
 * wait costs no more than weft_op_readable.
 *
 * A client is in a shard's list from before its handler runs until before its stream is freed, so
 * the shard's lock keeps the stream alive for a round. That lock comes before the stream's. */
#include "net/handlers.h"

#include <netinet/tcp.h>
#include <stdlib.h>
#include <weft/time.h>

#include "stream/stream.h"
#include "task/spawn.h"

/* Longer than a round trip around the world and one retransmission. */
#define QUIET WEFT_SECONDS(1)

struct client {
    struct weft__link link;
    weft_stream *stream;
    struct weft__handlers *handlers;
    unsigned shard;
    unsigned round; /* the last that looked at it */
};

/* Its address is the `data` of each weft_op_request. */
static char awaits_request;

bool weft__handlers_take_place(weft_listener *listener) {
    if (!listener->max_connections) return true;
    unsigned count = weft__load(&listener->places_taken, seq_cst);
    do
        if (count >= listener->max_connections) return false;
    while (!weft__cas(&listener->places_taken, &count, count + 1));
    return true;
}

void weft__handlers_add_place(weft_listener *listener) {
    if (listener->max_connections) weft__fetch_add(&listener->places_taken, 1);
}

void weft__handlers_give_place(weft_listener *listener) {
    if (listener->max_connections) {
        weft__fetch_sub(&listener->places_taken, 1);
        weft__fence_after_lock(); /* pairs with the fence in wait_for_place */
    }
    if (!weft__latch_is_set(&listener->has_room)) weft__latch_set(&listener->has_room);
}

static int run_handler(void *arg) {
    struct client *client = arg;
    struct weft__handlers *handlers = client->handlers;
    client->shard = weft__worker_index(weft__this_worker()) % WEFT__NET_SHARDS;
    struct weft__client_shard *shard = &handlers->shards[client->shard];
    weft__spin_lock(&shard->lock);
    weft__list_append(&shard->clients, &client->link);
    weft__spin_unlock(&shard->lock);
    return handlers->handler(client->stream, handlers->arg);
}

/* What any server sees all day. */
static bool is_routine(int error) {
    static const int routine[] = {ECANCELED, ETIMEDOUT, ECONNRESET,   ECONNABORTED, EPIPE,
                                  ENOTCONN,  ENODATA,   EHOSTUNREACH, ENETUNREACH,  ESHUTDOWN};
    for (size_t i = 0; i < WEFT__COUNT_OF(routine); i++)
        if (error == -routine[i]) return true;
    return false;
}

/* A clean end would tell the client that it was served. */
static void turn_away(weft_stream *stream) {
    stream->server = NULL;
    weft_abort(stream);
    weft_close(stream);
}

static void close_served(struct client *client, int result) {
    struct weft__client_shard *shard = &client->handlers->shards[client->shard];
    weft__spin_lock(&shard->lock);
    weft__list_remove(&shard->clients, &client->link);
    weft__spin_unlock(&shard->lock);
    if (result < 0 && !is_routine(result))
        weft__log(WEFT_LOG_ERROR, "weft_serve: a handler failed: %s", weft__error_text(result));
    client->stream->server = NULL;
    weft_close(client->stream);
}

static void end_handler(void *arg, int result, bool ran) {
    struct client *client = arg;
    if (ran)
        close_served(client, result);
    else
        turn_away(client->stream);
    weft__handlers_give_place(client->handlers->listener);
    free(client);
}

int weft__handlers_start(struct weft__handlers *handlers, weft_stream *stream) {
    struct client *client = malloc(sizeof *client);
    if (client) {
        *client = (struct client){.stream = stream, .handlers = handlers};
        stream->server = client;
        struct weft__spawn spawn = {run_handler, client, .at_end = end_handler,
                                    .at_end_arg = client, .spread = true};
        if (weft__group_spawn(&handlers->group, &spawn, NULL) == 0) return 0;
    }
    turn_away(stream);
    free(client);
    return -ENOMEM;
}

/* A ring may have taken bytes from the socket that its worker has yet to deliver. The kernel's
 * clock means nothing under virtual time, where nothing is ever left undelivered. */
static bool may_be_on_ring(const weft_stream *stream) {
    if (!weft__stream_is_receiving(stream) || weft_runtime_current()->config.virtual_time)
        return false;
    struct tcp_info info;
    return getsockopt(stream->source.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) ==
               0 &&
           WEFT_MS(info.tcpi_last_data_recv) < QUIET / 2;
}

/* With the stream locked. A busy worker may not have heard yet of bytes that the kernel has. */
static bool is_silent(weft_stream *stream) {
    if (stream->in || *weft__stream_kernel_queue(stream)) return false;
    return weft__source_is_readable(&stream->source, NULL) == -EAGAIN && !may_be_on_ring(stream);
}

static void mark_or_dismiss(weft_stream *stream, struct weft__tasks *woken) {
    weft__source_lock(&stream->source);
    struct weft__link **waiters = &stream->source.waiters[WEFT__IN];
    int mark = (int)~stream->source.epoch; /* a try leaves the epoch itself there */
    for (struct weft__link *at = *waiters, *next; at; at = next) {
        next = weft__list_next(*waiters, at);
        struct weft__op *op = weft__op_of(at);
        if (op->data != &awaits_request) continue;
        if (op->result != mark) {
            op->result = mark;
        } else if (is_silent(stream) && weft__task_claim(weft__op_task(op))) {
            weft__list_remove(waiters, at);
            weft__op_finish(op, -ESHUTDOWN, woken);
        }
    }
    weft__source_unlock(&stream->source);
}

/* Looks at the shard's first client, and moves it to the back. False once it has seen them all. */
static bool visit_next(struct weft__client_shard *shard, unsigned round) {
    struct weft__tasks woken = {0};
    weft__spin_lock(&shard->lock);
    struct weft__link *first = shard->clients;
    struct client *client = first ? WEFT__CONTAINER_OF(first, struct client, link) : NULL;
    bool is_due = client && client->round != round;
    if (is_due) {
        client->round = round;
        shard->clients = first->next;
        mark_or_dismiss(client->stream, &woken);
    }
    weft__spin_unlock(&shard->lock);
    weft__wake_all(&woken);
    return is_due;
}

void weft__handlers_drain(struct weft__handlers *handlers) {
    for (unsigned round = 1;; round++) {
        for (size_t i = 0; i < WEFT__NET_SHARDS; i++)
            while (visit_next(&handlers->shards[i], round))
                if (weft__wait_begin("weft_serve", 1)) return;
        if (weft_check()) return;
        WEFT_TIMEOUT(QUIET);
        if (weft__group_wait_empty(&handlers->group) == 0) return;
    }
}

weft_op weft_op_request(weft_stream *client) {
    weft_op op = weft_op_readable(client);
    ((struct weft__op *)&op)->data = &awaits_request;
    return op;
}

int weft_wait_request(weft_stream *client) {
    weft__task_worker(__func__);
    weft_op op = weft_op_request(client);
    weft__source_hold(&client->source);
    int error = weft__wait_any(&op, 1, __func__);
    weft__source_release(&client->source);
    return error ? error : op.result;
}

bool weft_is_draining(const weft_stream *client) {
    const struct client *served = client->server;
    return served && weft__load(&served->handlers->is_draining, seq_cst);
}
