/** @file
 * Calls that block or compute for long, away from the workers. */
#ifndef WEFT_BLOCKING_H
#define WEFT_BLOCKING_H

#include <weft/common.h>

WEFT_BEGIN_

/** The most threads that a runtime keeps for weft_blocking(). Further jobs wait: in order, in one
 * queue for each four workers, and the queues take turns. */
#define WEFT_BLOCKING_THREADS 512

/** Runs `fn(arg)` on a pool thread while the task waits. The pool grows on demand, and a thread
 * ends after a second without work. To weft, `fn` is a plain thread, with no deadline or
 * cancellation. It has the caller's floating-point mode, inherited locals and weft_self_id().
 *
 * Cancellation and the deadline withdraw a job that has not begun. One that has is awaited, so
 * `arg` may point into the caller's stack; the next wait reports the cancellation. Outside tasks,
 * `fn` runs on the calling thread. **Waits. Any thread.**
 * @return The result of `fn`. If it did not run: `-ECANCELED`, `-ETIMEDOUT`, or `-EAGAIN` or
 * `-ENOMEM` when the host allows the pool no thread at all. */
WEFT_API WEFT_MUST_USE int weft_blocking(weft_fn *fn, void *arg);

/** weft_blocking() for work that takes milliseconds, such as `mkdir` or reading a small file. It
 * runs on the threads of weft's own file calls, with all signals blocked, so it never queues behind
 * jobs of weft_blocking(). A long job here takes one of those threads from the file calls.
 * **Waits. Any thread.**
 * @return As weft_blocking(). */
WEFT_API WEFT_MUST_USE int weft_blocking_brief(weft_fn *fn, void *arg);

WEFT_END_

#endif
