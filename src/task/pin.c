/* A pinned task cannot be stolen, so it is placed once, as it is pinned. Its worker compares itself
 * with one other, each in turn, and sends the task there if that has clearly fewer pinned tasks. The
 * task travels unpinned, so that it is not lost to a worker that turns out to be stuck. */
#include "task/pin.h"

#include "sched/run.h"
#include "sched/scheduler.h"
#include "wait/wait.h"

enum { MOST_MOVES = 3 /* a thief may take it from its target each time */ };

static struct weft__worker *choose_worker(struct weft__worker *worker) {
    weft_runtime *runtime = worker->runtime;
    size_t here = weft__peek(&worker->pinned_count);
    if (worker->is_fixed && !here) return worker;
    unsigned next = (worker->pin_cursor + 1) % runtime->worker_count;
    if (next == worker->index) next = (next + 1) % runtime->worker_count;
    worker->pin_cursor = next;
    struct weft__worker *other = runtime->workers[next];
    if (weft__peek(&other->stuck)) return worker;
    /* A pinned task would keep a spare's thread alive. */
    if (!worker->is_fixed) return other;
    return weft__peek(&other->pinned_count) + here / 8 < here ? other : worker;
}

void weft__pin(struct weft__worker *worker, weft_task *task) {
    for (int moves = 0;; moves++) {
        struct weft__worker *target = moves < MOST_MOVES ? choose_worker(worker) : worker;
        weft__fetch_add(&target->pinned_count, 1);
        if (target != worker) worker = weft__move_to(worker, task, target);
        if (target == worker) break;
        weft__fetch_sub(&target->pinned_count, 1);
    }
    task->extras->pinned_to = worker;
    task->extras->pin_depth = 1;
    weft__spin_unlock_as(&task->life, weft__spin_lock(&task->life) | WEFT__PINNED);
}

int weft_pin(void) {
    struct weft__worker *worker = weft__task_worker(__func__);
    weft_task *task = weft__worker_task(worker);
    weft__check_may_park(worker, __func__);
    struct weft__extras *extras = weft__task_need_extras(task);
    if (!extras) return -ENOMEM;
    if (extras->pin_depth)
        extras->pin_depth++;
    else
        weft__pin(worker, task);
    return 0;
}

void weft_unpin(void) {
    struct weft__worker *worker = weft__task_worker(__func__);
    weft_task *task = weft__worker_task(worker);
    struct weft__extras *extras = weft__task_extras(task);
    if (!extras || !extras->pin_depth) weft__misuse(__func__, "the task is not pinned");
    if (--extras->pin_depth) return;
    weft__spin_unlock_as(&task->life, weft__spin_lock(&task->life) & ~(uint32_t)WEFT__PINNED);
    extras->pinned_to = NULL;
    weft__fetch_sub(&worker->pinned_count, 1);
}
