#include "base/spin_wait.h"

#include "base/clock.h"
#include "base/spin.h"

enum {
    SPIN_TIME = 25000, /* nanoseconds: a futex wake each way */
    MOST_SKIPS = 255   /* spins in vain then cost 0.1 µs a sleep */
};

bool weft__spin_wait_for(int64_t duration, bool (*has_come)(void *), void *arg) {
    int64_t end = weft__clock() + duration;
    while (!has_come(arg)) {
        if (weft__clock() >= end) return false;
        weft__backoff(&(unsigned){0});
    }
    return true;
}

bool weft__spin_wait(struct weft__spin_history *history, bool (*has_come)(void *), void *arg) {
    if (history->skips_left) {
        history->skips_left--;
        return false;
    }
    if (weft__spin_wait_for(SPIN_TIME, has_come, arg)) {
        history->next_skips /= 2;
        return true;
    }
    history->skips_left = history->next_skips;
    history->next_skips = (uint16_t)WEFT__MIN(2 * history->next_skips + 1, MOST_SKIPS);
    return false;
}
