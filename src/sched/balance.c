/* A stand-in looks at the set of stuck workers. A busy worker looks at that set too, and now and
 * then at one other worker, so that two that never idle still serve their tasks alike. */
#include "sched/balance.h"

/* For a busy thief. If the victim's tasks would wait much longer than its own, it takes enough to
 * make the two alike. Taking more would only bring them back. */
static bool even_out(struct weft__worker *thief, struct weft__worker *victim) {
    int64_t delay = weft__worker_delay(victim, thief->pace.began);
    int64_t own = weft__run_queue_backlog(&thief->queue);
    struct weft__steal steal = {.parts = 2};
    if (delay > own + own / WEFT__IMBALANCE + WEFT__MONITOR_TIME) {
        steal.parts = (unsigned)(2 * delay / (delay - own));
    } else if (weft__worker_is_stuck(victim)) {
        /* Tasks that yield, run long or stand in a long line would be no better off here. */
        bool has_long_line = weft__run_queue_backlog(&victim->queue) > WEFT__MONITOR_TIME;
        steal.refused = WEFT__LONG | (has_long_line ? WEFT__NEW : 0);
        steal.leaves_yielded = true;
    } else {
        return false;
    }
    return weft__steal_from(thief, victim, steal);
}

static bool relieve(struct weft__worker *thief, struct weft__worker *victim) {
    if (victim == thief) return false;
    if (!weft__is_stand_in(thief)) return even_out(thief, victim);
    struct weft__steal steal = {.parts = 1,
                                .ignores_loans = weft__peek(&thief->monitored.ignores_loans),
                                .borrowed = &thief->thief.borrowed};
    return weft__steal_from(thief, victim, steal);
}

/* A look in vain is not repeated before the monitor's next. */
bool weft__relieve(struct weft__worker *thief) {
    struct weft__worker_set *stuck = &thief->crew->stuck;
    if (weft__set_next(stuck, 0) == WEFT__NOBODY || thief->pace.began < thief->thief.relieve_at)
        return false;
    unsigned count = weft__slot_count(thief->runtime);
    unsigned first = weft__random_below(thief, count);
    for (unsigned at = WEFT__NOBODY; (at = weft__set_around(stuck, first, at)) != WEFT__NOBODY;)
        if (relieve(thief, thief->runtime->workers[at])) return true;
    thief->thief.relieve_at = thief->pace.began + WEFT__MONITOR_TIME / 2;
    return false;
}

/* The child that a stand-in borrowed has had a turn. If that was so long that the stand-in was
 * replaced, the loan stands, also when the stand-in is next called up. The child's siblings are
 * then left to the workers. */
static void end_loan(struct weft__worker *stand_in) {
    struct weft__thief *thief = &stand_in->thief;
    uint64_t family = weft__peek(&thief->borrowed);
    if (weft__peek(&stand_in->monitored.dismissed)) weft__poke(&thief->standing_loan, family);
    if (family != weft__peek(&thief->standing_loan)) weft__poke(&thief->borrowed, 0);
}

void weft__balance(struct weft__worker *thief) {
    if (weft__is_stand_in(thief)) end_loan(thief);
    if (!thief->runtime->has_helpers || !weft__worker_ready_count(thief)) return;
    if (weft__relieve(thief) || thief->pace.began < thief->thief.compare_at) return;
    unsigned count = weft__crew_count(thief->crew);
    if (!count || weft__is_stand_in(thief)) return;
    /* It goes on with the same one for as long as that is far behind. */
    struct weft__worker *other =
        thief->crew->members[(thief->index + thief->thief.compared) % count];
    if (other != thief && even_out(thief, other)) return;
    thief->thief.compared++;
    if (other != thief) thief->thief.compare_at = thief->pace.began + WEFT__MONITOR_TIME;
}
