/* How fast a crowd is let in: an oldest brood of hundreds of unstarted children.
 *
 * While the children that have started keep the workers busy with I/O, more of them would finish
 * nothing sooner: they would hold more stacks, and push each other's sockets out of the cache. So
 * the rest wait until their worker runs dry and no other has a backlog. Their patience grows with
 * each child that is let in. If it runs out, the work is of a lasting kind, and all are let in. */
#ifndef WEFT_SCHED_CROWD_H
#define WEFT_SCHED_CROWD_H

#include <weft/common.h>

struct weft__worker;

/* Only its worker writes it. All zero holds nobody back. */
struct weft__crowd {
    bool waits;         /* at the last review, as are the next two */
    size_t size;        /* of all the broods */
    int64_t unfinished; /* tasks started here, less those ended here */
    int64_t reviewed_at;
    int64_t patience; /* under the deque's lock; once gone, it stays so while there is a crowd */
};

/* On a tick, after a poll that woke a task or not. */
void weft__crowd_review(struct weft__worker *worker, bool heard_io);

/* With its deque locked, whose only brood it stole from a crowd with this `patience`. */
void weft__crowd_take_over(struct weft__worker *thief, int64_t patience);

/* After a tick, with the deque locked and holding back: gives the turns until the next tick to
 * the tasks that have started, if any is ready. */
void weft__crowd_hold_back(struct weft__worker *worker);

#endif
