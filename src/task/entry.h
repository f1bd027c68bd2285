/* The life of a task on a worker: its first step, its later steps and its end. */
#ifndef WEFT_TASK_ENTRY_H
#define WEFT_TASK_ENTRY_H

#include "sched/worker.h"

/* These two are the scheduler's upcalls. */
struct weft__resume weft__stack_entry(void *pass);
void weft__end_unrun(struct weft__worker *worker, weft_task *task);

#endif
