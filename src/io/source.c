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
 * ends the waits and watches and drops the owner's share, and whoever drops the last one tells it.
 * So the descriptor's number is never reused under a request, and no ring keeps its file open. */
#include "io/source.h"

#include <poll.h>

#include "io/hub.h"
#include "wait/wait.h"

void weft__source_init(struct weft__source *source, int fd) {
    *source = (struct weft__source){.fd = fd, .users = 1, .epoch = 1};
}

/* True for the last. The record may outlive its close, and a call that comes late must not take
 * itself for the last again, so the count never rests at zero. */
static bool drop_user(struct weft__source *source) {
    enum { CLOSED = 1 << 30 };
    uint32_t users = weft__peek(&source->users);
    while (!weft__cas(&source->users, &users, users == 1 ? CLOSED : users - 1)) continue;
    return users == 1;
}

void weft__source_release(struct weft__source *source) {
    if (drop_user(source)) weft__latch_set(source->closer);
}

void weft__source_hold_op(struct weft__op *op, bool held) {
    (held ? weft__source_hold : weft__source_release)(op->object);
}

static bool end_foreign_lease_or_unlock(struct weft__source *source) {
    struct weft__tenant *tenant = weft__peek(&source->lease.tenant);
    if (WEFT__LIKELY(!tenant)) return true;
    struct weft__tenant *caller = weft__tenant_of(weft__this_worker());
    if (caller) weft__biased_answer(&caller->lock);
    if (tenant == caller || weft__lease_try_to_evict(&source->lease)) return true;
    weft__spin_unlock(&source->lock);
    return false;
}

bool weft__source_try_lock(struct weft__source *source) {
    return weft__spin_try_lock(&source->lock) && end_foreign_lease_or_unlock(source);
}

void weft__source_lock_leased(struct weft__source *source) {
    for (unsigned rounds = 0; !end_foreign_lease_or_unlock(source); weft__spin_lock(&source->lock))
        weft__backoff(&rounds);
}

static void wake_first(struct weft__source *source, enum weft__direction direction,
                       struct weft__tasks *woken) {
    struct weft__op *op = weft__waiters_claim(&source->waiters[direction]);
    if (op) weft__op_retry(op, woken);
}

void weft__source_stir(struct weft__source *source, enum weft__direction direction,
                       struct weft__tasks *woken) {
    source->epoch++;
    while (source->waiters[direction]) wake_first(source, direction, woken);
}

void weft__source_deliver(const struct weft__event *event, struct weft__tasks *woken) {
    struct weft__source *source = event->source;
    source->epoch++;
    for (enum weft__direction direction = WEFT__IN; direction <= WEFT__OUT; direction++) {
        if (!event->ready[direction]) continue;
        if (event->last) source->hubs[direction] = NULL;
        if (!source->on_event) wake_first(source, direction, woken);
    }
    if (source->on_event) source->on_event(source, event, woken);
    weft__spin_unlock(&source->lock);
    if (drop_user(source)) weft__latch_set_into(source->closer, woken);
}

int weft__source_watch(struct weft__source *source, struct weft__hub *hub,
                       enum weft__interest interest) {
    int result = hub->backend->watch(hub, source, interest);
    if (WEFT__LIKELY(result != -EINVAL && result != -EPERM && result != -ENOSPC)) return result;
    /* A ring has no limit on nesting or on watches, and takes any device. */
    struct weft__hub *shared = weft__hub_of(hub->runtime->poller);
    return shared->backend == hub->backend ? result
                                           : shared->backend->watch(shared, source, interest);
}

static int attempt_or_watch(const struct weft__source_op *type, struct weft__source *source,
                            void *data) {
    if (source->closer) return -EBADF;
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
    weft__spin_lock(&source->lock);
    bool done = weft__source_tried(op, attempt_or_watch(type, source, op->data));
    if (done && weft__op_is_retry(op)) {
        source->epoch++;
        wake_first(source, type->direction, &woken);
    }
    weft__spin_unlock(&source->lock);
    weft__wake_all(&woken);
    return done;
}

bool weft__source_enlist(struct weft__op *op) {
    struct weft__source *source = op->object;
    weft__spin_lock(&source->lock);
    bool unchanged = op->result == (int)source->epoch;
    if (unchanged) weft__waiters_add(&source->waiters[weft__source_op_of(op)->direction], op);
    weft__spin_unlock(&source->lock);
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

void weft__source_forget(struct weft__source *source) {
    for (enum weft__direction direction = WEFT__IN; direction <= WEFT__OUT; direction++) {
        struct weft__hub *hub = source->hubs[direction];
        if (hub) hub->backend->forget(hub, source, direction);
    }
}

void weft__source_close(struct weft__source *source) {
    static const struct weft__op_type closing = WEFT__LATCH_OP("weft_close");
    struct weft__latch unused = {0};
    struct weft__tasks woken = {0};
    weft__spin_lock(&source->lock);
    source->closer = &unused;
    source->epoch++;
    weft__waiters_finish_all(&source->waiters[WEFT__IN], -EBADF, &woken);
    weft__waiters_finish_all(&source->waiters[WEFT__OUT], -EBADF, &woken);
    weft__source_forget(source);
    weft__spin_unlock(&source->lock);
    weft__wake_all(&woken);
    if (!drop_user(source)) weft__wait_shielded(&closing, &unused, NULL);
    source->closer = NULL;
}
