/* The waits that hooks are made of. Each parks the task, or blocks the thread if the task holds a
 * lock. `due` is the hooked call's own time limit, on weft's clock. */
#ifndef WEFT_INTERCEPT_WAITS_H
#define WEFT_INTERCEPT_WAITS_H

#include "interception.h"

/* poll(2): how many are ready, 0 once it is `due`, or a negative errno. */
int weft__interception_poll(struct weft__interception *self, struct pollfd *fds, nfds_t count,
                            int64_t due);

/* The same for one descriptor that is unlikely to be ready. It also ends, as if that were ready,
 * once `unless` is set. */
int weft__interception_poll_one(struct weft__interception *self, struct pollfd entry, int64_t due,
                                weft_event *unless);

/* 0, -ECANCELED or -ETIMEDOUT. */
static inline int weft__interception_sleep(struct weft__interception *self, int64_t due) {
    return weft__interception_poll(self, NULL, 0, due);
}

/* How many calls that could park a task makes before it gives way: as many as weft's own reads. */
enum { WEFT__CALLS_IN_A_TURN = 32 };

/* Lets the other tasks on the thread run, unless the task holds a lock. */
void weft__interception_yield(struct weft__interception *self);

/* The longest that a thread blocks before it looks for a cancel, which has no way to wake it. */
#define WEFT__SLICE WEFT_MS(20)

static inline int64_t weft__next_slice(int64_t left) {
    return left < WEFT__SLICE ? left : WEFT__SLICE;
}

/* For a wait on a condition, a semaphore or a thread: puts in force a scope that ends it when it
 * should, and returns the one to restore. A wait that the scope ended gives ETIMEDOUT. */
weft_scope weft__limit_thread_wait(struct weft__interception *self, int64_t due);
void weft__end_thread_wait(struct weft__interception *self, const weft_scope *outer, bool failed);

/* Times. All of these saturate. */

static inline bool weft__is_valid_time(const struct timespec *time) {
    return time->tv_nsec >= 0 && time->tv_nsec < WEFT_SECONDS(1);
}

static inline bool weft__is_valid_span(const struct timespec *span) {
    return span->tv_sec >= 0 && weft__is_valid_time(span);
}

/* For the waits that are given a clock. */
static inline bool weft__is_valid_limit(clockid_t clock, const struct timespec *time) {
    return (clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME) &&
           (!time || weft__is_valid_time(time));
}

static inline struct timespec weft__to_timespec(int64_t time) {
    return (struct timespec){time / WEFT_SECONDS(1), time % WEFT_SECONDS(1)};
}

/* When a span from now ends. NULL never does. */
int64_t weft__due_after(const struct timespec *span);
/* When `clock` will show `time`, unless it is set meanwhile. NULL never comes. */
int64_t weft__due_at(clockid_t clock, const struct timespec *time);
/* What `clock` will show after `span`. */
struct timespec weft__clock_after(clockid_t clock, int64_t span);
/* How long it is until `due`, and never less than 0. */
int64_t weft__time_until(int64_t due);

/* Turns a result that is a negative errno into the C library's kind. After a success errno is
 * `saved_errno`, since libraries clear it before a call to tell an end from a failure. */
static inline ssize_t weft__libc_result(ssize_t result, int saved_errno) {
    errno = result < 0 ? (int)-result : saved_errno;
    return result < 0 ? -1 : result;
}

/* The reverse. */
static inline ssize_t weft__or_errno(ssize_t result) {
    return result < 0 ? -errno : result;
}

#endif
