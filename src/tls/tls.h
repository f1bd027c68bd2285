/* What the parts of the TLS library share. */
#ifndef WEFT_TLS_TLS_H
#define WEFT_TLS_TLS_H

#include <openssl/ssl.h>
#include <stdatomic.h>
#include <weft/tls.h>

struct weft__identity {
    X509 *certificate;
    STACK_OF(X509) * chain;
    EVP_PKEY *key;
};

/* Only `users` changes once handshakes have begun. */
struct weft_tls {
    SSL_CTX *context;
    BIO_METHOD *beneath;
    bool is_server;
    struct weft__identity *identities; /* the first is that of the options */
    size_t identity_count;
    unsigned char alpn[256]; /* each name after a byte of length, as on the wire */
    unsigned alpn_size;
    atomic_size_t users; /* the owner and the streams */
};

/* The settings that NULL stands for. They are made once and never freed. */
int weft__tls_default_client(weft_tls **out, weft_tls_error *error);

/* A kind of BIO that moves a session's bytes through its stream. NULL without memory. */
BIO_METHOD *weft__tls_new_beneath(void);

/* Adds the identity in these files to `tls`. It blocks. */
int weft__tls_load_identity(weft_tls *tls, const char *certificate, const char *key,
                            weft_tls_error *error);
void weft__tls_free_identities(weft_tls *tls);
/* OpenSSL's certificate callback, for a server with several identities. */
int weft__tls_choose_identity(SSL *ssl, void *tls);

/* Writes the text, unless `error` is NULL, and returns `code`. */
__attribute__((format(printf, 3, 4))) int weft__tls_fail(weft_tls_error *error, int code,
                                                         const char *format, ...);
/* Writes "<what> <subject>: <OpenSSL's reason>" and empties the thread's error queue, so it must
 * follow OpenSSL's call with no wait between. `subject` may be NULL. Returns the system's error if
 * that was the reason, and otherwise `code`. */
int weft__tls_fail_openssl(weft_tls_error *error, int code, const char *what, const char *subject);
/* Ends a public call: clears the text after a success, and gives a failure that has none the
 * errno's. The call must have begun with weft__tls_clear. */
int weft__tls_conclude(weft_tls_error *error, int result, const char *what);

static inline void weft__tls_clear(weft_tls_error *error) {
    if (error) error->text[0] = '\0';
}

#endif
