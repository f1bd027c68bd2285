/* Certificates with their keys: reading them, and choosing one by the name that a client sends. */
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

#include "tls.h"

/* Without this, OpenSSL would ask on the terminal. */
static int refuse_passphrase(char *buffer, int size, int writing, void *asked) {
    (void)buffer, (void)size, (void)writing;
    *(bool *)asked = true;
    return -1;
}

static bool read_chain(BIO *file, struct weft__identity *identity) {
    bool asked;
    identity->certificate = PEM_read_bio_X509_AUX(file, NULL, refuse_passphrase, &asked);
    if (!identity->certificate || !(identity->chain = sk_X509_new_null())) return false;
    for (X509 *next; (next = PEM_read_bio_X509(file, NULL, refuse_passphrase, &asked));) {
        if (sk_X509_push(identity->chain, next)) continue;
        X509_free(next);
        return false;
    }
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) return false;
    ERR_clear_error();
    return true;
}

static int read_identity(struct weft__identity *identity, const char *certificate, const char *key,
                         weft_tls_error *error) {
    BIO *file = BIO_new_file(certificate, "re");
    bool read = file && read_chain(file, identity);
    BIO_free(file);
    if (!read) return weft__tls_fail_openssl(error, -EINVAL, "no PEM certificate in", certificate);

    bool encrypted = false;
    file = BIO_new_file(key, "re");
    if (file) identity->key = PEM_read_bio_PrivateKey(file, NULL, refuse_passphrase, &encrypted);
    BIO_free(file);
    if (!identity->key)
        return weft__tls_fail_openssl(
            error, -EINVAL, encrypted ? "an encrypted key in" : "no PEM private key in", key);
    return 0;
}

static void free_identity(struct weft__identity *identity) {
    X509_free(identity->certificate);
    sk_X509_pop_free(identity->chain, X509_free);
    EVP_PKEY_free(identity->key);
}

static bool use(SSL *ssl, const struct weft__identity *identity) {
    return SSL_use_cert_and_key(ssl, identity->certificate, identity->key, identity->chain, 1);
}

/* A key that is weak, or is not the certificate's, shows here and not in some later handshake. */
static bool admit(weft_tls *tls, const struct weft__identity *identity) {
    if (tls->identity_count == 0)
        return SSL_CTX_use_cert_and_key(tls->context, identity->certificate, identity->key,
                                        identity->chain, 1);
    SSL *trial = SSL_new(tls->context);
    bool usable = trial && use(trial, identity);
    SSL_free(trial);
    return usable;
}

int weft__tls_load_identity(weft_tls *tls, const char *certificate, const char *key,
                            weft_tls_error *error) {
    struct weft__identity *grown =
        reallocarray(tls->identities, tls->identity_count + 1, sizeof *grown);
    if (!grown) return -ENOMEM;
    tls->identities = grown;

    ERR_clear_error();
    struct weft__identity identity = {0};
    int result = read_identity(&identity, certificate, key ? key : certificate, error);
    if (result == 0 && !admit(tls, &identity))
        result = weft__tls_fail_openssl(error, -EINVAL, "cannot use the certificate", certificate);
    if (result == 0)
        tls->identities[tls->identity_count++] = identity;
    else
        free_identity(&identity);
    return result;
}

void weft__tls_free_identities(weft_tls *tls) {
    for (size_t i = 0; i < tls->identity_count; i++) free_identity(&tls->identities[i]);
    free(tls->identities);
}

/* OpenSSL holds one identity for each type of key, and picks one that the client can check. Going
 * backwards leaves it the earliest of each type. Returns how many matched, or -1. */
static int offer_matches(SSL *ssl, const weft_tls *tls, const char *name, unsigned flags) {
    int count = 0;
    for (size_t i = tls->identity_count; i-- > 0;) {
        if (X509_check_host(tls->identities[i].certificate, name, 0, flags, NULL) != 1) continue;
        if (count++ == 0) SSL_certs_clear(ssl);
        if (!use(ssl, &tls->identities[i])) return -1;
    }
    return count;
}

int weft__tls_choose_identity(SSL *ssl, void *tls) {
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    if (!name || name[0] == '.') return 1; /* to OpenSSL, a leading dot is any subdomain */
    int count = offer_matches(ssl, tls, name, X509_CHECK_FLAG_NO_WILDCARDS);
    if (count == 0) count = offer_matches(ssl, tls, name, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return count >= 0;
}
