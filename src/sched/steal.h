/* The rule for when to share. */
#ifndef WEFT_SCHED_STEAL_H
#define WEFT_SCHED_STEAL_H

#include "sched/idle.h"
#include "sched/loot.h"

/* For the worker itself, after its backlog has grown. It needs no fence, since it looks again after
 * each stretch. */
WEFT__INLINE void weft__share(struct weft__worker *worker) {
    if (weft__run_queue_backlog(&worker->queue) > WEFT__WAKE_COST &&
        !weft__peek(&worker->remote.offered))
        weft__idle_offer(worker);
}

/* The rest is for a worker at home. */

/* Returns whether it got any task. With no `parts`, it takes only the victim's mail. */
bool weft__steal_from(struct weft__worker *thief, struct weft__worker *victim,
                      struct weft__steal steal);

enum weft__search {
    WEFT__FOUND_WORK,
    WEFT__FOUND_NOTHING,
    WEFT__SEARCHED_IN_VAIN /* no offer gave it a task, though one woke it or led to a visit */
};

/* For one that has run out of tasks. */
enum weft__search weft__follow_offers(struct weft__worker *thief);

/* For one that has found tasks of its own: if it was woken for an offer, another goes instead. */
void weft__pass_call_on(struct weft__worker *thief);

#endif
