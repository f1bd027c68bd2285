/* What the parts of the TLS library share. */
#ifndef WEFT_TLS_TLS_H
#define WEFT_TLS_TLS_H

#include <openssl/ssl.h>
#include <stdatomic.h>
#include <weft/tls.h>

/* A certificate with its key, and the files that a reload reads them from again. */
struct weft__identity {
    X509 *certificate;
    STACK_OF(X509) * chain;
    EVP_PKEY *key;
    char *certificate_path, *key_path;
    struct weft__identity *earlier; /* NULL for that of the options */
};

/* What one reading of the options gave. A weft_tls has one at a time, and each stream keeps the one
 * that its handshake began with. Only `users`, `identities` and the cache change after that. */
struct weft__settings {
    SSL_CTX *context;
    BIO_METHOD *beneath;
    bool is_server;
    struct weft__identity *_Atomic identities; /* the latest; the list only grows */
    unsigned char alpn[256];                   /* each name after a byte of length */
    unsigned alpn_size;
    unsigned char trusted_digest[SHA256_DIGEST_LENGTH]; /* of that file, or zero without one */
    bool has_configure;
    struct weft__ticket_cache *tickets; /* a client's */
    atomic_size_t users;                /* the weft_tls, and the streams */
};

/* tls.c */

/* The settings in force, with a reference for the caller. */
struct weft__settings *weft__tls_acquire(weft_tls *tls);
/* The client that NULL stands for. It is made once and never freed. */
int weft__tls_default_client(weft_tls **out, weft_tls_error *error);

/* settings.c */

/* Reads the options' files, and those that were added to `previous` unless that is NULL. It
 * blocks. */
int weft__settings_new(struct weft__settings **out, const weft_tls_options *options, bool is_server,
                       const struct weft__settings *previous, weft_tls_error *error);
/* NULL is ignored. */
void weft__settings_release(struct weft__settings *settings);

/* pem.c */

/* Reads the file that the option named `option` gives, and checks that OpenSSL would skip none of
 * its blocks. `*out` is a memory BIO that wipes its bytes when freed. It blocks. */
int weft__pem_read(BIO **out, const char *option, const char *path, weft_tls_error *error);
/* A passphrase callback that sets the bool at `asked`. Without one, OpenSSL asks on the terminal.
 */
int weft__pem_refuse_passphrase(char *buffer, int size, int writing, void *asked);

/* trust.c */

/* Trusts the certificates of `options->trusted`, and sets `trusted_digest`. It blocks. */
int weft__tls_load_trust(struct weft__settings *settings, const weft_tls_options *options,
                         weft_tls_error *error);
/* The name in the peer's certificate if that was verified, for free(); or NULL. 0 or -ENOMEM. */
int weft__tls_verified_name(const SSL *ssl, char **out);

/* identity.c. The calls that add an identity block, and must not overlap on the same settings. */

/* Adds the identity in these files, unless it was added already. `key` may be NULL. */
int weft__tls_load_identity(struct weft__settings *settings, const char *certificate,
                            const char *key, weft_tls_error *error);
/* Reads the files of all identities of `previous` but that of its options again, in their order. */
int weft__tls_reload_identities(struct weft__settings *settings,
                                const struct weft__settings *previous, weft_tls_error *error);
void weft__tls_free_identities(struct weft__settings *settings);
/* OpenSSL's certificate callback for a server. */
int weft__tls_choose_identity(SSL *ssl, void *settings);

/* tickets.c. A `peer` is a server's host and port as text. */

/* NULL without memory. */
struct weft__ticket_cache *weft__tickets_new(void);
/* NULL is ignored. */
void weft__tickets_free(struct weft__ticket_cache *cache);
/* Keeps a copy of `session`, if there is memory for it. */
void weft__tickets_put(struct weft__ticket_cache *cache, const char *peer,
                       const SSL_SESSION *session);
/* Removes the newest session for `peer` and gives it to the caller. NULL if there is none. */
SSL_SESSION *weft__tickets_take(struct weft__ticket_cache *cache, const char *peer);
/* The secret keys of a server's tickets. */
struct weft__ticket_keys {
    unsigned char bytes[80];
};
/* Sets a server up to resume sessions, and gives the keys that OpenSSL made for it. */
bool weft__tickets_accept(SSL_CTX *context, struct weft__ticket_keys *fresh);
/* Once a server's settings are complete: makes the tickets of `previous` valid for them, if both
 * judge clients alike and `configure` has left the `fresh` keys in place. */
bool weft__tickets_inherit(struct weft__settings *settings, const struct weft__settings *previous,
                           const struct weft__ticket_keys *fresh);

/* session.c */

/* A kind of BIO that moves a session's bytes through its stream. NULL without memory. */
BIO_METHOD *weft__tls_new_beneath(void);
/* OpenSSL's callback for a client that has received a ticket. */
int weft__tls_keep_ticket(SSL *ssl, SSL_SESSION *ticket);

/* error.c */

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
