/* Putting ready tasks where they will run. */
#ifndef WEFT_SCHED_WAKE_H
#define WEFT_SCHED_WAKE_H

#include "sched/task.h"

struct weft__wheel;

void weft__wake_tasks(struct weft__tasks *woken);

/* Makes claimed tasks ready, in order, and empties the list. Any thread; hold no spin lock. Never
 * parks. One call for many tasks is cheaper than many calls. */
WEFT__INLINE void weft__wake_all(struct weft__tasks *woken) {
    if (woken->count) weft__wake_tasks(woken);
}

/* Any thread: wakes the tasks whose timers are due, up to some hundreds. */
void weft__fire_timers(struct weft__wheel *wheel, int64_t now);

/* For a task that was claimed by a cancel or its deadline. Its next turn is likely to be short. */
WEFT__INLINE void weft__expect_short_turn(weft_task *task) {
    if (weft__traits_of(task) & WEFT__LONG) weft__change_traits(task, WEFT__LONG, 0);
}

#endif
