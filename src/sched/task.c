/* What the lower layers need to know of a task. */
#include "sched/task.h"

#include "sched/worker.h"

weft_task *weft_self(void) {
    struct weft__worker *worker = weft__this_worker();
    return worker ? weft__worker_task(worker) : NULL;
}

const char *weft_task_name(const weft_task *task) {
    struct weft__extras *extras = task ? weft__task_extras(task) : NULL;
    return extras && extras->name ? extras->name : "";
}
