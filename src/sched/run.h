/* Running tasks: the switch from one to the next. A call that switches returns the worker on which
 * the task has resumed. */
#ifndef WEFT_SCHED_RUN_H
#define WEFT_SCHED_RUN_H

#include "sched/worker.h"

WEFT__COLD _Noreturn void weft__cannot_park(struct weft__worker *worker, const char *call);

/* Misuse of `call` between tasks, as in a log hook, or after weft_then. */
WEFT__INLINE void weft__check_may_park(struct weft__worker *worker, const char *call) {
    if (WEFT__UNLIKELY(worker->then.step || weft__peek(&worker->current) == &worker->home))
        weft__cannot_park(worker, call);
}

/* Switches away from a task that somebody will wake. */
struct weft__worker *weft__park(struct weft__worker *worker, weft_task *task);

/* Puts the task behind the others that are ready. */
struct weft__worker *weft__take_turns(struct weft__worker *worker, weft_task *task);

/* Goes on in the task on `target`, unless another worker takes it from there first. */
struct weft__worker *weft__move_to(struct weft__worker *worker, weft_task *task,
                                   struct weft__worker *target);

WEFT__INLINE enum weft__place weft__place_of(weft_task *task) {
    return weft__load(&task->place, acquire); /* pairs with the store by the worker that it left */
}

/* With the deque locked: makes `task`, or home for NULL, the worker's current one. */
WEFT__INLINE void weft__begin_turn(struct weft__worker *worker, weft_task *task) {
    weft__poke(&worker->current, task ? task : &worker->home);
    weft__poke(&worker->budget, WEFT__BUDGET);
    worker->woken = 0;
    weft__tally(&worker->switches, task != NULL);
    weft__trace(worker, WEFT__TRACE_RUN, task);
}

/* From home: runs the current task, on `stack` if it has none, and then others until it is time to
 * come home again. */
void weft__run_from_home(struct weft__worker *worker, struct weft__stack *stack);

#endif
