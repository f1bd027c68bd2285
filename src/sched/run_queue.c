#include "sched/run_queue.h"

enum { NORMAL_LEVEL = 1 };

void weft__run_queue_init(struct weft__run_queue *queue, unsigned number) {
    queue->level = &queue->levels[NORMAL_LEVEL];
    queue->origin = WEFT__ORIGINS;
    queue->only_class = WEFT__NORMAL;
    for (unsigned i = 0; i < WEFT__CLASSES; i++) {
        struct weft__level *level = &queue->levels[i];
        weft__forest_init(&level->forest, number * WEFT__CLASSES + i);
        /* Until turns have been timed, any one is worth sharing. */
        for (size_t origin = 0; origin < WEFT__ORIGINS; origin++)
            level->accounts[origin] =
                (struct weft__account){.turn = 2 * WEFT__WAKE_COST, .stride = 1};
    }
}

static struct weft__level *level_of(struct weft__run_queue *queue, unsigned traits) {
    return &queue->levels[(traits & WEFT__ANY_CLASS) / 2];
}

struct weft__level *weft__run_queue_rare_level(struct weft__run_queue *queue, unsigned traits) {
    struct weft__level *level = level_of(queue, traits);
    queue->only_class = 0;
    queue->has_seen_urgent |= traits & WEFT__URGENT;
    if (level < queue->level) queue->origin = WEFT__ORIGINS;
    return level;
}

/* The levels that may have tasks are those from the first to the last. */
static struct weft__level *first_level(struct weft__run_queue *queue) {
    return &queue->levels[queue->only_class ? NORMAL_LEVEL : 0];
}

static struct weft__level *last_level(struct weft__run_queue *queue) {
    return &queue->levels[queue->only_class ? NORMAL_LEVEL : WEFT__CLASSES - 1];
}

static size_t count_of(const struct weft__level *level, size_t origin) {
    if (origin == WEFT__FROM_SPAWN) return level->forest.count;
    return weft__fifo_count(origin == WEFT__FROM_WAKE ? &level->woken : &level->yielded);
}

/* Takes `count` turns of that length into a mean that stands for `weight` of them. */
static void blend(struct weft__account *account, uint64_t weight, int64_t turn, uint64_t count) {
    account->turn += (turn - account->turn) * (int64_t)count / (int64_t)(weight + count);
}

static bool has_tasks(const struct weft__level *level) {
    return level->forest.count || !weft__fifo_is_empty(&level->woken) ||
           !weft__fifo_is_empty(&level->yielded);
}

void weft__level_release(struct weft__level *level, struct weft__tasks *yielders) {
    while (yielders->count) weft__level_push_yielded(level, weft__tasks_pop(yielders));
}

void weft__run_queue_wake_joiners(struct weft__run_queue *queue) {
    while (queue->joiners) {
        weft_task *task = queue->joiners;
        queue->joiners = task->next;
        weft__fifo_push(&queue->level->woken, task);
    }
}

static int64_t backlog_of(const struct weft__run_queue *queue, const struct weft__level *level) {
    const struct weft__account *accounts = level->accounts;
    int64_t unstarted = (int64_t)level->forest.count * accounts[WEFT__FROM_SPAWN].turn;
    /* A new task may be the root of any amount of work, so what counts is how long it has waited.
     * The last stretch is left out, since the family may have come at its very end. */
    if (unstarted && unstarted <= WEFT__WAKE_COST) {
        int64_t opened_at = weft__tree_of(level->forest.round->prev)->oldest->opened_at;
        if (queue->clock - queue->last_charge - opened_at > WEFT__WAKE_COST)
            unstarted += WEFT__WAKE_COST;
    }
    return unstarted + (int64_t)weft__fifo_count(&level->woken) * accounts[WEFT__FROM_WAKE].turn +
           (int64_t)weft__fifo_count(&level->yielded) * accounts[WEFT__FROM_YIELD].turn;
}

static void publish_backlog(struct weft__run_queue *queue) {
    int64_t backlog = 0;
    for (struct weft__level *level = first_level(queue); level <= last_level(queue); level++)
        backlog += backlog_of(queue, level);
    weft__poke(&queue->backlog, backlog);
}

static void charge_classes(struct weft__run_queue *queue, int64_t elapsed) {
    struct weft__level *served = queue->level;
    if (queue->out_of_turn)
        served->passed_over -= (WEFT__CLASS_SHARE - 1) * elapsed;
    else
        served->passed_over = 0;
    for (struct weft__level *level = served + 1; level <= last_level(queue); level++) {
        level->passed_over += elapsed;
        if (!has_tasks(level)) level->passed_over = WEFT__MIN(level->passed_over, 0);
    }
}

void weft__run_queue_charge(struct weft__run_queue *queue, int64_t elapsed, uint64_t turns) {
    assert(weft__run_queue_is_locked(queue) && turns > 0 && elapsed >= 0);
    struct weft__account *account = &queue->level->accounts[queue->charged];
    int64_t turn = elapsed / (int64_t)turns + 1;
    int64_t longest = WEFT__MIN(2 * account->stride, WEFT__LONGEST_STRIDE);
    account->debt += elapsed;
    /* The mean reaches back over as many turns as are waiting, which may be of mixed lengths. */
    blend(account, count_of(queue->level, queue->charged) + 3 * turns, turn, turns);
    account->stride = (unsigned)WEFT__MIN(WEFT__STRETCH_TIME / turn + 1, longest);
    weft__run_queue_wake_joiners(queue);
    queue->clock += elapsed;
    queue->last_charge = elapsed;
    queue->origin = WEFT__ORIGINS;
    if (queue->charged == WEFT__FROM_SPAWN) {
        weft__forest_charge(&queue->level->forest, elapsed);
        queue->sample.elapsed += elapsed;
        queue->sample.turns += turns;
    }
    if (!queue->only_class) charge_classes(queue, elapsed);
}

/* The queue is not empty. */
static void choose_level(struct weft__run_queue *queue) {
    assert(!queue->joiners);
    struct weft__level *highest = first_level(queue);
    while (!has_tasks(highest)) highest++;
    queue->level = highest;
    for (struct weft__level *level = last_level(queue); level > highest; level--)
        if (level->passed_over >= WEFT__CLASS_DELAY && has_tasks(level)) queue->level = level;
    queue->out_of_turn = queue->level != highest;
}

static void choose_origin(struct weft__run_queue *queue) {
    struct weft__level *level = queue->level;
    const bool may_serve[WEFT__ORIGINS] = {!weft__fifo_is_empty(&level->woken),
                                           level->forest.count != 0,
                                           weft__level_may_serve_yielded(level)};
    int64_t least = INT64_MAX;
    for (unsigned origin = 0; origin < WEFT__ORIGINS; origin++) {
        if (!may_serve[origin] || level->accounts[origin].debt >= least) continue;
        least = level->accounts[origin].debt;
        queue->origin = queue->charged = (uint8_t)origin;
    }
    assert(least != INT64_MAX);
    for (unsigned origin = 0; origin < WEFT__ORIGINS; origin++)
        level->accounts[origin].debt = WEFT__MAX(level->accounts[origin].debt - least, 0);
}

weft_task *weft__run_queue_begin(struct weft__run_queue *queue, unsigned *stride) {
    weft_task *task = NULL;
    *stride = 0;
    if (weft__run_queue_size(queue)) {
        choose_level(queue);
        choose_origin(queue);
        *stride = queue->level->accounts[queue->origin].stride;
        task = weft__run_queue_pop(queue);
    }
    publish_backlog(queue);
    return task;
}

weft_task *weft__run_queue_begin_any(struct weft__run_queue *queue, uint64_t random) {
    choose_level(queue);
    struct weft__level *level = queue->level;
    struct weft__tasks all = {0};
    while (level->forest.count) weft__tasks_push(&all, weft__forest_pop(&level->forest, &all));
    while (!weft__fifo_is_empty(&level->yielded))
        weft__tasks_push(&all, weft__fifo_pop(&level->yielded));
    struct weft__fifo *woken = &level->woken;
    while (all.count) weft__fifo_push(woken, weft__tasks_pop(&all));

    for (uint64_t skipped = random % weft__fifo_count(woken); skipped; skipped--)
        weft__fifo_push(woken, weft__fifo_pop(woken));
    queue->origin = queue->charged = WEFT__FROM_WAKE;
    return weft__run_queue_pop(queue);
}

static void steal_from_fifo(struct weft__fifo *fifo, const struct weft__steal *steal,
                            struct weft__tasks *taken) {
    size_t count = weft__fifo_count(fifo);
    size_t share = (count + steal->parts - 1) / steal->parts;
    weft__fifo_sift(fifo, steal->thorough ? count : 2 * (size_t)WEFT__MOST_STOLEN,
                    WEFT__MIN(share, WEFT__MOST_STOLEN), steal->refused, taken);
}

static size_t steal_from_level(struct weft__level *level, const struct weft__steal *steal,
                               struct weft__loot *loot) {
    steal_from_fifo(&level->woken, steal, &loot->tasks[WEFT__FROM_WAKE]);
    if (!steal->leaves_yielded)
        steal_from_fifo(&level->yielded, steal, &loot->tasks[WEFT__FROM_YIELD]);
    if (!(steal->refused & WEFT__NEW)) {
        struct weft__tasks *children = &loot->tasks[WEFT__FROM_SPAWN];
        struct weft__tasks yielders = {0};
        if (steal->borrowed)
            weft__forest_lend(&level->forest, steal->borrowed, steal->ignores_loans, children,
                              &yielders);
        else
            loot->family = weft__forest_take_oldest(&level->forest, steal->parts,
                                                    steal->leaves_buried, children, &yielders);
        const struct weft__sample *sample = &steal->sample;
        if (loot->family && loot->family == sample->family && sample->turns)
            level->accounts[WEFT__FROM_SPAWN].turn = sample->elapsed / (int64_t)sample->turns + 1;
        weft__level_release(level, &yielders);
    }
    size_t count = 0;
    for (size_t origin = 0; origin < WEFT__ORIGINS; origin++) {
        count += loot->tasks[origin].count;
        loot->turns[origin] = level->accounts[origin].turn;
    }
    return count;
}

size_t weft__run_queue_steal(struct weft__run_queue *queue, const struct weft__steal *steal,
                             struct weft__loot *loot) {
    assert(weft__run_queue_is_locked(queue));
    weft__run_queue_wake_joiners(queue);
    size_t count = 0;
    for (unsigned trait = WEFT__URGENT; !count && trait <= WEFT__BACKGROUND; trait *= 2)
        if (!(trait & steal->refused) && (!queue->only_class || trait == WEFT__NORMAL))
            count = steal_from_level(level_of(queue, trait), steal, loot);
    weft__poke(&queue->size, weft__run_queue_size(queue) - count);
    publish_backlog(queue);
    return count;
}

void weft__run_queue_deposit(struct weft__run_queue *queue, struct weft__loot *loot) {
    for (size_t origin = 0; origin < WEFT__ORIGINS; origin++) {
        struct weft__tasks *tasks = &loot->tasks[origin];
        if (!tasks->count) continue;
        struct weft__level *level = weft__run_queue_level(queue, tasks->first);
        struct weft__account *account = &level->accounts[origin];
        if (loot->turns[origin] > 2 * account->turn) account->stride = 1;
        blend(account, count_of(level, origin), loot->turns[origin], tasks->count);
        weft__tally(&queue->size, tasks->count);
        if (origin == WEFT__FROM_WAKE) {
            weft__fifo_prepend(&level->woken, tasks);
        } else if (origin == WEFT__FROM_SPAWN) {
            weft__forest_adopt(&level->forest, tasks, queue->clock);
            queue->sample = (struct weft__sample){.family = loot->family};
            loot->split_time = weft__forest_split_time(&level->forest);
        } else {
            weft_task *task = tasks->first;
            for (size_t left = tasks->count; left; left--, task = task->next) {
                task->after.woken = level->woken.head;
                task->after.started = level->forest.taken;
            }
            weft__fifo_prepend(&level->yielded, tasks);
        }
    }
    publish_backlog(queue);
}

int64_t weft__run_queue_sample_delay(struct weft__run_queue *queue, int64_t now) {
    struct weft__probe *probe = &queue->probe;
    struct weft__fifo *last = probe->fifo;
    if (last && !weft__fifo_has_passed(last, probe->end)) return -1;
    int64_t delay = last ? now - probe->began : -1;
    struct weft__level *level = queue->level;
    bool yielded = last == &level->woken || weft__fifo_is_empty(&level->woken);
    struct weft__fifo *fifo =
        yielded && !weft__fifo_is_empty(&level->yielded) ? &level->yielded : &level->woken;
    *probe =
        (struct weft__probe){weft__fifo_is_empty(fifo) ? NULL : fifo, weft__fifo_end(fifo), now};
    return delay;
}

size_t weft__run_queue_room(struct weft__run_queue *queue, size_t wanted) {
    if (queue->has_seen_urgent) return SIZE_MAX;
    const struct weft__fifo *woken = &queue->levels[NORMAL_LEVEL].woken;
    size_t room = wanted - WEFT__MIN(weft__fifo_count(woken), wanted);
    /* Tasks that wake each other must not keep I/O out. A ring's least batch is up to 40, which is
     * smaller than twice `wanted`, so one for that many turns does not make the queue grow. */
    if (!room && woken->head - queue->room_given_at >= 2 * wanted) room = 1;
    if (room) queue->room_given_at = woken->head;
    return room;
}
