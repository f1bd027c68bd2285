/* Nothing is remembered about a descriptor between calls, so it does not matter who made it, or
 * what was done to it since. Its flags and its timeout are read when a call first has to wait.
 *
 * A blocked system call holds its file, even if the descriptor is closed and its number reused. So
 * does a parked one: it is in the lot under its number, and whoever closes that number first gives
 * it a copy to go on with. Each attempt after a wait holds the lot's lock, or a copy that it made
 * under that lock, so none meets a reused number. A call that may be done in steps joins the lot
 * before the first.
 */
#include "fd_call.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

/* The highest descriptor that was ever in the lot. */
static atomic_int highest_fd;

static int copy_of(int fd) {
    return fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

bool weft__fd_blocks(int fd) {
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && !(flags & O_NONBLOCK);
}

enum weft__fd_kind weft__fd_kind_of(int fd, struct weft__file_id *file) {
    struct stat status;
    if (fstat(fd, &status) != 0) return WEFT__FD_OTHER;
    if (file) *file = (struct weft__file_id){status.st_dev, status.st_ino};
    if (S_ISSOCK(status.st_mode)) return WEFT__FD_SOCKET;
    if (S_ISFIFO(status.st_mode)) return WEFT__FD_PIPE;
    return status.st_mode & S_IFMT ? WEFT__FD_OTHER : WEFT__FD_EVENTS;
}

int weft__fd_hold(int fd) {
    enum weft__fd_kind kind = weft__fd_kind_of(fd, NULL);
    if ((kind != WEFT__FD_SOCKET && kind != WEFT__FD_PIPE) || !weft__fd_blocks(fd)) return fd;
    int held = copy_of(fd);
    return held < 0 ? fd : held;
}

void weft__fd_drop(int held, int fd) {
    if (held != fd) WEFT__NEXT(close)(held);
}

int weft__fd_call_begin(struct weft__interception *self, int fd, bool may_yield) {
    bool turn_is_over = may_yield && ++self->calls > WEFT__CALLS_IN_A_TURN;
    if (!turn_is_over && weft_check() == 0) return 0;
    self->calls = 0;
    /* A library may hold a lock that cannot be seen around a call that it knows to be short. */
    if (!weft__fd_blocks(fd)) return 0;
    enum weft__fd_kind kind = weft__fd_kind_of(fd, NULL);
    /* Libraries stop their threads through pipes, and would wait for them for ever. */
    if (kind == WEFT__FD_OTHER || (!may_yield && kind != WEFT__FD_SOCKET)) return 0;
    if (may_yield) weft__interception_yield(self);
    return weft_check();
}

static bool is_ready(int fd, short events) {
    return WEFT__NEXT(poll)(&(struct pollfd){.fd = fd, .events = events}, 1, 0) > 0;
}

static int present_fd(struct weft__fd_call *call) {
    weft__lot_lock(call->entry.key);
    int fd = call->fd;
    weft__lot_unlock(call->entry.key);
    return fd;
}

static ssize_t attempt_through_gate(struct weft__fd_call *call, int fd) {
    struct weft__gate gate = {.file = call->file, .events = call->events};
    if (fd < 0) return -EBADF;
    if (!weft__gate_take(&gate)) return -EAGAIN;
    ssize_t result = is_ready(fd, call->events) ? call->attempt(call, fd) : -EAGAIN;
    weft__gate_release(&gate);
    return result;
}

struct gated_attempt {
    struct weft__fd_call *call;
    ssize_t result;
};

/* A rival that knows no gate, such as another process, can still make the attempt block. So it
 * keeps the lot's lock, which others need, only if there is no descriptor to spare. */
static int attempt_on_copy(void *arg) {
    struct gated_attempt *attempt = arg;
    struct weft__fd_call *call = attempt->call;
    weft__lot_lock(call->entry.key);
    int copy = copy_of(call->fd);
    if (copy >= 0) {
        weft__lot_unlock(call->entry.key);
        attempt->result = attempt_through_gate(call, copy);
        WEFT__NEXT(close)(copy);
        /* The copy may have taken the last number, which an accept needs. */
        if (attempt->result != -EMFILE) return 0;
        weft__lot_lock(call->entry.key);
    }
    attempt->result = attempt_through_gate(call, call->fd);
    weft__lot_unlock(call->entry.key);
    return 0;
}

static ssize_t attempt_gated(struct weft__fd_call *call) {
    if (!call->has_joined) return attempt_through_gate(call, call->fd);
    struct gated_attempt attempt = {call};
    if (call->uses_pool && !weft__locks_held(call->self)) {
        weft__interception_suspend(call->self);
        int error = weft_blocking(attempt_on_copy, &attempt);
        weft__interception_resume(call->self);
        if (!error) return attempt.result;
        if (error == -ECANCELED || error == -ETIMEDOUT) return error;
    }
    attempt_on_copy(&attempt);
    return attempt.result;
}

static ssize_t attempt(struct weft__fd_call *call) {
    if (call->is_gated) return attempt_gated(call);
    if (call->has_joined) weft__lot_lock(call->entry.key);
    ssize_t result = call->attempt(call, call->fd);
    if (call->has_joined) weft__lot_unlock(call->entry.key);
    return result;
}

/* False if the descriptor is not a socket after all. */
static bool find_due(struct weft__fd_call *call) {
    struct timeval limit = {0};
    int option = call->events == POLLOUT ? SO_SNDTIMEO : SO_RCVTIMEO;
    if (call->is_socket &&
        getsockopt(call->fd, SOL_SOCKET, option, &limit, &(socklen_t){sizeof limit}) != 0)
        return false;
    struct timespec span = {limit.tv_sec, WEFT_US(limit.tv_usec)};
    call->due = weft__due_after(span.tv_sec || span.tv_nsec ? &span : NULL);
    return true;
}

static void join_lot(struct weft__fd_call *call) {
    call->has_joined = true;
    call->entry = (struct weft__lot_entry){.key = (uintptr_t)call->fd};
    int highest = atomic_load(&highest_fd);
    while (highest < call->fd && !atomic_compare_exchange_weak(&highest_fd, &highest, call->fd))
        continue;
    weft__lot_lock(call->entry.key);
    weft__lot_add(&call->entry);
    weft__lot_unlock(call->entry.key);
}

static void leave_lot(struct weft__fd_call *call) {
    weft__lot_lock(call->entry.key);
    bool has_copy = !call->entry.next;
    if (!has_copy) weft__lot_remove(&call->entry);
    weft__lot_unlock(call->entry.key);
    if (has_copy && call->fd >= 0) WEFT__NEXT(close)(call->fd);
    call->fd = (int)call->entry.key;
    call->has_joined = call->has_waited = false;
}

/* A number that is no descriptor must not raise `highest_fd`, up to which closefrom searches. */
static bool may_join_at_once(int fd) {
    if (weft__lot_is_interrupted()) return false;
    return fd <= atomic_load(&highest_fd) || fcntl(fd, F_GETFD) >= 0;
}

/* False if the call must not wait. One that has lost its descriptor goes on to fail with EBADF. */
static bool begin_waiting(struct weft__fd_call *call) {
    if (call->has_joined) weft__lot_lock(call->entry.key);
    call->has_waited = call->sets_due || (call->has_joined && call->fd < 0) ||
                       (weft__fd_blocks(call->fd) && find_due(call));
    if (call->has_joined) weft__lot_unlock(call->entry.key);
    if (call->has_waited && !call->has_joined) join_lot(call);
    return call->has_waited;
}

/* The waits below give 0 to try again, -EAGAIN once the call is due, or another negative errno. */

/* From 125 microseconds, doubling up to 32 ms, so that a long wait costs little. */
static int back_off(struct weft__fd_call *call) {
    int64_t until = weft_now() + (WEFT_US(125) << (call->vain < 8 ? call->vain : 8));
    int error = weft__interception_sleep(call->self, until < call->due ? until : call->due);
    return error == 0 && until >= call->due ? -EAGAIN : error;
}

static int wait_until_ready(struct weft__fd_call *call, int fd) {
    if (fd < 0) return -EBADF;
    /* Nobody else knows the number of a copy, so nobody closes it. */
    weft_event never = {0};
    weft_event *closed = (uintptr_t)fd == call->entry.key ? &call->entry.woken : &never;
    int ready = weft__interception_poll_one(call->self, (struct pollfd){fd, call->events},
                                            call->due, closed);
    if (ready < 0) return ready;
    /* On a busy worker, the bytes may have come long before the timer was served. */
    return ready > 0 || is_ready(present_fd(call), call->events) ? 0 : -EAGAIN;
}

static int wait_to_retry(struct weft__fd_call *call, bool can_poll) {
    if (!call->has_waited) {
        if (!begin_waiting(call)) return -EAGAIN;
        if (can_poll) return wait_until_ready(call, present_fd(call));
    }
    /* Another task may have been quicker. But if the descriptor is still ready, then being ready
     * is not enough, as for a datagram whose receiver is full, and waiting for that would spin. */
    int fd = present_fd(call);
    if (can_poll && !is_ready(fd, call->events)) {
        call->vain = 0;
        return wait_until_ready(call, fd);
    }
    return call->vain++ == 0 ? weft_check() : back_off(call);
}

ssize_t weft__fd_call_run(struct weft__fd_call *call) {
    ssize_t result = 0;
    if (call->has_steps && may_join_at_once(call->fd)) join_lot(call);
    if (call->waits_first && begin_waiting(call)) result = wait_until_ready(call, present_fd(call));
    while (result == 0) {
        result = attempt(call);
        if (result != -EAGAIN && result != WEFT__TRY_LATER) break;
        result = wait_to_retry(call, result == -EAGAIN);
    }
    if (call->has_joined) leave_lot(call);
    return result;
}

/* A copy that a close from `first` to `last` spares, or -1. */
static int copy_outside(int fd, int first, int last) {
    int copy = copy_of(fd);
    if (copy < first || copy > last) return copy;
    WEFT__NEXT(close)(copy);
    return last < INT_MAX ? fcntl(fd, F_DUPFD_CLOEXEC, last + 1) : -1;
}

static void hand_out_copies(int fd, int first, int last) {
    uintptr_t key = (uintptr_t)fd;
    if (!weft__lot_may_hold(key) || weft_is_own_call() || !weft__lot_lock(key)) return;
    int saved_errno = errno;
    for (;;) {
        struct weft__lot_entry *entry = weft__lot_first(key);
        if (!entry || weft__lot_is_borrowed()) break;
        /* With no descriptor to spare, the call fails with EBADF. */
        ((struct weft__fd_call *)entry)->fd = copy_outside(fd, first, last);
        weft__lot_remove(entry);
        weft_event_set(&entry->woken);
    }
    errno = saved_errno;
    weft__lot_unlock(key);
}

void weft__fd_calls_let_go(int first, int last) {
    int highest = atomic_load(&highest_fd);
    for (int fd = first < 0 ? 0 : first; fd <= last && fd <= highest; fd++)
        hand_out_copies(fd, first, last);
}
