/* These need cert.pem and key.pem, for "localhost", in the current directory. */
#include "wide.h"

#include <err.h>
#include <openssl/ssl.h>
#include <weft/tls.h>

static weft_tls *server, *client;

static int start_server(weft_stream *stream) {
    return weft_tls_accept(stream, server, NULL);
}

static int start_client(weft_stream *stream) {
    return weft_tls_start(stream, client, "localhost", NULL);
}

static double over_tls(double (*workload)(const struct transport *, long), long operations) {
    weft_tls_options identity = {.certificate = "cert.pem", .key = "key.pem"};
    weft_tls_options trust = {.trusted = "cert.pem"};
    weft_tls_error error;
    if (weft_tls_new_server(&server, &identity, &error) < 0 ||
        weft_tls_new_client(&client, &trust, &error) < 0) {
        errx(1, "%s", error.text);
    }
    /* A host's OpenSSL may prefer a slower key exchange than the peers use. */
    CHECK(SSL_CTX_set1_groups_list(weft_tls_openssl(server), "X25519"));
    CHECK(SSL_CTX_set1_groups_list(weft_tls_openssl(client), "X25519"));
    /* Like the peers, it shakes hands in full each time. */
    SSL_CTX_set_session_cache_mode(weft_tls_openssl(client), SSL_SESS_CACHE_OFF);
    static const struct transport secure = {start_server, start_client};
    double cost = workload(&secure, operations);
    weft_tls_free(server);
    weft_tls_free(client);
    return cost;
}

static double handshake(void) {
    return over_tls(churn_over, 100);
}

static double bulk(void) {
    return over_tls(bulk_over, 2048);
}

const struct workload tls_workloads[] = {{"tls-handshake", handshake}, {"tls-bulk", bulk}, {0}};
