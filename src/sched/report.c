/* Messages that name a task. */
#include <stdio.h>
#include <stdlib.h>

#include "sched/task.h"

struct weft__label weft__task_label(const weft_task *task) {
    struct weft__label label;
    const char *name = weft_task_name(task);
    if (!task)
        (void)snprintf(label.text, sizeof label.text, "a plain thread");
    else if (*name)
        (void)snprintf(label.text, sizeof label.text, "task \"%.128s\"", name);
    else
        (void)snprintf(label.text, sizeof label.text, "unnamed task %p", (const void *)task);
    return label;
}

int weft__mistake(int error, const char *call, const char *what) {
    weft__log(WEFT_LOG_ERROR, "%s in %s: %s", call, weft__task_label(weft_self()).text, what);
    return error;
}

void weft__misuse(const char *call, const char *what) {
    weft__log(WEFT_LOG_FATAL, "%s in %s: %s", call, weft__task_label(weft_self()).text, what);
    abort();
}

void weft__task_log_failure(const weft_task *task) {
    if (task->result >= 0 || task->result == -ECANCELED) return;
    if (weft__peek(&task->place) == WEFT__UNSTARTED) return; /* one line has told of them all */
    weft__log(WEFT_LOG_ERROR, "%s failed with %d (%s), and nobody collected that with weft_join",
              weft__task_label(task).text, task->result, weft__error_text(task->result));
}
