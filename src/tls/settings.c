/* weft_tls: an SSL_CTX with safe defaults. Reading files and parsing certificates takes tens of
 * milliseconds, so it is done on the blocking pool. */
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>
#include <weft/blocking.h>
#include <weft/mutex.h>

#include "tls.h"

#define SPACES " \t\r\n"

struct job {
    weft_tls *tls;
    const weft_tls_options *options;
    weft_tls_error *error;
};

static bool encode_alpn(weft_tls *tls, const char *list) {
    if (!list || !list[strspn(list, SPACES)]) return true;
    do {
        list += strspn(list, SPACES);
        size_t size = strcspn(list, "," SPACES);
        if (size == 0 || size >= sizeof tls->alpn - tls->alpn_size) return false;
        tls->alpn[tls->alpn_size++] = (unsigned char)size;
        memcpy(tls->alpn + tls->alpn_size, list, size);
        tls->alpn_size += (unsigned)size;
        list += size + strspn(list + size, SPACES);
    } while (*list++ == ',');
    return list[-1] == '\0';
}

static int choose_alpn(SSL *ssl, const unsigned char **out, unsigned char *size,
                       const unsigned char *offered, unsigned offered_size, void *arg) {
    (void)ssl;
    const weft_tls *tls = arg;
    int outcome = SSL_select_next_proto((unsigned char **)out, size, tls->alpn, tls->alpn_size,
                                        offered, offered_size);
    return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* Only a name that was acknowledged is kept in a session, for when that resumes. */
static int acknowledge_name(SSL *ssl, int *alert, void *arg) {
    (void)ssl, (void)alert, (void)arg;
    return SSL_TLSEXT_ERR_OK;
}

static bool set_defaults(SSL_CTX *context) {
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE |
                                     SSL_OP_PRIORITIZE_CHACHA);
    /* An idle stream holds no buffer, and no handshake spends time on completing its own chain. */
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    /* Sessions resume by ticket, with no cache for the workers to share. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(context),
                                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    /* The system's configuration may ask for more. */
    return SSL_CTX_get_min_proto_version(context) >= TLS1_2_VERSION ||
           SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
}

static bool set_up_server(weft_tls *tls, const weft_tls_options *options) {
    SSL_CTX *context = tls->context;
    SSL_CTX_set_num_tickets(context, 0); /* session.c sends one later */
    SSL_CTX_set_tlsext_servername_callback(context, acknowledge_name);
    if (tls->alpn_size) SSL_CTX_set_alpn_select_cb(context, choose_alpn, tls);
    if (options->trusted)
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    /* Without one, OpenSSL fails a verified client that resumes. */
    static const unsigned char id[] = "weft";
    return SSL_CTX_set_session_id_context(context, id, sizeof id);
}

static bool set_up_client(weft_tls *tls, const weft_tls_options *options) {
    SSL_CTX *context = tls->context;
    if (tls->alpn_size && SSL_CTX_set_alpn_protos(context, tls->alpn, tls->alpn_size) != 0)
        return false;
    if (options->insecure) return true;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return options->trusted || SSL_CTX_set_default_verify_paths(context);
}

static int set_up(void *arg) {
    const struct job *job = arg;
    const weft_tls_options *options = job->options;
    weft_tls *tls = job->tls;
    ERR_clear_error();
    tls->context = SSL_CTX_new(tls->is_server ? TLS_server_method() : TLS_client_method());
    tls->beneath = weft__tls_new_beneath();
    if (!tls->context || !tls->beneath || !set_defaults(tls->context) ||
        !(tls->is_server ? set_up_server : set_up_client)(tls, options))
        return weft__tls_fail_openssl(job->error, -ENOMEM, "cannot set OpenSSL up", NULL);

    if (options->trusted) {
        if (!SSL_CTX_load_verify_file(tls->context, options->trusted))
            return weft__tls_fail_openssl(job->error, -EINVAL, "no PEM certificate to trust in",
                                          options->trusted);
        /* What the file lists is trusted, be it a root or not. */
        X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(tls->context), X509_V_FLAG_PARTIAL_CHAIN);
    }
    if (!options->certificate) return 0;
    return weft__tls_load_identity(tls, options->certificate, options->key, job->error);
}

static const char *objection_to(const weft_tls_options *options, bool is_server) {
    for (size_t i = 0; i < sizeof options->reserved_ / sizeof options->reserved_[0]; i++)
        if (options->reserved_[i]) return "a reserved option is set";
    if (is_server && !options->certificate) return "a server needs a certificate";
    if (options->key && !options->certificate) return "a key needs its certificate";
    if (options->insecure && is_server) return "`insecure` is for clients";
    if (options->insecure && options->trusted) return "`insecure` and `trusted` exclude each other";
    return NULL;
}

static void destroy(weft_tls *tls) {
    SSL_CTX_free(tls->context);
    BIO_meth_free(tls->beneath);
    weft__tls_free_identities(tls);
    free(tls);
}

static int new_settings(weft_tls **out, const weft_tls_options *options, bool is_server,
                        weft_tls_error *error) {
    static const weft_tls_options defaults;
    if (!options) options = &defaults;
    *out = NULL;
    weft__tls_clear(error);
    const char *objection = objection_to(options, is_server);
    if (objection) return weft__tls_fail(error, -EINVAL, "%s", objection);

    weft_tls *tls = malloc(sizeof *tls);
    int result = -ENOMEM;
    if (tls) {
        *tls = (weft_tls){.is_server = is_server, .users = 1};
        result = encode_alpn(tls, options->alpn)
                     ? weft_blocking(set_up, &(struct job){tls, options, error})
                     : weft__tls_fail(error, -EINVAL,
                                      "`alpn` must be names between commas, 255 bytes at most");
    }
    if (result == 0)
        *out = tls;
    else if (tls)
        destroy(tls);
    return weft__tls_conclude(error, result, "cannot set TLS up");
}

int weft_tls_new_client(weft_tls **out, const weft_tls_options *options, weft_tls_error *error) {
    return new_settings(out, options, false, error);
}

int weft_tls_new_server(weft_tls **out, const weft_tls_options *options, weft_tls_error *error) {
    return new_settings(out, options, true, error);
}

int weft__tls_default_client(weft_tls **out, weft_tls_error *error) {
    static weft_mutex lock;
    static weft_tls *_Atomic shared;
    if ((*out = shared)) return 0;
    int result = weft_mutex_lock(&lock);
    if (result) return result;
    if (!(*out = shared)) result = weft_tls_new_client(out, NULL, error);
    shared = *out;
    weft_mutex_unlock(&lock);
    return result;
}

static int add_identity(void *arg) {
    const struct job *job = arg;
    int result =
        weft__tls_load_identity(job->tls, job->options->certificate, job->options->key, job->error);
    if (result == 0) SSL_CTX_set_cert_cb(job->tls->context, weft__tls_choose_identity, job->tls);
    return result;
}

int weft_tls_add_certificate(weft_tls *server, const char *certificate, const char *key,
                             weft_tls_error *error) {
    weft__tls_clear(error);
    const weft_tls_options options = {.certificate = certificate, .key = key};
    const char *objection =
        server->is_server ? objection_to(&options, true) : "a client has one certificate at most";
    if (objection) return weft__tls_fail(error, -EINVAL, "%s", objection);
    int result = weft_blocking(add_identity, &(struct job){server, &options, error});
    return weft__tls_conclude(error, result, "cannot add the certificate");
}

void weft_tls_free(weft_tls *tls) {
    if (tls && --tls->users == 0) destroy(tls);
}

SSL_CTX *weft_tls_openssl(weft_tls *tls) {
    return tls->context;
}
