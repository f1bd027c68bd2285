/* A runtime's task records, which may outlive it. */
#ifndef WEFT_TASK_RECORDS_H
#define WEFT_TASK_RECORDS_H

#include "sched/scheduler.h"

/* Frees the record of an ended task, on a thread that is not one of its runtime's workers. */
void weft__records_take_back(weft_task *task, uint32_t life);

/* Calls `free_workers`, logs the tasks that nobody joined, and frees the runtime once no handle to
 * a task of it is out. */
void weft__records_orphan(weft_runtime *runtime, void (*free_workers)(weft_runtime *runtime));

#endif
