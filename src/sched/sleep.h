/* A worker's own side of the protocol in idle.c: lying down and getting up. The calls that wait are
 * for the worker at home, and return false when its thread is to end. */
#ifndef WEFT_SCHED_SLEEP_H
#define WEFT_SCHED_SLEEP_H

#include "sched/scheduler.h"

/* Sleeps until there may be work, or until the real time `deadline`. One that `backs_off` is not
 * woken for offers. */
bool weft__sleep(struct weft__worker *worker, int64_t deadline, bool backs_off);
/* Spins briefly in place of that. Whoever wakes it meanwhile makes no system call. */
bool weft__spin_for_work(struct weft__worker *worker);
/* For a helper that has handed on its tasks: waits to be needed again. */
bool weft__lie_dormant(struct weft__worker *helper);

/* Any thread: puts a worker on duty. True if the caller must start its thread. */
bool weft__call_up(struct weft__worker *worker);
/* Takes one whose thread could not be started off duty. */
void weft__stand_down(struct weft__worker *worker);

/* For the monitor: if no worker is awake, asks for a wake of its poller when one gets up. */
bool weft__monitor_may_sleep(weft_runtime *runtime);

#endif
