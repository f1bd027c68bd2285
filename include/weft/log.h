/** @file
 * Where the library's messages go. */
#ifndef WEFT_LOG_H
#define WEFT_LOG_H

#include <weft/common.h>

WEFT_BEGIN_

/** How grave a message is. */
typedef enum {
    WEFT_LOG_WARNING, /**< Something is slow, or short of a resource. */
    WEFT_LOG_ERROR,   /**< A failure that nobody collected, or a mistake that a call refused. */
    WEFT_LOG_FATAL    /**< Misuse: the process aborts when the hook returns. */
} weft_log_level;

/** Receives one message: a line with no newline, whose control characters are escaped. It may run
 * on any thread, on several at once, and must not wait. */
typedef void weft_log_hook(weft_log_level level, const char *message, void *arg);

/** Sends the messages of all runtimes to `hook`, or to stderr if it is NULL. The report of a stack
 * overflow comes from a signal handler, and always goes to stderr. **Any thread.** */
WEFT_API void weft_set_log_hook(weft_log_hook *hook, void *arg);

WEFT_END_

#endif
