/* A key-value server that speaks the Redis protocol, on every core.
 *
 *     kv_server 127.0.0.1:6379
 *     redis-cli set greeting hello ex 60
 *
 * Commands: GET, SET [EX | PX], DEL, INCR, PUBLISH, SUBSCRIBE, UNSUBSCRIBE, PING, ECHO and QUIT.
 *
 * Limits: a request has up to 1,024 words and 16 MiB, or 64 KiB as a line. The store holds 1 GiB.
 * The large requests and replies of all clients together may take 256 MiB, and one past that is
 * refused. A channel keeps 16 MiB for its slower subscribers, and one that falls further behind is
 * reset. A client may be silent for ever between requests, and then holds no stack and no buffer.
 * One that stalls for 30 s in a request or a reply is dropped. */
#include <stdlib.h>

#include "../server.h"
#include "commands.h"

#define STALL_TIMEOUT WEFT_SECONDS(30)
#define GRACE WEFT_SECONDS(10)

enum { BATCH_SIZE = 16 * 1024 };

struct database {
    struct store *store;
    struct channels channels;
};

struct client {
    weft_stream *stream;
    struct session session;
    weft_op *events;    /* for a subscriber: a request, and then a message on each channel */
    size_t event_count; /* that there is room for */
    struct text unsent; /* the rest of some messages, in `copy` or borrowed from their channel */
    char *copy;
};

static int send_replies(struct client *client, struct buffer *replies) {
    if (replies->has_failed) return -ENOMEM;
    /* Nearly always the kernel takes it all at once, and no deadline needs to be set. */
    for (size_t sent = 0; sent < replies->size;) {
        ssize_t count = weft_try_write(client->stream, replies->data + sent, replies->size - sent);
        if (count == -EAGAIN) {
            WEFT_TIMEOUT(STALL_TIMEOUT);
            count = weft_write_some(client->stream, replies->data + sent, replies->size - sent);
        }
        if (count < 0) return (int)count;
        sent += (size_t)count;
    }
    replies->size = 0;
    return 0;
}

static int refuse(struct client *client, struct buffer *replies, const char *kind,
                  const char *why) {
    char text[256];
    snprintf(text, sizeof text, "%s%s", kind, why);
    reply_error(replies, text);
    client->session.is_over = true;
    int error = send_replies(client, replies);
    return error ? error : hear_client_out(client->stream);
}

/* Answers the whole requests in `input`, and leaves the rest there. */
static int answer_requests(struct client *client, struct buffer *input, struct buffer *replies) {
    struct request request;
    size_t used = 0;
    while (!client->session.is_over) {
        ssize_t length = resp_parse(&request, input->data + used, input->size - used);
        if (length < 0) return refuse(client, replies, "ERR Protocol error: ", request.error);
        if (length == 0) break;
        used += (size_t)length;
        int error = request.count > 0 ? run_command(&client->session, &request, replies) : 0;
        if (!error && replies->size >= BATCH_SIZE / 2) error = send_replies(client, replies);
        if (error) return error;
    }
    input->size -= used;
    if (used > 0) memmove(input->data, input->data + used, input->size);
    return send_replies(client, replies);
}

/* Answers what has arrived, and goes on for as long as a request is half received. */
static int serve_requests(struct client *client, struct buffer *replies) {
    char lent[BATCH_SIZE];
    struct buffer input = {.data = lent, .capacity = sizeof lent};
    ssize_t count = weft_try_read(client->stream, lent, sizeof lent);
    int error = 0;
    while (count > 0) {
        input.size += (size_t)count;
        error = answer_requests(client, &input, replies);
        if (!error && !buffer_reserve(&input, BATCH_SIZE / 2))
            error = refuse(client, replies, "", BUFFERS_ARE_FULL);
        if (error || input.size == 0 || client->session.is_over) break;
        WEFT_TIMEOUT(STALL_TIMEOUT);
        count = weft_read(client->stream, input.data + input.size, input.capacity - input.size);
    }
    buffer_free(&input);
    if (count == 0) client->session.is_over = true;
    return count < 0 && count != -EAGAIN ? (int)count : error;
}

/* Sends what needs no wait, so that a subscriber that stalls holds no stack. */
static int send_unsent(struct client *client) {
    ssize_t count = weft_try_write(client->stream, client->unsent.data, client->unsent.size);
    if (count < 0) return count == -EAGAIN ? 0 : (int)count;
    client->unsent.data += count;
    client->unsent.size -= (size_t)count;
    return 0;
}

/* Small messages leave in a batch, and a large one from where it is stored. */
static int send_messages(struct client *client, weft_subscriber *messages) {
    char batch[BATCH_SIZE / 4];
    size_t used = 0;
    ssize_t size;
    while ((size = weft_subscriber_try_receive(messages, batch + used, sizeof batch - used)) >= 0)
        used += (size_t)size;
    const void *bytes = batch;
    if (size == -EMSGSIZE && used == 0) {
        size = weft_subscriber_try_borrow(messages, &bytes);
        if (size > 0) used = (size_t)size;
    }
    if (size == -EOVERFLOW) return -EOVERFLOW;
    client->unsent = (struct text){bytes, used};
    int error = send_unsent(client);
    if (error || client->unsent.size == 0 || bytes != batch) return error;
    client->copy = malloc(client->unsent.size);
    if (!client->copy) return -ENOMEM;
    client->unsent.data = memcpy(client->copy, client->unsent.data, client->unsent.size);
    return 0;
}

static int go_on(struct client *client, int error);

static int on_request(void *client, int error) {
    char lent[BATCH_SIZE];
    struct buffer replies = {.data = lent, .capacity = sizeof lent};
    if (!error) error = serve_requests(client, &replies);
    buffer_free(&replies);
    return go_on(client, error);
}

static int on_room(void *client, int error) {
    return go_on(client, error ? error : send_unsent(client));
}

static int on_event(void *arg, int index) {
    struct client *client = arg;
    if (index <= 0) return on_request(client, index < 0 ? index : client->events[0].result);
    return go_on(client,
                 send_messages(client, client->session.subscriptions.at[index - 1].messages));
}

static int leave(struct client *client, int error) {
    /* A clean end would hide that something is missing. */
    if (error == -EOVERFLOW || client->unsent.size > 0) weft_abort(client->stream);
    channels_leave(client->session.channels, &client->session.subscriptions);
    free(client->events);
    free(client->copy);
    free(client);
    return error == -EOVERFLOW ? 0 : error;
}

static int wait_as_subscriber(struct client *client) {
    const struct subscriptions *subscriptions = &client->session.subscriptions;
    size_t count = 1 + subscriptions->count;
    if (count > client->event_count) {
        weft_op *grown = reallocarray(client->events, count, sizeof *grown);
        if (!grown) return leave(client, -ENOMEM);
        client->events = grown;
        client->event_count = count;
    }
    client->events[0] = weft_op_request(client->stream);
    for (size_t i = 1; i < count; i++)
        client->events[i] = weft_op_message(subscriptions->at[i - 1].messages);
    return weft_then_select(client->events, count, on_event, client);
}

static int go_on(struct client *client, int error) {
    if (error || client->session.is_over) return leave(client, error);
    if (client->unsent.size > 0) {
        WEFT_TIMEOUT(STALL_TIMEOUT);
        return weft_then(weft_op_writable(client->stream), on_room, client);
    }
    free(client->copy);
    client->copy = NULL;
    if (client->session.subscriptions.count > 0) return wait_as_subscriber(client);
    return weft_then(weft_op_request(client->stream), on_request, client);
}

static int serve_client(weft_stream *stream, void *arg) {
    struct database *database = arg;
    struct client *client = malloc(sizeof *client);
    if (!client) return -ENOMEM;
    *client = (struct client){stream, {database->store, &database->channels}};
    return go_on(client, 0);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: kv_server ADDRESS\n", stderr);
        return 2;
    }
    struct database database = {.store = store_new()};
    if (!database.store) {
        perror("cannot make the store");
        return 1;
    }
    int status = serve_until_signal((struct server){argv[1], serve_client, &database, GRACE});
    store_free(database.store);
    return status;
}
