/** @file
 * Blocking libraries, unchanged, in a task. Link `weft::intercept`, or `weft-intercept` from
 * pkg-config, into the program itself. docs/other-libraries.md lists each call that it replaces. */
#ifndef WEFT_INTERCEPT_H
#define WEFT_INTERCEPT_H

#include <weft/common.h>

WEFT_BEGIN_

/** Runs `fn(arg)` in the calling task, inside a weft_pin(). The C library's calls that would block
 * park the task instead, and keep the meaning that their manual gives them. Calls nest. Tasks and
 * threads that `fn` starts are not intercepted, and outside tasks `fn` is simply called.
 * **May yield. Any thread.**
 *
 * A cancel or the deadline fails I/O, polls, sleeps and name lookups with `ECANCELED` or
 * `ETIMEDOUT`. A call that cannot block is never failed, and neither is a write that fits into a
 * pipe. A timed wait for a condition, a semaphore or a thread ends as if its time were up. One
 * with no time limit goes on, because its callers take any return for success.
 *
 * While the task holds a lock of the C library's that it took inside `fn`, a wait blocks the
 * thread, so that no other task there can run into the lock. It still ends as above.
 *
 * If the C library comes before this one in the program's link order, nothing can be intercepted,
 * and the first call stops the process with a message.
 * @return The result of `fn`, or `-ENOMEM` if it did not run. */
WEFT_API int weft_intercept(weft_fn *fn, void *arg);

WEFT_END_

#endif
