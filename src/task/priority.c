#include <weft/task.h>

#include "sched/class.h"
#include "sched/run.h"
#include "wait/wait.h"

weft_priority weft_set_priority(weft_priority priority) {
    struct weft__worker *worker = weft__task_worker(__func__);
    weft_task *task = weft__worker_task(worker);
    weft__check_may_park(worker, __func__);
    if ((unsigned)priority > WEFT_PRIORITY_BACKGROUND)
        weft__misuse(__func__, "the priority is unknown");
    weft_priority old = weft__priority_of(task);
    if (priority == WEFT_PRIORITY_INHERIT || priority == old) return old;
    /* One that steps down lets the tasks that now outrank it go first. */
    if (weft__set_class(worker, priority) == worker && priority > old) weft__give_way(worker, task);
    return old;
}
