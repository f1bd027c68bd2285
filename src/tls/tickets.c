/* Resuming sessions. A server keeps nothing but the key of its tickets. A client keeps the tickets
 * in a cache of fixed size, whose sets each have a lock and drop their oldest entry when full.
 *
 * A resumed handshake checks no certificate. So a ticket counts only under settings that trust the
 * same peers, and only until the peer's own certificate expires: each resumed session brings a new
 * ticket, and the chain would otherwise never end. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tls.h"

enum { SETS = 32, SET_SIZE = 16 };

struct entry {
    char *peer;
    SSL_SESSION *session;
};

struct set {
    pthread_mutex_t lock;
    size_t count;
    struct entry entries[SET_SIZE]; /* the oldest first */
};

struct weft__ticket_cache {
    struct set sets[SETS];
};

static bool peer_has_expired(SSL_SESSION *session) {
    const X509 *certificate = SSL_SESSION_get0_peer(session);
    return certificate && X509_cmp_current_time(X509_get0_notAfter(certificate)) <= 0;
}

struct weft__ticket_cache *weft__tickets_new(void) {
    struct weft__ticket_cache *cache = malloc(sizeof *cache);
    for (size_t i = 0; cache && i < SETS; i++)
        cache->sets[i] = (struct set){.lock = PTHREAD_MUTEX_INITIALIZER};
    return cache;
}

static void free_entry(struct entry entry) {
    free(entry.peer);
    SSL_SESSION_free(entry.session);
}

void weft__tickets_free(struct weft__ticket_cache *cache) {
    for (size_t i = 0; cache && i < SETS; i++) {
        struct set *set = &cache->sets[i];
        while (set->count) free_entry(set->entries[--set->count]);
        pthread_mutex_destroy(&set->lock);
    }
    free(cache);
}

static struct set *lock_set_of(struct weft__ticket_cache *cache, const char *peer) {
    struct set *set = &cache->sets[OPENSSL_LH_strhash(peer) % SETS];
    pthread_mutex_lock(&set->lock);
    return set;
}

static struct entry remove_at(struct set *set, size_t index) {
    struct entry removed = set->entries[index];
    set->count--;
    memmove(&set->entries[index], &set->entries[index + 1], (set->count - index) * sizeof removed);
    return removed;
}

void weft__tickets_put(struct weft__ticket_cache *cache, const char *peer,
                       const SSL_SESSION *session) {
    /* A copy, since OpenSSL spoils the original if its connection ends without the closing alert.
     */
    struct entry entry = {strdup(peer), SSL_SESSION_dup(session)};
    if (!entry.peer || !entry.session) {
        free_entry(entry);
        return;
    }
    struct set *set = lock_set_of(cache, peer);
    struct entry oldest = set->count == SET_SIZE ? remove_at(set, 0) : (struct entry){0};
    set->entries[set->count++] = entry;
    pthread_mutex_unlock(&set->lock);
    free_entry(oldest);
}

SSL_SESSION *weft__tickets_take(struct weft__ticket_cache *cache, const char *peer) {
    struct entry found = {0};
    struct set *set = lock_set_of(cache, peer);
    for (size_t i = set->count; !found.peer && i-- > 0;)
        if (strcmp(set->entries[i].peer, peer) == 0) found = remove_at(set, i);
    pthread_mutex_unlock(&set->lock);
    if (found.session && peer_has_expired(found.session)) {
        free_entry(found);
        return NULL;
    }
    free(found.peer);
    return found.session;
}

static SSL_TICKET_RETURN judge_ticket(SSL *ssl, SSL_SESSION *session, const unsigned char *key_name,
                                      size_t key_name_size, SSL_TICKET_STATUS status, void *arg) {
    (void)ssl, (void)key_name, (void)key_name_size, (void)arg;
    bool is_readable = status == SSL_TICKET_SUCCESS || status == SSL_TICKET_SUCCESS_RENEW;
    if (!is_readable || peer_has_expired(session)) return SSL_TICKET_RETURN_IGNORE_RENEW;
    return status == SSL_TICKET_SUCCESS ? SSL_TICKET_RETURN_USE : SSL_TICKET_RETURN_USE_RENEW;
}

static bool get_keys(SSL_CTX *context, struct weft__ticket_keys *keys) {
    return SSL_CTX_get_tlsext_ticket_keys(context, keys->bytes, sizeof keys->bytes);
}

bool weft__tickets_accept(SSL_CTX *context, struct weft__ticket_keys *fresh) {
    SSL_CTX_set_num_tickets(context, 0); /* session.c sends one later */
    /* Without one, OpenSSL fails a verified client that resumes. */
    static const unsigned char id[] = "weft";
    return SSL_CTX_set_session_id_context(context, id, sizeof id) &&
           SSL_CTX_set_session_ticket_cb(context, NULL, judge_ticket, NULL) &&
           get_keys(context, fresh);
}

/* What `configure` adds to the check of clients, such as a list of revoked certificates, cannot be
 * seen from here, and so must be taken to have changed. */
static bool judge_clients_alike(const struct weft__settings *one,
                                const struct weft__settings *other) {
    int mode = SSL_CTX_get_verify_mode(one->context);
    if (mode != SSL_CTX_get_verify_mode(other->context)) return false;
    if (mode != SSL_VERIFY_NONE && (one->has_configure || other->has_configure)) return false;
    return memcmp(one->trusted_digest, other->trusted_digest, sizeof one->trusted_digest) == 0;
}

bool weft__tickets_inherit(struct weft__settings *settings, const struct weft__settings *previous,
                           const struct weft__ticket_keys *fresh) {
    if (!judge_clients_alike(settings, previous)) return true;
    struct weft__ticket_keys keys;
    bool succeeded = get_keys(settings->context, &keys);
    if (succeeded && CRYPTO_memcmp(&keys, fresh, sizeof keys) == 0)
        succeeded =
            get_keys(previous->context, &keys) &&
            SSL_CTX_set_tlsext_ticket_keys(settings->context, keys.bytes, sizeof keys.bytes);
    OPENSSL_cleanse(&keys, sizeof keys);
    return succeeded;
}
