/* One worker's ready tasks. Each class of priority has a level (level.h), which says who of that
 * class runs next. The highest class that has tasks is served, but for a small share that each
 * lower one keeps.
 *
 * A task that is woken by the end of a new one, or that runs its children, is a joiner. Within the
 * stretch it counts as new, and resumes as soon as that child's siblings have run. So a recursion
 * unwinds as calls would, while its stacks are still in the cache.
 *
 * The queue reads no clock and knows no thread. Its fields are for this file, run_queue.c and
 * loot.c alone, and stand here only so that the hot calls can be inlined. Each call needs the lock,
 * unless it says otherwise. */
#ifndef WEFT_SCHED_RUN_QUEUE_H
#define WEFT_SCHED_RUN_QUEUE_H

#include "base/biased_lock.h"
#include "sched/level.h"

enum { WEFT__CLASSES = 3 };

/* What a thief has seen of the family that it last stole from. A parent whose children are all
 * stolen never times one, and would go on offering them a few at a time, however short they are. */
struct weft__sample {
    uint64_t family;
    int64_t elapsed; /* of the new tasks that it has run since */
    uint64_t turns;
};

/* size = the counts of all levels, and the parents that families hold back.
 * backlog = the sum of count * turn over all accounts, or more if a family has waited long. */
struct weft__run_queue {
    struct weft__biased_lock lock;
    _Atomic size_t size;
    _Atomic int64_t backlog;
    struct weft__level *level; /* that the stretch serves */
    uint8_t origin;            /* likewise, or WEFT__ORIGINS once the stretch is cut short */
    uint8_t charged;           /* the origin that it began with */
    uint8_t only_class;        /* WEFT__NORMAL until it has seen another, and then 0 */
    bool out_of_turn;          /* a higher class had tasks as the stretch began */
    bool has_seen_urgent;
    uint32_t room_given_at; /* the woken tasks' head when weft__run_queue_room last gave any */
    weft_task *joiners; /* the latest first; they count as woken, and are so after the stretch */
    int64_t clock;      /* the sum of all charges */
    int64_t last_charge;
    struct weft__sample sample;
    struct weft__probe {
        struct weft__fifo *fifo;
        uint32_t end;
        int64_t began;
    } probe;
    struct weft__level levels[WEFT__CLASSES]; /* from the highest */
};

/* `queue` starts as all zero. No two in a runtime have the same `number`. It needs no lock. */
void weft__run_queue_init(struct weft__run_queue *queue, unsigned number);

/* Ends a stretch of `turns` that took `elapsed`. */
void weft__run_queue_charge(struct weft__run_queue *queue, int64_t elapsed, uint64_t turns);
/* Begins a stretch and returns its first task, or NULL if there is none. The stretch is to end
 * after `*stride` turns at the latest. */
weft_task *weft__run_queue_begin(struct weft__run_queue *queue, unsigned *stride);
/* The same for a stretch of one turn, which goes to a task that `random` chooses. */
weft_task *weft__run_queue_begin_any(struct weft__run_queue *queue, uint64_t random);

/* Follows one ready task at a time. Returns how long it waited once it has left, and else -1. */
int64_t weft__run_queue_sample_delay(struct weft__run_queue *queue, int64_t now);

/* How many more woken tasks would make `wanted`. `last_batch` came when it last gave any room. Once
 * the queue has held an urgent task it is SIZE_MAX, since any task that is not woken yet could be
 * one. */
size_t weft__run_queue_room(struct weft__run_queue *queue, size_t wanted, size_t last_batch);

struct weft__level *weft__run_queue_rare_level(struct weft__run_queue *queue, unsigned traits);
void weft__run_queue_wake_joiners(struct weft__run_queue *queue);
void weft__run_queue_publish_backlog(struct weft__run_queue *queue);

/* The owner locks and unlocks. Other threads visit the lock itself. */
WEFT__INLINE struct weft__biased_lock *weft__run_queue_lock_of(struct weft__run_queue *queue) {
    return &queue->lock;
}

WEFT__INLINE void weft__run_queue_lock(struct weft__run_queue *queue) {
    weft__biased_enter(&queue->lock);
}

WEFT__INLINE void weft__run_queue_unlock(struct weft__run_queue *queue) {
    weft__biased_exit(&queue->lock);
}

/* For assertions. */
WEFT__INLINE bool weft__run_queue_is_locked(struct weft__run_queue *queue) {
    return weft__peek(&queue->lock.inside) || weft__peek(&queue->lock.word) & WEFT__LOCKED;
}

/* These two are hints for any thread, and need no lock. */
WEFT__INLINE size_t weft__run_queue_size(struct weft__run_queue *queue) {
    return weft__peek(&queue->size);
}

WEFT__INLINE int64_t weft__run_queue_backlog(struct weft__run_queue *queue) {
    return weft__peek(&queue->backlog);
}

/* The trait of the class that the stretch serves. */
WEFT__INLINE unsigned weft__run_queue_class_served(const struct weft__run_queue *queue) {
    if (queue->level == &queue->levels[1]) return WEFT__NORMAL;
    return queue->level == &queue->levels[0] ? WEFT__URGENT : WEFT__BACKGROUND;
}

WEFT__INLINE struct weft__level *weft__run_queue_level_of(struct weft__run_queue *queue,
                                                          unsigned traits) {
    return &queue->levels[(traits & WEFT__ANY_CLASS) / 2];
}

WEFT__INLINE struct weft__level *weft__run_queue_level(struct weft__run_queue *queue,
                                                       const weft_task *task) {
    assert(weft__run_queue_is_locked(queue));
    unsigned traits = weft__traits_of(task);
    if (WEFT__LIKELY(traits & queue->only_class)) return &queue->levels[1];
    return weft__run_queue_rare_level(queue, traits);
}

WEFT__INLINE void weft__run_queue_count_in(struct weft__run_queue *queue, struct weft__level *level,
                                           enum weft__task_origin origin) {
    weft__tally(&queue->size, 1);
    weft__tally(&queue->backlog, level->accounts[origin].turn);
}

WEFT__INLINE void weft__run_queue_push_woken(struct weft__run_queue *queue, weft_task *task) {
    struct weft__level *level = weft__run_queue_level(queue, task);
    weft__fifo_push(&level->woken, task);
    weft__run_queue_count_in(queue, level, WEFT__FROM_WAKE);
}

/* For a task with a stack, which was woken by the end of one that came from `family`. */
WEFT__INLINE void weft__run_queue_push_joiner(struct weft__run_queue *queue, weft_task *task,
                                              uint64_t family) {
    struct weft__level *level = weft__run_queue_level(queue, task);
    if (queue->origin == WEFT__FROM_SPAWN && level == queue->level) {
        task->family = family;
        task->next = queue->joiners;
        queue->joiners = task;
    } else {
        weft__fifo_push(&level->woken, task);
    }
    weft__run_queue_count_in(queue, level, WEFT__FROM_WAKE);
}

/* Tasks with no `parent` start in the order in which they came. */
WEFT__INLINE void weft__run_queue_push_new(struct weft__run_queue *queue,
                                           struct weft__lineage *parent, weft_task *task) {
    struct weft__level *level = weft__run_queue_level(queue, task);
    weft__forest_push(&level->forest, parent ? parent : &level->common, task, queue->clock);
    weft__run_queue_count_in(queue, level, WEFT__FROM_SPAWN);
}

WEFT__INLINE bool weft__run_queue_has_children(struct weft__run_queue *queue,
                                               const struct weft__lineage *lineage,
                                               const weft_task *parent) {
    return weft__forest_family_of(&weft__run_queue_level(queue, parent)->forest, lineage) != NULL;
}

/* With its `lineage`, the task also waits for its children. */
WEFT__INLINE void weft__run_queue_push_yielded(struct weft__run_queue *queue,
                                               const struct weft__lineage *lineage,
                                               weft_task *task) {
    struct weft__level *level = weft__run_queue_level(queue, task);
    struct weft__family *family = NULL;
    if (WEFT__UNLIKELY(queue->joiners)) weft__run_queue_wake_joiners(queue);
    if (WEFT__UNLIKELY(level->forest.count) && lineage)
        family = weft__forest_family_of(&level->forest, lineage);
    if (family)
        weft__family_hold(family, task);
    else
        weft__level_push_yielded(level, task);
    weft__run_queue_count_in(queue, level, WEFT__FROM_YIELD);
}

/* Ids grow, so a smaller one on top means that the family and all its descendants have started. */
WEFT__INLINE bool weft__joiner_is_next(const struct weft__run_queue *queue) {
    const struct weft__forest *forest = &queue->level->forest;
    return queue->joiners &&
           (!forest->count || weft__forest_top(forest)->id < queue->joiners->family);
}

WEFT__INLINE void weft__run_queue_count_out(struct weft__run_queue *queue,
                                            enum weft__task_origin origin) {
    weft__poke(&queue->size, weft__peek(&queue->size) - 1);
    weft__tally(&queue->backlog, -queue->level->accounts[origin].turn);
}

/* If the next task of the stretch is a child of `parent`, takes it, and makes the parent a joiner.
 * Otherwise NULL. */
WEFT__INLINE weft_task *weft__run_queue_descend(struct weft__run_queue *queue,
                                                const struct weft__lineage *lineage,
                                                weft_task *parent) {
    struct weft__forest *forest = &queue->level->forest;
    if (queue->origin != WEFT__FROM_SPAWN || !forest->count ||
        weft__forest_top(forest)->id != lineage->family)
        return NULL;
    weft__run_queue_push_joiner(queue, parent, lineage->family);
    weft__run_queue_count_out(queue, WEFT__FROM_SPAWN);
    return weft__level_pop_new(queue->level);
}

/* The next task of the stretch, or NULL if its origin has no more. */
WEFT__INLINE weft_task *weft__run_queue_pop(struct weft__run_queue *queue) {
    assert(weft__run_queue_is_locked(queue));
    struct weft__level *level = queue->level;
    unsigned origin = queue->origin;
    weft_task *task;
    if (origin == WEFT__FROM_WAKE && !weft__fifo_is_empty(&level->woken)) {
        weft__fifo_prefetch(&level->woken, true);
        task = weft__fifo_pop(&level->woken);
    } else if (origin == WEFT__FROM_SPAWN && weft__joiner_is_next(queue)) {
        task = queue->joiners;
        queue->joiners = task->next;
        origin = WEFT__FROM_WAKE;
    } else if (origin == WEFT__FROM_SPAWN && level->forest.count) {
        task = weft__level_pop_new(level);
    } else if (origin == WEFT__FROM_YIELD && weft__level_may_serve_yielded(level)) {
        weft__fifo_prefetch(&level->yielded, false);
        task = weft__fifo_pop(&level->yielded);
    } else {
        return NULL;
    }
    weft__run_queue_count_out(queue, origin);
    return task;
}

#endif
