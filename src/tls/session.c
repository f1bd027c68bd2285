/* One connection's TLS, as a layer of its stream.
 *
 * The stream does all waiting and locking, and a layer's call never changes thread. So each call
 * here finds OpenSSL's error queue empty or empties it, makes one OpenSSL call, and reads and
 * empties the queue again before it returns. */
#include <arpa/inet.h>
#include <openssl/err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weft/address.h>
#include <weft/net.h>

#include "tls.h"

/* The arguments and the outcome of an SSL_write_ex. */
struct write {
    const void *data;
    size_t size, count;
    bool was_made_inside, succeeded;
};

struct session {
    SSL *ssl;
    struct weft__settings *settings;
    weft_layer *layer;   /* during a call */
    int beneath;         /* what stopped that call's reading or writing, or 0 */
    struct write *write; /* during tls_write */
    BIO *buffer;         /* what OpenSSL puts before our BIO while it is in a handshake message */
    bool is_open, is_resumed, owes_ticket, has_failed;
    char *alpn, *server_name, *peer_name;
    char *ticket_key; /* a client's: its server's host and port */
    weft_tls_error *_Atomic failure;
};

/* A ticket or a key update may span records. While only a part of one has been read, OpenSSL begins
 * each write by reading the rest, and a layer's write cannot wait for that. But it does not start
 * reading again from inside that read, so the write is made from there. The protocol has no
 * objection: the two directions are independent once the handshake is done. */
static int write_inside_read(struct session *session) {
    struct write *write = session->write;
    if (write->was_made_inside) return -EAGAIN;
    write->was_made_inside = true;
    write->succeeded = SSL_write_ex(session->ssl, write->data, write->size, &write->count) &&
                       (!session->buffer || BIO_flush(session->buffer) == 1);
    return session->beneath ? session->beneath : -EAGAIN;
}

static int read_beneath(BIO *bio, char *buffer, size_t size, size_t *count) {
    struct session *session = BIO_get_data(bio);
    ssize_t result =
        session->write ? write_inside_read(session) : weft_layer_read(session->layer, buffer, size);
    BIO_clear_retry_flags(bio);
    if (result == -EAGAIN) BIO_set_retry_read(bio);
    /* OpenSSL reads no further than the closing alert, so an end that it sees is too early. */
    if (result <= 0) session->beneath = result ? (int)result : -ENODATA;
    *count = result > 0 ? (size_t)result : 0;
    return result > 0;
}

static int write_beneath(BIO *bio, const char *data, size_t size, size_t *count) {
    struct session *session = BIO_get_data(bio);
    ssize_t result = weft_layer_write(session->layer, data, size);
    BIO_clear_retry_flags(bio);
    if (result < 0) session->beneath = (int)result;
    *count = result < 0 ? 0 : size;
    return result >= 0;
}

static long control_beneath(BIO *bio, int command, long number, void *pointer) {
    (void)number;
    struct session *session = BIO_get_data(bio);
    if (command == BIO_CTRL_PUSH) session->buffer = pointer;
    if (command == BIO_CTRL_POP) session->buffer = NULL;
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *weft__tls_new_beneath(void) {
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "weft stream");
    if (!method) return NULL;
    BIO_meth_set_read_ex(method, read_beneath);
    BIO_meth_set_write_ex(method, write_beneath);
    BIO_meth_set_ctrl(method, control_beneath);
    return method;
}

static struct session *enter(void *state, weft_layer *layer) {
    struct session *session = state;
    session->layer = layer;
    session->beneath = 0;
    /* SSL_get_error would take what other code left there for this call's failure. */
    if (ERR_peek_error()) ERR_clear_error();
    return session;
}

static int explain(const struct session *session, weft_tls_error *error) {
    unsigned long last = ERR_peek_last_error();
    if (ERR_GET_LIB(last) == ERR_LIB_SSL && ERR_GET_REASON(last) == SSL_R_CERTIFICATE_VERIFY_FAILED)
        return weft__tls_fail(error, -EKEYREJECTED, "the peer's certificate was refused: %s",
                              X509_verify_cert_error_string(SSL_get_verify_result(session->ssl)));
    if (!last && session->beneath == -ENODATA)
        return weft__tls_fail(error, -ECONNRESET, "the peer closed without TLS's closing alert");
    if (!last && session->beneath < 0 && session->beneath != -EAGAIN)
        return weft__tls_conclude(error, session->beneath, "the connection failed");
    return weft__tls_fail_openssl(error, -EPROTO, "TLS failed", NULL);
}

/* The error of an OpenSSL call that has just failed. The first one's text is kept. */
static int fail(struct session *session) {
    weft_tls_error *text = session->failure ? NULL : calloc(1, sizeof *text);
    int error = explain(session, text);
    session->has_failed = true;
    ERR_clear_error();
    if (text) session->failure = text;
    return error;
}

/* Keeps the names where any thread can read them, NUL and all. */
static int note_outcome(struct session *session) {
    session->is_resumed = SSL_session_reused(session->ssl);
    int error = weft__tls_verified_name(session->ssl, &session->peer_name);
    if (error) return error;

    const unsigned char *alpn;
    unsigned size;
    SSL_get0_alpn_selected(session->ssl, &alpn, &size);
    session->alpn = size ? strndup((const char *)alpn, size) : NULL;
    if (size && !session->alpn) return -ENOMEM;

    const char *name = SSL_get_servername(session->ssl, TLSEXT_NAMETYPE_host_name);
    if (!name) return 0;
    char address[WEFT_HOST_SIZE + sizeof ":0"];
    char host[WEFT_HOST_SIZE];
    snprintf(address, sizeof address, "%s:0", name);
    if (weft_address_split(address, host, sizeof host) < 0 || strlen(host) != strlen(name))
        return 0;
    session->server_name = strdup(host);
    return session->server_name ? 0 : -ENOMEM;
}

static void keep_ticket(const struct session *session, const SSL_SESSION *ticket) {
    if (session->ticket_key && SSL_SESSION_is_resumable(ticket))
        weft__tickets_put(session->settings->tickets, session->ticket_key, ticket);
}

int weft__tls_keep_ticket(SSL *ssl, SSL_SESSION *ticket) {
    keep_ticket(BIO_get_data(SSL_get_rbio(ssl)), ticket);
    return 0; /* the ticket remains OpenSSL's */
}

static int tls_open(void *state, weft_layer *layer) {
    struct session *session = enter(state, layer);
    int result = SSL_do_handshake(session->ssl);
    if (result != 1)
        return SSL_get_error(session->ssl, result) == SSL_ERROR_WANT_READ ? -EAGAIN : fail(session);
    session->is_open = true;
    bool is_tls_1_3 = SSL_version(session->ssl) >= TLS1_3_VERSION;
    session->owes_ticket = session->settings->is_server && is_tls_1_3 &&
                           SSL_get_num_tickets(session->ssl) == 0 &&
                           !(SSL_get_options(session->ssl) & SSL_OP_NO_TICKET);
    result = note_outcome(session);
    /* In TLS 1.2 a resumed session brings no new ticket, and the old one serves again. */
    if (session->is_resumed && !is_tls_1_3) keep_ticket(session, SSL_get0_session(session->ssl));
    ERR_clear_error(); /* a stale ticket, or a chain that nobody asked to check, leaves entries */
    return result;
}

static ssize_t tls_read(void *state, weft_layer *layer, void *buffer, size_t size) {
    struct session *session = enter(state, layer);
    size_t count;
    if (SSL_read_ex(session->ssl, buffer, size, &count)) return (ssize_t)count;
    switch (SSL_get_error(session->ssl, 0)) {
    case SSL_ERROR_WANT_READ:
        return -EAGAIN;
    case SSL_ERROR_ZERO_RETURN:
        return 0;
    default:
        return fail(session);
    }
}

static ssize_t tls_write(void *state, weft_layer *layer, const void *data, size_t size) {
    struct session *session = enter(state, layer);
    /* The ticket goes with the first data. Sent sooner, it would lie unread at a client that only
     * writes, whose close would then reset the connection and drop the end of what it wrote. */
    if (session->owes_ticket) session->owes_ticket = !SSL_new_session_ticket(session->ssl);
    struct write write = {.data = data, .size = size};
    session->write = &write;
    size_t count;
    bool succeeded = SSL_write_ex(session->ssl, data, size, &count);
    session->write = NULL;
    if (write.was_made_inside) return write.succeeded ? (ssize_t)write.count : fail(session);
    return succeeded ? (ssize_t)count : fail(session);
}

static int tls_shutdown(void *state, weft_layer *layer) {
    struct session *session = enter(state, layer);
    /* OpenSSL forbids a shutdown after any failure, and in the middle of a handshake. */
    if (session->has_failed || !session->is_open) return 0;
    /* It also refuses one while only a part of a ticket has been read, but the rest may be here. */
    if (SSL_in_init(session->ssl)) SSL_do_handshake(session->ssl);
    return SSL_shutdown(session->ssl) < 0 ? fail(session) : 0;
}

static void release(void *state) {
    struct session *session = state;
    SSL_free(session->ssl);
    weft__settings_release(session->settings);
    free(session->alpn);
    free(session->server_name);
    free(session->peer_name);
    free(session->ticket_key);
    free(session->failure);
    free(session);
}

static const weft_layer_calls calls = {.open = tls_open,
                                       .read = tls_read,
                                       .write = tls_write,
                                       .shutdown = tls_shutdown,
                                       .free = release};

/* `host` is as weft_address_split gives it. */
static bool expect_host(SSL *ssl, const char *host) {
    struct in6_addr ip;
    if (inet_pton(AF_INET, host, &ip) == 1 || inet_pton(AF_INET6, host, &ip) == 1)
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host);
    char name[WEFT_HOST_SIZE];
    size_t size = strlen(host);
    snprintf(name, sizeof name, "%.*s", (int)size - (host[size - 1] == '.'), host);
    return SSL_set_tlsext_host_name(ssl, name) && SSL_set1_host(ssl, name);
}

/* The port keeps apart the services of one host, which have keys of their own. */
static bool offer_ticket(struct session *session, weft_stream *stream, const char *host) {
    if (!(SSL_CTX_get_session_cache_mode(session->settings->context) & SSL_SESS_CACHE_CLIENT))
        return true;
    char address[WEFT_ADDRESS_SIZE];
    bool has_address = weft_stream_peer_address(stream, address, sizeof address) >= 0;
    const char *port = has_address ? strrchr(address, ':') : NULL;
    char key[WEFT_HOST_SIZE + WEFT_ADDRESS_SIZE];
    snprintf(key, sizeof key, "%s %s", host, port ? port : "");
    session->ticket_key = strdup(key);
    if (!session->ticket_key) return false;
    SSL_SESSION *ticket = weft__tickets_take(session->settings->tickets, key);
    bool offered = !ticket || SSL_set_session(session->ssl, ticket);
    SSL_SESSION_free(ticket);
    return offered;
}

static bool prepare(struct session *session, weft_stream *stream, const char *host) {
    session->ssl = SSL_new(session->settings->context);
    BIO *bio = session->ssl ? BIO_new(session->settings->beneath) : NULL;
    if (!bio) return false;
    BIO_set_data(bio, session);
    BIO_set_init(bio, 1);
    SSL_set_bio(session->ssl, bio, bio);
    (host ? SSL_set_connect_state : SSL_set_accept_state)(session->ssl);
    return !host || (expect_host(session->ssl, host) && offer_ticket(session, stream, host));
}

/* As the client if there is a `host`. */
static int push(weft_stream *stream, weft_tls *tls, const char *host, weft_tls_error *error) {
    struct session *session = malloc(sizeof *session);
    if (!session) return -ENOMEM;
    *session = (struct session){.settings = tls ? weft__tls_acquire(tls) : NULL};
    if (!tls || session->settings->is_server != !host) {
        release(session);
        return weft__tls_fail(error, -EINVAL, "these are not a %s's settings",
                              host ? "client" : "server");
    }
    if (!prepare(session, stream, host)) {
        release(session);
        return weft__tls_fail_openssl(error, -ENOMEM, "cannot begin a session", NULL);
    }
    int result = weft_stream_push(stream, &calls, session);
    /* A stream that could not take the session has freed it. */
    if (result) weft__tls_fail(error, result, "%s", weft_tls_failure(stream));
    return result;
}

/* A caller that overlooks the failure must not go on in the clear. */
static int conclude(weft_stream *stream, int result, weft_tls_error *error) {
    if (result && !weft_stream_layer(stream, &calls)) weft_abort(stream);
    return weft__tls_conclude(error, result, "the TLS handshake failed");
}

int weft_tls_accept(weft_stream *stream, weft_tls *server, weft_tls_error *error) {
    weft__tls_clear(error);
    return conclude(stream, push(stream, server, NULL, error), error);
}

static int host_of(const char *address, char host[WEFT_HOST_SIZE], const char *as_given,
                   weft_tls_error *error) {
    int port = weft_address_split(address, host, WEFT_HOST_SIZE);
    if (port >= 0 && host[0]) return 0;
    return weft__tls_fail(error, -EINVAL, "\"%.150s\" is malformed, or names no host to verify",
                          as_given ? as_given : "");
}

/* Reads a bare host by the grammar of addresses. */
static int clean_host(const char *text, char host[WEFT_HOST_SIZE], weft_tls_error *error) {
    const char *start = text ? text + strspn(text, " \t\r\n") : "";
    size_t size = strlen(start);
    while (size && strchr(" \t\r\n", start[size - 1])) size--;
    bool bare_ipv6 = start[0] != '[' && strchr(start, ':');
    char address[WEFT_HOST_SIZE + sizeof "[]:0"] = "";
    if (size < WEFT_HOST_SIZE)
        snprintf(address, sizeof address, bare_ipv6 ? "[%.*s]:0" : "%.*s:0", (int)size, start);
    return host_of(address, host, text, error);
}

int weft_tls_start(weft_stream *stream, weft_tls *client, const char *host, weft_tls_error *error) {
    weft__tls_clear(error);
    char clean[WEFT_HOST_SIZE];
    int result = clean_host(host, clean, error);
    if (result == 0 && !client) result = weft__tls_default_client(&client, error);
    if (result == 0) result = push(stream, client, clean, error);
    return conclude(stream, result, error);
}

int weft_tls_connect(weft_stream **out, weft_tls *client, const char *address,
                     weft_tls_error *error) {
    *out = NULL;
    weft__tls_clear(error);
    char host[WEFT_HOST_SIZE];
    int result = host_of(address, host, address, error);
    if (result == 0) result = weft_connect(out, address);
    if (result) return weft__tls_conclude(error, result, "cannot connect");
    result = weft_tls_start(*out, client, host, error);
    if (result) {
        weft_close(*out);
        *out = NULL;
    }
    return result;
}

const char *weft_tls_alpn(weft_stream *stream) {
    const struct session *session = weft_stream_layer(stream, &calls);
    return session ? session->alpn : NULL;
}

const char *weft_tls_server_name(weft_stream *stream) {
    const struct session *session = weft_stream_layer(stream, &calls);
    return session ? session->server_name : NULL;
}

const char *weft_tls_peer_name(weft_stream *stream) {
    const struct session *session = weft_stream_layer(stream, &calls);
    return session ? session->peer_name : NULL;
}

bool weft_tls_is_resumed(weft_stream *stream) {
    const struct session *session = weft_stream_layer(stream, &calls);
    return session && session->is_resumed;
}

const char *weft_tls_failure(weft_stream *stream) {
    struct session *session = weft_stream_layer(stream, &calls);
    const weft_tls_error *failure = session ? session->failure : NULL;
    return failure ? failure->text : "";
}

const SSL *weft_tls_stream_openssl(weft_stream *stream) {
    const struct session *session = weft_stream_layer(stream, &calls);
    return session ? session->ssl : NULL;
}
