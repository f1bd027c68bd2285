/* Mailboxes: how ready tasks get to a worker from other threads. All of it is for any thread, and
 * each call that is given a list empties it. */
#ifndef WEFT_SCHED_MAIL_H
#define WEFT_SCHED_MAIL_H

#include "sched/scheduler.h"

/* To whichever worker of the runtime can run them soonest. */
void weft__mail_anyone(weft_runtime *runtime, struct weft__tasks *tasks);
/* To one fixed worker. If that is busy, an idle one may take the task instead. */
void weft__mail(struct weft__worker *worker, weft_task *task);
/* To the worker that the task is pinned to. */
void weft__mail_pinned(struct weft__worker *worker, weft_task *task);

/* For the worker itself: adds all its mail to `tasks`, and counts as having been notified. */
void weft__mail_collect(struct weft__worker *worker, struct weft__tasks *tasks);
/* For a thief: adds to `tasks` the mail that is not pinned and has none of the `refused` traits. */
void weft__mail_steal(struct weft__worker *victim, unsigned refused, struct weft__tasks *tasks);

/* A hint: how much a thief could find there. */
WEFT__INLINE size_t weft__mail_count(struct weft__worker *worker) {
    return weft__load(&worker->remote.mail_count, seq_cst);
}

#endif
