/** @file
 * A meeting point for a fixed number of parties. */
#ifndef WEFT_BARRIER_H
#define WEFT_BARRIER_H

#include <weft/common.h>

WEFT_BEGIN_

/** It opens when the last party arrives, and is then ready for the next round. All zero is a
 * barrier for one, and there is nothing to destroy. A woken waiter may free it at once. */
typedef struct weft_barrier {
    void *private_[5]; /**< The library's own. */
} weft_barrier;

/** Sets up a barrier that nobody is using, or one that was aborted. `parties` is from 1 to
 * `INT_MAX`; anything else is misuse. **Any thread.** */
WEFT_API void weft_barrier_init(weft_barrier *barrier, unsigned parties);

/** Waits until all parties wait. One that is cancelled or times out no longer counts, and the
 * others wait for its replacement. **Waits. Any thread.**
 * @return The place of arrival in this round, from 0; `-EPIPE` once aborted; `-ECANCELED` or
 * `-ETIMEDOUT`. */
WEFT_API int weft_barrier_wait(weft_barrier *barrier);

/** Fails current and later waits with `-EPIPE`. Never parks. **Any thread.** */
WEFT_API void weft_barrier_abort(weft_barrier *barrier);

WEFT_END_

#endif
