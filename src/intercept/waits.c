#include "waits.h"

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t nanoseconds(const struct timespec *time) {
    if (time->tv_sec < 0) return 0;
    if (time->tv_sec >= WEFT_FOREVER / WEFT_SECONDS(1)) return WEFT_FOREVER;
    return WEFT_SECONDS(time->tv_sec) + time->tv_nsec;
}

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return nanoseconds(&now);
}

static int64_t from_now(int64_t span) {
    int64_t due;
    return __builtin_add_overflow(weft_now(), span, &due) ? WEFT_FOREVER : due;
}

int64_t weft__due_after(const struct timespec *span) {
    return span ? from_now(nanoseconds(span)) : WEFT_FOREVER;
}

int64_t weft__due_at(clockid_t clock, const struct timespec *time) {
    return time ? from_now(nanoseconds(time) - read_clock(clock)) : WEFT_FOREVER;
}

struct timespec weft__clock_after(clockid_t clock, int64_t span) {
    return weft__to_timespec(read_clock(clock) + span);
}

int64_t weft__time_until(int64_t due) {
    if (due == WEFT_FOREVER) return WEFT_FOREVER;
    int64_t now = weft_now();
    return due > now ? due - now : 0;
}

/* It counts in real time, since a virtual clock stands still while its thread is blocked. */
static int block(struct pollfd *fds, nfds_t count, int64_t due, weft_event *unless) {
    int64_t own = weft__time_until(due), tasks = weft_time_left();
    int64_t start = read_clock(CLOCK_MONOTONIC);
    for (;;) {
        int error = weft_check();
        if (error) return error;
        if (weft_event_is_set(unless)) return 1;
        int64_t left = least(own, tasks) - (read_clock(CLOCK_MONOTONIC) - start);
        if (left <= 0) return own <= tasks ? 0 : -ETIMEDOUT;
        struct timespec slice = weft__to_timespec(weft__next_slice(left));
        int ready = (int)weft__or_errno(WEFT__NEXT(ppoll)(fds, count, &slice, NULL));
        if (ready != 0 && ready != -EINTR) return ready;
    }
}

static int park(struct pollfd *fds, nfds_t count, int64_t due) {
    if (count == 0) return weft_sleep_until(due);
    if (due == WEFT_FOREVER) return weft_poll(fds, count);
    weft_scope outer = weft_deadline(due);
    int ready = weft_poll(fds, count);
    weft_restore(&outer);
    return ready == -ETIMEDOUT ? weft_check() : ready;
}

int weft__interception_poll(struct weft__interception *self, struct pollfd *fds, nfds_t count,
                            int64_t due) {
    int ready;
    if (weft__locks_held(self)) {
        ready = block(fds, count, due, &(weft_event){0});
    } else {
        weft__interception_suspend(self);
        ready = park(fds, count, due);
        weft__interception_resume(self);
    }
    /* The limit may have passed before the first look, and poll(2) always takes one. */
    if (ready == 0 && count > 0) return (int)weft__or_errno(WEFT__NEXT(poll)(fds, count, 0));
    return ready;
}

int weft__interception_poll_one(struct weft__interception *self, struct pollfd entry, int64_t due,
                                weft_event *unless) {
    if (weft__locks_held(self)) return block(&entry, 1, due, unless);
    enum { READY, CALLED_OFF, DUE };
    weft_op ops[] = {weft_op_poll_idle(entry.fd, entry.events), weft_op_event(unless),
                     weft_op_sleep_until(due)};
    weft__interception_suspend(self);
    int index = weft_select(ops, due == WEFT_FOREVER ? DUE : DUE + 1);
    weft__interception_resume(self);
    if (index < 0) return index;
    if (index == READY && ops[READY].result < 0) return ops[READY].result;
    return index != DUE;
}

void weft__interception_yield(struct weft__interception *self) {
    if (weft__locks_held(self)) return;
    weft__interception_suspend(self);
    weft_yield();
    weft__interception_resume(self);
}

/* Callers of these waits know of no failure but ETIMEDOUT, and of none at all without a time limit:
 * they abort, or go on as if they had what they waited for. Many also wait again if their own clock
 * shows time left. So only a timed wait is cut short, and only once, or that loop would spin. */
weft_scope weft__limit_thread_wait(struct weft__interception *self, int64_t due) {
    if (weft_check() == 0) self->was_cut_short = false;
    if (due != WEFT_FOREVER && !self->was_cut_short) return weft_deadline(due);
    weft_scope outer = weft_shield();
    weft_scope shielded = weft_deadline(due);
    (void)shielded;
    return outer;
}

void weft__end_thread_wait(struct weft__interception *self, const weft_scope *outer, bool failed) {
    weft_restore(outer);
    if (failed && weft_check() != 0) self->was_cut_short = true;
}
