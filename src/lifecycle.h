/* The life of a scheduler, from its first worker to its last. */
#ifndef WEFT_LIFECYCLE_H
#define WEFT_LIFECYCLE_H

#include "sched/scheduler.h"

/* `config` has its defaults filled in. NULL without memory. */
weft_runtime *weft__scheduler_new(const weft_config *config, bool with_helpers);
/* Starts the threads, once `poller` is set. On failure the caller still drains and frees it. After
 * success `with_caller`, the calling thread must go on to weft__worker_run the first worker. */
int weft__scheduler_start(weft_runtime *runtime, bool with_caller);
/* Servers drain, and the workers exit once no task is left. */
void weft__scheduler_drain(weft_runtime *runtime);
/* Cancels the tasks outside groups, and those to come. */
void weft__scheduler_cancel(weft_runtime *runtime);
/* After a drain: returns when all threads have ended. */
void weft__scheduler_join(weft_runtime *runtime);
void weft__scheduler_free(weft_runtime *runtime);

#endif
