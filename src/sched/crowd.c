#include "sched/crowd.h"

#include <weft/time.h>

#include "sched/steal.h"

#define FIRST_PATIENCE WEFT_MS(60)
#define PATIENCE_PER_CHILD WEFT_MS(2)
#define MOST_PATIENCE WEFT_MS(400)
/* More than this between two ticks may be the host's doing, which says nothing of the work. */
#define LONGEST_STEP WEFT_MS(1)

enum { SMALLEST_CROWD = 256 };

static void note_size(struct weft__crowd *crowd, size_t size) {
    if (crowd->size < SMALLEST_CROWD) {
        crowd->patience = FIRST_PATIENCE;
        crowd->floods = false;
    } else if (size < crowd->size) {
        int64_t earned = (int64_t)(crowd->size - size) * PATIENCE_PER_CHILD;
        crowd->patience = WEFT__MIN(crowd->patience + earned, MOST_PATIENCE);
    }
    crowd->size = size;
}

void weft__crowd_review(struct weft__worker *worker, bool heard_io) {
    struct weft__crowd *crowd = &worker->crowd;
    struct weft__deque *deque = &worker->deque;
    int64_t unfinished =
        (int64_t)(weft__peek(&worker->counts.started) - weft__peek(&worker->counts.ended));
    bool children_parked = unfinished > crowd->unfinished;
    crowd->unfinished = unfinished;
    if (deque->crowd_waits) {
        crowd->patience -= WEFT__MIN(worker->now - crowd->reviewed_at, LONGEST_STEP);
        crowd->floods = crowd->patience <= 0;
    }
    crowd->reviewed_at = worker->now;
    if (weft__deque_size(deque) < SMALLEST_CROWD && crowd->size < SMALLEST_CROWD) return;

    weft__biased_enter(&deque->lock);
    size_t ready = deque->tail - deque->head;
    note_size(crowd, weft__deque_size(deque) - ready);
    deque->crowd_waits = crowd->size >= SMALLEST_CROWD && !crowd->floods &&
                         (deque->crowd_waits || (children_parked && heard_io));
    weft__biased_exit(&deque->lock);
    if (deque->crowd_waits && !ready) weft__relieve_backlog(worker);
}

void weft__crowd_hold_back(struct weft__worker *worker) {
    struct weft__deque *deque = &worker->deque;
    size_t ready = deque->tail - deque->head;
    if (!ready) return;
    deque->owed = (unsigned)WEFT__MIN(ready, worker->pace.interval);
    uint64_t next_tick = weft__peek(&worker->switches) + deque->owed;
    if (next_tick < weft__peek(&worker->next_tick)) weft__poke(&worker->next_tick, next_tick);
}
