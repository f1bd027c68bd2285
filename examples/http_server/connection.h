/* One HTTP/1.1 connection. */
#ifndef HTTP_SERVER_CONNECTION_H
#define HTTP_SERVER_CONNECTION_H

#include <weft/tls.h>
#include <weft/weft.h>

/* Past these, a request is refused at once with 431 or 413. */
enum { LARGEST_HEAD = 8 * 1024, LARGEST_BODY = 1024 * 1024 };

struct settings {
    weft_tls *tls;          /* NULL for plain HTTP */
    int64_t header_timeout; /* for all of a request's head, and for a TLS handshake */
    int64_t idle_timeout;   /* between requests, for all of a body, and for a reply */
};

struct request {
    const char *method;
    const char *path; /* without the query; "" if it is too long to be one of ours */
    size_t body_size;
};

struct reply {
    const char *status, *type;
    const char *headers; /* more of them, each with its CRLF; or NULL */
    const char *body;
    size_t body_size;
    void *garbage; /* freed once the reply is written */
};

/* The application. It may wait. */
struct reply route(const struct request *request);

struct reply plain_reply(const char *status, const char *text);

/* A weft_handler, whose `arg` is the settings. */
int serve_http(weft_stream *stream, void *arg);

#endif
