/* An idle thief looks only at workers that have made an offer. */
#include "sched/steal.h"

#include "sched/mail.h"
#include "sched/wake.h"

static size_t steal_queued(struct weft__worker *thief, struct weft__worker *victim,
                           const struct weft__steal *steal) {
    if (!weft__worker_ready_count(victim)) return 0;
    struct weft__loot loot = {0};
    weft__biased_visit(weft__run_queue_lock_of(&victim->queue));
    size_t count = weft__run_queue_steal(&victim->queue, steal, &loot);
    weft__biased_depart(weft__run_queue_lock_of(&victim->queue));
    if (!count) return 0;
    weft__run_queue_lock(&thief->queue);
    weft__run_queue_deposit(&thief->queue, &loot);
    weft__run_queue_unlock(&thief->queue);
    if (loot.split_time && !steal->leaves_buried)
        thief->thief.split_at = thief->pace.began + loot.split_time;
    return count;
}

/* A piece of a recursion costs a busy thief a path of stacks, just as a split does, so it takes one
 * no more often. That must not keep tasks behind a turn that may never end. */
static bool leaves_buried(struct weft__worker *thief, struct weft__worker *victim) {
    int64_t now = thief->pace.began, stuck_since = weft__peek(&victim->monitored.stuck_since);
    if (weft__peek(&victim->monitored.held) && stuck_since &&
        now - stuck_since >= WEFT__ENDLESS_TURN)
        return false;
    return weft__worker_ready_count(thief) && now < thief->thief.split_at;
}

bool weft__steal_from(struct weft__worker *thief, struct weft__worker *victim,
                      struct weft__steal steal) {
    assert(weft__is_at_home(thief) && thief != victim && thief->crew == victim->crew);
    steal.refused |= weft__peek(&thief->refused);
    if (!weft__peek(&victim->monitored.held)) steal.refused |= WEFT__SPREAD;
    steal.thorough = weft__worker_is_stuck(victim);
    steal.leaves_buried = leaves_buried(thief, victim);
    steal.sample = weft__run_queue_sample(&thief->queue);
    size_t count = steal.parts ? steal_queued(thief, victim, &steal) : 0;
    struct weft__tasks mail = {0};
    weft__mail_steal(victim, steal.refused, &mail);
    count += mail.count;
    weft__wake_all(&mail);
    if (!count) return false;
    weft__tally(&thief->counts.stolen, count);
    weft__trace(thief, WEFT__TRACE_STEAL, victim);
    return true;
}

static bool has_tasks_to_spare(struct weft__worker *victim) {
    return weft__run_queue_backlog(&victim->queue) > WEFT__WAKE_COST ||
           (weft__worker_is_stuck(victim) && weft__worker_ready_count(victim));
}

static enum weft__search answer_offer(struct weft__worker *thief, struct weft__worker *victim) {
    weft__store(&victim->remote.offered, false, seq_cst);
    bool spares_some = has_tasks_to_spare(victim);
    if (victim == thief || !(spares_some || weft__mail_count(victim))) return WEFT__FOUND_NOTHING;
    struct weft__steal steal = {.parts = spares_some ? 2 : 0};
    if (!weft__steal_from(thief, victim, steal)) return WEFT__SEARCHED_IN_VAIN;
    /* The victim may be in the middle of a long turn. */
    if (has_tasks_to_spare(victim)) weft__idle_offer(victim);
    return WEFT__FOUND_WORK;
}

/* Of a few offers from a random place on, the one with the longest backlog. Thieves that took the
 * nearest would split small backlogs again and again, while a large one lay far away. */
static unsigned choose_offer(struct weft__worker *thief) {
    struct weft__crew *crew = thief->crew;
    unsigned count = weft__crew_count(crew);
    /* A lone worker draws no number, so that a seed repeats. */
    unsigned start = count > 1 ? crew->members[weft__random_below(thief, count)]->index : 0;
    unsigned chosen = WEFT__NOBODY;
    unsigned at = WEFT__NOBODY;
    int64_t longest = INT64_MIN;
    for (unsigned i = 0; i < WEFT__OFFERS_COMPARED; i++) {
        at = weft__set_around(&crew->offers, start, at);
        if (at == WEFT__NOBODY) break;
        int64_t backlog = weft__run_queue_backlog(&thief->runtime->workers[at]->queue);
        if (backlog <= longest) continue;
        longest = backlog;
        chosen = at;
    }
    return chosen;
}

enum weft__search weft__follow_offers(struct weft__worker *thief) {
    struct weft__worker *caller = thief->thief.caller;
    thief->thief.caller = NULL;
    if (caller && answer_offer(thief, caller) == WEFT__FOUND_WORK) return WEFT__FOUND_WORK;
    enum weft__search outcome = caller ? WEFT__SEARCHED_IN_VAIN : WEFT__FOUND_NOTHING;
    struct weft__worker_set *offers = &thief->crew->offers;
    unsigned first = choose_offer(thief);
    if (first == WEFT__NOBODY) return outcome;
    for (unsigned at = WEFT__NOBODY; (at = weft__set_around(offers, first, at)) != WEFT__NOBODY;) {
        if (!weft__set_remove(offers, at)) continue;
        enum weft__search search = answer_offer(thief, thief->runtime->workers[at]);
        if (search == WEFT__FOUND_WORK) return search;
        if (search == WEFT__SEARCHED_IN_VAIN) outcome = search;
    }
    return outcome;
}

void weft__pass_call_on(struct weft__worker *thief) {
    struct weft__worker *caller = thief->thief.caller;
    if (WEFT__LIKELY(!caller)) return;
    thief->thief.caller = NULL;
    weft__store(&caller->remote.offered, false, seq_cst);
    if (has_tasks_to_spare(caller) || weft__mail_count(caller)) weft__idle_offer(caller);
}
