/* A source's count of users, its lock and its waiters. */
#include "io/source.h"

#include "io/event.h"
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

void weft__source_release_into(struct weft__source *source, struct weft__tasks *woken) {
    if (drop_user(source)) weft__latch_set_into(source->closer, woken);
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

void weft__source_wake_first(struct weft__source *source, enum weft__direction direction,
                             struct weft__tasks *woken) {
    struct weft__op *op = weft__waiters_claim(&source->waiters[direction]);
    if (op) weft__op_retry(op, woken);
}

void weft__source_stir(struct weft__source *source, enum weft__direction direction,
                       struct weft__tasks *woken) {
    source->epoch++;
    while (source->waiters[direction]) weft__source_wake_first(source, direction, woken);
}

void weft__source_notify(const struct weft__event *event, struct weft__tasks *woken) {
    struct weft__source *source = event->source;
    source->epoch++;
    if (source->on_event) {
        source->on_event(source, event, woken);
        return;
    }
    for (enum weft__direction direction = WEFT__IN; direction <= WEFT__OUT; direction++)
        if (event->ready[direction]) weft__source_wake_first(source, direction, woken);
}
