/** @file
 * Waiting for a change in the data that a mutex guards. */
#ifndef WEFT_COND_H
#define WEFT_COND_H

#include <weft/mutex.h>

WEFT_BEGIN_

/** A condition. All zero is a valid start, and there is nothing to destroy. Waiters are woken in
 * order, and only by a notification. It may be freed once all of them have been notified. */
typedef struct weft_cond {
    void *private_[4]; /**< The library's own. */
} weft_cond;

/** Gives up `mutex`, which the caller holds, and waits for a notification, as one step. It takes
 * the mutex again before it returns, even after a cancellation or a timeout. Another task may have
 * had the mutex in between, so call it in a loop that tests the data. **Waits. Any thread.**
 * @return 0; `-ECANCELED` or `-ETIMEDOUT`, which use up no notification; or `-EPERM` with a log
 * line if the caller does not hold the mutex. */
WEFT_API WEFT_MUST_USE int weft_cond_wait(weft_cond *cond, weft_mutex *mutex);

/** Wakes the first `count` of those that wait now. The caller need not hold the mutex. Never parks.
 * **Any thread.** */
WEFT_API void weft_cond_notify(weft_cond *cond, size_t count);

/** Wakes all that wait now. **Any thread.** */
WEFT_API void weft_cond_notify_all(weft_cond *cond);

WEFT_END_

#endif
