/* What each client library is put through. tests/examples/databases.py starts the servers. */
#ifndef WEFT_TESTS_CLIENTS_CLIENT_H
#define WEFT_TESTS_CLIENTS_CLIENT_H

#include <weft/intercept.h>

#include "support/run.h"

/* Plain blocking code. Each of these is called inside weft_intercept. */
struct client {
    void *(*connect)(bool tls); /* NULL if it fails */
    /* Whether the server sent `text` back. */
    bool (*echo)(void *connection, const char *text);
    /* A call that the server answers only after `release`, on another connection. */
    bool (*hang)(void *connection);
    /* Returns once the server has `count` calls of `hang`. */
    void (*await_hung)(void *connection, int count);
    void (*release)(void *connection, int count);
    /* Stops the server, which is started again some time later. */
    void (*restart)(void *connection);
    void (*close)(void *connection);
    /* If set, these are called before and after each scenario, in the main task. */
    void (*set_up)(bool tls), (*tear_down)(void);
};

void check_calls_overlap(const struct client *subject, bool with_tls);
void check_timeout_and_cancel(const struct client *subject, bool with_tls);
void check_restart(const struct client *subject, bool with_tls);

const char *setting(const char *name);

#define CLIENT_TEST_(suite, name, check, client)                                                   \
    Test(suite, name) {                                                                            \
        check(client, false);                                                                      \
    }                                                                                              \
    Test(suite, name##_with_tls) {                                                                 \
        check(client, true);                                                                       \
    }

#define CLIENT_TESTS(suite, client)                                                                \
    CLIENT_TEST_(suite, calls_overlap_on_one_thread, check_calls_overlap, client)                  \
    CLIENT_TEST_(suite, a_timeout_or_a_cancel_ends_a_call, check_timeout_and_cancel, client)       \
    CLIENT_TEST_(suite, a_restart_fails_the_call_and_a_new_connection_works, check_restart, client)

#endif
