/* The hooks of the sleeps. One that is cut short tells what was left, as after a signal. */
#include "waits.h"

/* 0, -ECANCELED or -ETIMEDOUT. */
static int sleep_for(struct weft__interception *self, struct timespec span, struct timespec *left) {
    int64_t due = weft__due_after(&span);
    int error = weft__interception_sleep(self, due);
    if (error && left) *left = weft__to_timespec(weft__time_until(due));
    /* A library that sleeps for nothing, or again after any failure, waits for somebody else. */
    if (error || (!span.tv_sec && !span.tv_nsec)) weft__interception_yield(self);
    return error;
}

WEFT__HOOK(int, nanosleep, const struct timespec *span, struct timespec *left) {
    struct weft__interception *self = weft__intercepting();
    if (!self || !span || !weft__is_valid_span(span)) return WEFT__NEXT(nanosleep)(span, left);
    int saved_errno = errno;
    return (int)weft__libc_result(sleep_for(self, *span, left), saved_errno);
}

WEFT__HOOK(int, usleep, useconds_t microseconds) {
    if (!weft__intercepting()) return WEFT__NEXT(usleep)(microseconds);
    struct timespec span = weft__to_timespec(WEFT_US(microseconds));
    return weft__hook_nanosleep(&span, NULL);
}

WEFT__HOOK(unsigned, sleep, unsigned seconds) {
    if (!weft__intercepting()) return WEFT__NEXT(sleep)(seconds);
    struct timespec left = {.tv_sec = seconds};
    if (weft__hook_nanosleep(&left, &left) == 0) return 0;
    return (unsigned)left.tv_sec + (left.tv_nsec > 0);
}

WEFT__HOOK(int, thrd_sleep, const struct timespec *span, struct timespec *left) {
    if (!weft__intercepting()) return WEFT__NEXT(thrd_sleep)(span, left);
    /* -1 would mean a signal, after which callers sleep again. */
    return weft__hook_nanosleep(span, left) == 0 ? 0 : -2;
}

WEFT__HOOK(int, clock_nanosleep, clockid_t clock, int flags, const struct timespec *time,
           struct timespec *left) {
    struct weft__interception *self = weft__intercepting();
    bool keeps_pace = clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME ||
                      clock == CLOCK_BOOTTIME || clock == CLOCK_TAI;
    if (!self || !keeps_pace || !time || !weft__is_valid_span(time))
        return WEFT__NEXT(clock_nanosleep)(clock, flags, time, left);
    if (!(flags & TIMER_ABSTIME)) return -sleep_for(self, *time, left);
    return -sleep_for(self, weft__to_timespec(weft__time_until(weft__due_at(clock, time))), NULL);
}
