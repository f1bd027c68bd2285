/** @file
 * Makes `errno` safe across waits.
 *
 * The C library tells the compiler that the address of `errno` never changes, but a task may resume
 * on another thread. Here `errno` is looked up on each use, and a wait preserves its value. */
#ifndef WEFT_ERRNO_H
#define WEFT_ERRNO_H

#include <errno.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The address of the calling thread's `errno`, valid until the next wait. **Any thread.** */
__attribute__((visibility("default"))) int *weft_errno_location(void);

#ifdef __cplusplus
}
#endif

#undef errno
/** The C library's `errno`, found afresh on each use. */
#define errno (*weft_errno_location())

#endif
