#ifndef WEFT_BASE_LOG_H
#define WEFT_BASE_LOG_H

#include <weft/log.h>

#include "base/compiler.h"

/* One line to the user's hook or to stderr, with control characters escaped. Any thread; hold no
 * lock, since the hook is the user's code. */
WEFT__PRINTF(2) WEFT__COLD void weft__log(weft_log_level level, const char *format, ...);

/* Copies as much of `text` as fits, with control characters and invalid UTF-8 as \xNN, and returns
 * the length. Safe in a signal handler. */
size_t weft__escape(char *out, size_t size, const char *text);

/* The text of a negative errno. Any thread. */
const char *weft__error_text(int error);

#endif
