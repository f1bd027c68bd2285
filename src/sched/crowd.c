#include "sched/crowd.h"

#include <weft/time.h>

#include "sched/steal.h"

#define FIRST_PATIENCE WEFT_MS(60)
#define PATIENCE_PER_CHILD WEFT_MS(2)
#define MOST_PATIENCE WEFT_MS(400)
/* More than this between two ticks may be the host's doing, which says nothing of the work. */
#define LONGEST_STEP WEFT_MS(1)

enum { SMALLEST_CROWD = 256 };

/* With the deque locked. A crowd that has begun to wait does so down to its last child. */
static void decide(struct weft__worker *worker, int64_t elapsed, int64_t parked, bool heard_io) {
    struct weft__crowd *crowd = &worker->crowd;
    struct weft__deque *deque = &worker->deque;
    size_t size = weft__deque_size(deque) - (deque->tail - deque->head);
    size_t oldest = size ? deque->broods[deque->oldest].children.count : 0;
    if (!deque->crowd_waits && WEFT__MIN(size, crowd->size) < SMALLEST_CROWD) {
        crowd->patience = FIRST_PATIENCE + WEFT__MAX(parked, 0) * PATIENCE_PER_CHILD;
    } else if (crowd->patience > 0) {
        int64_t let_in = size < crowd->size ? (int64_t)(crowd->size - size) : 0;
        crowd->patience += let_in * PATIENCE_PER_CHILD - (deque->crowd_waits ? elapsed : 0);
    }
    crowd->patience = WEFT__MIN(crowd->patience, MOST_PATIENCE);
    crowd->size = size;
    crowd->waits = deque->crowd_waits =
        crowd->patience > 0 &&
        (deque->crowd_waits ? size > 0 : oldest >= SMALLEST_CROWD && parked > 0 && heard_io);
}

void weft__crowd_review(struct weft__worker *worker, bool heard_io) {
    struct weft__crowd *crowd = &worker->crowd;
    struct weft__deque *deque = &worker->deque;
    int64_t elapsed = WEFT__MIN(worker->now - crowd->reviewed_at, LONGEST_STEP);
    int64_t unfinished =
        (int64_t)(weft__peek(&worker->counts.started) - weft__peek(&worker->counts.ended));
    int64_t parked = unfinished - crowd->unfinished;
    crowd->unfinished = unfinished;
    crowd->reviewed_at = worker->now;
    if (!crowd->waits && WEFT__MAX(weft__deque_size(deque), crowd->size) < SMALLEST_CROWD) return;

    weft__biased_enter(&deque->lock);
    decide(worker, elapsed, parked, heard_io);
    bool is_dry = deque->head == deque->tail;
    weft__biased_exit(&deque->lock);
    if (crowd->waits && is_dry) weft__relieve_backlog(worker);
}

void weft__crowd_take_over(struct weft__worker *thief, int64_t patience) {
    struct weft__deque *deque = &thief->deque;
    /* With no poller it makes no review, and so would never lose patience. */
    if (!weft__peek(&thief->poller)) return;
    thief->crowd.waits = deque->crowd_waits = true;
    thief->crowd.patience = patience;
    thief->crowd.size = 0;
}

void weft__crowd_hold_back(struct weft__worker *worker) {
    struct weft__deque *deque = &worker->deque;
    size_t ready = deque->tail - deque->head;
    if (!ready) return;
    deque->owed = (unsigned)WEFT__MIN(ready, worker->pace.interval);
    uint64_t next_tick = weft__peek(&worker->switches) + deque->owed;
    if (next_tick < weft__peek(&worker->next_tick)) weft__poke(&worker->next_tick, next_tick);
}
