/* Both ends of a connection. */
#ifndef WEFT_TESTS_TLS_FIXTURE_H
#define WEFT_TESTS_TLS_FIXTURE_H

#include <weft/tls.h>

#include "support/run.h"
#include "tls/certificate.h"

/* A suite's .init and .fini. The test runs in a directory of its own, with the root "root.pem" and,
 * for localhost, 127.0.0.1 and ::1, "server.pem". */
void enter_directory(void);
void leave_directory(void);

/* These default to "server.pem", and to trusting "root.pem". */
weft_tls *new_server(weft_tls_options options);
weft_tls *new_client(weft_tls_options options);

/* Like TASK_TEST, but once, for what does not depend on the number of workers. */
#define SETTINGS_TEST(suite, name) RUN_TEST_(suite, name, run_on_two)
void run_on_two(weft_fn *fn, void *arg);

struct end {
    weft_stream *stream;
    weft_tls *tls;
    int result;
    weft_tls_error error;
};

struct link {
    struct end client, server;
};

/* A plain TCP connection. */
struct link open_link(void);
struct link open_link_to(weft_listener *listener);
/* Runs both handshakes to their ends. */
void shake_hands(struct link *link, weft_tls *client, weft_tls *server, const char *host);
/* A working connection with the default settings, which have been given up already. */
struct link open_tls_link(void);
void close_link(struct link *link);

/* Sends a few bytes each way. */
void check_talks(const struct link *link);

#endif
