/* The parser takes bytes as they come and keeps none, so a connection that waits for more needs no
 * stack and no buffer: only the record below. Replies gather on the stack, and those to pipelined
 * requests leave in one write. */
#include "connection.h"

#include <http_parser.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "../server.h"

enum phase { FRESH, IDLE, IN_HEAD, IN_BODY };

/* The start of a text that may come in pieces. */
struct snippet {
    char text[62];
    uint16_t size; /* of the whole */
};

struct outbox {
    size_t size;
    char bytes[16 * 1024];
};

struct connection {
    weft_stream *stream;
    const struct settings *settings;
    http_parser parser;
    enum phase phase;
    int64_t deadline; /* of this phase; 0 until it first waits */
    int error;        /* of a write */
    bool done, refused;
    struct outbox *outbox; /* only while the task has a stack */

    struct snippet target, field;
    bool has_host, expects_continue;
    size_t body_size;

    time_t dated;
    char date[sizeof "Thu, 01 Jan 1970 00:00:00 GMT"];
};

static void enter(struct connection *connection, enum phase phase) {
    connection->phase = phase;
    connection->deadline = 0;
}

static void extend(struct snippet *snippet, const char *piece, size_t size) {
    if (snippet->size < sizeof snippet->text) {
        size_t room = sizeof snippet->text - snippet->size;
        memcpy(snippet->text + snippet->size, piece, size < room ? size : room);
    }
    snippet->size = (uint16_t)(size > LARGEST_HEAD ? LARGEST_HEAD : snippet->size + size);
}

static bool is_named(const struct snippet *field, const char *name) {
    return field->size == strlen(name) && strncasecmp(field->text, name, field->size) == 0;
}

/* Cuts the path out of "/path?query" or "http://host/path?query". */
static const char *path_of(struct snippet *target) {
    bool whole = target->size < sizeof target->text;
    target->text[whole ? target->size : sizeof target->text - 1] = '\0';
    char *end = strchr(target->text, '?');
    if (!end && !whole) return "";
    if (end) *end = '\0';
    const char *host = target->text[0] == '/' ? NULL : strstr(target->text, "://");
    if (!host) return target->text;
    const char *path = strchr(host + strlen("://"), '/');
    return path ? path : "/";
}

static const char *date_of(struct connection *connection) {
    time_t now = time(NULL);
    struct tm parts;
    if (now != connection->dated && gmtime_r(&now, &parts))
        strftime(connection->date, sizeof connection->date, "%a, %d %b %Y %T GMT", &parts);
    connection->dated = now;
    return connection->date;
}

static char *put_number(char *at, size_t number) {
    if (number >= 10) at = put_number(at, number / 10);
    *at = (char)('0' + number % 10);
    return at + 1;
}

/* Sends the outbox, and then `bytes`. Only a write that must wait needs a timeout. */
static void send_now(struct connection *connection, const char *bytes, size_t size) {
    struct outbox *outbox = connection->outbox;
    struct iovec parts[] = {{outbox->bytes, outbox->size}, {(void *)bytes, size}};
    outbox->size = 0;
    if (connection->error) return;
    ssize_t result = weft_try_write(connection->stream, parts[0].iov_base, parts[0].iov_len);
    size_t sent = result > 0 ? (size_t)result : 0;
    if (sent == parts[0].iov_len && size == 0) return;

    parts[0] = (struct iovec){outbox->bytes + sent, parts[0].iov_len - sent};
    WEFT_TIMEOUT(connection->settings->idle_timeout);
    result = weft_writev(connection->stream, parts, 2);
    if (result >= 0) return;
    connection->error = (int)result;
    connection->done = true;
}

static void put(struct connection *connection, const char *bytes, size_t size) {
    struct outbox *outbox = connection->outbox;
    if (size > sizeof outbox->bytes - outbox->size) {
        send_now(connection, bytes, size);
    } else {
        memcpy(outbox->bytes + outbox->size, bytes, size);
        outbox->size += size;
    }
}

struct reply plain_reply(const char *status, const char *text) {
    return (struct reply){
        .status = status, .type = "text/plain", .body = text, .body_size = strlen(text)};
}

static void send_reply(struct connection *connection, struct reply reply) {
    const http_parser *parser = &connection->parser;
    char head[512]; /* all that goes in here is the program's own text */
    char *at = stpcpy(stpcpy(head, "HTTP/1.1 "), reply.status);
    at = stpcpy(stpcpy(at, "\r\nDate: "), date_of(connection));
    at = stpcpy(stpcpy(at, "\r\nContent-Type: "), reply.type);
    at = stpcpy(put_number(stpcpy(at, "\r\nContent-Length: "), reply.body_size), "\r\n");
    if (reply.headers) at = stpcpy(at, reply.headers);
    if (connection->done)
        at = stpcpy(at, "Connection: close\r\n");
    else if (parser->http_minor == 0)
        at = stpcpy(at, "Connection: keep-alive\r\n");
    at = stpcpy(at, "\r\n");
    put(connection, head, (size_t)(at - head));
    if (parser->method != HTTP_HEAD) put(connection, reply.body, reply.body_size);
    free(reply.garbage);
}

/* Returns what stops the parser. */
static int refuse(struct connection *connection, const char *status, const char *text) {
    connection->done = connection->refused = true;
    send_reply(connection, plain_reply(status, text));
    return -1;
}

static int refuse_body(struct connection *connection) {
    return refuse(connection, "413 Content Too Large", "A body may have 1 MiB.\n");
}

static int on_begin(http_parser *parser) {
    struct connection *connection = parser->data;
    enter(connection, IN_HEAD);
    connection->target.size = connection->field.size = 0;
    connection->has_host = connection->expects_continue = false;
    connection->body_size = 0;
    return 0;
}

static int on_target(http_parser *parser, const char *piece, size_t size) {
    extend(&((struct connection *)parser->data)->target, piece, size);
    return 0;
}

static int on_field(http_parser *parser, const char *piece, size_t size) {
    extend(&((struct connection *)parser->data)->field, piece, size);
    return 0;
}

static int on_value(http_parser *parser, const char *piece, size_t size) {
    (void)piece, (void)size;
    struct connection *connection = parser->data;
    connection->has_host |= is_named(&connection->field, "Host");
    connection->expects_continue |= is_named(&connection->field, "Expect");
    connection->field.size = 0;
    return 0;
}

static int on_head(http_parser *parser) {
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    struct connection *connection = parser->data;
    enter(connection, IN_BODY);
    if (parser->http_major != 1)
        return refuse(connection, "505 HTTP Version Not Supported", "This is HTTP/1.1.\n");
    if (parser->http_minor > 0 && !connection->has_host)
        return refuse(connection, "400 Bad Request", "The Host header is missing.\n");
    if ((parser->flags & F_CONTENTLENGTH) && parser->content_length > LARGEST_BODY)
        return refuse_body(connection);
    if (parser->http_minor > 0 && connection->expects_continue)
        put(connection, go_on, strlen(go_on));
    return 0;
}

static int on_body(http_parser *parser, const char *piece, size_t size) {
    (void)piece;
    struct connection *connection = parser->data;
    connection->body_size += size;
    return connection->body_size > LARGEST_BODY ? refuse_body(connection) : 0;
}

static int on_request(http_parser *parser) {
    struct connection *connection = parser->data;
    enter(connection, IDLE);
    connection->done |= weft_is_draining(connection->stream) || !http_should_keep_alive(parser);
    enum http_method method = parser->method == HTTP_HEAD ? HTTP_GET : parser->method;
    struct request request = {http_method_str(method), path_of(&connection->target),
                              connection->body_size};
    send_reply(connection, route(&request));
    return connection->done ? -1 : 0;
}

static void parse(struct connection *connection, const char *bytes, size_t size) {
    static const http_parser_settings calls = {.on_message_begin = on_begin,
                                               .on_url = on_target,
                                               .on_header_field = on_field,
                                               .on_header_value = on_value,
                                               .on_headers_complete = on_head,
                                               .on_body = on_body,
                                               .on_message_complete = on_request};
    http_parser *parser = &connection->parser;
    /* The parser stops early after a request for an upgrade, which is served as any other. */
    for (size_t at = 0; at < size && parser->http_errno == HPE_OK;)
        at += http_parser_execute(parser, &calls, bytes + at, size - at);
    if (connection->done || parser->http_errno == HPE_OK) return;
    if (parser->http_errno == HPE_HEADER_OVERFLOW)
        refuse(connection, "431 Request Header Fields Too Large", "A head may have 8 KiB.\n");
    else
        refuse(connection, "400 Bad Request", "That is not HTTP.\n");
}

static int finish(struct connection *connection, int result) {
    if (connection->refused && !result) result = hear_client_out(connection->stream);
    free(connection);
    return result;
}

static int on_ready(void *arg, int error);

static int wait_for_bytes(struct connection *connection) {
    const struct settings *settings = connection->settings;
    bool for_head = connection->phase == FRESH || connection->phase == IN_HEAD;
    if (!connection->deadline)
        connection->deadline =
            weft_now() + (for_head ? settings->header_timeout : settings->idle_timeout);
    WEFT_DEADLINE(connection->deadline);
    weft_stream *stream = connection->stream;
    bool is_between_requests = connection->phase <= IDLE;
    return weft_then(is_between_requests ? weft_op_request(stream) : weft_op_readable(stream),
                     on_ready, connection);
}

/* With no bytes, it tells the client that it was too slow. */
static void answer(struct connection *connection, const char *bytes, size_t size) {
    struct outbox outbox;
    outbox.size = 0;
    connection->outbox = &outbox;
    if (size)
        parse(connection, bytes, size);
    else
        refuse(connection, "408 Request Timeout", "The request took too long.\n");
    if (outbox.size) send_now(connection, NULL, 0);
    connection->outbox = NULL;
}

static int on_ready(void *arg, int error) {
    struct connection *connection = arg;
    if (error == -ETIMEDOUT && connection->phase >= IN_HEAD) {
        answer(connection, NULL, 0);
        return finish(connection, connection->error);
    }
    if (error) return finish(connection, error);

    const void *bytes;
    ssize_t size = weft_try_peek(connection->stream, &bytes, 1);
    if (size > 0) {
        answer(connection, bytes, (size_t)size);
        weft_consume(connection->stream, (size_t)size);
    }
    /* Whatever a client does to its own connection is no failure of the server's. */
    if (size <= 0 && size != -EAGAIN) return finish(connection, 0);
    if (connection->done) return finish(connection, connection->error);
    return wait_for_bytes(connection);
}

static bool shake_hands(weft_stream *stream, const struct settings *settings) {
    WEFT_TIMEOUT(settings->header_timeout);
    return weft_tls_accept(stream, settings->tls, NULL) == 0;
}

int serve_http(weft_stream *stream, void *arg) {
    struct connection *connection = malloc(sizeof *connection);
    if (!connection) return -ENOMEM;
    *connection = (struct connection){.stream = stream, .settings = arg};
    const struct settings *settings = arg;
    if (settings->tls && !shake_hands(stream, settings)) return finish(connection, 0);

    http_parser_init(&connection->parser, HTTP_REQUEST);
    connection->parser.data = connection;
    return wait_for_bytes(connection);
}
