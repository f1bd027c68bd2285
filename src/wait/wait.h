/* How a public call waits. Most are one line:
 *
 *     return weft__wait(&some_op_type, primitive, data);
 *
 * A hot one asks weft__wait_begins_at_once, tries in its own way, and only then calls
 * weft__wait_parked. If the answer was no, it leaves the whole to weft__wait.
 *
 * A task whose budget is spent gives way after its wait, not before. So it takes effect or is
 * enlisted while the primitive is sure to be there, and no later waiter gets ahead of it.
 * A task may come back from any of these on another thread. */
#ifndef WEFT_WAIT_WAIT_H
#define WEFT_WAIT_WAIT_H

#include "sched/worker.h"
#include "wait/waiters.h"

/* The calling task, or the record that stands in for the calling thread. */
weft_task *weft__thread_task(void);
WEFT__INLINE weft_task *weft__caller_on(struct weft__worker *worker) {
    return WEFT__LIKELY(worker) ? weft__peek(&worker->current) : weft__thread_task();
}
WEFT__INLINE weft_task *weft__caller(void) {
    return weft__caller_on(weft__this_worker());
}

WEFT__INLINE struct weft__tenant *weft__tenant_of(struct weft__worker *worker) {
    return WEFT__LIKELY(worker) ? worker->tenant : NULL;
}

/* The worker that runs the calling task. Outside a task it is misuse of `call`. */
WEFT__INLINE struct weft__worker *weft__task_worker(const char *call) {
    struct weft__worker *worker = weft__this_worker();
    if (WEFT__UNLIKELY(!worker || weft__peek(&worker->current) == &worker->home))
        weft__misuse(call, "it was called outside a task");
    return worker;
}

/* Whether anything but the common case needs a look: a cancellation, or a deadline. */
WEFT__INLINE bool weft__task_is_alerted(weft_task *task) {
    /* Relaxed: weft__wait_suspend reads it again behind a fence before the task parks. */
    return (weft__load(&task->life, relaxed) & (WEFT__CANCELLED | WEFT__GROUP_FAILED)) ||
           task->deadline != WEFT_FOREVER;
}

/* Brings the worker's cached time up to date, unless `deadline` is surely still to come. */
void weft__look_at_clock(struct weft__worker *worker, int64_t deadline);

/* What a wait of the calling task or thread would fail with at the time `now`, or 0. */
int weft__wait_error(weft_task *task, int64_t now);

int weft__wait_begin_slowly(const char *call, int cost);

/* The common case of weft__wait_begin_on. If it is false, nothing was spent. */
WEFT__INLINE bool weft__wait_begins_at_once(struct weft__worker *worker, int cost) {
    if (WEFT__UNLIKELY(!worker)) return false;
    int budget = weft__peek(&worker->budget) - cost;
    if (WEFT__UNLIKELY(budget <= 0 || weft__task_is_alerted(weft__caller_on(worker)))) return false;
    weft__poke(&worker->budget, budget);
    return true;
}

/* For a call whose object cannot go away, and has no order of waiters. It spends `cost` of the
 * task's budget and yields if that is gone: 1 for a few instructions, WEFT__SYSTEM_CALL_COST for a
 * system call. Returns 0, -ECANCELED or -ETIMEDOUT. Any thread. `*worker` is weft__this_worker(),
 * before and after. */
WEFT__INLINE int weft__wait_begin_on(struct weft__worker **worker, const char *call, int cost) {
    if (weft__wait_begins_at_once(*worker, cost)) return 0;
    int error = weft__wait_begin_slowly(call, cost);
    *worker = weft__this_worker();
    return error;
}

/* The same, for a caller that has no use for the worker. */
WEFT__INLINE int weft__wait_begin(const char *call, int cost) {
    struct weft__worker *worker = weft__this_worker();
    return weft__wait_begin_on(&worker, call, cost);
}

/* The same in two halves, for any call. The first never leaves the worker. The second comes last,
 * whatever the outcome, gives way if the budget is gone, and returns `result`. Any thread. */
int weft__wait_spend(struct weft__worker *worker, const char *call, int cost);
ssize_t weft__wait_end(ssize_t result);

/* Each of these returns the op's result, or -ECANCELED or -ETIMEDOUT if it took no effect, and
 * works on any thread. */

/* The whole of a wait: begins, tries, and parks if it must. */
int weft__wait(const struct weft__op_type *type, void *object, void *data);
/* The rest of a wait that has begun and has just been tried in vain. Not for an op with `due`. */
int weft__wait_parked(const struct weft__op_type *type, void *object, void *data);
/* A wait that neither cancellation nor the deadline ends: for getting lent memory back. */
int weft__wait_shielded(const struct weft__op_type *type, void *object, void *data);

/* weft_select on any thread, for the public `call`; `count` is from 1 to INT_MAX. */
int weft__wait_any(weft_op ops[], size_t count, const char *call);

#endif
