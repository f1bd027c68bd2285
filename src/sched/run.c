/* A switch does not read the clock. A worker runs one origin's tasks for a stretch, whose length in
 * turns comes from how long the last ones took, and reads the clock between stretches. A task that
 * was slow ends its stretch, and the monitor ends one that has turned slow unforeseen. */
#include "sched/run.h"

#include "base/clock.h"
#include "sched/steal.h"

/* With a shuffled order, a task gives way after at most this many waits. */
enum { SHUFFLED_BUDGET = 4 };

void weft__cannot_park(struct weft__worker *worker, const char *call) {
    weft__misuse(call, worker->then.step ? "it waits after weft_then, whose result must be returned"
                                         : "it waits outside a task");
}

/* The whole stretch is laid to its last task. If that is wrong, its next turn puts it right. */
void weft__guess_length(struct weft__worker *worker, weft_task *task) {
    if (worker->runtime->config.virtual_time) return;
    int64_t elapsed = weft__clock() - worker->pace.clock;
    unsigned guess = elapsed >= WEFT__SLOW_TURN ? WEFT__SLOW : 0;
    /* Beside stand-ins a thread often loses its core, which says nothing of the task. */
    if (elapsed >= WEFT__LONG_TURN && worker->pace.cpu_time)
        elapsed = weft__clock_of(CLOCK_THREAD_CPUTIME_ID) - worker->pace.cpu_time;
    if (elapsed >= WEFT__LONG_TURN) guess |= WEFT__LONG;
    if ((weft__traits_of(task) & (WEFT__SLOW | WEFT__LONG)) != guess)
        weft__change_traits(task, WEFT__SLOW | WEFT__LONG, guess);
}

static void end_stretch(struct weft__worker *worker) {
    struct weft__pace *pace = &worker->pace;
    uint64_t turns = weft__peek(&worker->turns) - pace->stretch_turns;
    if (!turns) return;
    int64_t elapsed = (int64_t)turns * WEFT__VIRTUAL_TURN;
    if (!worker->runtime->config.virtual_time) {
        worker->now = weft__clock();
        elapsed = worker->now - pace->clock;
    }
    pace->clock += elapsed;
    if (elapsed >= WEFT__LONG_TURN) pace->long_turns_hold = elapsed >= WEFT__HELD_TURN;
    pace->stretch_turns += turns;
    unsigned served = weft__run_queue_class_served(&worker->queue);
    if (served == WEFT__URGENT) weft__tally(&worker->counts.urgent_time, elapsed);
    if (served == WEFT__BACKGROUND) weft__tally(&worker->counts.background_time, elapsed);
    weft__run_queue_charge(&worker->queue, elapsed, turns);
}

void weft__end_stretch(struct weft__worker *worker) {
    if (weft__peek(&worker->turns) == worker->pace.stretch_turns) return;
    weft__run_queue_lock(&worker->queue);
    end_stretch(worker);
    weft__run_queue_unlock(&worker->queue);
}

weft_task *weft__next_stretch(struct weft__worker *worker) {
    struct weft__run_queue *queue = &worker->queue;
    bool shuffled = worker->runtime->config.shuffle;
    end_stretch(worker);
    weft_task *next = NULL;
    unsigned stride = 1;
    bool goes_on = worker->pace.clock < worker->pace.tick_at;
    if (goes_on && !shuffled) next = weft__run_queue_begin(queue, &stride);
    /* How often an idle worker comes here depends on real time, so that must draw no number. */
    if (goes_on && shuffled && weft__run_queue_size(queue))
        next = weft__run_queue_begin_any(queue, weft__random(worker));
    weft__poke(&worker->stretch_end, weft__peek(&worker->turns) + stride);
    weft__begin_turn(worker, next);
    weft__run_queue_unlock(queue);
    if (!next) return NULL;
    if (shuffled) weft__poke(&worker->budget, 1 + (int)weft__random_below(worker, SHUFFLED_BUDGET));
    weft__share(worker);
    return next;
}

/* Goes on in `next`, on the empty `stack` unless that is NULL. */
WEFT__INLINE struct weft__worker *switch_to(struct weft__worker *worker, weft_task *task,
                                            weft_task *next, struct weft__stack *stack) {
    assert(worker == weft__this_worker() && worker->occupant == task);
    struct weft__running running = worker->running;
    struct weft__carried carried = {0};
    weft__carry_off(&worker->carrier, &carried);
    void *frames = NULL;
    WEFT__NOTE_FRAMES(task->stack);
    if (stack) {
        worker->stack = stack;
        WEFT__BEFORE_SWITCH(&frames, stack);
        worker = weft__context_start(&task->sp, stack->top, worker, worker->stack_entry);
    } else {
        void *sp = next->sp;
        WEFT__BEFORE_SWITCH(&frames, next->stack);
        worker = weft__context_switch(&task->sp, sp, worker);
    }
    WEFT__AFTER_SWITCH(frames);
    weft__arrive(worker, task);
    weft__poke(&task->place, WEFT__RUNNING);
    worker->running = running;
    weft__carry_on(&worker->carrier, &carried);
    return worker;
}

WEFT__INLINE struct weft__worker *leave(struct weft__worker *worker, weft_task *task,
                                        weft_task *next) {
    if (next == task) return worker;
    struct weft__stack *stack = NULL;
    enum weft__place place = next ? weft__place_of(next) : WEFT__RUNNING;
    if (WEFT__UNLIKELY(place != WEFT__ON_STACK)) {
        if (weft__needs_usual_stack(next, place)) stack = weft__stacks_pop(&worker->stacks);
        if (!stack) next = weft__via_home(worker, next);
    }
    return switch_to(worker, task, next, stack);
}

struct weft__worker *weft__park(struct weft__worker *worker, weft_task *task) {
    weft__run_queue_lock(&worker->queue);
    return leave(worker, task, weft__pick_and_unlock(worker));
}

bool weft__run_children(struct weft__worker *worker, weft_task *task) {
    if (weft__stretch_is_over(worker) || weft__belongs_elsewhere(worker, task)) return false;
    weft__run_queue_lock(&worker->queue);
    weft_task *child = weft__run_queue_descend(&worker->queue, &worker->running.lineage, task);
    if (child) weft__begin_turn(worker, child);
    weft__run_queue_unlock(&worker->queue);
    if (child) leave(worker, task, child);
    return child != NULL;
}

/* Home sends it on. The thread that is woken for it may well take this one's core, and must not
 * then have to wait for this one to leave the task's stack. */
static WEFT__NOINLINE struct weft__worker *send_away(struct weft__worker *worker, weft_task *task) {
    weft__trace(worker, WEFT__TRACE_RUN, NULL);
    return switch_to(worker, task, weft__via_home(worker, task), NULL);
}

struct weft__worker *weft__yield(struct weft__worker *worker, weft_task *task) {
    weft__time_turn(worker, task);
    if (weft__belongs_elsewhere(worker, task)) return send_away(worker, task);
    weft__run_queue_lock(&worker->queue);
    weft__run_queue_push_yielded(&worker->queue, &worker->running.lineage, task);
    return leave(worker, task, weft__pick_and_unlock(worker));
}

/* One that spends its budget quickly is moving data, and stays among the woken. One that takes so
 * long that the monitor ends its turn is computing, and would hold those up. */
struct weft__worker *weft__give_way(struct weft__worker *worker, weft_task *task) {
    weft__time_turn(worker, task);
    if (weft__belongs_elsewhere(worker, task)) return send_away(worker, task);
    weft__run_queue_lock(&worker->queue);
    if (weft__traits_of(task) & WEFT__LONG)
        weft__run_queue_push_yielded(&worker->queue, NULL, task);
    else
        weft__run_queue_push_woken(&worker->queue, task);
    return leave(worker, task, weft__next_stretch(worker));
}

void weft__run_from_home(struct weft__worker *worker, struct weft__stack *stack) {
    switch_to(worker, &worker->home, weft__peek(&worker->current), stack);
}
