/* One reading of the options: an SSL_CTX with safe defaults. */
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>

#include "tls.h"

#define SPACES " \t\r\n"

static bool encode_alpn(struct weft__settings *settings, const char *list) {
    if (!list || !list[strspn(list, SPACES)]) return true;
    do {
        list += strspn(list, SPACES);
        size_t size = strcspn(list, "," SPACES);
        if (size == 0 || size >= sizeof settings->alpn - settings->alpn_size) return false;
        settings->alpn[settings->alpn_size++] = (unsigned char)size;
        memcpy(settings->alpn + settings->alpn_size, list, size);
        settings->alpn_size += (unsigned)size;
        list += size + strspn(list + size, SPACES);
    } while (*list++ == ',');
    return list[-1] == '\0';
}

static int choose_alpn(SSL *ssl, const unsigned char **out, unsigned char *size,
                       const unsigned char *offered, unsigned offered_size, void *arg) {
    (void)ssl;
    const struct weft__settings *settings = arg;
    int outcome = SSL_select_next_proto((unsigned char **)out, size, settings->alpn,
                                        settings->alpn_size, offered, offered_size);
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
    X509_VERIFY_PARAM_set_hostflags(SSL_CTX_get0_param(context),
                                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    /* The system's configuration may ask for more. */
    return SSL_CTX_get_min_proto_version(context) >= TLS1_2_VERSION ||
           SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
}

static bool set_up_server(struct weft__settings *settings, const weft_tls_options *options,
                          struct weft__ticket_keys *fresh) {
    SSL_CTX *context = settings->context;
    SSL_CTX_set_tlsext_servername_callback(context, acknowledge_name);
    SSL_CTX_set_cert_cb(context, weft__tls_choose_identity, settings);
    if (settings->alpn_size) SSL_CTX_set_alpn_select_cb(context, choose_alpn, settings);
    int demand = options->certificate_optional ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
    if (options->trusted) SSL_CTX_set_verify(context, SSL_VERIFY_PEER | demand, NULL);
    /* Sessions resume by ticket, with no cache for the workers to share. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    return weft__tickets_accept(context, fresh);
}

static bool set_up_client(struct weft__settings *settings, const weft_tls_options *options) {
    SSL_CTX *context = settings->context;
    settings->tickets = weft__tickets_new();
    if (!settings->tickets) return false;
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL |
                                                SSL_SESS_CACHE_NO_AUTO_CLEAR);
    SSL_CTX_sess_set_new_cb(context, weft__tls_keep_ticket);
    if (settings->alpn_size &&
        SSL_CTX_set_alpn_protos(context, settings->alpn, settings->alpn_size) != 0)
        return false;
    if (options->insecure) return true;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return options->trusted || SSL_CTX_set_default_verify_paths(context);
}

static int fail_to_set_up(weft_tls_error *error) {
    return weft__tls_fail_openssl(error, -ENOMEM, "cannot set OpenSSL up", NULL);
}

static int read_files(struct weft__settings *settings, const weft_tls_options *options,
                      const struct weft__settings *previous, weft_tls_error *error) {
    int result = options->trusted ? weft__tls_load_trust(settings, options, error) : 0;
    if (result == 0 && options->certificate)
        result = weft__tls_load_identity(settings, options->certificate, options->key, error);
    if (result == 0 && previous) result = weft__tls_reload_identities(settings, previous, error);
    return result;
}

static int set_up(struct weft__settings *settings, const weft_tls_options *options,
                  const struct weft__settings *previous, struct weft__ticket_keys *fresh,
                  weft_tls_error *error) {
    if (!encode_alpn(settings, options->alpn))
        return weft__tls_fail(error, -EINVAL,
                              "`alpn` must be names between commas, 255 bytes at most");
    bool is_server = settings->is_server;
    settings->context = SSL_CTX_new(is_server ? TLS_server_method() : TLS_client_method());
    settings->beneath = weft__tls_new_beneath();
    if (!settings->context || !settings->beneath || !set_defaults(settings->context) ||
        !(is_server ? set_up_server(settings, options, fresh) : set_up_client(settings, options)))
        return fail_to_set_up(error);
    int result = read_files(settings, options, previous, error);
    if (result) return result;

    settings->has_configure = options->configure;
    if (options->configure) result = options->configure(settings->context, options->configure_arg);
    if (result < 0) return weft__tls_fail_openssl(error, result, "`configure` failed", NULL);
    if (is_server && previous && !weft__tickets_inherit(settings, previous, fresh))
        return fail_to_set_up(error);
    return 0;
}

static void destroy(struct weft__settings *settings) {
    weft__tickets_free(settings->tickets);
    SSL_CTX_free(settings->context);
    BIO_meth_free(settings->beneath);
    weft__tls_free_identities(settings);
    free(settings);
}

int weft__settings_new(struct weft__settings **out, const weft_tls_options *options, bool is_server,
                       const struct weft__settings *previous, weft_tls_error *error) {
    struct weft__settings *settings = malloc(sizeof *settings);
    if (!settings) return -ENOMEM;
    *settings = (struct weft__settings){.is_server = is_server, .users = 1};
    ERR_clear_error();
    struct weft__ticket_keys fresh;
    int result = set_up(settings, options, previous, &fresh, error);
    OPENSSL_cleanse(&fresh, sizeof fresh);
    ERR_clear_error();
    if (result == 0)
        *out = settings;
    else
        destroy(settings);
    return result;
}

void weft__settings_release(struct weft__settings *settings) {
    if (settings && --settings->users == 0) destroy(settings);
}
