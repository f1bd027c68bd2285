/* Replacing settings that are in use, and resuming sessions across that. */
#include <openssl/ssl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/compiler.h"
#include "tls/fixture.h"

#include "manual/tls/serve_and_renew.h"

TestSuite(reload, .init = enter_directory, .fini = leave_directory);

#define DEFAULTS ((weft_tls_options){0})

static void reload(weft_tls *tls, weft_tls_options options) {
    weft_tls_error error;
    CHECK_THAT(weft_tls_reload(tls, &options, &error) == 0, "%s", error.text);
}

/* Puts a new certificate for `names` in place of the file, in one step. */
static void renew(const char *file, const char *names) {
    make_certificate("draft.pem", names, "root.pem", 1);
    CHECK_OK(rename("draft.pem", file));
}

static void check_server_is(weft_tls *server, const char *host, const char *name) {
    weft_tls *client = new_client(DEFAULTS);
    struct link link = open_link();
    shake_hands(&link, client, server, host);
    check_talks(&link);
    CHECK_STR(weft_tls_peer_name(link.client.stream), name);
    close_link(&link);
    weft_tls_free(client);
}

SETTINGS_TEST(reload, changes_later_handshakes_and_added_certificates) {
    renew("main.pem", "DNS:first,DNS:localhost");
    renew("added.pem", "DNS:first-added,DNS:a.test");
    renew("later.pem", "DNS:later,DNS:a.test,DNS:b.test");
    const weft_tls_options options = {.certificate = "main.pem"};
    weft_tls *server = new_server(options);
    weft_tls *client = new_client(DEFAULTS);
    struct link open = open_link();
    shake_hands(&open, client, server, "localhost");
    CHECK_OK(weft_tls_add_certificate(server, "added.pem", NULL, NULL));
    CHECK_OK(weft_tls_add_certificate(server, "later.pem", NULL, NULL));

    renew("main.pem", "DNS:second,DNS:localhost");
    renew("added.pem", "DNS:second-added,DNS:a.test");
    check_server_is(server, "localhost", "first");
    reload(server, options);
    check_server_is(server, "localhost", "second");
    check_server_is(server, "a.test", "second-added");
    check_server_is(server, "b.test", "later");

    renew("main.pem", "DNS:third,DNS:localhost");
    CHECK_OK(unlink("later.pem"));
    weft_tls_error error;
    CHECK_EQ(weft_tls_reload(server, &options, &error), -ENOENT);
    CHECK_CONTAINS(error.text, "later.pem");
    CHECK_EQ(weft_tls_reload(server, NULL, &error), -EINVAL);
    check_server_is(server, "localhost", "second");

    weft_tls_free(server);
    weft_tls_free(client);
    check_talks(&open);
    close_link(&open);
}

static int limit_version(SSL_CTX *context, void *version) {
    return SSL_CTX_set_max_proto_version(context, *(int *)version) ? 0 : -ERANGE;
}

SETTINGS_TEST(reload, loses_nothing_that_was_set_in_openssl) {
    weft_tls_options options = {.certificate = "server.pem"};
    weft_tls *server = new_server(options);
    int version = TLS1_2_VERSION;
    CHECK_OK(limit_version(weft_tls_openssl(server), &version));
    weft_tls_error error;
    CHECK_EQ(weft_tls_reload(server, &options, &error), -EINVAL);
    CHECK_CONTAINS(error.text, "`configure`");

    options.configure = limit_version;
    options.configure_arg = &version;
    reload(server, options);
    version = 1;
    CHECK_EQ(weft_tls_reload(server, &options, &error), -ERANGE);
    CHECK_CONTAINS(error.text, "`configure` failed");
    CHECK_EQ(SSL_CTX_get_max_proto_version(weft_tls_openssl(server)), TLS1_2_VERSION);
    weft_tls_free(server);
}

/* One server's address, so that its clients' tickets apply. */
struct site {
    weft_listener *listener;
    weft_tls *client, *server;
    const char *member; /* the name that the server should see */
};

static bool resumes(const struct site *place, const char *host) {
    struct link link = open_link_to(place->listener);
    shake_hands(&link, place->client, place->server, host);
    check_talks(&link);
    bool resumed = weft_tls_is_resumed(link.client.stream);
    CHECK_EQ(weft_tls_is_resumed(link.server.stream), resumed);
    CHECK_STR(weft_tls_peer_name(link.client.stream), "localhost");
    if (place->member) CHECK_STR(weft_tls_peer_name(link.server.stream), place->member);
    weft_abort(link.client.stream); /* which must not spoil the ticket */
    close_link(&link);
    return resumed;
}

static struct site open_site(weft_tls_options client, weft_tls_options server) {
    struct site place = {.client = new_client(client), .server = new_server(server)};
    CHECK_OK(weft_listen(&place.listener, "127.0.0.1:0"));
    return place;
}

static void close_site(const struct site *place) {
    weft_listener_close(place->listener);
    weft_tls_free(place->client);
    weft_tls_free(place->server);
}

SETTINGS_TEST(reload, keeps_a_servers_tickets_valid_and_makes_a_client_forget) {
    for (int version = TLS1_2_VERSION; version <= TLS1_3_VERSION; version++) {
        check_context("version %x", version);
        const weft_tls_options options = {
            .certificate = "server.pem", .configure = limit_version, .configure_arg = &version};
        struct site place = open_site(DEFAULTS, options);
        CHECK(!resumes(&place, "localhost"));
        CHECK(resumes(&place, "localhost"));
        CHECK(!resumes(&place, "127.0.0.1"));
        reload(place.server, options);
        CHECK(resumes(&place, "localhost"));
        CHECK(resumes(&place, "localhost"));
        reload(place.client, (weft_tls_options){.trusted = "root.pem"});
        CHECK(!resumes(&place, "localhost"));

        struct site other_port = place;
        CHECK_OK(weft_listen(&other_port.listener, "127.0.0.1:0"));
        CHECK(!resumes(&other_port, "localhost"));
        weft_listener_close(other_port.listener);

        SSL_CTX_set_session_cache_mode(weft_tls_openssl(place.client), SSL_SESS_CACHE_OFF);
        CHECK(!resumes(&place, "localhost"));
        close_site(&place);
    }
}

SETTINGS_TEST(reload, a_client_that_is_no_longer_trusted_does_not_resume) {
    make_certificate("member.pem", "DNS:member", "root.pem", 1);
    make_certificate("other-root.pem", NULL, NULL, 1);
    weft_tls_options options = {.certificate = "server.pem", .trusted = "root.pem"};
    struct site place = open_site((weft_tls_options){.certificate = "member.pem"}, options);
    place.member = "member";
    CHECK(!resumes(&place, "localhost"));
    reload(place.server, options);
    CHECK(resumes(&place, "localhost"));

    options.trusted = "other-root.pem";
    reload(place.server, options);
    struct link link = open_link_to(place.listener);
    shake_hands(&link, place.client, place.server, "localhost");
    CHECK_EQ(link.server.result, -EKEYREJECTED);
    close_link(&link);
    close_site(&place);
}

SETTINGS_TEST(reload, a_client_without_a_certificate_does_not_resume_once_one_is_demanded) {
    weft_tls_options options = {
        .certificate = "server.pem", .trusted = "root.pem", .certificate_optional = true};
    struct site place = open_site(DEFAULTS, options);
    CHECK(!resumes(&place, "localhost") && resumes(&place, "localhost"));
    options.certificate_optional = false;
    reload(place.server, options);
    struct link link = open_link_to(place.listener);
    shake_hands(&link, place.client, place.server, "localhost");
    CHECK_EQ(link.server.result, -EPROTO);
    close_link(&link);
    close_site(&place);
}

static int trust_file(SSL_CTX *context, void *path) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    return SSL_CTX_load_verify_file(context, path) ? 0 : -EINVAL;
}

SETTINGS_TEST(reload, a_check_of_clients_in_configure_ends_the_tickets) {
    make_certificate("member.pem", "DNS:member", "root.pem", 1);
    struct site place = open_site((weft_tls_options){.certificate = "member.pem"}, DEFAULTS);
    CHECK(!resumes(&place, "localhost"));
    char root[] = "root.pem";
    place.member = "member";
    for (int round = 0; round < 2; round++) {
        reload(place.server,
               (weft_tls_options){"server.pem", .configure = trust_file, .configure_arg = root});
        CHECK(!resumes(&place, "localhost") && resumes(&place, "localhost"));
    }
    close_site(&place);
}

static int judge_as_of_three_days_ago(SSL_CTX *context, void *unused) {
    (void)unused;
    X509_VERIFY_PARAM_set_time(SSL_CTX_get0_param(context), time(NULL) - 3 * 86400L);
    return 0;
}

SETTINGS_TEST(reload, no_session_outlasts_the_peers_certificate) {
    make_certificate("expired.pem", "DNS:localhost", "root.pem", -1);
    const weft_tls_options shows = {.certificate = "expired.pem"};
    const weft_tls_options judges = {.trusted = "root.pem",
                                     .configure = judge_as_of_three_days_ago};
    struct site places[] = {open_site(shows, judges), open_site(judges, shows)};
    for (size_t i = 0; i < WEFT__COUNT_OF(places); i++) {
        CHECK(!resumes(&places[i], "localhost") && !resumes(&places[i], "localhost"));
        close_site(&places[i]);
    }
}

enum { CLIENTS = 4, RENEWALS = 4 };

struct visitors {
    char address[WEFT_ADDRESS_SIZE];
    _Atomic int newest; /* the highest number that a server's name has had */
    weft_semaphore visits;
};

/* Each visit has new settings, so that none resumes. A visit may fail only once all are to end. */
static int visit_until_cancelled(void *arg) {
    struct visitors *visitors = arg;
    weft_tls *client = new_client(DEFAULTS);
    for (ssize_t result = 0; result >= 0;) {
        weft_stream *stream = NULL;
        result = weft_tls_reload(client, &(weft_tls_options){.trusted = "root.pem"}, NULL);
        if (result == 0) result = weft_tls_connect(&stream, client, visitors->address, NULL);
        if (result == 0) result = weft_read_line(stream, (char[16]){0}, 16);
        CHECK_THAT(result == 6 || visitors->newest == RENEWALS, "a visit gave %zd", result);
        if (result == 6) {
            int number = weft_tls_peer_name(stream)[1] - '0';
            int known = visitors->newest;
            while (number > known &&
                   !atomic_compare_exchange_weak(&visitors->newest, &known, number))
                continue;
        }
        weft_close(stream);
        weft_semaphore_release(&visitors->visits);
    }
    weft_tls_free(client);
    return 0;
}

static void issue_certificate(int number) {
    char names[32];
    snprintf(names, sizeof names, "DNS:v%d,IP:127.0.0.1", number);
    renew("chain.pem", names);
    CHECK(unlink("key.pem") == 0 || errno == ENOENT);
    CHECK_OK(link("chain.pem", "key.pem"));
}

TASK_TEST(reload, the_manuals_recipe_renews_under_load_and_is_cancelled_meanwhile) {
    issue_certificate(0);
    struct visitors visitors = {0};
    weft_listener *listener;
    CHECK_OK(weft_listen(&listener, "127.0.0.1:0"));
    weft_listener_address(listener, visitors.address, sizeof visitors.address);
    weft_task *server = weft_spawn(serve_and_renew, listener);
    WEFT_GROUP(clients, 0);
    for (int i = 0; i < CLIENTS; i++)
        CHECK_OK(weft_group_spawn(&clients, visit_until_cancelled, &visitors));

    CHECK_OK(weft_semaphore_acquire(&visitors.visits)); /* the recipe catches SIGHUP by now */
    for (int number = 1; number <= RENEWALS; number++) {
        issue_certificate(number);
        CHECK_OK(raise(SIGHUP));
        while (visitors.newest < number) CHECK_OK(weft_semaphore_acquire(&visitors.visits));
    }
    CHECK_OK(raise(SIGHUP));
    weft_cancel(server);
    CHECK_OK(weft_join(server));
    weft_listener_close(listener);
    CHECK_OK(weft_group_join(&clients));
}
