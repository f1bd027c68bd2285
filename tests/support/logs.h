/* Capturing the library's messages. All of it works on any thread. */
#ifndef WEFT_TESTS_LOGS_H
#define WEFT_TESTS_LOGS_H

#include <weft/log.h>

#include "support/check.h"

WEFT_BEGIN_

/* Forgets what was captured, and captures from now on. Fatal messages also go to stderr. */
void logs_capture(void);

/* How many messages contain all the given texts. A loaded machine can add a stall report to any
 * run, so count what the test is about, or logs_errors(), and not everything. */
#define LOGS_COUNT(...) logs_count(__VA_ARGS__, (const char *)NULL)
__attribute__((sentinel)) size_t logs_count(const char *part, ...);

/* How many messages were graver than a warning. */
size_t logs_errors(void);

/* All messages, a line each. Read it only while nothing logs. */
const char *logs_text(void);

/* Checks that exactly one message contains all the given texts. */
#define CHECK_LOGGED(...)                                                                          \
    CHECK_THAT(LOGS_COUNT(__VA_ARGS__) == 1, "not one message with %s in:\n%s", #__VA_ARGS__,      \
               logs_text())

WEFT_END_

#endif
