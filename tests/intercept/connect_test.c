#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include "resolver/resolver.h"
#include "scene.h"

static struct sockaddr_in address;

static int connect_to_address(int fd) {
    return connect(fd, (struct sockaddr *)&address, sizeof address);
}

static void call_in(void) {
    theirs = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_OK(connect_to_address(theirs));
}

SIDE_BY_SIDE(connect, it_leaves_the_socket_connected_and_blocking) {
    theirs = bind_loopback(SOCK_STREAM, 1, &address);
    mine = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_OK(connect_to_address(mine));
    CHECK_EQ(fcntl(mine, F_GETFL) & O_NONBLOCK, 0);
    CHECK_FAILS(connect_to_address(mine), EISCONN);
}

SIDE_BY_SIDE(connect, a_refused_socket_can_try_again) {
    theirs = bind_loopback(SOCK_STREAM, -1, &address);
    mine = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_FAILS(connect_to_address(mine), ECONNREFUSED);
    CHECK_OK(listen(theirs, 1));
    CHECK_OK(connect_to_address(mine));
    CHECK_FAILS(connect_to_address(-1), EBADF);
}

/* A listener whose backlog is full ignores a SYN. */
static void open_deaf_listener(void) {
    theirs = bind_loopback(SOCK_STREAM, 0, &address);
    int filler = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_OK(connect_to_address(filler));
    CHECK_EQ(poll(&(struct pollfd){theirs, POLLIN}, 1, -1), 1);
    CHECK_OK(close(filler));
    mine = socket(AF_INET, SOCK_STREAM, 0);
}

SIDE_BY_SIDE(connect, the_sockets_timeout_leaves_it_in_progress) {
    open_deaf_listener();
    set_timeout(mine, SO_SNDTIMEO, 1);
    CHECK_FAILS(connect_to_address(mine), EINPROGRESS);
    CHECK_FAILS(connect_to_address(mine), EALREADY);
    set_timeout(mine, SO_SNDTIMEO, 0);
    set_nonblocking(mine);
    CHECK_FAILS(connect_to_address(mine), EALREADY);
}

INTERCEPTED_TEST(connect, the_deadline_ends_it) {
    open_deaf_listener();
    WEFT_TIMEOUT(WEFT_MS(1));
    CHECK_FAILS(connect_to_address(mine), ETIMEDOUT);
}

static void accept_one(void) {
    CHECK_OK(close(accept(theirs, NULL, NULL)));
}

SIDE_BY_SIDE(connect, a_unix_socket_waits_for_room_in_the_backlog) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    socklen_t size = sizeof name;
    theirs = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK_OK(bind(theirs, (struct sockaddr *)&name, sizeof(sa_family_t)));
    CHECK_OK(getsockname(theirs, (struct sockaddr *)&name, &size));
    CHECK_OK(listen(theirs, 0));
    int filler = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK_OK(connect(filler, (struct sockaddr *)&name, size));
    mine = socket(AF_UNIX, SOCK_STREAM, 0);
    set_timeout(mine, SO_SNDTIMEO, 1);
    CHECK_FAILS(connect(mine, (struct sockaddr *)&name, size), EAGAIN);
    set_timeout(mine, SO_SNDTIMEO, 0);
    when_blocked(accept_one);
    CHECK_OK(connect(mine, (struct sockaddr *)&name, size));
    CHECK_OK(close(filler));
}

SIDE_BY_SIDE(accept, it_waits_and_gives_the_peer_and_the_flags) {
    mine = bind_loopback(SOCK_STREAM, 1, &address);
    struct sockaddr_in peer = {0};
    when_blocked(call_in);
    int client = accept4(mine, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}, SOCK_CLOEXEC);
    CHECK_EQ(peer.sin_addr.s_addr, htonl(INADDR_LOOPBACK));
    CHECK_EQ(fcntl(client, F_GETFD), FD_CLOEXEC);
    CHECK_EQ(fcntl(client, F_GETFL) & O_NONBLOCK, 0);
    CHECK_FAILS(accept(client, NULL, NULL), EINVAL);
    CHECK_OK(close(client));
}

static void shut_down(void) {
    CHECK_OK(shutdown(mine, SHUT_RDWR));
}

SIDE_BY_SIDE(accept, a_timeout_the_flag_and_a_shutdown_end_it) {
    mine = bind_loopback(SOCK_STREAM, 1, &address);
    set_timeout(mine, SO_RCVTIMEO, 1);
    CHECK_FAILS(accept(mine, NULL, NULL), EAGAIN);
    set_timeout(mine, SO_RCVTIMEO, 0);
    when_blocked(shut_down);
    CHECK_FAILS(accept(mine, NULL, NULL), EINVAL);
    theirs = bind_loopback(SOCK_STREAM | SOCK_NONBLOCK, 1, &address);
    CHECK_FAILS(accept(theirs, NULL, NULL), EAGAIN);
}

static weft_semaphore accepted;

static void accept_until_cancelled(void) {
    for (int client; (client = accept(mine, NULL, NULL)) >= 0; weft_semaphore_release(&accepted))
        CHECK_OK(close(client));
    CHECK_EQ(errno, ECANCELED);
}

/* If two took one client for theirs, the loser's thread would block, and no cancel would end it. */
TASK_TEST(accept, many_tasks_share_one_blocking_listener) {
    enum { ACCEPTORS = 8, CLIENTS = 50 };
    mine = bind_loopback(SOCK_STREAM, CLIENTS, &address);
    weft_task *acceptors[ACCEPTORS];
    for (int i = 0; i < ACCEPTORS; i++) acceptors[i] = spawn_intercepted(accept_until_cancelled);
    for (int i = 0; i < CLIENTS; i++) {
        call_in();
        CHECK_OK(weft_semaphore_acquire(&accepted));
        hang_up();
    }
    for (int i = 0; i < ACCEPTORS; i++) weft_cancel(acceptors[i]);
    for (int i = 0; i < ACCEPTORS; i++) CHECK_OK(weft_join(acceptors[i]));
    close_ends();
}

static void accept_a_client(void) {
    int client = accept(mine, NULL, NULL);
    CHECK_GE(client, 0);
    CHECK_OK(close(client));
}

INTERCEPTED_TEST(accept, one_that_a_rival_beats_holds_up_neither_its_worker_nor_other_accepts) {
    mine = bind_loopback(SOCK_STREAM, 1, &address);
    CHECK_OK(sem_post(&rival_may_win));
    weft_task *loser = spawn_intercepted(accept_a_client);
    call_in();
    CHECK_OK(sem_wait(&rival_has_won));
    {
        WEFT_TIMEOUT(WEFT_MS(1));
        CHECK_FAILS(accept(mine, NULL, NULL), ETIMEDOUT);
    }
    hang_up();
    call_in();
    CHECK_OK(weft_join(loser));
}

static void let_the_resolver_answer(void) {
    CHECK_OK(sem_post(&resolver_may_answer));
}

static void check_address(const char *name, const struct addrinfo *hints, uint32_t expected) {
    struct addrinfo *found;
    CHECK_OK(getaddrinfo(name, "80", hints, &found));
    const struct sockaddr_in *first = (const void *)found->ai_addr;
    CHECK_EQ(first->sin_port, htons(80));
    CHECK_EQ(first->sin_addr.s_addr, htonl(expected));
    freeaddrinfo(found);
}

SIDE_BY_SIDE(getaddrinfo, it_finds_names_and_numbers_and_reports_the_rest) {
    const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    check_address("127.0.0.3", &hints, 0x7f000003);
    check_address(NULL, &hints, INADDR_LOOPBACK);
    when_blocked(let_the_resolver_answer);
    check_address("slow.test", &hints, 0x7f000002);
    struct addrinfo *found;
    CHECK_EQ(getaddrinfo("unknown.test", NULL, NULL, &found), EAI_NONAME);
}

INTERCEPTED_TEST(getaddrinfo, the_deadline_leaves_a_stuck_lookup_behind_even_under_a_lock) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    for (int locked = 0; locked < 2; locked++) {
        if (locked) CHECK_OK(pthread_mutex_lock(&mutex));
        WEFT_TIMEOUT(WEFT_MS(5));
        struct addrinfo *found;
        CHECK_EQ(getaddrinfo("slow.test", NULL, NULL, &found), EAI_SYSTEM);
        CHECK_EQ(errno, ETIMEDOUT);
    }
    CHECK_OK(pthread_mutex_unlock(&mutex));
}

SIDE_BY_SIDE(accept, one_free_descriptor_is_enough) {
    mine = bind_loopback(SOCK_STREAM, 1, &address);
    call_in();
    int lowest_free = dup(mine);
    CHECK_OK(close(lowest_free));
    struct rlimit limit;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free + 1, limit.rlim_max}));
    int client = accept(mine, NULL, NULL);
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &limit));
    CHECK_EQ(client, lowest_free);
    CHECK_OK(close(client));
}
