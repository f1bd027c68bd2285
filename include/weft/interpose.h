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

WEFT_END_

#endif
