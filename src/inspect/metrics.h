#ifndef WEFT_INSPECT_METRICS_H
#define WEFT_INSPECT_METRICS_H

#include <weft/metrics.h>

/* The sums over the slots from `first` up to, but not including, `end`. */
weft_worker_metrics weft__metrics_of_slots(weft_runtime *runtime, unsigned first, unsigned end);

#endif
