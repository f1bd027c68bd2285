/* Spinning briefly in place of a sleep. Two threads that answer each other at once save two wakes
 * each round that way. */
#ifndef WEFT_BASE_SPIN_WAIT_H
#define WEFT_BASE_SPIN_WAIT_H

#include <stdbool.h>
#include <stdint.h>

/* Whether `has_come(arg)` turned true within `duration` nanoseconds of real time. */
bool weft__spin_wait_for(int64_t duration, bool (*has_come)(void *), void *arg);

/* How one thread's last spins went. All zero is a valid start. */
struct weft__spin_history {
    uint16_t skips_left; /* calls that will not spin */
    uint16_t next_skips; /* what `skips_left` becomes after the next spin in vain */
};

/* The same, for about the time that a sleep and a wake would take. A thread that spins in vain does
 * so ever more rarely. */
bool weft__spin_wait(struct weft__spin_history *history, bool (*has_come)(void *), void *arg);

#endif
