/* What scenarios share. */
#ifndef WEFT_MODEL_STAGE_H
#define WEFT_MODEL_STAGE_H

#include "base/lease.h"
#include "model/model.h"

/* The owner gets at once what it would earn by taking the lock very often. */
void take_bias(struct weft__biased_lock *lock);
void take_lease(struct weft__lease *lease, struct weft__tenant *tenant);
/* In a task: the bias for its worker's locks, and unless NULL, the lease that
 * `primitive` begins with. */
void take_fast_paths(void *primitive);

/* A runtime whose threads have all gone to sleep. */
weft_runtime *start_runtime(unsigned workers, weft_backend backend);
/* Runs a task in it, and expects 0. The runtime is left as it is. */
void run_task(weft_runtime *runtime, weft_fn *fn, void *arg);

/* A plain thread that runs a task's body, and expects 0. */
pthread_t start_thread(weft_fn *fn, void *arg);

/* In a task: spawns one on the same worker, and returns once that has parked. */
weft_task *spawn_parked(weft_fn *fn, void *arg);

/* Runs two tasks on two workers of a new runtime, and expects 0 of both. Each does its set-up,
 * `first` before `second`, and calls meet(). That begins the search. By default the one that says
 * that it `leads` goes on first. */
void run_pair(weft_backend backend, weft_fn *first, weft_fn *second, void *arg);
void meet(bool leads);

#endif
