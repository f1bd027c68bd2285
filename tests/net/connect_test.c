#include <fcntl.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#include "net/resolver.h"
#include "support/census.h"
#include "support/logs.h"
#include "support/rng.h"
#include "support/run.h"

/* On one port: 127.0.0.1 answers, 127.0.0.2 is silent, and the rest of loopback refuses. */
struct hosts {
    weft_listener *live;
    int silent, filler;
    char name[32], silent_address[32], live_address[32];
};

/* A full backlog makes the kernel drop each SYN. */
static int listen_and_fill(const char *text, int *filler) {
    weft_address address;
    CHECK_EQ(weft_resolve(text, &address, 1), 1);
    int fd = socket(address.any.sa_family, SOCK_STREAM, 0);
    *filler = socket(address.any.sa_family, SOCK_STREAM, 0);
    CHECK_OK(bind(fd, &address.any, address.size));
    CHECK_OK(listen(fd, 0));
    CHECK_OK(connect(*filler, &address.any, address.size));
    CHECK_EQ(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1), 1);
    return fd;
}

static struct hosts open_hosts(void) {
    struct hosts hosts;
    CHECK_OK(weft_listen(&hosts.live, "127.0.0.1:0"));
    int port = weft_listener_port(hosts.live);
    snprintf(hosts.name, sizeof hosts.name, "mock.test:%d", port);
    snprintf(hosts.live_address, sizeof hosts.live_address, "127.0.0.1:%d", port);
    snprintf(hosts.silent_address, sizeof hosts.silent_address, "127.0.0.2:%d", port);
    hosts.silent = listen_and_fill(hosts.silent_address, &hosts.filler);
    return hosts;
}

static void close_hosts(const struct hosts *hosts) {
    weft_listener_close(hosts->live);
    close(hosts->filler);
    close(hosts->silent);
}

/* Also checks that exactly one socket is left of the race. */
static void check_reaches_live(const struct hosts *hosts, const char *address) {
    int before = count_sockets();
    weft_stream *stream;
    char peer[WEFT_ADDRESS_SIZE];
    CHECK_OK(weft_connect(&stream, address));
    CHECK_EQ(count_sockets(), before + 1);
    CHECK_GE(weft_stream_peer_address(stream, peer, sizeof peer), 1);
    CHECK_STR(peer, hosts->live_address);
    int no_delay;
    CHECK_OK(weft_stream_get_option(stream, IPPROTO_TCP, TCP_NODELAY, &no_delay));
    CHECK(no_delay && (fcntl(weft_stream_fd(stream), F_GETFD) & FD_CLOEXEC));
    weft_close(stream);
}

TASK_TEST(connect, refusals_pass_to_the_next_address) {
    struct hosts hosts = open_hosts();
    check_reaches_live(&hosts, hosts.live_address);
    resolver_answer("127.0.0.3 127.0.0.4 127.0.0.1");
    check_reaches_live(&hosts, hosts.name);

    weft_stream *stream;
    resolver_answer("127.0.0.3 127.0.0.4");
    CHECK_EQ(weft_connect(&stream, hosts.name), -ECONNREFUSED);
    resolver_answer("127.0.0.3");
    CHECK_EQ(weft_connect(&stream, hosts.name), -ECONNREFUSED);
    CHECK_EQ(weft_connect(&stream, "unknown.test:1"), -ENXIO);
    CHECK_EQ(weft_connect(&stream, "127.1:1"), -EINVAL);
    CHECK(!stream);
    close_hosts(&hosts);
}

static int pass_a_silent_address(void *unused) {
    (void)unused;
    struct hosts hosts = open_hosts();
    resolver_answer("127.0.0.2 127.0.0.3 127.0.0.1");
    int64_t start = weft_now();
    check_reaches_live(&hosts, hosts.name);
    CHECK_GE(weft_now() - start, WEFT_MS(250));
    close_hosts(&hosts);
    return 0;
}

Test(connect, a_silent_address_is_overtaken_after_the_stagger) {
    run_on(2, pass_a_silent_address, NULL);
}

TASK_TEST(connect, the_first_of_two_live_addresses_is_taken) {
    struct hosts hosts = open_hosts();
    CHECK_OK(listen(hosts.silent, 8));
    resolver_answer("127.0.0.1 127.0.0.2");
    check_reaches_live(&hosts, hosts.name);
    close_hosts(&hosts);
}

static int connect_under_timeouts(void *unused) {
    (void)unused;
    struct hosts hosts = open_hosts();
    resolver_answer("127.0.0.3 127.0.0.2");
    const char *addresses[] = {hosts.live_address, hosts.silent_address, hosts.name};
    struct rng rng = {1};
    int before = count_sockets();
    for (int round = 0; round < 5000; round++) {
        WEFT_TIMEOUT(WEFT_US((int64_t)rng_below(&rng, 60)));
        weft_stream *stream;
        uint64_t which = round % 10 < 8 ? 0 : 1 + rng_below(&rng, 2);
        int result = weft_connect(&stream, addresses[which]);
        CHECK_THAT(result == -ETIMEDOUT || (which == 0 && result == 0), "it gave %d", result);
        if (stream) weft_abort(stream); /* leaves no port in TIME_WAIT */
        weft_close(stream);
        int accepted = accept(weft_listener_fd(hosts.live), NULL, NULL);
        if (accepted >= 0) close(accepted);
    }
    CHECK_EQ(count_sockets(), before);
    close_hosts(&hosts);
    return 0;
}

Test(connect, timeouts_leak_no_descriptor) {
    run_on(2, connect_under_timeouts, NULL);
}

static int connect_and_close(void *address) {
    weft_stream *stream;
    int result = weft_connect(&stream, address);
    weft_close(stream);
    return result;
}

VIRTUAL_TEST(connect, a_cancel_closes_every_attempt) {
    struct hosts hosts = open_hosts();
    int before = count_sockets();
    weft_task *task = weft_spawn(connect_and_close, hosts.silent_address);
    settle();
    CHECK_EQ(count_sockets(), before + 1);
    weft_cancel(task);
    CHECK_EQ(weft_join(task), -ECANCELED);
    CHECK_EQ(count_sockets(), before);
    close_hosts(&hosts);
}

static int connect_and_say_hello(void *address) {
    weft_stream *stream;
    int before = count_sockets();
    CHECK_OK(weft_connect(&stream, address));
    CHECK_EQ(count_sockets(), before + 1 + 2); /* the test has accepted both attempts */
    CHECK_EQ(weft_write(stream, "hello", 5), 5);
    return weft_close(stream);
}

/* Both attempts meet a full backlog, and get in when the kernel repeats them a second later. The
 * only worker is blocked until then, so the race finds two winners at once. */
VIRTUAL_TEST(connect, of_two_attempts_that_succeed_one_survives) {
    logs_capture(); /* the stall is reported */
    struct hosts hosts = open_hosts();
    char address[32];
    snprintf(address, sizeof address, "127.0.0.3:%d", weft_listener_port(hosts.live));
    int filler;
    int listeners[2] = {hosts.silent, listen_and_fill(address, &filler)};
    resolver_answer("127.0.0.2 127.0.0.3");
    weft_task *task = weft_spawn(connect_and_say_hello, hosts.name);
    CHECK_OK(weft_sleep(WEFT_MS(300)));

    int peers[2];
    for (int i = 0; i < 2; i++) CHECK_OK(close(accept(listeners[i], NULL, NULL)));
    for (int i = 0; i < 2; i++) CHECK_GE(peers[i] = accept(listeners[i], NULL, NULL), 0);
    CHECK_OK(weft_join(task));
    char text[8];
    ssize_t first = recv(peers[0], text, sizeof text, MSG_WAITALL);
    ssize_t second = recv(peers[1], text, sizeof text, MSG_WAITALL);
    CHECK((first == 5 && second == 0) || (first == 0 && second == 5));

    for (int i = 0; i < 2; i++) close(peers[i]);
    close(listeners[1]);
    close(filler);
    close_hosts(&hosts);
}

VIRTUAL_TEST(connect, a_full_unix_backlog_is_waited_out) {
    char address[64];
    snprintf(address, sizeof address, "unix:@weft-connect-%d", getpid());
    CHECK_EQ(connect_and_close(address), -ECONNREFUSED);
    int filler;
    int listener = listen_and_fill(address, &filler);
    {
        WEFT_TIMEOUT(WEFT_SECONDS(1));
        CHECK_EQ(connect_and_close(address), -ETIMEDOUT);
    }
    weft_task *task = weft_spawn(connect_and_close, address);
    CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    CHECK(!weft_task_done(task));
    close(accept(listener, NULL, NULL));
    CHECK_OK(weft_join(task));
    close(filler);
    close(listener);
}

static int free_port(void) {
    weft_listener *listener;
    CHECK_OK(weft_listen(&listener, ":0"));
    int port = weft_listener_port(listener);
    CHECK_OK(weft_listener_close(listener));
    return port;
}

/* The source stands in for the kernel's unlucky choice of a port. */
TASK_TEST(connect, a_socket_that_reaches_itself_is_refused_and_leaves_the_port_free) {
    for (const char **host = (const char *[]){"0.0.0.0", "127.0.0.1", NULL}; *host; host++) {
        char text[32];
        snprintf(text, sizeof text, "%s:%d", *host, free_port());
        weft_stream *stream;
        CHECK_EQ(weft_connect_with(&stream, text, &(weft_connect_options){.source = text}),
                 -ECONNREFUSED);
        weft_address address;
        CHECK_EQ(weft_resolve(text, &address, 1), 1);
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        CHECK_OK(bind(fd, &address.any, address.size));
        close(fd);
    }
}

static int set_hops(int fd, void *hops) {
    return setsockopt(fd, IPPROTO_IP, IP_TTL, hops, sizeof(int)) ? -errno : 0;
}

static void check_option(const weft_stream *stream, int level, int name, int expected) {
    int value;
    CHECK_OK(weft_stream_get_option(stream, level, name, &value));
    CHECK_EQ(value, expected);
}

TASK_TEST(connect, options_hold_for_every_attempt) {
    struct hosts hosts = open_hosts();
    resolver_answer("::1 127.0.0.3 127.0.0.1");
    for (const char **source = (const char *[]){"127.0.0.9", " 127.0.0.9:0\r\n", NULL}; *source;
         source++) {
        weft_connect_options options = {*source, "lo", 20000, 30000, set_hops, &(int){7}};
        weft_stream *stream;
        char own[WEFT_ADDRESS_SIZE];
        CHECK_OK(weft_connect_with(&stream, hosts.name, &options));
        CHECK_GE(weft_stream_local_address(stream, own, sizeof own), 1);
        CHECK_CONTAINS(own, "127.0.0.9:");
        check_option(stream, SOL_SOCKET, SO_BINDTOIFINDEX, (int)if_nametoindex("lo"));
        /* The kernel doubles them, to allow for its own records. */
        check_option(stream, SOL_SOCKET, SO_SNDBUF, 40000);
        check_option(stream, SOL_SOCKET, SO_RCVBUF, 60000);
        check_option(stream, IPPROTO_IP, IP_TTL, 7);
        weft_close(stream);
    }
    close_hosts(&hosts);
}

TASK_TEST(connect, bad_options_get_an_error_and_leak_nothing) {
    struct hosts hosts = open_hosts();
    const struct {
        weft_connect_options options;
        int error;
    } cases[] = {
        {{.source = ""}, -EINVAL},
        {{.source = "127.1"}, -EINVAL},
        {{.source = "::1"}, -EAFNOSUPPORT},
        {{.source = "[::1]"}, -EAFNOSUPPORT},
        {{.source = hosts.live_address}, -EADDRINUSE},
        {{.device = ""}, -ENODEV},
        {{.device = "weft-none"}, -ENODEV},
        {{.prepare = set_hops, .arg = &(int){1000}}, -EINVAL},
        {{.reserved_ = {1}}, -EINVAL},
    };
    int before = count_sockets();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        check_context("case %zu", i);
        weft_stream *stream;
        CHECK_EQ(weft_connect_with(&stream, hosts.live_address, &cases[i].options), cases[i].error);
    }
    CHECK_EQ(count_sockets(), before);
    close_hosts(&hosts);
}
