/* What this layer keeps for each runtime. */
#ifndef WEFT_INSPECT_INSPECTOR_H
#define WEFT_INSPECT_INSPECTOR_H

#include "inspect/stall.h"
#include "inspect/trace.h"

struct weft__inspector {
    weft_runtime *runtime;
    struct weft__inspector *next; /* in the process */
    struct weft__stall_reports stalls;
    struct weft__trace trace;
};

/* Visits each runtime of the process. None starts or is freed meanwhile. */
void weft__each_runtime(void (*visit)(weft_runtime *runtime));

#endif
