/** @file
 * Conventions that every header shares.
 *
 * A failure is a negative errno. Times are nanoseconds on the monotonic clock, and saturate.
 *
 * A call marked **Waits** first fails with `-ECANCELED` if the task is cancelled, then with
 * `-ETIMEDOUT` if its deadline has passed, and only then tries and may park. A wait that fails so
 * took nothing. Calls without that mark ignore cancellation, unless they say otherwise.
 *
 * A call marked **Any thread** works outside tasks too, where waiting blocks the thread. One marked
 * **Tasks only** stops the process with a message when it is made anywhere else. */
#ifndef WEFT_COMMON_H
#define WEFT_COMMON_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <weft/errno.h>

/** Marks a function that the library exports. */
#define WEFT_API __attribute__((visibility("default")))
/** Marks a call whose failure, if nobody looks, loses data, work or a resource. */
#define WEFT_MUST_USE __attribute__((warn_unused_result))
/** Ignores such a result on purpose. With GCC, a cast to `void` does not silence the warning. */
#define WEFT_IGNORE(call) ((void)!(call))

/** @cond */
#ifdef __cplusplus
#define WEFT_BEGIN_ extern "C" {
#define WEFT_END_ }
#else
#define WEFT_BEGIN_
#define WEFT_END_
#endif
/** @endcond */

WEFT_BEGIN_

/** The body of a task. A result of zero or more is success; a negative one is failure. */
typedef int weft_fn(void *arg);
/** A set of workers with their I/O thread. Several can live in one process. */
typedef struct weft_runtime weft_runtime;
/** A handle to a task. */
typedef struct weft_task weft_task;

/** One wait as a value, for weft_select() and weft_then(). Making one has no effect. */
typedef struct weft_op {
    int result;        /**< What the blocking call of the same name would have returned. */
    void *private_[7]; /**< The library's own. */
} weft_op;

WEFT_END_

#endif
