/** @file
 * A lock for many readers or one writer, which may be held across waits. */
#ifndef WEFT_RWLOCK_H
#define WEFT_RWLOCK_H

#include <weft/common.h>

WEFT_BEGIN_

/** All zero is unlocked, and there is nothing to destroy. Waiters get it in order, and are
 * overtaken no longer than at a ::weft_mutex, so neither readers nor writers starve. A waiting
 * writer therefore keeps new readers out: a task that holds the lock must not ask for it again,
 * even to read. */
typedef struct weft_rwlock {
    void *private_[8]; /**< The library's own. */
} weft_rwlock;

/** Takes the lock beside other readers. **Waits. Any thread.**
 * @return 0, `-ECANCELED`, `-ETIMEDOUT`, or `-EDEADLK` with a log line if the caller is the
 * writer. */
WEFT_API WEFT_MUST_USE int weft_rwlock_read(weft_rwlock *lock);

/** Takes the lock alone. **Waits. Any thread.**
 * @return As weft_rwlock_read(). */
WEFT_API WEFT_MUST_USE int weft_rwlock_write(weft_rwlock *lock);

/** weft_rwlock_read() if that needs no wait. **Any thread.**
 * @return 0 or `-EAGAIN`. */
WEFT_API WEFT_MUST_USE int weft_rwlock_try_read(weft_rwlock *lock);

/** weft_rwlock_write() if that needs no wait. **Any thread.**
 * @return 0 or `-EAGAIN`. */
WEFT_API WEFT_MUST_USE int weft_rwlock_try_write(weft_rwlock *lock);

/** Gives up the caller's own hold, of either kind. Never parks, but a background task goes back to
 * its own threads. **Any thread.**
 * @return 0, or `-EPERM` with a log line if the caller is seen not to hold it. */
WEFT_API int weft_rwlock_unlock(weft_rwlock *lock);

/** weft_rwlock_read() as an op. **Any thread.** */
WEFT_API weft_op weft_op_read_lock(weft_rwlock *lock);

/** weft_rwlock_write() as an op. **Any thread.** */
WEFT_API weft_op weft_op_write_lock(weft_rwlock *lock);

WEFT_END_

#endif
