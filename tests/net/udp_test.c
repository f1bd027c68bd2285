#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support/census.h"
#include "support/rng.h"
#include "support/run.h"

struct pair {
    weft_udp *server, *client;
    char client_address[WEFT_ADDRESS_SIZE];
};

static int port_of(const weft_udp *udp) {
    char text[WEFT_ADDRESS_SIZE];
    CHECK_GE(weft_udp_address(udp, text, sizeof text), 1);
    return weft_address_split(text, (char[WEFT_HOST_SIZE]){0}, WEFT_HOST_SIZE);
}

static struct pair open_pair(const char *bound, const char *host) {
    struct pair pair;
    char address[WEFT_ADDRESS_SIZE];
    CHECK_OK(weft_udp_bind(&pair.server, bound));
    snprintf(address, sizeof address, "%s:%d", host, port_of(pair.server));
    CHECK_OK(weft_udp_connect(&pair.client, address));
    CHECK_GE(weft_udp_address(pair.client, pair.client_address, WEFT_ADDRESS_SIZE), 1);
    return pair;
}

static void close_pair(const struct pair *pair) {
    weft_udp_close(pair->server);
    weft_udp_close(pair->client);
}

static bool has_ipv6(void) {
    weft_udp *udp;
    int error = weft_udp_bind(&udp, "[::1]:0");
    weft_udp_close(udp);
    return !error;
}

static void check_echo(const char *bound, const char *host) {
    check_context("%s from %s", bound, host);
    struct pair pair = open_pair(bound, host);
    char bytes[8];
    char sender[WEFT_ADDRESS_SIZE];
    weft_datagram datagram = {.data = bytes, .capacity = sizeof bytes};
    static const size_t sizes[] = {0, 1, 8, 9, 60000};
    static const char message[60000] = "abcdefgh";
    for (size_t i = 0; i < 5; i++) {
        size_t kept = sizes[i] < 8 ? sizes[i] : 8;
        CHECK_EQ(weft_udp_send_to(pair.client, message, sizes[i], NULL), sizes[i]);
        CHECK_EQ(weft_udp_receive(pair.server, &datagram), kept);
        CHECK(datagram.size == kept && datagram.cut == sizes[i] - kept);
        CHECK_GE(weft_address_format(&datagram.peer, sender, sizeof sender), 1);
        CHECK_STR(sender, pair.client_address);
        CHECK_EQ(weft_udp_send(pair.server, &datagram), kept);
        memset(bytes, 0, sizeof bytes);
        CHECK_EQ(weft_udp_receive(pair.client, &datagram), kept);
        CHECK(datagram.cut == 0 && memcmp(bytes, message, kept) == 0);
    }
    close_pair(&pair);
}

TASK_TEST(udp, empty_and_cut_datagrams_come_with_their_sender) {
    check_echo("127.0.0.1:0", "127.0.0.1");
    check_echo("localhost:0", "localhost");
    if (has_ipv6()) check_echo("[::1]:0", "[::1]");
}

/* The client would drop a reply from 127.0.0.1, which the routes prefer. */
TASK_TEST(udp, a_wildcard_replies_from_the_address_that_was_asked) {
    check_echo("0.0.0.0:0", "127.0.0.2");
    check_echo(":0", "127.0.0.2");
    if (has_ipv6()) check_echo(":0", "[::1]");
}

TASK_TEST(udp, errors_are_reported) {
    struct pair pair = open_pair("127.0.0.1:0", "127.0.0.2");
    static const char huge[70000];
    CHECK_EQ(weft_udp_send_to(pair.client, huge, sizeof huge, NULL), -EMSGSIZE);
    CHECK_EQ(weft_udp_send_to(pair.server, "x", 1, NULL), -EDESTADDRREQ);
    CHECK_EQ(weft_udp_send_to(pair.client, "x", 1, NULL), 1);
    CHECK_EQ(weft_udp_receive(pair.client, &(weft_datagram){0}), -ECONNREFUSED);

    weft_udp *udp;
    CHECK_EQ(weft_udp_bind(&udp, pair.client_address), -EADDRINUSE);
    CHECK_EQ(weft_udp_bind(&udp, "unix:/a"), -EAFNOSUPPORT);
    CHECK_EQ(weft_udp_connect(&udp, "127.1:1"), -EINVAL);
    CHECK_EQ(weft_udp_bind_with(&udp, "127.0.0.1:0", &(weft_udp_options){.reserved_ = {1}}),
             -EINVAL);
    CHECK_EQ(weft_udp_from_fd(&udp, -1), -EBADF);
    CHECK_EQ(weft_udp_receive_many(pair.server, NULL, 0), -EINVAL);
    close_pair(&pair);
}

Test(udp, a_port_can_be_shared) {
    const weft_udp_options options = {.reuse_port = true};
    struct pair pair;
    char address[WEFT_ADDRESS_SIZE];
    CHECK_OK(weft_udp_bind_with(&pair.server, "127.0.0.1:0", &options));
    weft_udp_address(pair.server, address, sizeof address);
    CHECK_OK(weft_udp_bind_with(&pair.client, address, &options));
    close_pair(&pair);
}

TASK_TEST(udp, batches_keep_their_order) {
    enum { COUNT = 100 };
    struct pair pair = open_pair("127.0.0.1:0", "127.0.0.1");
    int numbers[COUNT];
    weft_datagram datagrams[COUNT];
    for (int i = 0; i < COUNT; i++) {
        numbers[i] = i;
        datagrams[i] = (weft_datagram){&numbers[i], sizeof(int), sizeof(int)};
    }
    CHECK_EQ(weft_udp_send_many(pair.client, datagrams, COUNT), 64);
    CHECK_EQ(weft_udp_send_many(pair.client, datagrams + 64, COUNT - 64), COUNT - 64);
    memset(numbers, -1, sizeof numbers);
    for (int got = 0, count; got < COUNT; got += count) {
        count = weft_udp_receive_many(pair.server, datagrams + got, (size_t)(COUNT - got));
        CHECK_GE(count, 1);
    }
    for (int i = 0; i < COUNT; i++) CHECK(numbers[i] == i && datagrams[i].peer.size);
    close_pair(&pair);
}

static int receive(void *udp) {
    return weft_udp_receive(udp, &(weft_datagram){0});
}

VIRTUAL_TEST(udp, waits_end_by_cancel_timeout_and_close) {
    int before = count_sockets();
    struct pair pair = open_pair("127.0.0.1:0", "127.0.0.1");
    weft_task *cancelled = weft_spawn(receive, pair.server);
    weft_task *closed = weft_spawn(receive, pair.server);
    {
        WEFT_TIMEOUT(WEFT_SECONDS(1));
        CHECK_EQ(receive(pair.server), -ETIMEDOUT);
        CHECK_EQ(weft_udp_send_to(pair.client, "x", 1, NULL), -ETIMEDOUT);
    }
    weft_cancel(cancelled);
    CHECK_EQ(weft_join(cancelled), -ECANCELED);
    close_pair(&pair);
    CHECK_EQ(weft_join(closed), -EBADF);
    CHECK_EQ(count_sockets(), before);
}

/* Unix datagrams are never dropped: a sender that runs ahead has to wait. */
static struct pair open_lossless_pair(void) {
    int fds[2];
    struct pair pair;
    CHECK_OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, fds));
    CHECK_OK(weft_udp_from_fd(&pair.server, fds[0]));
    CHECK_OK(weft_udp_from_fd(&pair.client, fds[1]));
    return pair;
}

enum { NUMBERS = 3000 };

static int send_numbers(void *udp) {
    struct rng rng = {2};
    for (int i = 0; i < NUMBERS;) {
        WEFT_TIMEOUT(WEFT_US((int64_t)rng_below(&rng, 50)));
        weft_datagram datagram = {.data = &i, .size = sizeof i};
        weft_op op = weft_op_udp_send(udp, &datagram);
        int result = i % 2 ? weft_udp_send(udp, &datagram) : weft_select(&op, 1);
        CHECK(result >= 0 || result == -ETIMEDOUT);
        i += result >= 0;
    }
    return 0;
}

TASK_TEST(udp, timeouts_and_losing_arms_take_nothing) {
    struct pair pair = open_lossless_pair();
    weft_task *sender = weft_spawn(send_numbers, pair.client);
    struct rng rng = {1};
    for (int next = 0, number; next < NUMBERS;) {
        WEFT_TIMEOUT(WEFT_US((int64_t)rng_below(&rng, 50)));
        weft_datagram datagram = {.data = &number, .capacity = sizeof number};
        weft_op ops[] = {weft_op_udp_receive(pair.server, &datagram), weft_op_sleep(0)};
        if (next % 2 ? weft_udp_receive(pair.server, &datagram) < 0 : weft_select(ops, 2) != 0)
            continue;
        CHECK_EQ(number, next++);
    }
    CHECK_OK(weft_join(sender));
    close_pair(&pair);
}

static int pass_result(void *unused, int result) {
    (void)unused;
    return result;
}

static int receive_without_a_stack(void *udp) {
    static char bytes[8];
    static weft_datagram datagram = {.data = bytes, .capacity = sizeof bytes};
    return weft_then(weft_op_udp_receive(udp, &datagram), pass_result, NULL);
}

TASK_TEST(udp, a_task_can_wait_without_a_stack) {
    struct pair pair = open_pair("127.0.0.1:0", "127.0.0.1");
    weft_task *task = weft_spawn(receive_without_a_stack, pair.server);
    CHECK_OK(weft_yield());
    CHECK_EQ(weft_udp_send_to(pair.client, "abc", 3, NULL), 3);
    CHECK_EQ(weft_join(task), 3);
    close_pair(&pair);
}

TASK_TEST(udp, descriptors_that_a_peer_attaches_do_not_pile_up) {
    struct pair pair = open_lossless_pair();
    int before = count_sockets();
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr header = {.msg_iov = &(struct iovec){0}, /* with none, qemu-user sends nothing */
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof control};
    *CMSG_FIRSTHDR(&header) = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control + CMSG_LEN(0), &(int){weft_udp_fd(pair.client)}, sizeof(int));
    CHECK_OK(sendmsg(weft_udp_fd(pair.client), &header, 0));
    CHECK_OK(receive(pair.server));
    CHECK_EQ(count_sockets(), before);
    close_pair(&pair);
}

static void check_comes_from(weft_udp *udp, const char *host) {
    char text[WEFT_ADDRESS_SIZE];
    weft_datagram datagram = {0};
    CHECK_OK(weft_udp_receive(udp, &datagram));
    CHECK_GE(weft_address_format(&datagram.peer, text, sizeof text), 1);
    CHECK_CONTAINS(text, host);
}

static weft_address address_of(const weft_udp *udp) {
    char text[WEFT_ADDRESS_SIZE];
    weft_address address;
    CHECK_GE(weft_udp_address(udp, text, sizeof text), 1);
    CHECK_EQ(weft_resolve(text, &address, 1), 1);
    return address;
}

TASK_TEST(udp, a_datagram_that_is_passed_on_leaves_as_a_new_one_would) {
    struct pair pair = open_pair("0.0.0.0:0", "127.0.0.2");
    weft_udp *relay;
    weft_udp *neighbour;
    weft_udp *stranger;
    CHECK_OK(weft_udp_bind(&relay, "127.0.0.3:0"));
    CHECK_OK(weft_udp_bind(&neighbour, "127.0.0.1:0"));
    CHECK_OK(weft_udp_bind(&stranger, "127.0.0.4:0"));
    weft_datagram datagram = {0};
    CHECK_OK(weft_udp_send(pair.client, &datagram));
    CHECK_OK(weft_udp_receive(pair.server, &datagram));

    datagram.peer = address_of(neighbour);
    CHECK_OK(weft_udp_send(relay, &datagram));
    check_comes_from(neighbour, "127.0.0.3:");
    CHECK_EQ(weft_udp_send_many(relay, &datagram, 1), 1);
    check_comes_from(neighbour, "127.0.0.3:");
    CHECK_OK(weft_udp_send(pair.server, &datagram));
    check_comes_from(neighbour, "127.0.0.2:");
    datagram.peer = address_of(stranger);
    CHECK_OK(weft_udp_send(pair.server, &datagram));
    check_comes_from(stranger, "127.0.0.1:");
    close_pair(&(struct pair){neighbour, stranger});
    weft_udp_close(relay);
    close_pair(&pair);
}

static weft_udp *open_local(bool is_named) {
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    /* The kernel makes a name up. */
    if (is_named) CHECK_OK(bind(fd, &(struct sockaddr){AF_UNIX}, sizeof(sa_family_t)));
    weft_udp *udp;
    CHECK_OK(weft_udp_from_fd(&udp, fd));
    return udp;
}

struct errand {
    weft_udp *udp;
    weft_datagram datagram;
    int way;
};

static int run_errand(void *arg) {
    struct errand *errand = arg;
    if (errand->way == 0) return weft_udp_send(errand->udp, &errand->datagram);
    if (errand->way == 1) {
        int count = weft_udp_send_many(errand->udp, &errand->datagram, 1);
        return count == 1 ? 0 : count;
    }
    weft_op op = weft_op_udp_send(errand->udp, &errand->datagram);
    int error = weft_select(&op, 1);
    return error ? error : op.result;
}

/* Another socket sends, so that the buffer of the one under test has room. */
static struct errand fill_receiver(weft_udp *sender, const weft_udp *receiver, int way) {
    weft_address to = address_of(receiver);
    for (bool has_sent = true; has_sent;) {
        int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
        for (has_sent = false; sendto(fd, "", 0, 0, &to.any, to.size) == 0;) has_sent = true;
        close(fd);
    }
    return (struct errand){sender, {.peer = to}, way};
}

/* A spin would keep the virtual clock from ever moving. */
VIRTUAL_TEST(udp, a_send_to_a_full_unix_receiver_sleeps) {
    struct pair pair = {open_local(true), open_local(false)};
    for (int way = 0; way < 3; way++) {
        struct errand errand = fill_receiver(pair.client, pair.server, way);
        WEFT_TIMEOUT(WEFT_SECONDS(100));
        CHECK_EQ(run_errand(&errand), -ETIMEDOUT);
    }
    struct errand errand = fill_receiver(pair.client, pair.server, 0);
    weft_task *sender = weft_spawn(run_errand, &errand);
    settle();
    weft_udp_close(pair.client);
    CHECK_EQ(weft_join(sender), -EBADF);
    weft_udp_close(pair.server);
}

VIRTUAL_TEST(udp, an_op_sleeps_too_if_its_datagram_gets_that_receiver_later) {
    struct pair receivers = {open_local(true), open_local(true)};
    weft_address usual = address_of(receivers.client);
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    CHECK_OK(connect(fd, &usual.any, usual.size));
    weft_udp *sender;
    CHECK_OK(weft_udp_from_fd(&sender, fd));
    weft_datagram datagram = {0};
    weft_op op = weft_op_udp_send(sender, &datagram);
    datagram = fill_receiver(sender, receivers.server, 0).datagram;
    {
        WEFT_TIMEOUT(WEFT_SECONDS(100));
        CHECK_EQ(weft_select(&op, 1), -ETIMEDOUT);
    }
    weft_udp_close(sender);
    close_pair(&receivers);
}

TASK_TEST(udp, a_full_unix_receiver_holds_up_only_its_own_senders) {
    for (int way = 0; way < 3; way++) {
        struct pair pair = {open_local(true), open_local(false)};
        weft_udp *deaf = open_local(true);
        struct errand hopeless = fill_receiver(pair.client, deaf, way);
        struct errand delayed = fill_receiver(pair.client, pair.server, way);
        weft_task *first = weft_spawn(run_errand, &hopeless);
        CHECK_OK(weft_sleep(WEFT_MS(1)));
        weft_task *second = weft_spawn(run_errand, &delayed);
        CHECK_OK(weft_sleep(WEFT_MS(1)));
        CHECK(!weft_task_done(second));
        CHECK_OK(weft_udp_receive(pair.server, &(weft_datagram){0}));
        CHECK_OK(weft_join(second));
        weft_cancel(first);
        CHECK_EQ(weft_join(first), -ECANCELED);
        close_pair(&pair);
        weft_udp_close(deaf);
    }
}

/* Each of these polls as readable for ever, and has nothing to give. A spin would keep the virtual
 * clock from moving. */
VIRTUAL_TEST(udp, a_receive_that_polls_ready_in_vain_sleeps) {
    for (int way = 0; way < 2; way++) {
        struct pair pair = open_pair("127.0.0.1:0", "127.0.0.1");
        int fd = weft_udp_fd(pair.client);
        weft_udp_close(pair.server);
        if (way == 0) {
            CHECK_OK(shutdown(fd, SHUT_RD));
        } else {
            CHECK_OK(setsockopt(fd, IPPROTO_IP, IP_RECVERR, &(int){1}, sizeof(int)));
            CHECK_OK(weft_udp_send_to(pair.client, "", 0, NULL));
            CHECK_EQ(poll(&(struct pollfd){fd}, 1, -1), 1);
            CHECK_EQ(weft_udp_receive(pair.client, &(weft_datagram){0}), -ECONNREFUSED);
        }
        CHECK_EQ(poll(&(struct pollfd){fd, POLLIN}, 1, 0), 1);
        WEFT_TIMEOUT(WEFT_SECONDS(100));
        CHECK_EQ(weft_udp_receive(pair.client, &(weft_datagram){0}), -ETIMEDOUT);
        weft_udp_close(pair.client);
    }
}
