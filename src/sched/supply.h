/* A worker's memory: finding stacks when they are short, and giving back what a spike left. All of
 * it is for a worker at home. */
#ifndef WEFT_SCHED_SUPPLY_H
#define WEFT_SCHED_SUPPLY_H

#include "sched/worker.h"

/* Sets up the runtime's heap and its pools. */
void weft__supply_init(weft_runtime *runtime);
/* For a new worker, so that a first burst of work does not have all of them make their depots at
 * once. False without memory. */
bool weft__add_depots(struct weft__worker *worker);

/* A stack for a picked task. If there is none, the task joins the starved. */
struct weft__stack *weft__find_stack(struct weft__worker *worker, weft_task *task);

/* A starved task and a stack for it, if one can be had now. Ends those that have waited in vain. */
weft_task *weft__feed_starved(struct weft__worker *worker, struct weft__stack **stack);
/* When to call that again at the latest, by the runtime's clock. */
int64_t weft__starved_deadline(struct weft__worker *worker);

/* On each tick: returns what other workers own, plans a trim if there is a surplus,
 * and does a slice of one that is due. Sets the time of the next. */
void weft__trim(struct weft__worker *worker, int64_t real_now);

/* Empties the worker's caches into the runtime's pools. */
void weft__give_caches_back(struct weft__worker *worker);

#endif
