/* Taking tasks from a worker that has made no offer. Both calls are for a worker at home. */
#ifndef WEFT_SCHED_BALANCE_H
#define WEFT_SCHED_BALANCE_H

#include "sched/steal.h"

/* For a busy one, on each tick: takes tasks that would wait much longer where they are. */
void weft__balance(struct weft__worker *thief);

/* Takes tasks from a stuck worker, and returns whether it has found any. */
bool weft__relieve(struct weft__worker *thief);

#endif
