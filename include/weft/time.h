/** @file
 * The clock, sleeps, deadlines and shields. */
#ifndef WEFT_TIME_H
#define WEFT_TIME_H

#include <weft/common.h>

WEFT_BEGIN_

/** `n` microseconds. */
#define WEFT_US(n) ((int64_t)((n)*1000LL))
/** `n` milliseconds. */
#define WEFT_MS(n) ((int64_t)((n)*1000000LL))
/** `n` seconds. */
#define WEFT_SECONDS(n) ((int64_t)((n)*1000000000LL))
/** The time that never comes, and the duration that never ends. */
#define WEFT_FOREVER INT64_MAX

/** The monotonic clock or, in a task under virtual time, its runtime's clock. **Any thread.** */
WEFT_API int64_t weft_now(void);

/** Sleeps for `duration`, and never less. With zero or less it yields. **Waits. Tasks only.**
 * @return 0, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API int weft_sleep(int64_t duration);

/** Sleeps until weft_now() has reached `time`. **Waits. Tasks only.**
 * @return 0, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API int weft_sleep_until(int64_t time);

/** weft_sleep() as an op. `duration` counts from the start of each wait. **Any thread.** */
WEFT_API weft_op weft_op_sleep(int64_t duration);

/** weft_sleep_until() as an op. **Any thread.** */
WEFT_API weft_op weft_op_sleep_until(int64_t time);

/** The deadline and shield in force: a value in the task, or in the plain thread. */
typedef struct weft_scope {
    int64_t private_[2]; /**< The library's own. */
} weft_scope;

/** Makes waits fail with `-ETIMEDOUT` once `duration` has passed. It can only shorten the deadline
 * in force. **Any thread.**
 * @return The scope that it replaced, for weft_restore(). */
WEFT_API WEFT_MUST_USE weft_scope weft_timeout(int64_t duration);

/** weft_timeout() up to a point in time. **Any thread.** */
WEFT_API WEFT_MUST_USE weft_scope weft_deadline(int64_t time);

/** The time until the deadline in force, for a library or a peer that takes a timeout of its own.
 * **Any thread.**
 * @return Never less than 0; ::WEFT_FOREVER if there is no deadline. */
WEFT_API int64_t weft_time_left(void);

/** Hides the deadline and the cancellation of all that is outside it. Timeouts set and groups
 * opened inside it still work. **Any thread.**
 * @return The scope that it replaced, for weft_restore(). */
WEFT_API WEFT_MUST_USE weft_scope weft_shield(void);

/** Puts an outer scope back. It never clears a cancellation, and aborts on a value that was never
 * set. **Any thread.** */
WEFT_API void weft_restore(const weft_scope *outer);

/** A weft_timeout() that holds to the end of the enclosing block, however it is left. */
#define WEFT_TIMEOUT(duration) WEFT_SCOPED_(__COUNTER__, weft_timeout(duration))
/** A weft_deadline() that holds to the end of the enclosing block, however it is left. */
#define WEFT_DEADLINE(time) WEFT_SCOPED_(__COUNTER__, weft_deadline(time))
/** A weft_shield() that holds to the end of the enclosing block, however it is left. */
#define WEFT_SHIELD() WEFT_SCOPED_(__COUNTER__, weft_shield())

/** @cond */
#define WEFT_SCOPED_(n, scope) WEFT_SCOPED2_(n, scope)
#define WEFT_SCOPED2_(n, scope)                                                                    \
    __attribute__((cleanup(weft_restore), unused)) weft_scope weft_scope_##n = scope
/** @endcond */

WEFT_END_

#endif
