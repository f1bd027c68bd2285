/* A key-value server that speaks the Redis protocol, on every core.
 *
 *     kv_server 127.0.0.1:6379
 *     redis-cli set greeting hello ex 60
 *
 * Commands: GET, SET [EX | PX], DEL, INCR, PUBLISH, SUBSCRIBE, UNSUBSCRIBE, PING, ECHO and QUIT.
 *
 * Limits: a request has up to 1,024 words and 16 MiB, or 64 KiB as a line; the store holds 1 GiB; a
 * subscriber may fall 8 MiB behind; the large requests and replies of all clients together may
 * take 256 MiB, and one past that is refused. A client may be silent for ever between requests, and
 * then holds no stack and no buffer. One that stalls for 30 s in a request or a reply is dropped.
 */
#include <stdlib.h>

#include "../server.h"
#include "commands.h"

#define STALL_TIMEOUT WEFT_SECONDS(30)
#define LINGER_TIMEOUT WEFT_SECONDS(2)
#define GRACE WEFT_SECONDS(10)

enum { BATCH_SIZE = 16 * 1024 };

struct database {
    struct store *store;
    struct channels channels;
};

/* What an idle client waits for. Only one that has subscribed has the last. */
enum { REQUEST, MESSAGE, EVENTS };

struct client {
    weft_stream *stream;
    struct session session;
    weft_op events[EVENTS];
    struct message *message;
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

/* A close with input unread would reset the client, which might then never see the reason. */
static int refuse(struct client *client, struct buffer *replies, const char *kind,
                  const char *why) {
    char text[4096];
    snprintf(text, sizeof text, "%s%s", kind, why);
    reply_error(replies, text);
    client->session.is_over = true;
    int error = send_replies(client, replies);
    if (!error) error = weft_shutdown(client->stream);
    WEFT_TIMEOUT(LINGER_TIMEOUT);
    while (!error && weft_read(client->stream, text, sizeof text) > 0) continue;
    return error;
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

/* Sends `first`, unless it is NULL, and those that are behind it by now. */
static int send_messages(struct client *client, struct message *first, struct buffer *replies) {
    struct subscriber *subscriber = &client->session.subscriber;
    if (!subscriber->inbox) return 0;
    if (first) subscriber_deliver(subscriber, first, replies);
    int error = 0;
    for (size_t left = weft_queue_size(subscriber->inbox); left > 0 && !error; left--) {
        struct message *message;
        error = weft_queue_try_get(subscriber->inbox, &message);
        if (!error) subscriber_deliver(subscriber, message, replies);
        if (!error && replies->size >= BATCH_SIZE / 2) error = send_replies(client, replies);
    }
    return error ? error : send_replies(client, replies);
}

static int handle(struct client *client, int event) {
    char lent[BATCH_SIZE];
    struct buffer replies = {.data = lent, .capacity = sizeof lent};
    int error = event == MESSAGE ? send_messages(client, client->message, &replies)
                                 : serve_requests(client, &replies);
    buffer_free(&replies);
    return error;
}

static weft_step on_event;

static int wait_for_event(struct client *client) {
    weft_queue *inbox = client->session.subscriber.inbox;
    if (inbox) client->events[MESSAGE] = weft_op_get(inbox, &client->message);
    return weft_then_select(client->events, inbox ? EVENTS : MESSAGE, on_event, client);
}

static int on_event(void *arg, int event) {
    struct client *client = arg;
    int error = event < 0 ? event : client->events[event].result;
    if (!error) error = handle(client, event);
    if (!error && !client->session.is_over) return wait_for_event(client);
    channels_leave(client->session.channels, &client->session.subscriber);
    free(client);
    return error;
}

static int serve_client(weft_stream *stream, void *arg) {
    struct database *database = arg;
    struct client *client = malloc(sizeof *client);
    if (!client) return -ENOMEM;
    *client = (struct client){
        .stream = stream,
        .session = {database->store, &database->channels, {.stream = stream}},
        .events = {weft_op_request(stream)},
    };
    return wait_for_event(client);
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
