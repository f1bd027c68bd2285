#include "sched/wake.h"

#include "base/system.h"

WEFT__INLINE void wake_here(struct weft__worker *worker, weft_task *task) {
    weft__trace(worker, WEFT__TRACE_WAKE, task);
    /* It may well run next, and is warm only if it ran last. */
    if (!worker->woken && task != worker->previous) weft__task_prefetch(task);
    weft__biased_enter(&worker->deque.lock);
    bool pushed = weft__deque_push(&worker->deque, task);
    weft__biased_exit(&worker->deque.lock);
    worker->woken++;
    if (WEFT__UNLIKELY(!pushed)) weft__idle_mail(worker, task);
}

static void wake_thread(weft_task *thread) {
    if (weft__swap(&thread->woken, WEFT__THREAD_WOKEN) == WEFT__THREAD_SLEEPS)
        weft__futex_wake(&thread->woken);
}

static WEFT__NOINLINE void wake_anywhere(struct weft__worker *worker, struct weft__tasks *woken) {
    struct weft__tasks batch = {0};
    for (weft_task *task; (task = weft__tasks_pop(woken));) {
        if (weft__peek(&task->life) & WEFT__THREAD) {
            wake_thread(task);
            continue;
        }
        weft_runtime *runtime = weft__runtime_of(task);
        struct weft__worker *pinned_to = weft__task_pinned_to(task);
        if (pinned_to && pinned_to != worker) {
            weft__idle_mail(pinned_to, task);
        } else if (worker && worker->runtime == runtime) {
            wake_here(worker, task);
        } else {
            if (batch.count && weft__runtime_of(batch.first) != runtime)
                weft__idle_inject(weft__runtime_of(batch.first), &batch);
            weft__tasks_push(&batch, task);
        }
    }
    if (batch.count) weft__idle_inject(weft__runtime_of(batch.first), &batch);
}

void weft__wake_tasks(struct weft__tasks *woken) {
    struct weft__worker *worker = weft__this_worker();
    if (WEFT__UNLIKELY(!worker)) {
        wake_anywhere(NULL, woken);
        return;
    }
    do {
        weft_task *task = woken->first;
        if (WEFT__UNLIKELY(weft__peek(&task->life) & (WEFT__THREAD | WEFT__PINNED) ||
                           weft__runtime_of(task) != worker->runtime)) {
            wake_anywhere(worker, woken);
            break;
        }
        wake_here(worker, weft__tasks_pop(woken));
    } while (woken->count);
    weft__share_work(worker);
}
