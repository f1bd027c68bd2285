/* Certificates and keys as people give them. */
#include <openssl/ssl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "blocking/blocking.h"
#include "tls/fixture.h"

TestSuite(pem_files, .init = enter_directory, .fini = leave_directory);

SETTINGS_TEST(pem_files, a_key_given_in_place_of_a_path_is_not_quoted) {
    char *whole;
    CHECK_GE(weft_read_file(&whole, "server.pem", SIZE_MAX), 1);
    const char *key = strstr(whole, "-----BEGIN PRIVATE");
    const char *body = strchr(key, '\n') + 1;
    char *first_line = strndup(body, 64);
    char *sample = strndup(body + 8, 8);
    const char *const texts[] = {whole, key, body, first_line};
    for (size_t i = 0; i < WEFT__COUNT_OF(texts); i++) {
        const weft_tls_options cases[] = {{.certificate = "server.pem", .key = texts[i]},
                                          {.certificate = texts[i]},
                                          {.certificate = "server.pem", .trusted = texts[i]}};
        for (size_t j = 0; j < WEFT__COUNT_OF(cases); j++) {
            weft_tls *tls;
            weft_tls_error error;
            CHECK(weft_tls_new_server(&tls, &cases[j], &error) < 0);
            CHECK_CONTAINS(error.text, "must be a file's path");
            CHECK(!strstr(error.text, sample) && !strstr(error.text, "-----"));
        }
    }
    free(sample);
    free(first_line);
    free(whole);
}

/* Copies "chained.pem" to "edited.pem", with `replacement` for the first `part` after line 1. */
static void edit(const char *part, const char *replacement) {
    char *text;
    CHECK_GE(weft_read_file(&text, "chained.pem", SIZE_MAX), 1);
    const char *at = strstr(strchr(text, '\n'), part);
    FILE *out = fopen("edited.pem", "we");
    fprintf(out, "%.*s%s%s", (int)(at - text), text, replacement, at + strlen(part));
    CHECK_OK(fclose(out));
    free(text);
}

SETTINGS_TEST(pem_files, a_block_is_used_or_its_line_is_named) {
    make_certificate("middle.pem", NULL, "root.pem", 1);
    make_certificate("chained.pem", "DNS:localhost", "middle.pem", 1);
    static const char *const cases[][3] = {
        {"-----BEGIN", "  -----BEGIN", "is indented"},
        {"-----BEGIN", "\t-----BEGIN", "is indented"},
        {"\n-----BEGIN", "-----BEGIN", "a line break is missing"},
        {"-----BEGIN", "----BEGIN", "five dashes"},
        {"-----BEGIN", "> -----BEGIN", "five dashes"},
        {"-----BEGIN CERTIFICATE-----\n", "", "ends no block"},
        {"-----END CERTIFICATE-----\n", "", "inside another"},
        {"-----END PRIVATE KEY-----\n", "", "ends inside a block"},
        {"\n-----BEGIN CERTIFICATE-----", " \r\n\r\nsubject\n-----BEGIN CERTIFICATE----- \r", NULL},
        {"-----BEGIN", "\xef\xbb\xbf-----BEGIN", NULL},
        {"-----BEGIN", "# -----BEGIN CERTIFICATE-----\n-----BEGIN", NULL},
    };
    weft_tls *client = new_client((weft_tls_options){0});
    for (size_t i = 0; i < WEFT__COUNT_OF(cases); i++) {
        check_context("case %zu", i);
        edit(cases[i][0], cases[i][1]);
        weft_tls *tls;
        weft_tls_error error;
        if (cases[i][2]) {
            const weft_tls_options uses[] = {{.certificate = "edited.pem"},
                                             {.trusted = "edited.pem"}};
            for (size_t j = 0; j < WEFT__COUNT_OF(uses); j++) {
                CHECK_EQ(weft_tls_new_client(&tls, &uses[j], &error), -EINVAL);
                CHECK_CONTAINS(error.text, cases[i][2]);
            }
            continue;
        }
        tls = new_server((weft_tls_options){.certificate = "edited.pem"});
        struct link link = open_link();
        shake_hands(&link, client, tls, "localhost");
        check_talks(&link);
        close_link(&link);
        weft_tls_free(tls);
    }
    weft_tls_free(client);
}

static int await_gate(void *gate) {
    while (sem_wait(gate) != 0) continue;
    return 0;
}

static int block_at_gate(void *gate) {
    return weft_blocking(await_gate, gate);
}

static int set_up_beside_a_full_pool(void *unused) {
    (void)unused;
    enum { JOBS = WEFT_BLOCKING_THREADS + 1 };
    sem_t gate;
    sem_init(&gate, 0, 0);
    WEFT_GROUP(group, 0);
    for (int i = 0; i < JOBS; i++) CHECK_OK(weft_group_spawn(&group, block_at_gate, &gate));
    struct weft__lane_counts counts = {0};
    while (counts.running + counts.queued < JOBS) {
        CHECK_OK(weft_yield());
        counts = weft__blocking_counts(weft_runtime_current(), WEFT__LANE_USER);
    }

    const weft_tls_options options = {.certificate = "server.pem"};
    weft_tls *server = new_server(options);
    CHECK_OK(weft_tls_add_certificate(server, "server.pem", NULL, NULL));
    CHECK_OK(weft_tls_reload(server, &options, NULL));
    weft_tls_free(server);
    for (int i = 0; i < JOBS; i++) sem_post(&gate);
    return weft_group_join(&group);
}

Test(pem_files, are_read_while_the_users_jobs_fill_the_pool) {
    run_on(1, set_up_beside_a_full_pool, NULL);
}
