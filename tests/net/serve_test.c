#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "net/serving.h"
#include "sched/worker.h"
#include "support/child.h"
#include "support/logs.h"

static int finish_later(void *stream, int error) {
    CHECK_OK(error);
    CHECK_EQ(weft_write_buffered(stream, "later", 5), 5);
    return 0;
}

static weft_semaphore wrote_after_close;

static int obey(weft_stream *stream, void *unused) {
    (void)unused;
    char order;
    CHECK_EQ(weft_read(stream, &order, 1), 1);
    switch (order) {
    case 'f':
        return -EDOM;
    case 'r':
        return -ECONNRESET;
    case 'c':
        CHECK_OK(weft_close(stream));
        CHECK_EQ(weft_write(stream, "x", 1), -EBADF);
        return weft_semaphore_release(&wrote_after_close);
    default:
        return weft_then(weft_op_sleep(WEFT_US(10)), finish_later, stream);
    }
}

TASK_TEST(serve, closes_each_stream_however_its_handler_ends) {
    struct service service = {listen_on_loopback(), obey};
    weft_task *server = weft_spawn(serve, &service);
    logs_capture();
    for (const char *order = "frct"; *order; order++) {
        weft_stream *client = connect_to(service.listener);
        CHECK_EQ(weft_write(client, order, 1), 1);
        if (*order == 't') hear(client, "later");
        hear_end(client);
        weft_close(client);
    }
    CHECK_OK(
        weft_semaphore_acquire(&wrote_after_close)); /* else the stop could cancel that write */
    stop(server, &service);
    CHECK_LOGGED("handler failed", strerror(EDOM));
    CHECK_EQ(logs_errors(), 1);
}

static int be_stubborn(weft_stream *stream, void *arg) {
    static const char plenty[1 << 20];
    struct service *service = arg;
    ssize_t result;
    switch (service->began++) {
    case 0:
        result = weft_read(stream, (char[1]){0}, 1);
        break;
    case 1:
        result = weft_write(stream, plenty, sizeof plenty);
        break;
    case 2:
        result = push_framer(stream);
        break;
    default: /* its close is what waits */
        fill_up(stream);
        CHECK_EQ(weft_write_buffered(stream, "x", 1), 1);
        result = -ECANCELED;
    }
    CHECK_EQ(result, -ECANCELED);
    service->ended++;
    return (int)result;
}

VIRTUAL_TEST(serve, stops_accepting_at_once_and_cancels_after_the_grace) {
    struct service service = {listen_locally(0), be_stubborn, WEFT_SECONDS(5)};
    weft_task *server = weft_spawn(serve, &service);
    weft_stream *clients[5];
    for (int i = 0; i < 4; i++) clients[i] = connect_to(service.listener);
    settle();
    int64_t began = weft_now();
    weft_cancel(server);
    settle();
    clients[4] = connect_to(service.listener);
    CHECK_OK(weft_sleep(WEFT_SECONDS(4)));
    CHECK_EQ(service.ended, 1);
    stop(server, &service);
    CHECK_EQ(weft_now() - began, WEFT_SECONDS(5));
    CHECK_EQ(service.began, 4);
    CHECK_EQ(service.ended, 4);
    for (int i = 0; i < 5; i++) weft_close(clients[i]);
}

static int leave_when_draining(weft_stream *stream, void *arg) {
    struct service *service = arg;
    say(stream, "hi");
    weft_op ops[] = {weft_op_readable(stream), weft_op_draining(service->listener)};
    CHECK_EQ(weft_select(ops, 2), 1);
    CHECK_OK(weft_select(&ops[1], 1));
    say(stream, "bye");
    return 0;
}

static int serve_for_a_second(void *service) {
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    return serve(service);
}

VIRTUAL_TEST(serve, a_cancel_a_deadline_and_a_close_each_drain_it) {
    static const int results[] = {0, -ETIMEDOUT, -EBADF};
    struct service service = {listen_locally(0), leave_when_draining, WEFT_FOREVER};
    for (int i = 0; i < 3; i++) {
        weft_task *server = weft_spawn(i == 1 ? serve_for_a_second : serve, &service);
        weft_stream *client = connect_to(service.listener);
        hear(client, "hi");
        hear_nothing(client);
        if (i == 0) weft_cancel(server);
        if (i == 2) CHECK_OK(weft_listener_close(service.listener));
        hear(client, "bye");
        CHECK_EQ(weft_join(server), results[i]);
        weft_close(client);
    }
}

static int visit(void *arg) {
    struct service *service = arg;
    weft_stream *client = connect_to(service->listener);
    hear(client, "hi");
    service->began++;
    hear(client, "bye");
    return weft_close(client);
}

Test(serve, drains_when_the_runtime_stops) {
    weft_runtime *runtime;
    struct service service = {listen_on_loopback(), leave_when_draining, WEFT_FOREVER};
    CHECK_OK(weft_runtime_start(&runtime, NULL));
    weft_task *tasks[] = {weft_runtime_spawn(runtime, serve, &service),
                          weft_runtime_spawn(runtime, visit, &service)};
    while (!service.began) sched_yield();
    CHECK_OK(weft_runtime_stop(runtime, WEFT_FOREVER));
    CHECK_OK(weft_gather(tasks, 2, NULL, 0));
    weft_runtime_free(runtime);
    weft_listener_close(service.listener);
}

static int report_result(void *unused, int result) {
    (void)unused;
    return result;
}

static int await_drain(void *listener) {
    weft_op op = weft_op_draining(listener);
    for (int i = 0; i < 20; i++) {
        WEFT_TIMEOUT(WEFT_US(20));
        CHECK_EQ(weft_select(&op, 1), -ETIMEDOUT);
    }
    return weft_then(op, report_result, NULL);
}

TASK_TEST(serve, a_close_ends_the_waits_for_a_drain_on_every_worker) {
    enum { WAITERS = 200 };
    weft_listener *listener = listen_on_loopback();
    weft_task *waiters[WAITERS];
    for (int i = 0; i < WAITERS; i++) waiters[i] = weft_spawn(await_drain, listener);
    for (int i = 0; i < WAITERS; i++)
        while (waiters[i]->place != WEFT__STACKLESS) CHECK_OK(weft_yield());
    CHECK_OK(weft_listener_close(listener));
    CHECK_OK(weft_gather(waiters, WAITERS, NULL, 0));
}

static int await_drain_outside(void *unused) {
    return weft_then(weft_op_draining(listen_on_loopback()), report_result, unused);
}

Test(serve, a_wait_for_a_drain_outside_a_task_is_misuse) {
    CHECK_ABORTS(await_drain_outside, NULL, "weft_then", "outside a task");
}

static int count_and_echo(weft_stream *stream, void *arg) {
    struct service *service = arg;
    int ended = service->ended;
    int running = ++service->began - ended;
    if (running > service->most) service->most = running;
    int result = echo_task(stream);
    service->ended++;
    return result;
}

VIRTUAL_TEST(serve, leaves_clients_over_the_cap_in_the_backlog) {
    struct service service = {listen_locally(3), count_and_echo};
    weft_task *server = weft_spawn(serve, &service);
    weft_stream *clients[8];
    for (int i = 0; i < 8; i++) clients[i] = connect_to(service.listener);
    for (int i = 0; i < 8; i++) {
        settle();
        CHECK_EQ(service.began, i + 3 < 8 ? i + 3 : 8);
        say(clients[i], "turn");
        hear(clients[i], "turn");
        weft_close(clients[i]);
    }
    stop(server, &service);
    CHECK_EQ(service.most, 3);
}

static int say_hello(void *listener) {
    weft_stream *client = connect_to(listener);
    say(client, "hello");
    hear(client, "hello");
    return weft_close(client);
}

TASK_TEST(serve, two_servers_share_a_listener_and_its_cap) {
    struct service service = {listen_locally(1), count_and_echo, WEFT_FOREVER};
    weft_task *servers[] = {weft_spawn(serve, &service), weft_spawn(serve, &service)};
    WEFT_GROUP(clients, 0);
    for (int i = 0; i < 50; i++) CHECK_OK(weft_group_spawn(&clients, say_hello, service.listener));
    CHECK_OK(weft_group_join(&clients));
    weft_cancel(servers[0]);
    CHECK_OK(weft_join(servers[0]));
    stop(servers[1], &service);
    CHECK_EQ(service.most, 1);
}

enum { CROWD = 200 };

/* The clients are connected before the limit falls, and sit above it. */
static int outlast_a_shortage(void *duration) {
    struct service service = {listen_locally(0), count_and_echo};
    weft_stream *clients[CROWD];
    for (int i = 0; i < CROWD; i++) {
        weft_stream *low = connect_to(service.listener);
        clients[i] = stream_of(fcntl(weft_stream_fd(low), F_DUPFD, 64));
        weft_close(low);
    }
    struct rlimit usual;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &usual));
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, usual.rlim_max}));
    logs_capture();
    weft_task *server = weft_spawn(serve, &service);
    /* A spin would keep the virtual clock from ever moving. */
    while (!LOGS_COUNT("weft_serve")) CHECK_OK(weft_sleep(WEFT_MS(1)));
    CHECK_OK(weft_sleep(*(int64_t *)duration));
    CHECK_LE(service.began, 64);
    for (int i = 0; i < CROWD; i++) {
        say(clients[i], "at last");
        hear(clients[i], "at last");
        weft_close(clients[i]);
    }
    stop(server, &service);
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &usual));
    CHECK_LOGGED("weft_serve", "RLIMIT_NOFILE");
    return 0;
}

Test(serve, outlasts_a_shortage_of_descriptors_with_one_line_and_no_spin) {
    run_virtual(outlast_a_shortage, &(int64_t){WEFT_SECONDS(100)});
    run_on(4, outlast_a_shortage, &(int64_t){0});
}

enum { HOGS = 200, HOG_SIZE = 1 << 20 };

struct hogs {
    struct service service;
    weft_event may_read;
};

static int read_later(weft_stream *stream, void *arg) {
    struct hogs *hogs = arg;
    char kind;
    CHECK_EQ(weft_read(stream, &kind, 1), 1);
    if (kind) return echo_task(stream);
    hogs->service.began++;
    CHECK_OK(weft_event_wait(&hogs->may_read));
    int waiting;
    CHECK_OK(ioctl(weft_stream_fd(stream), FIONREAD, &waiting));
    CHECK_GE(waiting, 1);
    char buffer[65536];
    size_t total = 1;
    for (ssize_t count; (count = weft_read(stream, buffer, sizeof buffer)); total += (size_t)count)
        CHECK_GE(count, 1);
    CHECK_EQ(total, HOG_SIZE);
    hogs->service.ended++;
    return 0;
}

static int pour(void *listener) {
    static const char zeros[HOG_SIZE];
    weft_stream *client = connect_to(listener);
    CHECK_EQ(weft_write(client, zeros, sizeof zeros), sizeof zeros);
    return weft_close(client);
}

static int ping_beside_hogs(void *unused) {
    (void)unused;
    struct hogs hogs = {{listen_locally(0), read_later, WEFT_FOREVER}};
    weft_task *server = weft_spawn(serve, &hogs);
    WEFT_GROUP(clients, 0);
    for (int i = 0; i < HOGS; i++)
        CHECK_OK(weft_group_spawn(&clients, pour, hogs.service.listener));
    weft_stream *pinger = connect_to(hogs.service.listener);
    say(pinger, "p");
    for (int rounds = 0; rounds < 100; rounds += hogs.service.began == HOGS) {
        say(pinger, "ping");
        hear(pinger, "ping");
    }
    weft_close(pinger);
    weft_event_set(&hogs.may_read);
    CHECK_OK(weft_group_join(&clients));
    stop(server, &hogs.service);
    CHECK_EQ(hogs.service.ended, HOGS);
    return 0;
}

Test(serve, bytes_that_nobody_reads_stay_in_the_kernel_and_hold_up_nobody) {
    run_on(2, ping_beside_hogs, NULL);
}

enum { WORKERS = 8 };

static int name_worker(weft_stream *stream, void *unused) {
    (void)unused;
    unsigned index = weft__worker_index(weft__this_worker());
    return (int)weft_write(stream, &index, sizeof index);
}

/* One client at a time leaves no backlog, so nothing but the server moves a handler. A worker that
 * the host keeps waiting is passed over meanwhile, so this goes on until each has had one. */
static int meet_every_worker(void *unused) {
    (void)unused;
    struct service service = {listen_locally(0), name_worker, WEFT_FOREVER};
    weft_task *server = weft_spawn(serve, &service);
    unsigned served[WORKERS] = {0};
    for (unsigned met = 0; met < WORKERS;) {
        weft_stream *client = connect_to(service.listener);
        unsigned index;
        CHECK_EQ(weft_read_exact(client, &index, sizeof index), sizeof index);
        if (index < WORKERS) met += served[index]++ == 0;
        weft_close(client);
    }
    stop(server, &service);
    return 0;
}

Test(serve, spreads_clients_over_the_workers) {
    run_on(WORKERS, meet_every_worker, NULL);
}

static int count_client(weft_stream *stream, void *arg) {
    (void)stream;
    ((struct service *)arg)->began++;
    return 0;
}

static uint64_t tasks_spawned(void) {
    weft_metrics metrics;
    weft_metrics_get(weft_runtime_current(), &metrics);
    return metrics.tasks_spawned;
}

/* Gives how many tasks the server started that were no handlers. */
static uint64_t helpers_for(int clients) {
    struct service service = {listen_locally(0), count_client, WEFT_FOREVER};
    for (int i = 0; i < clients; i++) weft_close(connect_to(service.listener));
    uint64_t before = tasks_spawned();
    weft_task *server = weft_spawn(serve, &service);
    while (service.began < clients) CHECK_OK(weft_yield());
    stop(server, &service);
    CHECK_EQ(service.began, clients);
    return tasks_spawned() - before - 1 - (uint64_t)clients;
}

static int accept_a_flood(void *unused) {
    (void)unused;
    CHECK_EQ(helpers_for(5), 0);
    CHECK_GE(helpers_for(120), 1);
    return 0;
}

Test(serve, accepts_on_several_workers_only_under_a_flood) {
    run_on(4, accept_a_flood, NULL);
}

enum { REPLY_SIZE = 512 * 1024 };

static int reply_on_data(weft_transport *transport, const void *bytes, size_t size, void *reply) {
    (void)bytes, (void)size;
    CHECK_OK(weft_transport_write(transport, reply, REPLY_SIZE));
    weft_transport_close(transport);
    return 0;
}

static void expect_clean_end(weft_transport *transport, int error, void *reply) {
    (void)transport;
    CHECK_OK(error);
    free(reply);
}

static int reply_and_leave(weft_stream *stream, void *unused) {
    static const weft_protocol protocol = {.data = reply_on_data, .lost = expect_clean_end};
    (void)unused;
    char way;
    CHECK_EQ(weft_read(stream, &way, 1), 1);
    if (way == 'L' || way == 'P') CHECK_OK(push_framer(stream));
    char *reply = pattern(REPLY_SIZE);
    if (way == 'p' || way == 'P') return weft_protocol_run(stream, &protocol, reply);
    hear(stream, "?");
    CHECK_EQ(weft_write(stream, reply, REPLY_SIZE), REPLY_SIZE);
    free(reply);
    return 0;
}

TASK_TEST(serve, a_reply_arrives_whole_though_the_client_talks_on) {
    struct service service = {listen_on_loopback(), reply_and_leave, WEFT_FOREVER};
    weft_task *server = weft_spawn(serve, &service);
    char *reply = pattern(REPLY_SIZE);
    /* A plain handler and a protocol; in capitals, through a layer. */
    for (const char *way = "lpLP"; *way; way++) {
        check_context("way %c", *way);
        weft_stream *client = connect_to(service.listener);
        /* The client must talk while the reply is on its way. A ring of Linux 6.1 would take all of
         * it at once, and gets no descriptor that was given out. */
        int fd = weft_stream_fd(client);
        CHECK_OK(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){64 * 1024}, sizeof(int)));
        CHECK_EQ(weft_write(client, way, 1), 1);
        if (*way == 'L' || *way == 'P') CHECK_OK(push_framer(client));
        say(client, "?");
        for (size_t at = 0; at < REPLY_SIZE; at += REPLY_SIZE / 16) {
            hear_bytes(client, reply + at, REPLY_SIZE / 16);
            if (at < REPLY_SIZE / 4) say(client, "x");
            CHECK_OK(weft_yield());
        }
        hear_end(client);
        weft_close(client);
    }
    free(reply);
    stop(server, &service);
}

enum { BUSY = 1000, NEWCOMERS = 120 };

struct crowd {
    struct service service;
    weft_semaphore turns[BUSY];
    size_t joined, taken, taken_at_last_client;
};

/* Each wakes another and waits, as the handlers of a saturated server keep the queue full. */
static int keep_busy(void *arg) {
    struct crowd *crowd = arg;
    size_t index = crowd->joined++;
    if (index % 2) weft_semaphore_release(&crowd->turns[index]);
    while (weft_semaphore_acquire(&crowd->turns[index]) == 0) {
        crowd->taken++;
        weft_semaphore_release(&crowd->turns[index ^ 1]);
    }
    return 0;
}

static int note_time(weft_stream *stream, void *arg) {
    (void)stream;
    struct crowd *crowd = arg;
    crowd->service.began++;
    crowd->taken_at_last_client = crowd->taken;
    return 0;
}

VIRTUAL_TEST(serve, a_saturated_server_empties_its_backlog_within_two_passes) {
    struct crowd *crowd = calloc(1, sizeof *crowd);
    struct service *service = &crowd->service;
    *service = (struct service){listen_locally(0), note_time, WEFT_FOREVER};
    for (int i = 0; i < NEWCOMERS; i++) weft_close(connect_to(service->listener));
    {
        WEFT_GROUP(group, 0);
        for (int i = 0; i < BUSY; i++) CHECK_OK(weft_group_spawn(&group, keep_busy, crowd));
        CHECK_OK(weft_yield());
        size_t before = crowd->taken;
        weft_task *server = weft_spawn(serve, service);
        while (service->began < NEWCOMERS) CHECK_OK(weft_yield());
        CHECK_LE(crowd->taken_at_last_client - before, BUSY); /* half of them are ready at a time */
        stop(server, service);
    }
    free(crowd);
}
