/** @file
 * Setting something up once, by a function that may wait. */
#ifndef WEFT_ONCE_H
#define WEFT_ONCE_H

#include <weft/common.h>

WEFT_BEGIN_

/** All zero has not run, and there is nothing to destroy. Unlike `pthread_once` and a C++ static,
 * it parks those who wait for it, and so holds up no worker. */
typedef struct weft_once {
    void *private_[6]; /**< The library's own. */
} weft_once;

/** Runs `fn(arg)` in the caller, unless a run has succeeded. Others wait for that run. After a
 * failure, which only its own caller gets, the next caller tries. **Waits. Any thread.**
 * @return 0 once a run has succeeded; the negative result of the caller's own run; `-ECANCELED`,
 * `-ETIMEDOUT`, or `-EDEADLK` with a log line from inside `fn`. */
WEFT_API WEFT_MUST_USE int weft_once_run(weft_once *once, weft_fn *fn, void *arg);

/** Whether a run has succeeded. If so, the caller sees all that it wrote. **Any thread.** */
WEFT_API bool weft_once_done(const weft_once *once);

/** Ready, with 0, once a run has succeeded. It starts none. **Any thread.** */
WEFT_API weft_op weft_op_once(weft_once *once);

WEFT_END_

#endif
