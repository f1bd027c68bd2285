/* Taking tasks from other workers. All calls are for a worker at home. */
#ifndef WEFT_SCHED_STEAL_H
#define WEFT_SCHED_STEAL_H

#include "sched/worker.h"

enum weft__search {
    WEFT__FOUND_WORK,
    WEFT__FOUND_NOTHING,
    WEFT__NOT_WORTH_IT /* it was woken for nothing, or its last steal gave it too little to do */
};

/* For a worker that has run out of tasks. */
enum weft__search weft__search(struct weft__worker *thief);

/* For one that keeps meeting others at a lock: gives its ready tasks to another that is awake; the
 * caller then rests. It looks only at those before it, so that two never swap their tasks. */
bool weft__retreat(struct weft__worker *worker);

/* For a busy one: takes a share of the tasks that wait behind a stuck worker. */
void weft__relieve_stuck(struct weft__worker *thief);

#endif
