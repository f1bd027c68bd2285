#include "sched/level.h"

void weft__level_init(struct weft__level *level, unsigned number) {
    weft__forest_init(&level->forest, number);
    /* Until turns have been timed, any one is worth sharing. */
    for (size_t origin = 0; origin < WEFT__ORIGINS; origin++)
        level->accounts[origin] = (struct weft__account){.turn = 2 * WEFT__WAKE_COST, .stride = 1};
}

enum weft__task_origin weft__level_choose(struct weft__level *level) {
    const bool may_serve[WEFT__ORIGINS] = {!weft__fifo_is_empty(&level->woken),
                                           level->forest.count != 0,
                                           weft__level_may_serve_yielded(level)};
    unsigned chosen = WEFT__ORIGINS;
    int64_t least = INT64_MAX;
    for (unsigned origin = 0; origin < WEFT__ORIGINS; origin++) {
        if (!may_serve[origin] || level->accounts[origin].debt >= least) continue;
        least = level->accounts[origin].debt;
        chosen = origin;
    }
    assert(chosen != WEFT__ORIGINS);
    for (unsigned origin = 0; origin < WEFT__ORIGINS; origin++)
        level->accounts[origin].debt = WEFT__MAX(level->accounts[origin].debt - least, 0);
    return chosen;
}

void weft__level_shuffle(struct weft__level *level, uint64_t random) {
    struct weft__tasks all = {0};
    while (level->forest.count) weft__tasks_push(&all, weft__forest_pop(&level->forest, &all));
    while (!weft__fifo_is_empty(&level->yielded))
        weft__tasks_push(&all, weft__fifo_pop(&level->yielded));
    struct weft__fifo *woken = &level->woken;
    while (all.count) weft__fifo_push(woken, weft__tasks_pop(&all));

    for (uint64_t skipped = random % weft__fifo_count(woken); skipped; skipped--)
        weft__fifo_push(woken, weft__fifo_pop(woken));
}

static size_t count_of(const struct weft__level *level, enum weft__task_origin origin) {
    if (origin == WEFT__FROM_SPAWN) return level->forest.count;
    return weft__fifo_count(origin == WEFT__FROM_WAKE ? &level->woken : &level->yielded);
}

/* Takes `count` turns of that length into a mean that stands for `weight` of them. With a long
 * queue each step is under a nanosecond, so what the division leaves is kept for the next. */
static void blend(struct weft__account *account, uint64_t weight, int64_t turn, uint64_t count) {
    int64_t excess = (turn - account->turn) * (int64_t)count + account->remainder;
    int64_t parts = (int64_t)(weight + count);
    account->turn = WEFT__MAX(account->turn + excess / parts, 1);
    account->remainder = excess % parts;
}

void weft__level_charge(struct weft__level *level, enum weft__task_origin origin, int64_t elapsed,
                        uint64_t turns) {
    struct weft__account *account = &level->accounts[origin];
    int64_t turn = elapsed / (int64_t)turns + 1;
    int64_t longest = WEFT__MIN(2 * account->stride, WEFT__LONGEST_STRIDE);
    account->debt += elapsed;
    account->stride = (unsigned)WEFT__MIN(WEFT__STRETCH_TIME / turn + 1, longest);
    /* The mean reaches back over as many turns as are waiting, which may be of mixed lengths. */
    blend(account, count_of(level, origin) + 3 * turns, turn, turns);
    if (origin == WEFT__FROM_SPAWN) weft__forest_charge(&level->forest, elapsed);
}

void weft__level_expect(struct weft__level *level, enum weft__task_origin origin, int64_t turn,
                        size_t count) {
    struct weft__account *account = &level->accounts[origin];
    if (turn > 2 * account->turn) account->stride = 1;
    blend(account, count_of(level, origin), turn, count);
}

int64_t weft__level_backlog(const struct weft__level *level, int64_t clock) {
    const struct weft__account *accounts = level->accounts;
    int64_t unstarted = (int64_t)level->forest.count * accounts[WEFT__FROM_SPAWN].turn;
    /* A new task may be the root of any amount of work, so what counts is how long it has waited.
     * The last stretch is left out, since the family may have come at its very end. */
    if (unstarted && unstarted <= WEFT__WAKE_COST) {
        int64_t opened_at = weft__tree_of(level->forest.round->prev)->oldest->opened_at;
        if (clock - opened_at > WEFT__WAKE_COST) unstarted += WEFT__WAKE_COST;
    }
    return unstarted + (int64_t)weft__fifo_count(&level->woken) * accounts[WEFT__FROM_WAKE].turn +
           (int64_t)weft__fifo_count(&level->yielded) * accounts[WEFT__FROM_YIELD].turn;
}

void weft__level_release(struct weft__level *level, struct weft__tasks *yielders) {
    while (yielders->count) weft__level_push_yielded(level, weft__tasks_pop(yielders));
}
