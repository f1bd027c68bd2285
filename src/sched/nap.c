#include "sched/nap.h"

#include <weft/time.h>

#include "base/clock.h"
#include "sched/steal.h"

#define LONGEST_NAP WEFT_US(200)

enum { MOST_TURNS = 4, HABIT = 16 /* naps in a row */ };

void weft__nap_count(struct weft__worker *worker, int64_t lay_down_at) {
    struct weft__pace *pace = &worker->pace;
    bool was_nap = weft__peek(&worker->poller) && worker->kept &&
                   pace->began - lay_down_at < LONGEST_NAP &&
                   pace->switches - pace->switches_at_nap <= MOST_TURNS;
    pace->switches_at_nap = pace->switches;
    pace->naps = was_nap ? pace->naps + 1 : 0;
    if (pace->naps >= HABIT) weft__poke(&worker->napped_at, pace->began);
}

static bool is_napping(struct weft__worker *other) {
    return weft__clock() - weft__peek(&other->napped_at) < LONGEST_NAP;
}

bool weft__nap_merge(struct weft__worker *worker) {
    size_t ready = weft__deque_size(&worker->deque);
    if (WEFT__LIKELY(worker->pace.naps < 2 * HABIT) || !ready) return false;
    worker->pace.naps = HABIT;
    return ready <= MOST_TURNS && weft__hand_down(worker, is_napping);
}
