/** @file
 * A timer that ticks at a fixed rate. */
#ifndef WEFT_INTERVAL_H
#define WEFT_INTERVAL_H

#include <weft/common.h>

WEFT_BEGIN_

/** Its ticks fall on whole periods from its start, however long the work between them takes, so it
 * does not drift. One task waits on it at a time. There is nothing to stop or destroy. */
typedef struct weft_interval {
    int64_t private_[4]; /**< The library's own. */
} weft_interval;

/** Starts or restarts the interval: its first tick is `period` from now. **Any thread.** */
WEFT_API void weft_interval_init(weft_interval *interval, int64_t period);

/** weft_interval_init() with the first tick at the time `first`; weft_now() makes it tick at once.
 * **Any thread.** */
WEFT_API void weft_interval_init_at(weft_interval *interval, int64_t first, int64_t period);

/** Waits for a tick. Ticks that were missed come as one, at once, and never as a burst. A failed
 * wait uses up none. **Waits. Tasks only.**
 * @return How many ticks have passed since the last success, from 1 up to `INT_MAX`; `-EINVAL` if
 * the period is not positive; `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API int weft_interval_wait(weft_interval *interval);

/** weft_interval_wait() as an op. **Any thread.** */
WEFT_API weft_op weft_op_tick(weft_interval *interval);

WEFT_END_

#endif
