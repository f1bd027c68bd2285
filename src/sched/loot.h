/* Moving tasks from one run queue to another. Each call needs that queue's lock, unless it says
 * otherwise. */
#ifndef WEFT_SCHED_LOOT_H
#define WEFT_SCHED_LOOT_H

#include "sched/run_queue.h"

/* What a thief wants. */
struct weft__steal {
    unsigned parts;   /* it takes one in this many */
    unsigned refused; /* traits */
    bool thorough;    /* it looks past any number of tasks that it cannot take */
    bool leaves_yielded, leaves_buried, ignores_loans;
    _Atomic uint64_t *borrowed; /* if set, see weft__forest_lend */
    struct weft__sample sample; /* the thief's */
};

/* What it got: tasks of one class, by origin. */
struct weft__loot {
    struct weft__tasks tasks[WEFT__ORIGINS];
    int64_t turns[WEFT__ORIGINS];
    uint64_t family;    /* that the new ones came from */
    int64_t split_time; /* once new tasks are deposited: that of the forest that got them */
};

/* Adds to `loot`, which is empty, and returns how many tasks that is. */
size_t weft__run_queue_steal(struct weft__run_queue *queue, const struct weft__steal *steal,
                             struct weft__loot *loot);
/* Stolen tasks have waited already, so they go to the front. */
void weft__run_queue_deposit(struct weft__run_queue *queue, struct weft__loot *loot);

/* For the owner, with no need of the lock. */
WEFT__INLINE struct weft__sample weft__run_queue_sample(const struct weft__run_queue *queue) {
    return queue->sample;
}

#endif
