/* Messages that name a task. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/records.h"
#include "sched/task.h"

uint64_t weft__task_id_if_any(const weft_task *task) {
    /* Acquire: pairs with the unlock in weft_task_id. */
    return weft__load(&task->life, acquire) & WEFT__HAS_ID ? *weft__record_note(task) : 0;
}

struct weft__label weft__task_label(const weft_task *task) {
    struct weft__label label;
    const char *name = weft_task_name(task);
    uint64_t id = task ? weft__task_id_if_any(task) : 0;
    char id_text[32] = "";
    if (id) (void)snprintf(id_text, sizeof id_text, " (id %" PRIu64 ")", id);
    if (!task)
        (void)snprintf(label.text, sizeof label.text, "a plain thread");
    else if (*name)
        (void)snprintf(label.text, sizeof label.text, "task \"%.128s\"%s", name, id_text);
    else
        (void)snprintf(label.text, sizeof label.text, "unnamed task %p%s", (const void *)task,
                       id_text);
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
