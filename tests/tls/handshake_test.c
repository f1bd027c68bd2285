#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <stdlib.h>

#include "base/compiler.h"
#include "support/census.h"
#include "tls/fixture.h"

TestSuite(handshake, .init = enter_directory, .fini = leave_directory);

#define DEFAULTS ((weft_tls_options){0})

/* With no `objection`, the client must accept the server. */
static void check_verdict(weft_tls *client, const char *certificate, const char *host,
                          const char *objection) {
    check_context("%s for %s", certificate, host);
    weft_tls *server = new_server((weft_tls_options){.certificate = certificate});
    struct link link = open_link();
    shake_hands(&link, client, server, host);
    if (objection) {
        CHECK_EQ(link.client.result, -EKEYREJECTED);
        CHECK_CONTAINS(link.client.error.text, objection);
        CHECK_EQ(link.server.result, -EPROTO);
        CHECK_CONTAINS(link.server.error.text, "alert");
        CHECK(weft_write(link.client.stream, "secret", 6) < 0);
    } else {
        check_talks(&link);
    }
    close_link(&link);
    weft_tls_free(server);
}

TASK_TEST(handshake, the_host_is_verified) {
    make_certificate("wild.pem", "DNS:*.a.test,DNS:x*.b.test,DNS:127.0.0.2", "root.pem", 1);
    static const char *const cases[][3] = {
        {"server.pem", "localhost", NULL},
        {"server.pem", " LocalHost.\r\n", NULL},
        {"server.pem", "127.0.0.1", NULL},
        {"server.pem", "::1", NULL},
        {"server.pem", "[::1]", NULL},
        {"server.pem", "other.test", "hostname mismatch"},
        {"server.pem", "127.0.0.2", "IP address mismatch"},
        {"wild.pem", "x.a.test", NULL},
        {"wild.pem", "x.y.a.test", "hostname mismatch"},
        {"wild.pem", "xy.b.test", "hostname mismatch"},
        {"wild.pem", "127.0.0.2", "IP address mismatch"},
    };
    weft_tls *client = new_client(DEFAULTS);
    for (size_t i = 0; i < WEFT__COUNT_OF(cases); i++)
        check_verdict(client, cases[i][0], cases[i][1], cases[i][2]);
    weft_tls_free(client);
}

TASK_TEST(handshake, the_chain_is_verified) {
    make_certificate("middle.pem", NULL, "root.pem", 1);
    make_certificate("chained.pem", "DNS:localhost", "middle.pem", 1);
    make_certificate("expired.pem", "DNS:localhost", "root.pem", -1);
    make_certificate("self.pem", "DNS:localhost", NULL, 1);
    make_certificate("by-leaf.pem", "DNS:localhost", "server.pem", 1);
    weft_tls *client = new_client(DEFAULTS);
    check_verdict(client, "chained.pem", "localhost", NULL);
    check_verdict(client, "expired.pem", "localhost", "expired");
    check_verdict(client, "self.pem", "localhost", "self-signed");
    check_verdict(client, "by-leaf.pem", "localhost", "invalid CA");
    weft_tls_free(client);

    client = new_client((weft_tls_options){.trusted = "middle.pem"});
    check_verdict(client, "chained.pem", "localhost", NULL);
    check_verdict(client, "server.pem", "localhost", "issuer");
    weft_tls_free(client);

    client = new_client((weft_tls_options){.insecure = true});
    check_verdict(client, "self.pem", "other.test", NULL);
    weft_tls_free(client);
}

static int use_the_defaults(void *unused) {
    (void)unused;
    make_certificate("self.pem", "DNS:localhost", NULL, 1);
    check_verdict(NULL, "server.pem", "localhost", NULL);
    check_verdict(NULL, "server.pem", "other.test", "hostname mismatch");
    check_verdict(NULL, "self.pem", "localhost", "self-signed");
    return 0;
}

Test(handshake, by_default_the_systems_roots_are_trusted) {
    setenv("SSL_CERT_FILE", "root.pem", 1);
    run_on_each(use_the_defaults, NULL);
}

TASK_TEST(handshake, a_bad_host_sends_nothing_and_ends_the_stream) {
    static const char *const hosts[] = {NULL, "", ".test", "a b", "localhost:443", "127.1"};
    for (size_t i = 0; i < WEFT__COUNT_OF(hosts); i++) {
        struct link link = open_link();
        CHECK_EQ(weft_tls_start(link.client.stream, NULL, hosts[i], &link.client.error), -EINVAL);
        CHECK_CONTAINS(link.client.error.text, "malformed");
        CHECK(weft_write(link.client.stream, "secret", 6) < 0);
        CHECK_LE(weft_read(link.server.stream, (char[1]){0}, 1), 0);
        close_link(&link);
    }
}

TASK_TEST(handshake, the_name_chooses_the_certificate) {
    make_certificate("wild.pem", "DNS:*.a.test", "root.pem", 1);
    make_certificate("exact.pem", "DNS:x.a.test", "root.pem", 1);
    weft_tls *client = new_client((weft_tls_options){.insecure = true});
    weft_tls *server = new_server(DEFAULTS);
    CHECK_OK(weft_tls_add_certificate(server, "wild.pem", NULL, NULL));
    CHECK_OK(weft_tls_add_certificate(server, "exact.pem", "exact.pem", NULL));
    static const char *const cases[][3] = {{"X.a.test", "exact.pem", "x.a.test"},
                                           {"y.a.test.", "wild.pem", "y.a.test"},
                                           {"other.test", "server.pem", "other.test"},
                                           {"127.0.0.1", "server.pem", "none"}};
    for (size_t i = 0; i < WEFT__COUNT_OF(cases); i++) {
        struct link link = open_link();
        shake_hands(&link, client, server, cases[i][0]);
        check_talks(&link);
        char subject[64];
        X509 *shown = SSL_get0_peer_certificate(weft_tls_stream_openssl(link.client.stream));
        CHECK_CONTAINS(X509_NAME_oneline(X509_get_subject_name(shown), subject, 64), cases[i][1]);
        const char *name = weft_tls_server_name(link.server.stream);
        CHECK_STR(name ? name : "none", cases[i][2]);
        close_link(&link);
    }
    weft_tls_free(client);
    weft_tls_free(server);
}

TASK_TEST(handshake, the_servers_order_decides_alpn) {
    static const char *const cases[][3] = {{"http/1.1,h2", " h2 , http/1.1\r\n", "h2"},
                                           {NULL, "h2", "none"},
                                           {"h2", NULL, "none"},
                                           {"h3", "h2", NULL}};
    for (size_t i = 0; i < WEFT__COUNT_OF(cases); i++) {
        weft_tls *client = new_client((weft_tls_options){.alpn = cases[i][0]});
        weft_tls *server = new_server((weft_tls_options){.alpn = cases[i][1]});
        struct link link = open_link();
        CHECK(!weft_tls_alpn(link.client.stream) && !weft_tls_stream_openssl(link.client.stream));
        shake_hands(&link, client, server, "localhost");
        if (cases[i][2]) {
            check_talks(&link);
            const char *chosen[] = {weft_tls_alpn(link.client.stream),
                                    weft_tls_alpn(link.server.stream)};
            for (int end = 0; end < 2; end++)
                CHECK_STR(chosen[end] ? chosen[end] : "none", cases[i][2]);
        } else {
            CHECK(link.client.result == -EPROTO && link.server.result == -EPROTO);
            CHECK_CONTAINS(link.client.error.text, "no application protocol");
        }
        close_link(&link);
        weft_tls_free(client);
        weft_tls_free(server);
    }
}

TASK_TEST(handshake, a_server_can_demand_a_certificate) {
    make_certificate("member.pem", "DNS:member", "root.pem", 1);
    make_certificate("stranger.pem", "DNS:member", NULL, 1);
    weft_tls *server = new_server((weft_tls_options){.trusted = "root.pem"});
    static const char *const certificates[] = {"member.pem", "stranger.pem", NULL};
    static const int results[] = {0, -EKEYREJECTED, -EPROTO};
    for (int i = 0; i < 3; i++) {
        weft_tls *client = new_client((weft_tls_options){.certificate = certificates[i]});
        struct link link = open_link();
        shake_hands(&link, client, server, "localhost");
        CHECK_EQ(link.server.result, results[i]);
        if (results[i]) {
            /* In TLS 1.3 the client is done before the server has judged it. */
            CHECK_EQ(weft_read(link.client.stream, (char[1]){0}, 1), -EPROTO);
            CHECK_CONTAINS(weft_tls_failure(link.client.stream), "alert");
        } else {
            check_talks(&link);
        }
        close_link(&link);
        weft_tls_free(client);
    }
    weft_tls_free(server);
}

SETTINGS_TEST(handshake, a_server_names_its_authorities_and_learns_who_a_client_is) {
    static const char *const cases[][3] = {
        {"dns.pem", "IP:10.0.0.1,DNS:member,DNS:alias", "member"},
        {"uri.pem", "URI:spiffe://a.test/b", "spiffe://a.test/b"},
        {"mail.pem", "email:a@b.test", "a@b.test"},
        {"common.pem", "IP:10.0.0.1", "common.pem"},
        {"con\ttrol.pem", "IP:10.0.0.1", "none"},
        {NULL, NULL, "none"}};
    weft_tls *server =
        new_server((weft_tls_options){.trusted = "root.pem", .certificate_optional = true});
    for (size_t i = 0; i < WEFT__COUNT_OF(cases); i++) {
        if (cases[i][0]) make_certificate(cases[i][0], cases[i][1], "root.pem", 1);
        weft_tls *client =
            new_client((weft_tls_options){.certificate = cases[i][0], .insecure = true});
        struct link link = open_link();
        shake_hands(&link, client, server, "localhost");
        check_talks(&link);
        const char *name = weft_tls_peer_name(link.server.stream);
        CHECK_STR(name ? name : "none", cases[i][2]);
        CHECK(!weft_tls_peer_name(link.client.stream));
        const STACK_OF(X509_NAME) *named =
            SSL_get0_peer_CA_list(weft_tls_stream_openssl(link.client.stream));
        CHECK_EQ(sk_X509_NAME_num(named), 1);
        CHECK_CONTAINS(X509_NAME_oneline(sk_X509_NAME_value(named, 0), (char[64]){0}, 64), "root");
        close_link(&link);
        weft_tls_free(client);
    }

    make_certificate("stranger.pem", "DNS:member", NULL, 1);
    weft_tls *stranger = new_client((weft_tls_options){.certificate = "stranger.pem"});
    struct link link = open_link();
    shake_hands(&link, stranger, server, "localhost");
    CHECK_EQ(link.server.result, -EKEYREJECTED);
    CHECK(!weft_tls_peer_name(link.server.stream));
    close_link(&link);
    weft_tls_free(stranger);
    weft_tls_free(server);
}

TASK_TEST(handshake, tls_1_2_is_the_oldest) {
    weft_tls *server = new_server(DEFAULTS);
    SSL_CTX_set_security_level(weft_tls_openssl(server), 0);
    for (int version = TLS1_1_VERSION; version <= TLS1_3_VERSION; version++) {
        weft_tls *client = new_client(DEFAULTS);
        SSL_CTX_set_security_level(weft_tls_openssl(client), 0);
        SSL_CTX_set_min_proto_version(weft_tls_openssl(client), version);
        SSL_CTX_set_max_proto_version(weft_tls_openssl(client), version);
        struct link link = open_link();
        shake_hands(&link, client, server, "localhost");
        if (version == TLS1_1_VERSION)
            CHECK_CONTAINS(link.server.error.text, "unsupported protocol");
        else
            check_talks(&link);
        close_link(&link);
        weft_tls_free(client);
    }
    weft_tls_free(server);
}

TASK_TEST(handshake, tls_can_start_after_plain_text) {
    weft_tls *client = new_client(DEFAULTS);
    weft_tls *server = new_server(DEFAULTS);
    struct link link = open_link();
    check_talks(&link);
    shake_hands(&link, client, server, "localhost");
    check_talks(&link);
    close_link(&link);

    /* What came in the clear behind the command must not pass for TLS's bytes. */
    link = open_link();
    CHECK_EQ(weft_write(link.client.stream, "STARTTLS\nGET / HTTP/1.0\n", 24), 24);
    CHECK_EQ(weft_read_line(link.server.stream, (char[16]){0}, 16), 9);
    CHECK_EQ(weft_tls_accept(link.server.stream, server, &link.server.error), -EPROTO);
    CHECK_CONTAINS(link.server.error.text, "http request");
    CHECK(weft_read(link.server.stream, (char[1]){0}, 1) < 0);
    close_link(&link);
    weft_tls_free(client);
    weft_tls_free(server);
}

TASK_TEST(handshake, connect_leaves_nothing_after_a_failure) {
    weft_tls *client = new_client(DEFAULTS);
    weft_listener *listener;
    char address[WEFT_ADDRESS_SIZE];
    CHECK_OK(weft_listen(&listener, "127.0.0.1:0"));
    int before = count_sockets();
    weft_stream *stream;
    weft_tls_error error;
    snprintf(address, sizeof address, "127.0.0.2:%d", weft_listener_port(listener));
    CHECK_EQ(weft_tls_connect(&stream, client, address, &error), -ECONNREFUSED);
    CHECK_STR(error.text, "cannot connect: Connection refused");
    CHECK_EQ(weft_tls_connect(&stream, client, ":443", &error), -EINVAL);
    weft_listener_address(listener, address, sizeof address);
    {
        WEFT_TIMEOUT(WEFT_MS(10));
        CHECK_EQ(weft_tls_connect(&stream, client, address, &error), -ETIMEDOUT);
        CHECK_CONTAINS(error.text, "timed out");
    }
    CHECK(!stream && count_sockets() == before);
    weft_listener_close(listener);
    weft_tls_free(client);
}

Test(handshake, bad_settings_are_named) {
    BIO *file = BIO_new_file("encrypted.pem", "w");
    EVP_PKEY *key = EVP_EC_gen("P-256");
    CHECK(PEM_write_bio_PrivateKey(file, key, EVP_aes_128_cbc(), NULL, 0, NULL, (char[]){"word"}));
    EVP_PKEY_free(key);
    BIO_free(file);
    static const struct {
        weft_tls_options options;
        int result;
        const char *text;
    } cases[] = {
        {{0}, -EINVAL, "needs a certificate"},
        {{"no\n.pem"}, -ENOENT, "no?.pem: No such file"},
        {{"encrypted.pem"}, -EINVAL, "no PEM certificate in encrypted.pem"},
        {{"server.pem", "/dev/null"}, -EINVAL, "no PEM private key in /dev/null"},
        {{"server.pem", "encrypted.pem"}, -EINVAL, "an encrypted key"},
        {{"server.pem", "root.pem"}, -EINVAL, "key mismatch"},
        {{"server.pem", .trusted = "none.pem"}, -ENOENT, "none.pem: No such file"},
        {{"server.pem", .trusted = "/dev/null"}, -EINVAL, "to trust in /dev/null"},
        {{"server.pem", .alpn = "h2,,x"}, -EINVAL, "alpn"},
        {{"server.pem", .alpn = "h2 x"}, -EINVAL, "alpn"},
        {{"server.pem", .insecure = true}, -EINVAL, "for clients"},
        {{"server.pem", .certificate_optional = true}, -EINVAL, "with `trusted`"},
        {{"."}, -EISDIR, "Is a directory"},
        {{"server.pem", .reserved_ = {1}}, -EINVAL, "reserved"},
    };
    weft_tls *tls;
    weft_tls_error error;
    for (size_t i = 0; i < WEFT__COUNT_OF(cases); i++) {
        check_context("case %zu", i);
        CHECK_EQ(weft_tls_new_server(&tls, &cases[i].options, &error), cases[i].result);
        CHECK_CONTAINS(error.text, cases[i].text);
        CHECK(!tls && !ERR_peek_error());
    }
    tls = new_server(DEFAULTS);
    CHECK_EQ(weft_tls_add_certificate(tls, "server.pem", "root.pem", &error), -EINVAL);
    CHECK_CONTAINS(error.text, "key mismatch");
    weft_tls_free(tls);
}

struct service {
    weft_listener *listener;
    weft_tls *tls;
    weft_semaphore entered;
    _Atomic int served, cancelled;
};

static int greet(weft_stream *stream, void *arg) {
    struct service *service = arg;
    weft_semaphore_release(&service->entered);
    int result = weft_tls_accept(stream, service->tls, NULL);
    service->cancelled += result == -ECANCELED;
    service->served += result == 0;
    return result ? result : (int)weft_write_buffered(stream, "hello", 5);
}

static int serve(void *arg) {
    struct service *service = arg;
    return weft_serve(service->listener, greet, service, WEFT_MS(1));
}

TASK_TEST(handshake, a_stuck_one_holds_up_neither_others_nor_the_stop) {
    struct service service = {.tls = new_server(DEFAULTS)};
    weft_tls *client = new_client(DEFAULTS);
    char address[WEFT_ADDRESS_SIZE];
    CHECK_OK(weft_listen(&service.listener, "127.0.0.1:0"));
    weft_listener_address(service.listener, address, sizeof address);
    weft_task *server = weft_spawn(serve, &service);

    weft_stream *stuck;
    weft_stream *stream;
    CHECK_OK(weft_connect(&stuck, address));
    CHECK_EQ(weft_write(stuck, "\x16\x03\x01\x01", 4), 4);
    CHECK_OK(weft_semaphore_acquire(&service.entered));
    CHECK_OK(weft_tls_connect(&stream, client, address, NULL));
    CHECK_EQ(weft_read_exact(stream, (char[5]){0}, 5), 5);
    CHECK_OK(weft_read(stream, (char[1]){0}, 1));

    weft_cancel(server);
    CHECK_OK(weft_join(server));
    CHECK(service.served == 1 && service.cancelled == 1);
    weft_close(stuck);
    weft_close(stream);
    weft_listener_close(service.listener);
    weft_tls_free(client);
    weft_tls_free(service.tls);
}

TASK_TEST(handshake, the_other_sides_settings_are_refused_and_nothing_goes_in_the_clear) {
    struct link link = open_link();
    weft_tls *client = new_client(DEFAULTS);
    CHECK_EQ(weft_tls_accept(link.server.stream, client, &link.server.error), -EINVAL);
    CHECK_CONTAINS(link.server.error.text, "not a server's settings");
    CHECK_EQ(weft_write(link.server.stream, "secret", 6), -ECONNABORTED);
    weft_tls_free(client);
    close_link(&link);
}
