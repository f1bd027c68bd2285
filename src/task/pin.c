/* A pinned task cannot be stolen, so it is placed once, as it is pinned. Its worker compares itself
 * with one other, each in turn, and sends the task there if that has clearly fewer pinned tasks.
 * The task travels unpinned, so that it is not lost to a worker that turns out to be stuck. */
#include "task/pin.h"

#include "sched/class.h"
#include "sched/mail.h"
#include "sched/run.h"
#include "wait/wait.h"

static struct weft__worker *choose_worker(struct weft__worker *worker) {
    size_t here = weft__peek(&worker->remote.pinned_count);
    if (weft__worker_is_fixed(worker) && !here) return worker;
    struct weft__worker *other = weft__next_in_turn(worker);
    if (other == worker) other = weft__next_in_turn(worker);
    if (weft__peek(&other->monitored.held)) return worker;
    /* A pinned task would keep a spare's thread alive. */
    if (!weft__worker_is_fixed(worker)) return other;
    return weft__peek(&other->remote.pinned_count) + here / 8 < here ? other : worker;
}

void weft__pin(struct weft__worker *worker, weft_task *task) {
    worker = weft__raise(worker);
    for (;;) {
        struct weft__worker *target = choose_worker(worker);
        weft__fetch_add(&target->remote.pinned_count, 1);
        if (target != worker) {
            weft__change_traits(task, 0, WEFT__SPREAD);
            weft__mail(target, task);
            worker = weft__park(worker, task);
            weft__change_traits(task, WEFT__SPREAD, 0);
        }
        if (target == worker) break;
        weft__fetch_sub(&target->remote.pinned_count, 1);
    }
    task->extras->pinned_to = worker;
    task->extras->pin_depth = 1;
    weft__spin_unlock_as(&task->life, weft__spin_lock(&task->life) | WEFT__PINNED);
    weft__lower(worker);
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
    weft__fetch_sub(&worker->remote.pinned_count, 1);
    /* A background task leaves the worker at its next wait. */
    if (weft__traits_of(task) & weft__peek(&worker->refused)) weft__poke(&worker->budget, 0);
}
