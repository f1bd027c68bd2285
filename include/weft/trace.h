/** @file
 * A record of which task ran when and where, for Perfetto or `chrome://tracing`. */
#ifndef WEFT_TRACE_H
#define WEFT_TRACE_H

#include <weft/common.h>

WEFT_BEGIN_

/** Starts to record the turns, wakes and steals of `runtime`. Each worker keeps its latest
 * `events`, of 64 bytes each, so a trace may stay on until something of interest has happened. 0
 * means 65,536. A trace that is still on when its runtime is freed is dropped. **Any thread.**
 * @return 0; `-EALREADY` if a trace is on; `-EINVAL` for over 2^26 events; or `-ENOMEM`. */
WEFT_API WEFT_MUST_USE int weft_trace_start(weft_runtime *runtime, size_t events);

/** Stops recording, and writes the trace to `path` in the Chrome trace format. NULL drops it. A
 * task that calls this parks while a pool thread writes, and is not cut short by cancellation.
 * **Any thread.**
 * @return 0; `-EINVAL` if no trace is on; or the error of opening or writing the file, after which
 * the stopped trace is kept for another call. */
WEFT_API WEFT_MUST_USE int weft_trace_stop(weft_runtime *runtime, const char *path);

WEFT_END_

#endif
