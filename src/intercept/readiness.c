/* The hooks of poll, select and epoll_wait. One with no time to wait is passed on.
 *
 * A parked task has no thread for a signal to interrupt. So a signal mask holds for one look before
 * the task parks, which delivers the signals that were pending. */
#include <stdlib.h>

#include "fd_call.h"

static const struct timespec no_time;

static bool may_wait(const struct timespec *timeout) {
    return !timeout || (weft__is_valid_span(timeout) && (timeout->tv_sec || timeout->tv_nsec));
}

static int64_t due_after_ms(int timeout) {
    return timeout < 0 ? WEFT_FOREVER : weft_now() + WEFT_MS(timeout);
}

/* 0, or -EINTR if none is ready and a signal was pending. */
static int let_signals_in(struct pollfd *fds, nfds_t count, const sigset_t *mask) {
    return mask && WEFT__NEXT(ppoll)(fds, count, &no_time, mask) < 0 ? -errno : 0;
}

static int wait_masked(struct weft__interception *self, struct pollfd *fds, nfds_t count,
                       int64_t due, const sigset_t *mask) {
    int error = let_signals_in(fds, count, mask);
    return error ? error : weft__interception_poll(self, fds, count, due);
}

static int poll_until(struct weft__interception *self, struct pollfd *fds, nfds_t count,
                      int64_t due, const sigset_t *mask) {
    int saved_errno = errno;
    return (int)weft__libc_result(wait_masked(self, fds, count, due, mask), saved_errno);
}

WEFT__HOOK(int, poll, struct pollfd *fds, nfds_t count, int timeout) {
    struct weft__interception *self = weft__intercepting();
    if (!self || timeout == 0) return WEFT__NEXT(poll)(fds, count, timeout);
    return poll_until(self, fds, count, due_after_ms(timeout), NULL);
}

WEFT__HOOK(int, ppoll, struct pollfd *fds, nfds_t count, const struct timespec *timeout,
           const sigset_t *mask) {
    struct weft__interception *self = weft__intercepting();
    if (!self || !may_wait(timeout)) return WEFT__NEXT(ppoll)(fds, count, timeout, mask);
    return poll_until(self, fds, count, weft__due_after(timeout), mask);
}

WEFT__HOOK(int, __poll_chk, struct pollfd *fds, nfds_t count, int timeout, size_t room) {
    if (count > room / sizeof *fds) return WEFT__NEXT(__poll_chk)(fds, count, timeout, room);
    return weft__hook_poll(fds, count, timeout);
}

WEFT__HOOK(int, __ppoll_chk, struct pollfd *fds, nfds_t count, const struct timespec *timeout,
           const sigset_t *mask, size_t room) {
    if (count > room / sizeof *fds) return WEFT__NEXT(__ppoll_chk)(fds, count, timeout, mask, room);
    return weft__hook_ppoll(fds, count, timeout, mask);
}

/* For select's three sets: what to poll for, and which answers count. */
enum { SETS = 3 };
static const short asked[SETS] = {POLLIN, POLLOUT, POLLPRI};
static const short counted[SETS] = {POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};

/* Not FD_ISSET and FD_CLR: a set may be larger than FD_SETSIZE, which they refuse. */
static fd_mask *word_of(fd_set *set, int fd) {
    return (fd_mask *)set + fd / NFDBITS;
}

static fd_mask bit_of(int fd) {
    return (fd_mask)(1UL << fd % NFDBITS);
}

/* Returns how many entries the sets make, and fills them in unless `fds` is NULL. */
static nfds_t list_sets(int limit, fd_set *sets[SETS], struct pollfd *fds) {
    nfds_t count = 0;
    for (int fd = 0; fd < limit; fd++) {
        int events = 0;
        for (int set = 0; set < SETS; set++)
            if (sets[set] && *word_of(sets[set], fd) & bit_of(fd)) events |= asked[set];
        if (events && fds) fds[count] = (struct pollfd){fd, (short)events};
        if (events) count++;
    }
    return count;
}

static bool counts_in(const struct pollfd *entry, int set) {
    return entry->events & asked[set] && entry->revents & counted[set];
}

/* A hang-up that no set asks about would end every wait, so that descriptor is left out from then
 * on. poll(2) skips a negative number. */
static int count_ready(struct pollfd *fds, nfds_t count) {
    int ready = 0;
    for (struct pollfd *entry = fds; entry < fds + count; entry++) {
        if (entry->revents & POLLNVAL) return -EBADF;
        int found = 0;
        for (int set = 0; set < SETS; set++) found += counts_in(entry, set);
        if (entry->revents && !found) entry->fd = ~entry->fd;
        ready += found;
    }
    return ready;
}

static void update_sets(fd_set *sets[SETS], const struct pollfd *fds, nfds_t count) {
    for (const struct pollfd *entry = fds; entry < fds + count; entry++) {
        int fd = entry->fd < 0 ? ~entry->fd : entry->fd;
        for (int set = 0; set < SETS; set++)
            if (sets[set] && !counts_in(entry, set)) *word_of(sets[set], fd) &= ~bit_of(fd);
    }
}

static int select_until(struct weft__interception *self, int limit, fd_set *sets[SETS], int64_t due,
                        const sigset_t *mask) {
    int saved_errno = errno;
    nfds_t count = list_sets(limit, sets, NULL);
    struct pollfd *fds = calloc(count + 1, sizeof *fds);
    if (!fds) return -1;
    list_sets(limit, sets, fds);
    int ready;
    for (;;) {
        ready = wait_masked(self, fds, count, due, mask);
        if (ready <= 0) break;
        ready = count_ready(fds, count);
        if (ready != 0) break;
    }
    if (ready >= 0) update_sets(sets, fds, count);
    free(fds);
    return (int)weft__libc_result(ready, saved_errno);
}

/* Programs pass the limit on descriptors with sets of FD_SETSIZE, and the kernel reads no further
 * than the process's table goes. So past FD_SETSIZE, only as far as an open descriptor counts. */
static int readable_limit(int limit) {
    enum { BATCH = 256 };
    while (limit > FD_SETSIZE) {
        struct pollfd batch[BATCH];
        for (int i = 0; i < BATCH; i++) batch[i] = (struct pollfd){.fd = limit - 1 - i};
        WEFT__NEXT(poll)(batch, BATCH, 0);
        for (int i = 0; i < BATCH && limit > FD_SETSIZE; i++, limit--)
            if (!(batch[i].revents & POLLNVAL)) return limit;
    }
    return limit;
}

WEFT__HOOK(int, select, int limit, fd_set *in, fd_set *out, fd_set *urgent,
           struct timeval *timeout) {
    struct weft__interception *self = weft__intercepting();
    struct timespec span = {0};
    if (self && timeout)
        span = (struct timespec){timeout->tv_sec + timeout->tv_usec / 1000000,
                                 WEFT_US(timeout->tv_usec % 1000000)};
    if (!self || limit < 0 || (timeout && !may_wait(&span)))
        return WEFT__NEXT(select)(limit, in, out, urgent, timeout);
    int64_t due = weft__due_after(timeout ? &span : NULL);
    int ready = select_until(self, readable_limit(limit), (fd_set *[]){in, out, urgent}, due, NULL);
    if (timeout) {
        span = weft__to_timespec(ready == 0 ? 0 : weft__time_until(due));
        *timeout = (struct timeval){span.tv_sec, span.tv_nsec / WEFT_US(1)};
    }
    return ready;
}

WEFT__HOOK(int, pselect, int limit, fd_set *in, fd_set *out, fd_set *urgent,
           const struct timespec *timeout, const sigset_t *mask) {
    struct weft__interception *self = weft__intercepting();
    if (!self || limit < 0 || !may_wait(timeout))
        return WEFT__NEXT(pselect)(limit, in, out, urgent, timeout, mask);
    return select_until(self, readable_limit(limit), (fd_set *[]){in, out, urgent},
                        weft__due_after(timeout), mask);
}

struct epolling {
    struct weft__fd_call call;
    struct epoll_event *events;
    int room;
};

static ssize_t try_epoll(struct weft__fd_call *call, int set) {
    struct epolling *epolling = (struct epolling *)call;
    int ready = WEFT__NEXT(epoll_wait)(set, epolling->events, epolling->room, 0);
    return ready == 0 ? -EAGAIN : weft__or_errno(ready);
}

static int epoll_until(struct weft__interception *self, int set, struct epoll_event *events,
                       int room, int64_t due, const sigset_t *mask) {
    int saved_errno = errno;
    struct epolling epolling = {{.self = self,
                                 .fd = set,
                                 .events = POLLIN,
                                 .sets_due = true,
                                 .due = due,
                                 .attempt = try_epoll},
                                events,
                                room};
    ssize_t ready = weft_check();
    if (ready < 0 || ++self->calls > WEFT__CALLS_IN_A_TURN) weft__interception_yield(self);
    if (ready == 0) ready = let_signals_in(&(struct pollfd){set, POLLIN}, 1, mask);
    if (ready == 0) ready = weft__fd_call_run(&epolling.call);
    return (int)weft__libc_result(ready == -EAGAIN ? 0 : ready, saved_errno);
}

WEFT__HOOK(int, epoll_wait, int set, struct epoll_event *events, int room, int timeout) {
    struct weft__interception *self = weft__intercepting();
    if (!self || timeout == 0) return WEFT__NEXT(epoll_wait)(set, events, room, timeout);
    return epoll_until(self, set, events, room, due_after_ms(timeout), NULL);
}

WEFT__HOOK(int, epoll_pwait, int set, struct epoll_event *events, int room, int timeout,
           const sigset_t *mask) {
    struct weft__interception *self = weft__intercepting();
    if (!self || timeout == 0) return WEFT__NEXT(epoll_pwait)(set, events, room, timeout, mask);
    return epoll_until(self, set, events, room, due_after_ms(timeout), mask);
}

WEFT__HOOK(int, epoll_pwait2, int set, struct epoll_event *events, int room,
           const struct timespec *timeout, const sigset_t *mask) {
    struct weft__interception *self = weft__intercepting();
    if (!self || !may_wait(timeout))
        return WEFT__NEXT(epoll_pwait2)(set, events, room, timeout, mask);
    return epoll_until(self, set, events, room, weft__due_after(timeout), mask);
}
