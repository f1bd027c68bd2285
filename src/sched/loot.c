#include "sched/loot.h"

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
            count = steal_from_level(weft__run_queue_level_of(queue, trait), steal, loot);
    weft__poke(&queue->size, weft__run_queue_size(queue) - count);
    weft__run_queue_publish_backlog(queue);
    return count;
}

void weft__run_queue_deposit(struct weft__run_queue *queue, struct weft__loot *loot) {
    for (unsigned origin = 0; origin < WEFT__ORIGINS; origin++) {
        struct weft__tasks *tasks = &loot->tasks[origin];
        if (!tasks->count) continue;
        struct weft__level *level = weft__run_queue_level(queue, tasks->first);
        weft__level_expect(level, origin, loot->turns[origin], tasks->count);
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
    weft__run_queue_publish_backlog(queue);
}
