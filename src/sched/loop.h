/* A worker's thread. */
#ifndef WEFT_SCHED_LOOP_H
#define WEFT_SCHED_LOOP_H

#include "sched/worker.h"

/* Puts it on duty, on a new thread if it has none. 0 or a negative errno. */
int weft__worker_start(struct weft__worker *worker);
/* Makes the calling thread this worker, which is on duty, until the runtime exits. */
void weft__worker_run(struct weft__worker *worker);
void weft__worker_join(struct weft__worker *worker);

#endif
