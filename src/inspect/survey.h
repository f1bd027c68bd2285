/* Looking at every task of a live runtime. */
#ifndef WEFT_INSPECT_SURVEY_H
#define WEFT_INSPECT_SURVEY_H

#include "inspect/sample.h"

enum { WEFT__MOST_CALLS = 4, WEFT__NAME_ROOM = 129 };

/* In the order in which a dump shows them. */
enum weft__task_state {
    WEFT__TASK_RUNNING,
    WEFT__TASK_WAITING,
    WEFT__TASK_READY,
    WEFT__TASK_UNSTARTED
};

/* What tasks must have in common to be folded. It is compared as bytes, so it has no padding. */
struct weft__likeness {
    uintptr_t function;                  /* the task's, or its next step */
    uintptr_t owner_function;            /* of the task that opened its group, or 0 */
    const char *calls[WEFT__MOST_CALLS]; /* that it waits in: several for a select */
    const char *priority;                /* its name, unless it is normal */
    uint16_t worker;                     /* if it is running */
    uint8_t state, activity;
    bool stackless, cancelled, shielded, pinned;
};

struct weft__sighting {
    struct weft__likeness likeness;
    struct weft__backtrace backtrace;
    weft_task *task;
    uint64_t id;               /* or 0 */
    const void *object;        /* what it waits on, if that is one thing */
    int64_t deadline, wake_at; /* or WEFT_FOREVER */
    const void *group, *owner; /* only addresses: these may be gone */
    char owner_name[WEFT__NAME_ROOM];
    struct weft__turn turn;        /* if it is running */
    struct weft__stack_view stack; /* if it is switched out */
};

/* The task stays valid during the visit. 0, or an error that ends the survey. */
typedef int weft__sighting_visitor(const struct weft__sighting *sighting, void *arg);

/* Any thread. 0, -ENOMEM or the visitor's error. */
int weft__survey(weft_runtime *runtime, weft__sighting_visitor *visit, void *arg);

#if WEFT__ASAN
/* To find a use after return, AddressSanitizer moves frames off the stack. LeakSanitizer reads only
 * those of running code, so this shows it those of parked tasks. For the process's exit. */
void weft__root_moved_frames(weft_runtime *runtime);
#endif

/* What time it is for the tasks of `runtime`. */
int64_t weft__survey_clock(weft_runtime *runtime);

#endif
