/* weft_tls: the settings in force, and their replacement. Reading files and parsing certificates
 * takes tens of milliseconds, so it is done on a pool thread.
 *
 * A handshake takes its reference to the settings under `swap_lock`, and a reload exchanges them
 * under it, so settings are never freed between being read and being counted. */
#include "tls.h"

#include <pthread.h>
#include <stdlib.h>
#include <weft/blocking.h>
#include <weft/mutex.h>

struct weft_tls {
    bool is_server;
    bool has_lent_context;  /* through weft_tls_openssl; guarded by `swap_lock` */
    weft_mutex change_lock; /* held through a whole reload or addition */
    pthread_mutex_t swap_lock;
    struct weft__settings *settings; /* changed under both locks, and read under either */
};

struct change {
    weft_tls *tls;
    const weft_tls_options *options;
    weft_tls_error *error;
};

static const weft_tls_options defaults;

static const char *objection_to(const weft_tls_options *options, bool is_server) {
    for (size_t i = 0; i < sizeof options->reserved_ / sizeof options->reserved_[0]; i++)
        if (options->reserved_[i]) return "a reserved option is set";
    if (is_server && !options->certificate) return "a server needs a certificate";
    if (options->key && !options->certificate) return "a key needs its certificate";
    if (options->insecure && is_server) return "`insecure` is for clients";
    if (options->insecure && options->trusted) return "`insecure` and `trusted` exclude each other";
    if (options->certificate_optional && !(is_server && options->trusted))
        return "`certificate_optional` is for a server with `trusted`";
    return NULL;
}

static int replace_settings(void *arg) {
    const struct change *change = arg;
    weft_tls *tls = change->tls;
    struct weft__settings *old = tls->settings;
    struct weft__settings *new;
    int result = weft__settings_new(&new, change->options, tls->is_server, old, change->error);
    if (result) return result;
    pthread_mutex_lock(&tls->swap_lock);
    /* A stricter check of peers, say, must not vanish unnoticed. */
    bool would_undo = tls->has_lent_context && !change->options->configure;
    if (!would_undo) {
        tls->settings = new;
        tls->has_lent_context = false;
    }
    pthread_mutex_unlock(&tls->swap_lock);
    weft__settings_release(would_undo ? new : old);
    if (!would_undo) return 0;
    return weft__tls_fail(change->error, -EINVAL,
                          "a reload would undo what was set through weft_tls_openssl; set that in "
                          "the option `configure`");
}

static int add_identity(void *arg) {
    const struct change *change = arg;
    return weft__tls_load_identity(change->tls->settings, change->options->certificate,
                                   change->options->key, change->error);
}

static int make_change(weft_fn *fn, struct change change, const char *what) {
    weft__tls_clear(change.error);
    const char *objection = objection_to(change.options, change.tls->is_server);
    if (objection) return weft__tls_fail(change.error, -EINVAL, "%s", objection);
    int result = weft_mutex_lock(&change.tls->change_lock);
    if (result == 0) {
        result = weft_blocking_brief(fn, &change);
        weft_mutex_unlock(&change.tls->change_lock);
    }
    return weft__tls_conclude(change.error, result, what);
}

static int new_tls(weft_tls **out, const weft_tls_options *options, bool is_server,
                   weft_tls_error *error) {
    static const char what[] = "cannot set TLS up";
    *out = NULL;
    weft__tls_clear(error);
    weft_tls *tls = malloc(sizeof *tls);
    if (!tls) return weft__tls_conclude(error, -ENOMEM, what);
    *tls = (weft_tls){.is_server = is_server, .swap_lock = PTHREAD_MUTEX_INITIALIZER};
    struct change change = {tls, options ? options : &defaults, error};
    int result = make_change(replace_settings, change, what);
    if (result == 0)
        *out = tls;
    else
        weft_tls_free(tls);
    return result;
}

int weft_tls_new_client(weft_tls **out, const weft_tls_options *options, weft_tls_error *error) {
    return new_tls(out, options, false, error);
}

int weft_tls_new_server(weft_tls **out, const weft_tls_options *options, weft_tls_error *error) {
    return new_tls(out, options, true, error);
}

int weft_tls_reload(weft_tls *tls, const weft_tls_options *options, weft_tls_error *error) {
    if (!options) options = &defaults;
    return make_change(replace_settings, (struct change){tls, options, error}, "cannot reload TLS");
}

int weft_tls_add_certificate(weft_tls *server, const char *certificate, const char *key,
                             weft_tls_error *error) {
    if (!server->is_server)
        return weft__tls_fail(error, -EINVAL, "a client has one certificate at most");
    const weft_tls_options options = {.certificate = certificate, .key = key};
    return make_change(add_identity, (struct change){server, &options, error},
                       "cannot add the certificate");
}

void weft_tls_free(weft_tls *tls) {
    if (!tls) return;
    weft__settings_release(tls->settings);
    pthread_mutex_destroy(&tls->swap_lock);
    free(tls);
}

SSL_CTX *weft_tls_openssl(weft_tls *tls) {
    pthread_mutex_lock(&tls->swap_lock);
    SSL_CTX *context = tls->settings->context;
    tls->has_lent_context = true;
    pthread_mutex_unlock(&tls->swap_lock);
    return context;
}

struct weft__settings *weft__tls_acquire(weft_tls *tls) {
    pthread_mutex_lock(&tls->swap_lock);
    struct weft__settings *settings = tls->settings;
    settings->users++;
    pthread_mutex_unlock(&tls->swap_lock);
    return settings;
}

int weft__tls_default_client(weft_tls **out, weft_tls_error *error) {
    static weft_mutex lock;
    static weft_tls *_Atomic shared;
    *out = shared;
    if (*out) return 0;
    int result = weft_mutex_lock(&lock);
    if (result) return result;
    *out = shared;
    if (!*out) result = weft_tls_new_client(out, NULL, error);
    shared = *out;
    weft_mutex_unlock(&lock);
    return result;
}
