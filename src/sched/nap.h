/* A worker that naps, waking for a few short turns at a time, spends most of its effort on sleeping
 * and waking. Two that do so may hold the two ends of one conversation through the kernel, which on
 * one worker takes no wake at all. So one of them hands its tasks to the other. */
#ifndef WEFT_SCHED_NAP_H
#define WEFT_SCHED_NAP_H

#include "sched/worker.h"

/* At home, just after a sleep that began at `lay_down_at`. */
void weft__nap_count(struct weft__worker *worker, int64_t lay_down_at);

/* At home, after a tick: true if it has handed its ready tasks on. */
bool weft__nap_merge(struct weft__worker *worker);

#endif
