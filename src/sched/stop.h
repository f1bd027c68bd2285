/* When the workers exit: once the runtime is stopping and no task is left. All of it is for any
 * thread that keeps the runtime alive. */
#ifndef WEFT_SCHED_STOP_H
#define WEFT_SCHED_STOP_H

#include "sched/scheduler.h"

/* Counts and hands over a new task from outside. False if the runtime takes no more and
 * `may_refuse` is set. */
bool weft__admit(weft_runtime *runtime, weft_task *task, bool may_refuse);

/* Tasks that have been spawned and have not ended. Exact while no worker runs a task. */
uint64_t weft__tasks_alive(weft_runtime *runtime);
/* For the worker under virtual time: whether there are tasks, and none is on its way to it. */
bool weft__all_tasks_wait(weft_runtime *runtime);

/* From now on, the workers exit once no task is left. */
void weft__exit_when_done(weft_runtime *runtime);
/* For whoever has just made a worker stop being awake. */
void weft__exit_if_done(weft_runtime *runtime);
/* Makes the workers exit, whatever is left. */
void weft__exit_now(weft_runtime *runtime);

/* A worker that has changed its state and then fenced is seen here. */
bool weft__any_worker_is_awake(weft_runtime *runtime);

#endif
