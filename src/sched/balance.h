/* Taking tasks from a worker that has made no offer. Both calls are for a worker at home. */
#ifndef WEFT_SCHED_BALANCE_H
#define WEFT_SCHED_BALANCE_H

#include "sched/steal.h"

/* For a busy one, on each tick: takes tasks that would wait much longer where they are. */
void weft__balance(struct weft__worker *thief);

/* For a stand-in that has run out of tasks. Returns whether it has found more. */
bool weft__relieve(struct weft__worker *stand_in);

#endif
