/** @file
 * What every task is doing: its name, state, wait, deadline, group and backtrace.
 *
 * Tasks that differ only in their names and times are folded into one entry. A dump needs no help
 * from the workers, so it works while they are stuck. It reads a few hundred tasks at a time and
 * lets the workers go on in between, so the entries of a busy runtime are not of one instant. */
#ifndef WEFT_DUMP_H
#define WEFT_DUMP_H

#include <weft/common.h>

WEFT_BEGIN_

/** Sets `*text` to a dump of `runtime`, which the caller frees with free(). It is valid UTF-8, and
 * is for people: its form may change. A task that calls this parks while a pool thread does the
 * work, and is not cut short by cancellation. **Any thread.**
 * @return Its length, or `-ENOMEM`, with `*text` NULL. */
WEFT_API WEFT_MUST_USE ssize_t weft_dump_text(weft_runtime *runtime, char **text);

/** Writes weft_dump_text() to the log, as one warning for each line. **Any thread.**
 * @return 0 or `-ENOMEM`. */
WEFT_API int weft_dump(weft_runtime *runtime);

/** Makes the signal `number` write a dump of every runtime in the process to the log, from a thread
 * of its own. The process carries on. It may be called before any runtime exists. A second call
 * replaces the signal, and 0 gives it back. **Any thread**, but not from a log hook.
 * @return 0; `-EBUSY` if the program handles that signal; `-EINVAL` for one that cannot be caught
 * or that reports a fault; or `-EAGAIN` if the host allows no thread. An error changes nothing. */
WEFT_API WEFT_MUST_USE int weft_dump_on_signal(int number);

WEFT_END_

#endif
