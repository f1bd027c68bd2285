/** @file
 * Waiting for signals.
 *
 * Signals are caught by a handler, so no thread needs to block them. A child made by `fork` gets
 * the earlier dispositions back, and must leave its parent's sets alone. */
#ifndef WEFT_SIGNAL_H
#define WEFT_SIGNAL_H

#include <signal.h>

#include <weft/common.h>

WEFT_BEGIN_

/** Some signals, and which of them have arrived. It belongs to no runtime. */
typedef struct weft_signals weft_signals;

/** Catches `signals` from now on, in place of their dispositions. Each open set that names a signal
 * gets it. **Any thread.**
 * @return 0; `-EINVAL` if `count` is 0, or for a number that is no signal, cannot be caught, or
 * reports a fault (`SIGSEGV`, `SIGBUS`, `SIGFPE`, `SIGILL`); `-EMFILE` or `-ENOMEM`. */
WEFT_API WEFT_MUST_USE int weft_signals_open(weft_signals **out, const int signals[], size_t count);

/** Takes a signal that has arrived, waiting for one. Repeats of a signal that was not taken yet
 * count as one, and different signals take turns. **Waits. Tasks only.**
 * @return The signal's number; `-EBADF` if the set is closed meanwhile; `-ECANCELED` or
 * `-ETIMEDOUT`. */
WEFT_API int weft_signals_wait(weft_signals *signals);

/** weft_signals_wait() as an op. **Any thread.** */
WEFT_API weft_op weft_op_signal(weft_signals *signals);

/** Frees the set, and drops the signals that were not taken. A signal that no other set names gets
 * its earlier disposition back, unless the program has installed another since. Pending waits get
 * `-EBADF`; no call may begin afterwards. NULL is ignored. **Any thread.** */
WEFT_API void weft_signals_close(weft_signals *signals);

WEFT_END_

#endif
