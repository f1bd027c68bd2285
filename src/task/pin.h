#ifndef WEFT_TASK_PIN_H
#define WEFT_TASK_PIN_H

#include "sched/worker.h"

/* The outermost weft_pin of the current task, which has extras. It may change workers. */
void weft__pin(struct weft__worker *worker, weft_task *task);

#endif
