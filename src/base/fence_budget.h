/* One budget for all of the process's calls of weft__fence_all_threads. Each interrupts every core,
 * so their cost grows with the square of the number of workers unless something caps them.
 *
 * A fence that a visitor needs cannot be refused. So the budget acts on its cause: while it is
 * overdrawn, no lock keeps or gets a bias. Times are from weft__clock. Any thread. */
#ifndef WEFT_BASE_FENCE_BUDGET_H
#define WEFT_BASE_FENCE_BUDGET_H

#include <stdbool.h>
#include <stdint.h>

enum {
    /* Nanoseconds for each fence, in the long run. One takes a core for a few microseconds, which
     * is under 1% of this. */
    WEFT__FENCE_INTERVAL = 500000,
    WEFT__FENCE_BURST = 32 /* a guess: enough for one phase of a program to end */
};

void weft__fence_budget_charge(int64_t now);
bool weft__fence_budget_is_overdrawn(int64_t now);

#endif
