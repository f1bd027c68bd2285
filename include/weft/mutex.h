/** @file
 * A lock that may be held across waits. */
#ifndef WEFT_MUTEX_H
#define WEFT_MUTEX_H

#include <weft/common.h>

WEFT_BEGIN_

/** All zero is unlocked, and there is nothing to destroy. Waiters get it in order. Running tasks,
 * and at times the next waiter, may overtake the first during one wake, but not if it had been
 * first for 250 µs at the unlock. A task that ends with the mutex is named in the log, and leaves
 * it locked. */
typedef struct weft_mutex {
    void *private_[5]; /**< The library's own. */
} weft_mutex;

/** Takes the mutex. **Waits. Any thread.**
 * @return 0, `-ECANCELED`, `-ETIMEDOUT`, or `-EDEADLK` with a log line if the caller holds it. */
WEFT_API WEFT_MUST_USE int weft_mutex_lock(weft_mutex *mutex);

/** Takes the mutex if that needs no wait. **Any thread.**
 * @return 0 or `-EAGAIN`. */
WEFT_API WEFT_MUST_USE int weft_mutex_try_lock(weft_mutex *mutex);

/** Gives the mutex up. Never parks, but a background task goes back to its own threads. **Any
 * thread.**
 * @return 0, or `-EPERM` with a log line if the caller does not hold it. */
WEFT_API int weft_mutex_unlock(weft_mutex *mutex);

/** weft_mutex_lock() as an op. **Any thread.** */
WEFT_API weft_op weft_op_lock(weft_mutex *mutex);

WEFT_END_

#endif
