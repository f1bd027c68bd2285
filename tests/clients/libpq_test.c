#include <libpq-fe.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client.h"

/* A call hangs on an advisory lock. The server goes on with those that earlier tests gave up, so
 * each test has a lock of its own. */
static char lock[16];
static void *holder;

static void ignore_notice(void *unused, const char *message) {
    (void)unused, (void)message;
}

static void *connect_to_postgres(bool tls) {
    const char *names[] = {"sslmode", "sslrootcert", "sslcert", "gssencmode", NULL};
    const char *values[] = {tls ? "verify-ca" : "disable", setting("CERTIFICATE"), "none",
                            "disable", NULL};
    PGconn *connection = PQconnectdbParams(names, values, 0);
    if (PQstatus(connection) != CONNECTION_OK) {
        PQfinish(connection);
        return NULL;
    }
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    CHECK_EQ(PQsslInUse(connection), tls);
    return connection;
}

static bool is_answered(void *connection, const char *query, const char *argument,
                        const char *value) {
    PGresult *result = PQexecParams(connection, query, 1, NULL, &argument, NULL, NULL, 0);
    bool is_right =
        PQresultStatus(result) == PGRES_TUPLES_OK && strcmp(PQgetvalue(result, 0, 0), value) == 0;
    PQclear(result);
    return is_right;
}

static bool echo(void *connection, const char *text) {
    return is_answered(connection, "SELECT $1::text", text, text);
}

static bool hang(void *connection) {
    return is_answered(connection, "SELECT pg_advisory_xact_lock_shared($1)", lock, "");
}

static void await_hung(void *connection, int count) {
    char text[16];
    snprintf(text, sizeof text, "%d", count);
    const char *query = "SELECT count(*) FROM pg_locks WHERE objid = $1 AND NOT granted";
    while (!is_answered(connection, query, lock, text)) CHECK_OK(usleep(1000));
}

static void release(void *connection, int count) {
    (void)connection, (void)count;
    CHECK(is_answered(holder, "SELECT pg_advisory_unlock($1)", lock, "t"));
}

/* An orderly stop might end the holder first, and so answer the call. */
static void restart(void *connection) {
    (void)connection;
    char path[256], line[32];
    snprintf(path, sizeof path, "%s/postmaster.pid", setting("PGDATA"));
    FILE *file = fopen(path, "re");
    CHECK(file && fgets(line, sizeof line, file) && fclose(file) == 0);
    pid_t server = (pid_t)strtol(line, NULL, 10);
    CHECK_GE(server, 2);
    CHECK_OK(kill(server, SIGQUIT));
    while (echo(holder, "still there")) CHECK_OK(usleep(1000));
}

static void close_postgres(void *connection) {
    PQfinish(connection);
}

static void set_up(bool tls) {
    snprintf(lock, sizeof lock, "%d", getpid());
    holder = connect_to_postgres(tls);
    CHECK(holder && is_answered(holder, "SELECT pg_advisory_lock($1)", lock, ""));
}

static void tear_down(void) {
    PQfinish(holder);
}

static const struct client libpq = {connect_to_postgres, echo,    hang,
                                    await_hung,          release, restart,
                                    close_postgres,      set_up,  tear_down};
CLIENT_TESTS(libpq, &libpq)
