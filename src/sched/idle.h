/* Waking workers. idle.c has the protocol. All of it is for any thread. */
#ifndef WEFT_SCHED_IDLE_H
#define WEFT_SCHED_IDLE_H

#include "sched/scheduler.h"

/* Makes sure that the worker ticks once more before it sleeps. */
void weft__idle_notify(struct weft__worker *worker);
/* The same for the runtime's first worker, which is the only one under virtual time. */
void weft__idle_rouse(weft_runtime *runtime);

/* Says that the worker has tasks to spare and wakes a thief, unless its last offer still stands. */
void weft__idle_offer(struct weft__worker *worker);
/* Finds another thief for an offer that stands. */
void weft__idle_repeat_offer(struct weft__worker *worker);
/* A worker that was idle lately, or NULL. Each is returned once for each time that it lay down. */
struct weft__worker *weft__idle_take(weft_runtime *runtime, struct weft__crew *crew,
                                     unsigned index);

/* Returns once no thread is in the middle of a wake. */
void weft__idle_await_wakers(weft_runtime *runtime);

/* The steps of a wake, for those that have more to do under the lock. */

WEFT__INLINE bool weft__state_is_idle(enum weft__state state) {
    return state > WEFT__DORMANT && state < WEFT__AWAKE;
}

/* Returns the worker's state. */
WEFT__INLINE enum weft__state weft__remote_lock(struct weft__worker *worker) {
    weft__spin_lock(&worker->remote.lock);
    return weft__peek(&worker->remote.state);
}

WEFT__INLINE void weft__remote_unlock(struct weft__worker *worker) {
    weft__spin_unlock_as(&worker->remote.lock, 0);
}

/* The worker is idle or dormant. Makes it awake, and unlocks. */
void weft__remote_wake_and_unlock(struct weft__worker *worker);
/* Unlocks, and makes an offer for the worker. */
void weft__remote_unlock_and_offer(struct weft__worker *worker);

#endif
