#include "sched/class.h"

#include "sched/helpers.h"
#include "sched/run.h"

enum { RAISED_TRAITS = WEFT__NORMAL | WEFT__RAISED };

const char *weft__priority_name(weft_priority priority) {
    if (priority == WEFT_PRIORITY_URGENT) return "urgent";
    return priority == WEFT_PRIORITY_BACKGROUND ? "background" : "normal";
}

unsigned weft__class_traits(weft_runtime *runtime, weft_priority priority) {
    if (priority == WEFT_PRIORITY_URGENT) return WEFT__URGENT;
    if (priority != WEFT_PRIORITY_BACKGROUND) return WEFT__NORMAL;
    return !runtime->has_helpers || weft__start_background(runtime) ? WEFT__BACKGROUND
                                                                    : RAISED_TRAITS;
}

/* Returns whether the task now belongs on another thread. After weft_then it cannot switch, and
 * gets there through its wait. */
static bool change(struct weft__worker *worker, weft_task *task, unsigned traits) {
    weft__change_traits(task, WEFT__ANY_CLASS | WEFT__RAISED, traits);
    return weft__belongs_elsewhere(worker, task) && !worker->then.step;
}

struct weft__worker *weft__set_class(struct weft__worker *worker, weft_priority priority) {
    weft_task *task = weft__worker_task(worker);
    unsigned traits = weft__class_traits(worker->runtime, priority);
    /* The wait of a weft_then that is pending may take a lock. The next step lowers it. */
    if (traits == WEFT__BACKGROUND && (*weft__locks_held(worker) || worker->then.step))
        traits = RAISED_TRAITS;
    /* Its time from here on is another class's. */
    weft__poke(&worker->stretch_end, 0);
    return change(worker, task, traits) ? weft__give_way(worker, task) : worker;
}

struct weft__worker *weft__raise_slowly(struct weft__worker *worker) {
    weft_task *task = weft__worker_task(worker);
    return change(worker, task, RAISED_TRAITS) ? weft__give_way(worker, task) : worker;
}

void weft__foreground_begin(void) {
    struct weft__worker *worker = weft__raise(weft__this_worker());
    if (worker) ++*weft__locks_held(worker);
}

void weft__foreground_end(void) {
    struct weft__worker *worker = weft__this_worker();
    if (worker) --*weft__locks_held(worker);
    weft__lower(worker);
}
