/* The programs of docs/sharing.md. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/rng.h"
#include "support/run.h"

#include "manual/sharing/admit.h"
#include "manual/sharing/ask.h"
#include "manual/sharing/fetch_all.h"
#include "manual/sharing/follow.h"
#include "manual/sharing/reload.h"

static int echo_lines(weft_stream *peer, void *unused) {
    (void)unused;
    char line[32];
    for (ssize_t size; (size = weft_read_line(peer, line, sizeof line)) > 0;)
        if (weft_write(peer, line, (size_t)size) < 0) break;
    return 0;
}

static int serve_echo(void *listener) {
    return weft_serve(listener, echo_lines, NULL, 0);
}

static atomic_int requests;

static int ask_under_tiny_timeouts(void *backends) {
    struct rng rng = {(uint64_t)requests++};
    for (int i = 0; i < 20; i++) {
        char request[32];
        char reply[32];
        (void)snprintf(request, sizeof request, "%d\n", requests++);
        WEFT_TIMEOUT(i % 2 ? WEFT_FOREVER : WEFT_US(rng_below(&rng, 100)));
        ssize_t result = ask(backends, request, reply, sizeof reply);
        if (i % 2 || result != -ETIMEDOUT) {
            CHECK_EQ(result, strlen(request));
            CHECK_STR(reply, request);
        }
    }
    return 0;
}

TASK_TEST(sharing_recipes, no_borrower_gets_anothers_reply) {
    weft_listener *listener;
    char address[WEFT_ADDRESS_SIZE];
    CHECK_OK(weft_listen(&listener, "127.0.0.1:0"));
    CHECK_GE(weft_listener_address(listener, address, sizeof address), 0);
    weft_task *server = weft_spawn(serve_echo, listener);
    weft_pool *backends = backends_new(address);
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 12; i++)
        CHECK_OK(weft_group_spawn(&group, ask_under_tiny_timeouts, backends));
    CHECK_OK(weft_group_join(&group));
    weft_pool_free(backends);
    weft_cancel(server);
    weft_join(server);
    CHECK_OK(weft_listener_close(listener));
}

struct client {
    weft_stream *near, *far;
    weft_broadcast *news;
};

static int follow_for(void *arg) {
    struct client *client = arg;
    return follow(client->near, client->news);
}

VIRTUAL_TEST(sharing_recipes, a_follower_that_stalls_holds_up_no_other) {
    static char bytes[1 << 20];
    weft_broadcast *news = weft_broadcast_new(2 * sizeof bytes);
    struct client clients[2];
    weft_task *followers[2];
    for (int i = 0; i < 2; i++) {
        clients[i].news = news;
        CHECK_OK(weft_stream_pair(&clients[i].near, &clients[i].far));
        followers[i] = weft_spawn(follow_for, &clients[i]);
    }
    settle();
    for (int i = 0; i < 5; i++) {
        CHECK_OK(weft_broadcast_send(news, memset(bytes, i, sizeof bytes), sizeof bytes));
        CHECK_GE(weft_read_exact(clients[0].far, bytes, sizeof bytes), 0);
        CHECK_EQ(bytes[sizeof bytes - 1], i);
    }
    weft_broadcast_free(news);
    CHECK_OK(weft_join(followers[0]));
    CHECK_GE(weft_read_exact(clients[1].far, bytes, sizeof bytes), 0);
    CHECK_EQ(bytes[sizeof bytes - 1], 0);
    CHECK_EQ(weft_join(followers[1]), -EOVERFLOW);
    for (int i = 0; i < 2; i++) {
        weft_close(clients[i].near);
        weft_close(clients[i].far);
    }
}

VIRTUAL_TEST(sharing_recipes, a_reload_changes_the_greeting) {
    weft_snapshot *snapshot = weft_snapshot_new(NULL, free);
    struct client client;
    CHECK_OK(weft_stream_pair(&client.near, &client.far));
    const char *greetings[] = {"hello\n", "welcome\n"};
    for (int i = 0; i < 2; i++) {
        char line[16];
        CHECK_OK(reload(snapshot, greetings[i]));
        CHECK_GE(greet(client.near, snapshot), 0);
        CHECK_GE(weft_read_line(client.far, line, sizeof line), 1);
        CHECK_STR(line, greetings[i]);
    }
    weft_close(client.near);
    weft_close(client.far);
    weft_snapshot_free(snapshot);
}

static weft_limiter *limiter;

static int count_if_admitted(void *unused) {
    (void)unused;
    requests += admit(limiter) == 0;
    return 0;
}

VIRTUAL_TEST(sharing_recipes, a_limited_group_meets_a_rate_limit) {
    limiter = weft_limiter_new(1, WEFT_MS(20), 4);
    char *urls[20] = {0};
    CHECK_OK(fetch_all(urls, 20, count_if_admitted));
    /* The burst, two within the first 50 ms, and none of the rest, whose time is up at once. */
    CHECK_EQ(requests, 4 + 2);
    weft_limiter_free(limiter);
}
