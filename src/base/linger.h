/* Spinning briefly in place of a sleep. Two threads that answer each other at once save two wakes
 * each round that way. A thread that lingers in vain does so ever more rarely. */
#ifndef WEFT_BASE_LINGER_H
#define WEFT_BASE_LINGER_H

#include <stdbool.h>
#include <stdint.h>

/* One thread's. All zero is a valid start. */
struct weft__patience {
    uint16_t skip, penalty;
};

/* Whether `has_come(arg)` turned true within about the time that a sleep and a wake would take. */
bool weft__linger(struct weft__patience *patience, bool (*has_come)(void *), void *arg);

#endif
