/** @file
 * A limit on how often something happens. */
#ifndef WEFT_LIMITER_H
#define WEFT_LIMITER_H

#include <weft/common.h>

WEFT_BEGIN_

/** A bucket of tokens that refills at a steady rate. No stretch of time sees more taken than the
 * burst and the refill of that stretch. Waiters get tokens strictly in order, and one that gives up
 * has reserved none. While any wait, a task of the limiter's own serves them. */
typedef struct weft_limiter weft_limiter;

/** A limiter that gains `count` tokens in each `period`, evenly, and holds at most `burst`. It
 * starts full. Timers fire a little late, so to reach a rate of thousands a second, let the burst
 * cover a few milliseconds. It is misuse if any of the three is not positive. **Any thread.**
 * @return NULL without memory. */
WEFT_API WEFT_MUST_USE weft_limiter *weft_limiter_new(unsigned count, int64_t period,
                                                      unsigned burst);

/** Takes `tokens` all at once, waiting for them. **Waits. Tasks only.**
 * @return 0; `-EINVAL` if they are more than the burst; `-ENOMEM`, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_limiter_take(weft_limiter *limiter, unsigned tokens);

/** Takes `tokens` if that needs no wait. **Any thread.**
 * @return 0, `-EAGAIN` or `-EINVAL`. */
WEFT_API WEFT_MUST_USE int weft_limiter_try_take(weft_limiter *limiter, unsigned tokens);

/** Frees a limiter that no call is using. NULL is ignored. **Any thread.** */
WEFT_API void weft_limiter_free(weft_limiter *limiter);

/** weft_limiter_take() as an op. **Any thread.** */
WEFT_API weft_op weft_op_take(weft_limiter *limiter, unsigned tokens);

WEFT_END_

#endif
