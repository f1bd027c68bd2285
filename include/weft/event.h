/** @file
 * A flag to wait for. */
#ifndef WEFT_EVENT_H
#define WEFT_EVENT_H

#include <weft/common.h>

WEFT_BEGIN_

/** All zero is clear, and there is nothing to destroy. A woken waiter may free it at once. */
typedef struct weft_event {
    void *private_[4]; /**< The library's own. */
} weft_event;

/** Waits until the event is set. **Waits. Any thread.**
 * @return 0, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API int weft_event_wait(weft_event *event);

/** Sets the event and wakes all that wait now, in order. A clear that follows at once takes none of
 * those wakes back. **Any thread.** */
WEFT_API void weft_event_set(weft_event *event);

/** Makes later waits park again. **Any thread.** */
WEFT_API void weft_event_clear(weft_event *event);

/** Whether the event is set now. **Any thread.** */
WEFT_API bool weft_event_is_set(const weft_event *event);

/** weft_event_wait() as an op. **Any thread.** */
WEFT_API weft_op weft_op_event(weft_event *event);

WEFT_END_

#endif
