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

/* Puts the task behind those that are ready, and behind its unstarted children. */
struct weft__worker *weft__yield(struct weft__worker *worker, weft_task *task);

/* For a task that is about to wait for its children. If they are the next to run anyway, it runs
 * them at the cost of a switch, and returns true. The task stays ready all the while, as a joiner.
 * So it comes back at the end of the stretch at the latest, perhaps on a thief, and can then wait.
 */
bool weft__run_children(struct weft__worker *worker, weft_task *task);

/* For a task whose budget is spent, or whose class has changed: puts it where it now belongs. */
struct weft__worker *weft__give_way(struct weft__worker *worker, weft_task *task);

/* From home: runs the current task, on `stack` if it has none, and then others until it is time to
 * come home again. */
void weft__run_from_home(struct weft__worker *worker, struct weft__stack *stack);

WEFT__INLINE enum weft__place weft__place_of(weft_task *task) {
    return weft__load(&task->place, acquire); /* pairs with the store by the worker that it left */
}

/* Whether a task that runs here should move to another kind of thread. */
WEFT__INLINE bool weft__belongs_elsewhere(struct weft__worker *worker, weft_task *task) {
    return WEFT__UNLIKELY(weft__traits_of(task) & weft__peek(&worker->refused)) &&
           !weft__task_pinned_to(task);
}

/* The rest is for the code that starts and ends tasks on a stack. */

/* With the run queue locked: makes `task`, or home for NULL, the worker's current one. */
WEFT__INLINE void weft__begin_turn(struct weft__worker *worker, weft_task *task) {
    assert(weft__run_queue_is_locked(&worker->queue));
    weft__poke(&worker->current, task ? task : &worker->home);
    weft__poke(&worker->budget, WEFT__BUDGET);
    if (task) weft__tally(&worker->turns, 1);
    if (task && WEFT__UNLIKELY(weft__traits_of(task) & WEFT__SLOW)) {
        weft__poke(&worker->stretch_end, 0);
        if (weft__traits_of(task) & WEFT__LONG && worker->pace.long_turns_hold)
            weft__poke(&worker->long_turn, weft__peek(&worker->turns));
    }
    weft__trace(worker, WEFT__TRACE_RUN, task);
}

WEFT__INLINE bool weft__stretch_is_over(struct weft__worker *worker) {
    return weft__peek(&worker->turns) >= weft__peek(&worker->stretch_end);
}

void weft__guess_length(struct weft__worker *worker, weft_task *task);

/* For a task that is about to give up its worker, while no other thread can have it yet. A turn
 * that was slow or long has ended its stretch, or soon will. */
WEFT__INLINE void weft__time_turn(struct weft__worker *worker, weft_task *task) {
    if (WEFT__UNLIKELY(weft__stretch_is_over(worker))) weft__guess_length(worker, task);
}

/* Reads the clock, and charges the stretch so far, if it has had a turn. The run queue is not
 * locked. */
void weft__end_stretch(struct weft__worker *worker);
/* With the run queue locked, which it gives up: ends the stretch, and unless a tick is due, begins
 * the next with the task that it returns. */
weft_task *weft__next_stretch(struct weft__worker *worker);

/* Begins the turn of the next task, and unlocks the run queue. NULL means that the worker goes
 * home. */
WEFT__INLINE weft_task *weft__pick_and_unlock(struct weft__worker *worker) {
    weft_task *next = NULL;
    if (WEFT__LIKELY(!weft__stretch_is_over(worker))) next = weft__run_queue_pop(&worker->queue);
    if (WEFT__UNLIKELY(!next)) return weft__next_stretch(worker);
    weft__begin_turn(worker, next);
    weft__run_queue_unlock(&worker->queue);
    return next;
}

/* Leaves a picked task, if any, for home to start, which may have to wait or map a stack. */
WEFT__INLINE weft_task *weft__via_home(struct weft__worker *worker, weft_task *next) {
    worker->pending = next;
    weft__poke(&worker->current, &worker->home);
    return &worker->home;
}

WEFT__INLINE bool weft__needs_usual_stack(weft_task *task, enum weft__place place) {
    if (place > WEFT__STACKLESS) return false;
    struct weft__extras *extras = weft__task_extras(task);
    return !extras || !extras->stack_class;
}

/* The first step on the new stack: only now may another worker resume the task that was left. */
WEFT__INLINE void weft__arrive(struct weft__worker *worker, weft_task *task) {
    weft_task *left = worker->occupant;
    worker->occupant = task;
    worker->previous = left;
    if (left) weft__store(&left->place, WEFT__ON_STACK, release); /* pairs with weft__place_of */
}

#endif
