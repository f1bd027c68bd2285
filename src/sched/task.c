/* What the lower layers need to know of a task. */
#include "sched/task.h"

#include "sched/scheduler.h"

weft_task *weft_self(void) {
    struct weft__worker *worker = weft__this_worker();
    return worker ? weft__worker_task(worker) : NULL;
}

const char *weft_task_name(const weft_task *task) {
    struct weft__extras *extras = task ? weft__task_extras(task) : NULL;
    return extras && extras->name ? extras->name : "";
}

weft_runtime *weft_runtime_current(void) {
    struct weft__worker *worker = weft__this_worker();
    return worker ? worker->runtime : NULL;
}

struct weft__extras *weft__extras_new(weft_task *task) {
    weft_runtime *runtime = weft__runtime_of(task);
    struct weft__worker *worker = weft__worker_in(runtime);
    struct weft__extras *extras = worker ? weft__pool_take(&runtime->extras, &worker->extras)
                                         : weft__pool_take_shared(&runtime->extras);
    if (extras) *extras = (struct weft__extras){.arg = task->arg, .task = task};
    return extras;
}

struct weft__extras *weft__task_need_extras(weft_task *task) {
    struct weft__extras *extras = weft__task_extras(task);
    if (extras || !(extras = weft__extras_new(task))) return extras;
    task->extras = extras;
    weft__spin_unlock_as(&task->life, weft__spin_lock(&task->life) | WEFT__HAS_EXTRAS);
    return extras;
}
