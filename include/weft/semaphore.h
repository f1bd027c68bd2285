/** @file
 * A count of permits, to limit how many do something at once. */
#ifndef WEFT_SEMAPHORE_H
#define WEFT_SEMAPHORE_H

#include <weft/common.h>

WEFT_BEGIN_

/** All zero has no permit and no bound, and there is nothing to destroy. Waiters get permits
 * strictly in order: nobody overtakes them. A woken waiter may free it at once. */
typedef struct weft_semaphore {
    void *private_[5]; /**< The library's own. */
} weft_semaphore;

/** Sets up a semaphore that nobody is using. It will hold at most `bound` permits; 0 means
 * `UINT_MAX`. More `permits` than that is misuse. **Any thread.** */
WEFT_API void weft_semaphore_init(weft_semaphore *semaphore, unsigned permits, unsigned bound);

/** Takes a permit. **Waits. Any thread.**
 * @return 0, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_semaphore_acquire(weft_semaphore *semaphore);

/** Takes a permit if that needs no wait. **Any thread.**
 * @return 0 or `-EAGAIN`. */
WEFT_API WEFT_MUST_USE int weft_semaphore_try_acquire(weft_semaphore *semaphore);

/** Adds a permit, which the caller need not have taken. Never parks. **Any thread.**
 * @return 0, or `-EOVERFLOW` if the semaphore is at its bound. */
WEFT_API int weft_semaphore_release(weft_semaphore *semaphore);

/** weft_semaphore_acquire() as an op. **Any thread.** */
WEFT_API weft_op weft_op_acquire(weft_semaphore *semaphore);

/** Takes `count` permits at once, or none. Those who come later wait behind it, even if they want
 * fewer. **Waits. Any thread.**
 * @return 0, `-EINVAL` if `count` is over the bound, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_semaphore_acquire_many(weft_semaphore *semaphore, unsigned count);

/** Takes `count` permits if that needs no wait. **Any thread.**
 * @return 0, `-EAGAIN` or `-EINVAL`. */
WEFT_API WEFT_MUST_USE int weft_semaphore_try_acquire_many(weft_semaphore *semaphore,
                                                           unsigned count);

/** Adds `count` permits, or none. Never parks. **Any thread.**
 * @return 0, or `-EOVERFLOW` if they and the unclaimed ones would pass the bound. */
WEFT_API int weft_semaphore_release_many(weft_semaphore *semaphore, unsigned count);

/** weft_semaphore_acquire_many() as an op. **Any thread.** */
WEFT_API weft_op weft_op_acquire_many(weft_semaphore *semaphore, unsigned count);

WEFT_END_

#endif
