#ifndef WEFT_BASE_CLOCK_H
#define WEFT_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

enum { WEFT__NS_PER_SECOND = 1000000000 };

/* Nanoseconds on `clock`, or 0 if it cannot be read. */
static inline int64_t weft__clock_of(clockid_t clock) {
    struct timespec now;
    if (clock_gettime(clock, &now) != 0) return 0;
    return now.tv_sec * WEFT__NS_PER_SECOND + now.tv_nsec;
}

/* Real time, even in a runtime with virtual time. */
static inline int64_t weft__clock(void) {
    return weft__clock_of(CLOCK_MONOTONIC);
}

static inline int64_t weft__time_add(int64_t time, int64_t duration) {
    int64_t sum;
    if (__builtin_add_overflow(time, duration, &sum)) return duration > 0 ? INT64_MAX : INT64_MIN;
    return sum;
}

static inline struct timespec weft__timespec(int64_t time) {
    if (time < 0) time = 0;
    return (struct timespec){time / WEFT__NS_PER_SECOND, time % WEFT__NS_PER_SECOND};
}

#endif
