#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <threads.h>
#include <unistd.h>

#include "base/compiler.h"
#include "scene.h"

int __poll_chk(struct pollfd *, nfds_t, int, size_t); // NOLINT
int __ppoll_chk(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *,
                size_t); // NOLINT

static const struct timespec millisecond = {.tv_nsec = 1000000}, hour = {.tv_sec = 3600};

#define CHECK_WAITS_FOR_HELLO(call)                                                                \
    do {                                                                                           \
        when_blocked(say_hello);                                                                   \
        CHECK_EQ(call, 1);                                                                         \
        CHECK_EQ(read(mine, (char[5]){0}, 5), 5);                                                  \
    } while (0)

#define CHECK_TAKES_A_MILLISECOND(call)                                                            \
    do {                                                                                           \
        int64_t start = weft_now();                                                                \
        CHECK_EQ(call, 0);                                                                         \
        CHECK_GE(weft_now() - start, WEFT_MS(1));                                                  \
    } while (0)

SIDE_BY_SIDE(poll, each_form_waits_and_tells_which_entries_are_ready) {
    open_sockets(SOCK_STREAM);
    struct pollfd fds[] = {{-1, POLLIN, 7}, {theirs, POLLIN, 7}, {mine, POLLIN, 7}};
    CHECK_WAITS_FOR_HELLO(poll(fds, 3, -1));
    CHECK(fds[0].revents == 0 && fds[1].revents == 0 && fds[2].revents == POLLIN);
    CHECK_WAITS_FOR_HELLO(poll(fds, 3, INT32_MAX));
    CHECK_WAITS_FOR_HELLO(ppoll(fds, 3, NULL, NULL));
    CHECK_WAITS_FOR_HELLO(ppoll(fds, 3, &(struct timespec){.tv_sec = INT64_MAX}, NULL));
    CHECK_WAITS_FOR_HELLO(__poll_chk(fds, 3, -1, sizeof fds));
    CHECK_WAITS_FOR_HELLO(__ppoll_chk(fds, 3, &hour, NULL, sizeof fds));
    when_blocked(hang_up);
    CHECK_EQ(poll(&(struct pollfd){mine, 0}, 1, -1), 1);
}

SIDE_BY_SIDE(poll, its_own_timeout_is_no_error) {
    open_sockets(SOCK_STREAM);
    struct pollfd entry = {mine, POLLIN, 7};
    CHECK_TAKES_A_MILLISECOND(poll(&entry, 1, 1));
    CHECK_EQ(entry.revents, 0);
    CHECK_TAKES_A_MILLISECOND(ppoll(&entry, 1, &millisecond, NULL));
    CHECK_TAKES_A_MILLISECOND(poll(NULL, 0, 1));
    CHECK_EQ(poll(&entry, 1, 0), 0);
    say_hello();
    CHECK_EQ(ppoll(&entry, 1, &(struct timespec){.tv_nsec = 1}, NULL), 1);
    CHECK_FAILS(ppoll(&entry, 1, &(struct timespec){.tv_nsec = -1}, NULL), EINVAL);
    entry.fd = 999;
    CHECK_EQ(poll(&entry, 1, -1), 1);
    CHECK_EQ(entry.revents, POLLNVAL);
}

static void ignore(int number) {
    (void)number;
}

SIDE_BY_SIDE(poll, a_mask_lets_a_pending_signal_in) {
    sigset_t one, before;
    sigemptyset(&one);
    sigaddset(&one, SIGUSR1);
    CHECK_OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL));
    CHECK_OK(pthread_sigmask(SIG_BLOCK, &one, &before));
    CHECK_OK(raise(SIGUSR1));
    CHECK_FAILS(ppoll(NULL, 0, &hour, &before), EINTR);
    CHECK_OK(pthread_sigmask(SIG_SETMASK, &before, NULL));
}

static fd_set *only(fd_set *set, int fd) {
    FD_ZERO(set);
    FD_SET(fd, set);
    return set;
}

SIDE_BY_SIDE(select, it_waits_and_updates_the_sets_and_the_time) {
    open_sockets(SOCK_STREAM);
    fd_set in, out, urgent;
    FD_SET(theirs, only(&in, mine));
    struct timeval left = {.tv_sec = 3600};
    CHECK_WAITS_FOR_HELLO(select(FD_SETSIZE, &in, NULL, only(&urgent, mine), &left));
    CHECK(FD_ISSET(mine, &in) && !FD_ISSET(theirs, &in) && !FD_ISSET(mine, &urgent));
    CHECK(left.tv_sec > 3000 && left.tv_sec < 3600);
    CHECK_WAITS_FOR_HELLO(pselect(mine + 1, only(&in, mine), NULL, NULL, NULL, NULL));
    say_hello();
    CHECK_EQ(select(mine + 1, only(&in, mine), only(&out, mine), NULL, NULL), 2);
    CHECK_FAILS(select(64, only(&in, 63), NULL, NULL, NULL), EBADF);
    CHECK_FAILS(select(-1, NULL, NULL, NULL, NULL), EINVAL);
}

SIDE_BY_SIDE(select, its_timeout_empties_the_sets_and_a_hang_up_is_not_urgent) {
    open_sockets(SOCK_STREAM);
    hang_up();
    fd_set urgent;
    struct timeval left = {.tv_usec = 1000};
    CHECK_TAKES_A_MILLISECOND(select(mine + 1, NULL, NULL, only(&urgent, mine), &left));
    CHECK(!FD_ISSET(mine, &urgent) && left.tv_usec == 0);
    CHECK_TAKES_A_MILLISECOND(pselect(0, NULL, NULL, NULL, &millisecond, NULL));
}

/* As with select(getdtablesize(), ...). */
INTERCEPTED_TEST(select, a_limit_past_the_sets_end_reads_no_further_than_the_kernel_would) {
    open_sockets(SOCK_STREAM);
    fd_set in;
    CHECK_WAITS_FOR_HELLO(select(5000, only(&in, mine), NULL, NULL, NULL));
}

SIDE_BY_SIDE(epoll, each_form_waits_and_times_out) {
    open_sockets(SOCK_STREAM);
    int set = epoll_create1(0);
    struct epoll_event event = {EPOLLIN | EPOLLET, {.u32 = 42}};
    CHECK_OK(epoll_ctl(set, EPOLL_CTL_ADD, mine, &event));
    event.data.u32 = 0;
    CHECK_WAITS_FOR_HELLO(epoll_wait(set, &event, 1, -1));
    CHECK_EQ(event.data.u32, 42);
    CHECK_WAITS_FOR_HELLO(epoll_pwait(set, &event, 1, 3600000, NULL));
    if (weft_self()) CHECK_WAITS_FOR_HELLO(epoll_pwait2(set, &event, 1, &hour, NULL));
    CHECK_TAKES_A_MILLISECOND(epoll_wait(set, &event, 1, 1));
    CHECK_EQ(epoll_wait(set, &event, 1, 0), 0);
    CHECK_FAILS(epoll_wait(mine, &event, 1, -1), EINVAL);
    CHECK_OK(close(set));
}

#if !WEFT__TSAN /* which takes this for the race that it is */
static int doomed_set;

static void close_the_set_and_say_hello(void) {
    CHECK_OK(close(doomed_set));
    say_hello();
}

SIDE_BY_SIDE(epoll, a_wait_keeps_a_set_that_is_closed) {
    open_sockets(SOCK_STREAM);
    doomed_set = epoll_create1(0);
    struct epoll_event event = {EPOLLIN};
    CHECK_OK(epoll_ctl(doomed_set, EPOLL_CTL_ADD, mine, &event));
    when_blocked(close_the_set_and_say_hello);
    CHECK_EQ(epoll_wait(doomed_set, &event, 1, -1), 1);
}
#endif

SIDE_BY_SIDE(sleep, each_form_takes_its_time_or_refuses_a_bad_one) {
    CHECK_TAKES_A_MILLISECOND(usleep(1000));
    CHECK_TAKES_A_MILLISECOND(nanosleep(&millisecond, NULL));
    CHECK_TAKES_A_MILLISECOND(thrd_sleep(&millisecond, NULL));
    CHECK_TAKES_A_MILLISECOND(clock_nanosleep(CLOCK_REALTIME, 0, &millisecond, NULL));
    int64_t end = weft_now() + WEFT_MS(1);
    struct timespec until = {end / WEFT_SECONDS(1), end % WEFT_SECONDS(1)};
    CHECK_OK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL));
    CHECK_GE(weft_now(), end);
    CHECK_OK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &hour, NULL));
    CHECK_EQ(sleep(0), 0);
    CHECK_FAILS(nanosleep(&(struct timespec){.tv_sec = -1}, NULL), EINVAL);
    CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){.tv_nsec = -1}, NULL), EINVAL);
}

static void sleep_for_hours(void) {
    int64_t start = weft_now();
    CHECK_EQ(sleep(3600), 0);
    CHECK_OK(thrd_sleep(&hour, NULL));
    CHECK_OK(clock_nanosleep(CLOCK_MONOTONIC, 0, &hour, NULL));
    CHECK_EQ(weft_now() - start, WEFT_SECONDS(3 * 3600));

    WEFT_TIMEOUT(WEFT_SECONDS(600));
    struct timespec left;
    CHECK_FAILS(nanosleep(&hour, &left), ETIMEDOUT);
    CHECK_EQ(left.tv_sec, 3000);
    CHECK_EQ(sleep(5), 5);
    CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC, 0, &hour, NULL), ETIMEDOUT);
    CHECK_LE(thrd_sleep(&hour, NULL), -2);
}

VIRTUAL_TEST(sleep, it_is_on_the_tasks_clock_and_tells_what_was_left) {
    CHECK_OK(weft_join(spawn_intercepted(sleep_for_hours)));
}
