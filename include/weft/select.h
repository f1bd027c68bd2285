/** @file
 * Waiting for the first of several things, and waiting without a stack. */
#ifndef WEFT_SELECT_H
#define WEFT_SELECT_H

#include <weft/common.h>

WEFT_BEGIN_

/** Waits until one of the ops can take effect, and lets only that one. Its outcome is in its
 * `result`. Among ready ops it picks at random, so none starves. The array can be used again.
 * **Waits. Tasks only.**
 * @return The op's index; `-EINVAL` if `count` is 0 or over `INT_MAX`; `-ECANCELED` or
 * `-ETIMEDOUT`, and then none took effect. */
WEFT_API WEFT_MUST_USE int weft_select(weft_op ops[], size_t count);

/** The rest of a task after weft_then(); `result` is the wait's. It returns as a ::weft_fn does. */
typedef int weft_step(void *arg, int result);

/** `return weft_then(op, next, arg);` gives the task's stack back, waits for `op`, and goes on in
 * `next`. It is the same task throughout. The deadline and shield in force at the call hold for
 * that wait only. `next` always runs: it gets the op's result, `-ECANCELED`, `-ETIMEDOUT`, or
 * `-ENOMEM` if there was no memory for a timer. **Waits. Tasks only.**
 *
 * It is misuse to have a group open, to wait again before returning, to return anything else, or
 * to let `arg` or the op point into the stack.
 * @return A value that the task's function must return. */
WEFT_API WEFT_MUST_USE int weft_then(weft_op op, weft_step *next, void *arg);

/** weft_then() for weft_select(): `next` gets what that would return. The caller keeps `ops` alive,
 * off the stack, until `next` runs. **Waits. Tasks only.** */
WEFT_API WEFT_MUST_USE int weft_then_select(weft_op ops[], size_t count, weft_step *next,
                                            void *arg);

WEFT_END_

#endif
