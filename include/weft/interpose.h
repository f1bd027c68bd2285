/** @file
 * For a library that stands in front of the C library, as weft::intercept does. */
#ifndef WEFT_INTERPOSE_H
#define WEFT_INTERPOSE_H

#include <weft/common.h>

WEFT_BEGIN_

/** Whether the calling thread is inside the log hook, or inside a call that weft itself made to a
 * function that weft_intercept() replaces. A stand-in must pass such a call on as it is: weft may
 * hold a lock, or be between two tasks. It is safe in a signal handler. **Any thread.** */
WEFT_API bool weft_is_own_call(void);

/** weft_op_poll() for a descriptor that has just given `EAGAIN`, or is otherwise unlikely to be
 * ready. It saves a system call by taking no first look. So if the descriptor is ready after all,
 * the task may park for a moment, and another op that is ready may be picked before it.
 * **Any thread.** */
WEFT_API weft_op weft_op_poll_idle(int fd, short events);

WEFT_END_

#endif
