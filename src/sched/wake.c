#include "sched/wake.h"

#include "base/system.h"
#include "sched/mail.h"
#include "sched/steal.h"

WEFT__INLINE void wake_here(struct weft__worker *worker, weft_task *task) {
    weft__trace(worker, WEFT__TRACE_WAKE, task);
    /* It runs next, and is warm only if it ran last. */
    if (!weft__worker_ready_count(worker) && task != worker->previous)
        weft__task_prefetch(task, true);
    weft__run_queue_lock(&worker->queue);
    weft__run_queue_push_woken(&worker->queue, task);
    weft__run_queue_unlock(&worker->queue);
}

static void start_here(struct weft__worker *worker, weft_task *task) {
    weft__trace(worker, WEFT__TRACE_WAKE, task);
    weft__run_queue_lock(&worker->queue);
    weft__run_queue_push_new(&worker->queue, NULL, task);
    weft__run_queue_unlock(&worker->queue);
}

static void wake_thread(weft_task *thread) {
    if (weft__swap(&thread->woken, WEFT__THREAD_WOKEN) == WEFT__THREAD_SLEEPS)
        weft__futex_wake(&thread->woken);
}

static bool belongs_here(struct weft__worker *worker, weft_task *task) {
    return worker && worker->runtime == weft__runtime_of(task) &&
           !(weft__traits_of(task) & weft__peek(&worker->refused));
}

static WEFT__NOINLINE void wake_anywhere(struct weft__worker *worker, struct weft__tasks *woken) {
    struct weft__tasks batch = {0};
    for (weft_task *task; (task = weft__tasks_pop(woken));) {
        struct weft__worker *pinned_to = weft__task_pinned_to(task);
        if (weft__peek(&task->life) & WEFT__THREAD) {
            wake_thread(task);
        } else if (pinned_to && pinned_to != worker) {
            weft__mail_pinned(pinned_to, task);
        } else if (!pinned_to && !belongs_here(worker, task)) {
            if (batch.count && weft__runtime_of(batch.first) != weft__runtime_of(task))
                weft__mail_anyone(weft__runtime_of(batch.first), &batch);
            weft__tasks_push(&batch, task);
        } else if (weft__traits_of(task) & WEFT__NEW) {
            start_here(worker, task);
        } else {
            wake_here(worker, task);
        }
    }
    if (batch.count) weft__mail_anyone(weft__runtime_of(batch.first), &batch);
}

void weft__wake_tasks(struct weft__tasks *woken) {
    struct weft__worker *worker = weft__this_worker();
    if (WEFT__UNLIKELY(!worker)) {
        wake_anywhere(NULL, woken);
        return;
    }
    do {
        if (WEFT__UNLIKELY(!weft__is_plain_wake(worker, woken->first))) {
            wake_anywhere(worker, woken);
            break;
        }
        wake_here(worker, weft__tasks_pop(woken));
    } while (woken->count);
    /* Between tasks the worker is about to take one of these itself, and shares after that. */
    if (weft__peek(&worker->current) != &worker->home) weft__share(worker);
}

static void fire(struct weft__timer *timer, void *woken) {
    weft_task *task = timer->task;
    if (!weft__task_claim(task)) return;
    if (WEFT__UNLIKELY(weft__traits_of(task) & WEFT__LONG)) {
        struct weft__extras *extras = weft__task_extras(task);
        bool stackless = extras && timer == &extras->timer;
        if (timer->deadline >= (stackless ? extras->deadline : task->deadline))
            weft__expect_short_turn(task);
    }
    weft__tasks_push(woken, task);
}

void weft__fire_timers(struct weft__wheel *wheel, int64_t now) {
    struct weft__tasks woken = {0};
    weft__wheel_expire(wheel, now, fire, &woken);
    weft__wake_all(&woken);
}
