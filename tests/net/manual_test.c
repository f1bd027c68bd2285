/* The manual's recipes, from its own text. */
#include <signal.h>

#include "net/serving.h"
#include "support/rng.h"

#include "manual/deployment/serve_and_restart.h"
#include "manual/networking/ask.h"
#include "manual/networking/ask_through.h"
#include "manual/networking/chat.h"
#include "manual/networking/serve_until_sigterm.h"

static void stop_by_signal_or_cancel(weft_task *server, bool by_signal) {
    if (by_signal)
        CHECK_OK(raise(SIGTERM));
    else
        weft_cancel(server);
}

TASK_TEST(manual, the_drain_answers_all_who_have_connected) {
    for (int by_signal = 0; by_signal < 2; by_signal++) {
        weft_listener *listener = listen_on_loopback();
        weft_task *server = weft_spawn(serve_until_sigterm, listener);
        char address[WEFT_ADDRESS_SIZE];
        char reply[16];
        CHECK_GE(weft_listener_address(listener, address, sizeof address), 1);
        CHECK_EQ(ask(address, reply, sizeof reply), strlen("ok\n"));
        weft_stream *clients[20];
        for (int i = 0; i < 20; i++) clients[i] = connect_to(listener);
        stop_by_signal_or_cancel(server, by_signal);
        for (int i = 0; i < 20; i++) {
            do {
                say(clients[i], "hello\n");
                CHECK_GE(weft_read_line(clients[i], reply, sizeof reply), 1);
            } while (strcmp(reply, "ok\n") == 0);
            CHECK_STR(reply, "ok, bye\n");
            hear_end(clients[i]);
            weft_close(clients[i]);
        }
        CHECK_OK(weft_join(server));
        CHECK_EQ(ask(address, reply, sizeof reply), -ECONNREFUSED);
        weft_listener_close(listener);
    }
}

struct chat_server {
    weft_listener *listener;
    int64_t grace;
    struct room room;
};

static int serve_chat(void *arg) {
    struct chat_server *server = arg;
    return weft_serve(server->listener, chat, &server->room, server->grace);
}

VIRTUAL_TEST(manual, the_chat_room_passes_words_on_and_says_goodbye) {
    struct chat_server server = {listen_locally(0), WEFT_SECONDS(5)};
    weft_task *task = weft_spawn(serve_chat, &server);
    weft_stream *members[3];
    for (int i = 0; i < 3; i++) {
        members[i] = connect_to(server.listener);
        hear(members[i], "welcome\n");
    }
    say(members[1], "hello\n");
    for (int i = 0; i < 3; i++) hear(members[i], "hello\n");
    CHECK_OK(weft_listener_close(server.listener));
    for (int i = 0; i < 3; i++) {
        hear(members[i], "goodbye\n");
        hear_end(members[i]);
        weft_close(members[i]);
    }
    CHECK_EQ(weft_join(task), -EBADF);
    CHECK(!server.room.first);
}

/* Comes back whenever it is thrown out. */
static int chatter(void *address) {
    while (weft_check() == 0) {
        weft_stream *stream;
        if (weft_connect(&stream, address) < 0) continue;
        char heard[4096];
        while (weft_read(stream, heard, sizeof heard) > 0 && weft_write(stream, "x", 1) == 1)
            continue;
        weft_close(stream);
    }
    return 0;
}

TASK_TEST(manual, the_chat_room_is_cancelled_and_served_again_while_its_members_talk) {
    struct chat_server server = {listen_locally(0)};
    char address[WEFT_ADDRESS_SIZE];
    CHECK_GE(weft_listener_address(server.listener, address, sizeof address), 1);
    struct rng rng = {1};
    {
        WEFT_GROUP(members, 0);
        for (int i = 0; i < 8; i++) CHECK_OK(weft_group_spawn(&members, chatter, address));
        for (int round = 0; round < 10; round++) {
            weft_task *task = weft_spawn(serve_chat, &server);
            weft_stream *witness = connect_to(server.listener);
            hear(witness, "welcome\n");
            CHECK_OK(weft_sleep(WEFT_US((int64_t)rng_below(&rng, 500))));
            weft_cancel(task);
            CHECK_OK(weft_join(task));
            CHECK(!server.room.first);
            weft_close(witness);
        }
    }
    weft_listener_close(server.listener);
}

/* Sends each line back after as many milliseconds as it says. */
static int repeat_slowly(weft_stream *client, void *arg) {
    struct service *service = arg;
    service->began++;
    char line[16];
    int error = 0;
    while (!error && weft_wait_request(client) == 0 &&
           weft_read_line(client, line, sizeof line) > 0) {
        error = weft_sleep(WEFT_MS(strtol(line, NULL, 10)));
        if (!error) error = weft_write(client, line, strlen(line)) < 0;
    }
    return 0;
}

struct question {
    weft_pool *pool;
    int milliseconds;
};

static int put_question(void *arg) {
    const struct question *question = arg;
    char line[16];
    char answer[16];
    snprintf(line, sizeof line, "%d\n", question->milliseconds);
    ssize_t size = ask_through(question->pool, line, answer, sizeof answer);
    if (size < 0) return (int)size;
    CHECK_STR(answer, line);
    return 0;
}

static void check_pool_is_whole(weft_pool *pool) {
    int64_t began = weft_now();
    WEFT_GROUP(group, 0);
    struct question question = {pool, 100};
    for (int i = 0; i < 8; i++) CHECK_OK(weft_group_spawn(&group, put_question, &question));
    CHECK_OK(weft_group_join(&group));
    CHECK_EQ(weft_now() - began, WEFT_MS(200));
}

VIRTUAL_TEST(manual, the_pool_outlasts_timeouts_cancels_and_restarts_of_its_server) {
    struct service service = {listen_locally(0), repeat_slowly, WEFT_FOREVER};
    char address[WEFT_ADDRESS_SIZE];
    CHECK_GE(weft_listener_address(service.listener, address, sizeof address), 1);
    weft_pool *pool = connections_to(address);
    struct rng rng = {1};
    for (int round = 0; round < 5; round++) {
        weft_task *server = weft_spawn(serve, &service);
        check_pool_is_whole(pool);
        struct question questions[20];
        weft_task *tasks[20];
        for (int i = 0; i < 20; i++) {
            questions[i] = (struct question){pool, (int)rng_below(&rng, 6000)};
            tasks[i] = weft_spawn(put_question, &questions[i]);
        }
        for (int i = 0; i < 10; i++) {
            CHECK_OK(weft_sleep(WEFT_MS(300)));
            weft_cancel(tasks[rng_below(&rng, 20)]);
        }
        for (int i = 0; i < 20; i++) {
            int result = weft_join(tasks[i]);
            CHECK(result == 0 || result == -ETIMEDOUT || result == -ECANCELED);
        }
        check_pool_is_whole(pool);
        weft_cancel(server);
        CHECK_OK(weft_join(server));
    }
    weft_pool_free(pool);
    weft_listener_close(service.listener);
}

static int restart(void *arg) {
    return serve_and_restart(arg, answer_lines);
}

/* The successor is a shell. The socket on which it says that it is ready follows the listener. */
TASK_TEST(manual, a_restart_drains_once_the_successor_is_ready) {
    CHECK_OK(unsetenv("NOTIFY_SOCKET"));
    struct restarter service = {(const char *[]){"sh", "-c", "echo >&4", NULL},
                                listen_on_loopback()};
    CHECK_OK(weft_signals_open(&service.signals, (int[]){SIGTERM, SIGUSR2}, 2));
    weft_task *server = weft_spawn(restart, &service);
    weft_stream *client = connect_to(service.listener);
    say(client, "hello\n");
    hear(client, "ok\n");
    weft_op draining = weft_op_draining(service.listener);
    CHECK_OK(raise(SIGUSR2));
    CHECK_OK(weft_select(&draining, 1));
    weft_close(client);
    CHECK_OK(weft_join(server));
    weft_signals_close(service.signals);
    weft_listener_close(service.listener);
}
