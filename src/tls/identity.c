/* Certificates with their keys: reading them, and choosing one by the name that a client sends. */
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>

#include "tls.h"

static X509 *read_certificate(BIO *file) {
    return PEM_read_bio_X509_AUX(file, NULL, weft__pem_refuse_passphrase, &(bool){false});
}

static bool read_chain(BIO *file, struct weft__identity *identity) {
    identity->certificate = read_certificate(file);
    identity->chain = sk_X509_new_null();
    if (!identity->certificate || !identity->chain) return false;
    for (X509 *next = read_certificate(file); next; next = read_certificate(file)) {
        if (sk_X509_push(identity->chain, next)) continue;
        X509_free(next);
        return false;
    }
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) return false;
    ERR_clear_error();
    return true;
}

static int read_key(BIO *file, struct weft__identity *identity, weft_tls_error *error) {
    bool encrypted = false;
    identity->key = PEM_read_bio_PrivateKey(file, NULL, weft__pem_refuse_passphrase, &encrypted);
    if (identity->key) return 0;
    const char *what = encrypted ? "an encrypted key in" : "no PEM private key in";
    return weft__tls_fail_openssl(error, -EINVAL, what, identity->key_path);
}

/* A file with both is read once, so that a renewal cannot come between the two. */
static int read_identity(struct weft__identity *identity, weft_tls_error *error) {
    const char *path = identity->certificate_path;
    BIO *file;
    int result = weft__pem_read(&file, "certificate", path, error);
    if (result) return result;
    if (!read_chain(file, identity)) {
        result = weft__tls_fail_openssl(error, -EINVAL, "no PEM certificate in", path);
    } else if (strcmp(identity->key_path, path) == 0) {
        (void)BIO_reset(file);
    } else {
        BIO_free(file);
        result = weft__pem_read(&file, "key", identity->key_path, error);
    }
    if (result == 0) result = read_key(file, identity, error);
    BIO_free(file);
    return result;
}

static void free_identity(struct weft__identity *identity) {
    X509_free(identity->certificate);
    sk_X509_pop_free(identity->chain, X509_free);
    EVP_PKEY_free(identity->key);
    free(identity->certificate_path);
    free(identity->key_path);
    free(identity);
}

static bool use(SSL *ssl, const struct weft__identity *identity) {
    return SSL_use_cert_and_key(ssl, identity->certificate, identity->key, identity->chain, 1);
}

/* A key that is weak, or is not the certificate's, shows here and not in some later handshake. */
static bool admit(SSL_CTX *context, const struct weft__identity *identity) {
    if (!identity->earlier)
        return SSL_CTX_use_cert_and_key(context, identity->certificate, identity->key,
                                        identity->chain, 1);
    SSL *trial = SSL_new(context);
    bool usable = trial && use(trial, identity);
    SSL_free(trial);
    return usable;
}

static bool was_added(const struct weft__settings *settings, const char *certificate,
                      const char *key) {
    for (const struct weft__identity *at = settings->identities; at && at->earlier;
         at = at->earlier)
        if (strcmp(at->certificate_path, certificate) == 0 && strcmp(at->key_path, key) == 0)
            return true;
    return false;
}

int weft__tls_load_identity(struct weft__settings *settings, const char *certificate,
                            const char *key, weft_tls_error *error) {
    if (!key) key = certificate;
    if (was_added(settings, certificate, key)) return 0;
    struct weft__identity *identity = malloc(sizeof *identity);
    if (!identity) return -ENOMEM;
    *identity = (struct weft__identity){.certificate_path = strdup(certificate),
                                        .key_path = strdup(key),
                                        .earlier = settings->identities};
    ERR_clear_error();
    int result = -ENOMEM;
    if (identity->certificate_path && identity->key_path) result = read_identity(identity, error);
    if (result == 0 && !admit(settings->context, identity))
        result = weft__tls_fail_openssl(error, -EINVAL, "cannot use the certificate", certificate);
    ERR_clear_error();
    if (result == 0)
        settings->identities = identity;
    else
        free_identity(identity);
    return result;
}

int weft__tls_reload_identities(struct weft__settings *settings,
                                const struct weft__settings *previous, weft_tls_error *error) {
    /* The list runs backwards, so each round looks for the identity after the one just done. */
    const struct weft__identity *latest = previous->identities;
    const struct weft__identity *done = latest;
    while (done && done->earlier) done = done->earlier;
    int result = 0;
    while (result == 0 && done != latest) {
        const struct weft__identity *next = latest;
        while (next->earlier != done) next = next->earlier;
        result = weft__tls_load_identity(settings, next->certificate_path, next->key_path, error);
        done = next;
    }
    return result;
}

void weft__tls_free_identities(struct weft__settings *settings) {
    while (settings->identities) {
        struct weft__identity *latest = settings->identities;
        settings->identities = latest->earlier;
        free_identity(latest);
    }
}

/* OpenSSL holds one identity for each type of key, and picks one that the client can check. Going
 * backwards leaves it the earliest of each type. Returns how many matched, or -1. */
static int offer_matches(SSL *ssl, const struct weft__identity *latest, const char *name,
                         unsigned flags) {
    int count = 0;
    for (const struct weft__identity *at = latest; at; at = at->earlier) {
        if (X509_check_host(at->certificate, name, 0, flags, NULL) != 1) continue;
        if (count++ == 0) SSL_certs_clear(ssl);
        if (!use(ssl, at)) return -1;
    }
    return count;
}

int weft__tls_choose_identity(SSL *ssl, void *settings) {
    const struct weft__identity *latest = ((struct weft__settings *)settings)->identities;
    if (!latest->earlier) return 1;
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    if (!name || name[0] == '.') return 1; /* to OpenSSL, a leading dot is any subdomain */
    int count = offer_matches(ssl, latest, name, X509_CHECK_FLAG_NO_WILDCARDS);
    if (count == 0) count = offer_matches(ssl, latest, name, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return count >= 0;
}
