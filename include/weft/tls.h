/** @file
 * TLS 1.2 and 1.3 on OpenSSL, in a library of its own: link `weft::tls`.
 *
 * A handshake turns a stream into TLS in place, and every stream call then works as before. Those
 * calls, like the handshakes, can fail in three more ways:
 *
 * - `-EKEYREJECTED`: the peer's certificate is not trusted, has expired or is for another host.
 * - `-EPROTO`: the peer sent an alert, or broke the protocol.
 * - `-ECONNRESET`: the peer closed without saying so in TLS, so what was read may be cut short.
 *
 * No call leaves anything in OpenSSL's error queue, which belongs to a thread and not to a task. */
#ifndef WEFT_TLS_H
#define WEFT_TLS_H

#include <weft/stream.h>

/** @cond */
struct ssl_st;
struct ssl_ctx_st;
/** @endcond */

WEFT_BEGIN_

/** The settings of a client or of a server, for any number of streams in any runtime. */
typedef struct weft_tls weft_tls;

/** Why a call failed. Each call that takes one also takes NULL. */
typedef struct weft_tls_error {
    char text[256]; /**< One line for people; "" after a success. */
} weft_tls_error;

/** What a client or server is and asks for. All zero is a client's default. Files are PEM, and are
 * given by their paths. */
typedef struct weft_tls_options {
    /** A file with one's own certificate and then its chain. A server must have one. */
    const char *certificate;
    /** A file with its private key, not encrypted. NULL: the key is in `certificate`. */
    const char *key;
    /** A file of the certificates to trust. For a client it replaces the system's. A server that
     * has one demands a certificate of each client, and tells it which authorities are trusted. */
    const char *trusted;
    /** Protocols for ALPN, best first, as in `"h2, http/1.1"`. The server's order decides, and it
     * refuses a client that offers only others. */
    const char *alpn;
    /** For a client: accept any certificate, so that anyone on the path can read and change all. */
    bool insecure;
    /** For a server with `trusted`: also accept a client that shows no certificate, whose
     * weft_tls_peer_name() is NULL. One that shows a certificate must still be trusted. */
    bool certificate_optional;
    /** Unless NULL, it is called last with each new `SSL_CTX`, for settings that weft does not
     * name. It runs on a pool thread and may block. A negative errno from it fails the call. */
    int (*configure)(struct ssl_ctx_st *context, void *arg);
    void *configure_arg;   /**< The `arg` of `configure`. */
    uint64_t reserved_[6]; /**< Must be zero. */
} weft_tls_options;

/** Makes a client's settings; `options` may be NULL. Files are read on a pool thread, through
 * weft_blocking_brief(). **Waits. Any thread.**
 * @return 0; `-EINVAL` for bad options or a file's contents; the error of opening a file, such as
 * `-ENOENT`; `-ENOMEM`; or an error of weft_blocking_brief(). */
WEFT_API WEFT_MUST_USE int weft_tls_new_client(weft_tls **out, const weft_tls_options *options,
                                               weft_tls_error *error);

/** Makes a server's settings. **Waits. Any thread.**
 * @return As weft_tls_new_client(). */
WEFT_API WEFT_MUST_USE int weft_tls_new_server(weft_tls **out, const weft_tls_options *options,
                                               weft_tls_error *error);

/** Reads `options` in place of the earlier ones, and the files of weft_tls_add_certificate() again.
 * Later handshakes use them; those under way, and open streams, are not disturbed. After a failure,
 * which includes a cancellation, nothing has changed.
 *
 * A server's tickets stay valid unless it may now judge clients differently: that is, unless the
 * contents of `trusted` or `certificate_optional` have changed, or it asks for clients'
 * certificates and has a `configure`. A client forgets its tickets. **Waits. Any thread.**
 * @return As weft_tls_new_client(); or `-EINVAL` after weft_tls_openssl() if there is no
 * `configure`, since what was set through that call would be lost. */
WEFT_API WEFT_MUST_USE int weft_tls_reload(weft_tls *tls, const weft_tls_options *options,
                                           weft_tls_error *error);

/** Gives a server one more certificate for its later handshakes. A client gets one that is valid
 * for the name that it sends (SNI), an exact name before a wildcard, or else that of the options.
 * `key` may be NULL, as there. Adding the same paths again does nothing. **Waits. Any thread.**
 * @return As weft_tls_new_client(). */
WEFT_API WEFT_MUST_USE int weft_tls_add_certificate(weft_tls *server, const char *certificate,
                                                    const char *key, weft_tls_error *error);

/** Frees the settings, once no call that was given them is under way. Their open streams are not
 * disturbed. NULL is ignored. **Any thread.** */
WEFT_API void weft_tls_free(weft_tls *tls);

/** weft_connect() and then weft_tls_start(), with the host of `address`. **Waits. Tasks only.**
 * @return 0, or an error of either, and then no stream is left. */
WEFT_API WEFT_MUST_USE int weft_tls_connect(weft_stream **out, weft_tls *client,
                                            const char *address, weft_tls_error *error);

/** Shakes hands as the client. The server's certificate must be trusted and valid for `host`, a
 * name or an IP address; a name is also sent (SNI). With NULL for `client`, the defaults hold. It
 * resumes a session if `client` has a ticket from the same host and port. No other call on the
 * stream may be under way, and after a failure it is good only for weft_close().
 * **Waits. Tasks only.**
 * @return 0; `-EKEYREJECTED`, `-EPROTO` or `-ECONNRESET`; `-EINVAL` for a malformed `host` or a
 * server's settings; the stream's error; `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_tls_start(weft_stream *stream, weft_tls *client, const char *host,
                                          weft_tls_error *error);

/** Shakes hands as the server. Set a timeout, as a client may say nothing. **Waits. Tasks only.**
 * @return As weft_tls_start(). */
WEFT_API WEFT_MUST_USE int weft_tls_accept(weft_stream *stream, weft_tls *server,
                                           weft_tls_error *error);

/** The protocol that ALPN chose, valid as long as the stream; NULL if none. **Any thread.** */
WEFT_API const char *weft_tls_alpn(weft_stream *stream);

/** The name that the client sent, valid as long as the stream; NULL if none, or if it is not a
 * host name. It is in lower case. **Any thread.** */
WEFT_API const char *weft_tls_server_name(weft_stream *stream);

/** Who the peer's verified certificate says that it is, valid as long as the stream: the first DNS
 * name, URI or e-mail address among its alternative names, or else its common name, in UTF-8. NULL
 * if the peer showed none, if it was not verified, or if that name is missing or has control
 * characters. **Any thread.** */
WEFT_API const char *weft_tls_peer_name(weft_stream *stream);

/** Whether the handshake resumed an earlier session. **Any thread.** */
WEFT_API bool weft_tls_is_resumed(weft_stream *stream);

/** Why TLS first failed a read or write, valid as long as the stream; "" if it has not.
 * **Any thread.** */
WEFT_API const char *weft_tls_failure(weft_stream *stream);

/** The `SSL_CTX`, valid until the next reload. Change it only before the first handshake; settings
 * that are reloaded use the option `configure` for that. Its callbacks must not wait.
 * **Any thread.** */
WEFT_API struct ssl_ctx_st *weft_tls_openssl(weft_tls *tls);

/** The stream's `SSL`, or NULL if it is not TLS: to ask for the cipher or the peer's certificate,
 * while no other call on the stream is under way. **Any thread.** */
WEFT_API const struct ssl_st *weft_tls_stream_openssl(weft_stream *stream);

WEFT_END_

#endif
