/** @file
 * A result that someone will supply: the way to await a callback or another thread. */
#ifndef WEFT_FUTURE_H
#define WEFT_FUTURE_H

#include <weft/common.h>

WEFT_BEGIN_

/** An `int` result and a pointer, set once. It is counted, so that a callback can still resolve it
 * after the waiter gave up. It belongs to no runtime. */
typedef struct weft_future weft_future;

/** An unresolved future with one reference. `drop`, unless NULL, gets a value other than NULL that
 * nobody took, at the last release. **Any thread.**
 * @return NULL without memory. */
WEFT_API WEFT_MUST_USE weft_future *weft_future_new(void (*drop)(void *value));

/** Adds a reference. **Any thread.**
 * @return `future`, which may be NULL. */
WEFT_API weft_future *weft_future_retain(weft_future *future);

/** Gives up a reference; the last one frees the future. NULL is ignored. **Any thread.** */
WEFT_API void weft_future_release(weft_future *future);

/** Sets the outcome and wakes all waiters, in order. Never parks. **Any thread.**
 * @return 0, or `-EALREADY` the second time, and `value` then stays the caller's. */
WEFT_API WEFT_MUST_USE int weft_future_resolve(weft_future *future, int result, void *value);

/** Waits until the future is resolved. Unless `value` is NULL, it gets the value, which then counts
 * as taken. Every waiter gets the same pointer, so only one of them may free it. A failed wait
 * leaves `*value` and the future as they were. **Waits. Any thread.**
 * @return The future's result, `-ECANCELED` or `-ETIMEDOUT`; `-ENOMEM` for NULL. */
WEFT_API int weft_future_wait(weft_future *future, void **value);

/** weft_future_wait() without the wait. **Any thread.**
 * @return The future's result; `-EINPROGRESS` until it is resolved; `-ENOMEM` for NULL. */
WEFT_API int weft_future_result(weft_future *future, void **value);

/** Whether the future is resolved; true for NULL. **Any thread.** */
WEFT_API bool weft_future_done(const weft_future *future);

/** weft_future_wait() as an op. It holds no reference. **Any thread.** */
WEFT_API weft_op weft_op_future(weft_future *future, void **value);

WEFT_END_

#endif
