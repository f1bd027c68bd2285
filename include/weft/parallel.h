/** @file
 * A loop that runs on all workers. */
#ifndef WEFT_PARALLEL_H
#define WEFT_PARALLEL_H

#include <weft/common.h>

WEFT_BEGIN_

/** The work on the indexes from `begin` up to, but not including, `end`. It may wait, and may call
 * weft_parallel_for(). A negative result is a failure. */
typedef int weft_range_fn(size_t begin, size_t end, void *arg);

/** Calls `body` on ranges that cover 0 to `count` once, in the caller and in a child task for each
 * other worker, all under the caller's deadline. It chooses the sizes of the ranges itself, and
 * lets other tasks run between them. The first failure, a cancel or the deadline stops new ranges.
 * It returns only when no call of `body` is under way. **Waits. Tasks only.**
 * @return 0 if every index was done; else the first failure, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_parallel_for(size_t count, weft_range_fn *body, void *arg);

WEFT_END_

#endif
