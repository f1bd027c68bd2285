/* Waiting on a descriptor.
 *
 * A wait tries with the lock held. If that fails it has a hub watch the descriptor, and notes the
 * source's epoch in its op. Whatever could make another try succeed raises the epoch and wakes
 * those who are listed, so an op is listed only if the epoch is still the one that it noted. A
 * watch is left in place when a wait is cancelled: an event is only ever a reason to try again.
 *
 * An event wakes the first waiter, and each waiter that succeeds wakes the next. So many tasks can
 * accept from one socket at no cost to each other.
 *
 * Closing. `users` counts the owner, each wait under way, each watch and each event. The closer
 * ends the waits and watches, and then waits for the rest as wait/users.h describes. */
#include <poll.h>

#include "io/io.h"
#include "io/watch.h"
#include "wait/wait.h"

static int attempt_or_watch(const struct weft__source_op *type, struct weft__source *source,
                            void *data) {
    if (weft__source_is_closing(source)) return -EBADF;
    int result;
    do result = type->attempt(source, data);
    while (result == -EINTR);
    weft__io_spend(0);
    if (result != -EAGAIN) return result;
    struct weft__hub *hub = weft__hub_for_watches();
    if (!hub) weft__misuse(type->type.call, "it was called outside a task");
    int error = weft__source_watch(source, hub, (enum weft__interest)type->direction);
    return error < 0 ? error : -EAGAIN;
}

bool weft__source_try(struct weft__op *op) {
    const struct weft__source_op *type = weft__source_op_of(op);
    struct weft__source *source = op->object;
    struct weft__tasks woken = {0};
    weft__source_lock(source);
    bool done = weft__source_tried(op, attempt_or_watch(type, source, op->data));
    if (done && weft__op_is_retry(op)) {
        source->epoch++;
        weft__source_wake_first(source, type->direction, &woken);
    }
    weft__source_unlock(source);
    weft__wake_all(&woken);
    return done;
}

/* A write goes on only when there is enough room for an event. One that took any room that there is
 * would send a part and then time out, where it could have failed with nothing sent. */
bool weft__source_try_last(struct weft__op *op) {
    bool may_succeed = weft__source_op_of(op)->direction == WEFT__IN ||
                       weft__source_is_writable(op->object, NULL) == 0;
    return may_succeed && op->type->try_now(op);
}

bool weft__source_enlist(struct weft__op *op) {
    struct weft__source *source = op->object;
    weft__source_lock(source);
    bool unchanged = op->result == (int)source->epoch;
    if (unchanged) weft__waiters_add(&source->waiters[weft__source_op_of(op)->direction], op);
    weft__source_unlock(source);
    return unchanged;
}

void weft__source_withdraw(struct weft__op *op) {
    struct weft__source *source = op->object;
    weft__waiters_withdraw(&source->lock, &source->waiters[weft__source_op_of(op)->direction], op);
}

int weft__source_wait(const struct weft__source_op *op, struct weft__source *source, void *data) {
    weft__task_worker(op->type.call);
    weft__source_hold(source);
    int result = weft__wait(&op->type, source, data);
    weft__source_release(source);
    return result;
}

static int check(int fd, short events) {
    struct pollfd entry = {.fd = fd, .events = events};
    int count;
    do count = poll(&entry, 1, 0);
    while (count < 0 && errno == EINTR);
    if (count < 0) return -errno;
    if (entry.revents & POLLNVAL) return -EBADF;
    return count ? 0 : -EAGAIN;
}

int weft__source_is_readable(struct weft__source *source, void *unused) {
    (void)unused;
    return check(source->fd, POLLIN);
}

int weft__source_is_writable(struct weft__source *source, void *unused) {
    (void)unused;
    return check(source->fd, POLLOUT);
}

void weft__source_close(struct weft__source *source) {
    struct weft__latch unused = {0};
    struct weft__tasks woken = {0};
    weft__source_lock(source);
    source->users.closer = &unused;
    source->epoch++;
    weft__waiters_finish_all(&source->waiters[WEFT__IN], -EBADF, &woken);
    weft__waiters_finish_all(&source->waiters[WEFT__OUT], -EBADF, &woken);
    weft__source_unwatch(source);
    weft__source_unlock(source);
    weft__wake_all(&woken);
    weft__users_await(&source->users, "weft_close");
}
