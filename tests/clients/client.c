#include "client.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct client *client;
static bool tls;
static void (*scenario)(void *connection);

const char *setting(const char *name) {
    const char *value = getenv(name);
    CHECK_THAT(value, "%s is not set; run this through tests/examples/databases.py", name);
    return value;
}

/* The server may still be starting. */
static void *connect_when_up(void) {
    for (;;) {
        void *connection = client->connect(tls);
        if (connection && client->echo(connection, "up")) return connection;
        if (connection) client->close(connection);
        CHECK_OK(usleep(10000));
    }
}

static int play(void *unused) {
    (void)unused;
    void *connection = connect_when_up();
    scenario(connection);
    client->close(connection);
    return 0;
}

static int set_up_and_play(void *unused) {
    if (client->set_up) client->set_up(tls);
    int result = weft_intercept(play, unused);
    if (client->tear_down) client->tear_down();
    return result;
}

static void run(const struct client *subject, bool with_tls, void (*body)(void *),
                unsigned workers) {
    client = subject;
    tls = with_tls;
    scenario = body;
    run_on(workers, set_up_and_play, NULL);
}

/* 1 if the call was answered, and else what a wait would fail with now. */
static int hang(void *timeout) {
    void *connection = client->connect(tls);
    CHECK(connection);
    WEFT_TIMEOUT(timeout ? *(int64_t *)timeout : WEFT_FOREVER);
    bool answered = client->hang(connection);
    client->close(connection);
    return answered ? 1 : weft_check();
}

static int hang_in_task(void *timeout) {
    return weft_intercept(hang, timeout);
}

/* More than the sockets' buffers hold, so that writes wait too. */
static void echo_much(void *connection) {
    enum { SIZE = 1 << 20 };
    char *text = calloc(SIZE + 1, 1);
    CHECK(text);
    for (size_t i = 0; i < SIZE; i++) text[i] = (char)('a' + i % 23);
    CHECK(client->echo(connection, text));
    free(text);
}

static void overlap(void *connection) {
    enum { CALLS = 4 };
    weft_task *tasks[CALLS];
    for (int i = 0; i < CALLS; i++) tasks[i] = weft_spawn(hang_in_task, NULL);
    client->await_hung(connection, CALLS);
    echo_much(connection);
    client->release(connection, CALLS);
    for (int i = 0; i < CALLS; i++) CHECK_EQ(weft_join(tasks[i]), 1);
}

void check_calls_overlap(const struct client *subject, bool with_tls) {
    run(subject, with_tls, overlap, 1);
}

static void time_out_and_cancel(void *connection) {
    weft_task *task = weft_spawn(hang_in_task, NULL);
    client->await_hung(connection, 1);
    weft_cancel(task);
    CHECK_EQ(weft_join(task), -ECANCELED);
    CHECK_EQ(weft_join(weft_spawn(hang_in_task, &(int64_t){WEFT_MS(20)})), -ETIMEDOUT);
    CHECK(client->echo(connection, "the failures were theirs alone"));
}

void check_timeout_and_cancel(const struct client *subject, bool with_tls) {
    run(subject, with_tls, time_out_and_cancel, 1);
}

static void restart(void *connection) {
    weft_task *task = weft_spawn(hang_in_task, NULL);
    client->await_hung(connection, 1);
    client->restart(connection);
    CHECK_EQ(weft_join(task), 0);
    client->close(connect_when_up());
}

void check_restart(const struct client *subject, bool with_tls) {
    run(subject, with_tls, restart, 4);
}
