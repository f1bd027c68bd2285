/* One worker's ready tasks, and the order in which they run.
 *
 * Woken and yielding tasks stand in a ring, first in, first out. Unstarted ones stand in a stack of
 * broods, one for each parent, each in the order of spawning. The owner prefers:
 *
 *   1. the newest brood, so that a tree runs depth first and holds few stacks;
 *   2. the one task that the parking task woke, whose data is in the cache;
 *   3. the front of the ring.
 *
 * Each streak of the first two earns the ring some turns, and the worker's tick gives turns to
 * the oldest brood. Thieves take the oldest brood too: in a tree that is the largest piece of work.
 *
 * Every call needs `lock`, but for weft__deque_size. */
#ifndef WEFT_SCHED_DEQUE_H
#define WEFT_SCHED_DEQUE_H

#include "base/biased_lock.h"
#include "context/stack.h"
#include "sched/task.h"

enum {
    WEFT__BROODS = 256,
    WEFT__SMALL_RING = 256,
    WEFT__STREAK = 32,
    WEFT__HANDOVER_WEIGHT = 11, /* in a streak: letting the ring run first makes for batches */
    WEFT__MOST_OWED = 256,
    WEFT__MOST_STOLEN = 256
};

struct weft__brood {
    struct weft__tasks children;
    const weft_task *parent; /* NULL once several share it, because all broods were in use */
};

struct weft__deque {
    struct weft__biased_lock lock;
    _Atomic size_t size;
    weft_task **ring;
    size_t head, tail, mask;
    unsigned streak, owed;
    unsigned oldest, brood_count; /* the oldest and the newest brood are never empty */
    struct weft__brood broods[WEFT__BROODS];
    weft_task *small_ring[WEFT__SMALL_RING];
};

/* `deque` starts as all zero. */
void weft__deque_init(struct weft__deque *deque);
void weft__deque_destroy(struct weft__deque *deque);

bool weft__deque_grow(struct weft__deque *deque);
/* Gives back a grown ring that is nearly empty. */
void weft__deque_shrink(struct weft__deque *deque);

/* Moves the unstarted children of `parent` into the ring. False if memory ran out first. */
bool weft__deque_release_brood(struct weft__deque *deque, const weft_task *parent);
/* The first task of the oldest brood, or NULL. */
weft_task *weft__deque_pop_oldest(struct weft__deque *deque);
/* Any one task, chosen by `random`, or NULL. */
weft_task *weft__deque_pop_any(struct weft__deque *deque, uint64_t random);
/* Takes up to half of the oldest brood or of the ring. Returns how many. */
size_t weft__deque_steal(struct weft__deque *deque, weft_task *loot[WEFT__MOST_STOLEN]);

/* A hint for any thread. */
WEFT__INLINE size_t weft__deque_size(struct weft__deque *deque) {
    return weft__peek(&deque->size);
}

/* False without memory. */
WEFT__INLINE bool weft__deque_push(struct weft__deque *deque, weft_task *task) {
    if (WEFT__UNLIKELY(deque->tail - deque->head > deque->mask) && !weft__deque_grow(deque))
        return false;
    deque->ring[deque->tail++ & deque->mask] = task;
    weft__tally(&deque->size, 1);
    return true;
}

/* The brood that may hold unstarted children of `parent`, or NULL. */
WEFT__INLINE struct weft__brood *weft__deque_brood_of(struct weft__deque *deque,
                                                      const weft_task *parent) {
    if ((parent->brood - deque->oldest) % WEFT__BROODS >= deque->brood_count) return NULL;
    struct weft__brood *brood = &deque->broods[parent->brood];
    return brood->parent == parent || !brood->parent ? brood : NULL;
}

WEFT__INLINE unsigned weft__deque_newest(const struct weft__deque *deque) {
    return (deque->oldest + deque->brood_count - 1) % WEFT__BROODS;
}

WEFT__INLINE void weft__deque_push_child(struct weft__deque *deque, weft_task *parent,
                                         weft_task *child) {
    struct weft__brood *brood = weft__deque_brood_of(deque, parent);
    if (!brood) {
        bool own = deque->brood_count < WEFT__BROODS;
        deque->brood_count += own;
        parent->brood = (uint8_t)weft__deque_newest(deque);
        brood = &deque->broods[parent->brood];
        brood->parent = own ? parent : NULL;
    }
    weft__tasks_push(&brood->children, child);
    weft__tally(&deque->size, 1);
}

WEFT__INLINE void weft__deque_drop_newest_if_empty(struct weft__deque *deque) {
    while (deque->brood_count && !deque->broods[weft__deque_newest(deque)].children.count)
        deque->brood_count--;
}

/* With thousands of tasks, each is out of the cache and the TLB when its turn comes. Only for one
 * that no other worker can take. */
WEFT__INLINE void weft__task_prefetch(const weft_task *task) {
    enum { YIELD_LINES = 3, WAIT_LINES = 9 };
    if (weft__load(&task->place, acquire) != WEFT__ON_STACK) return; /* pairs with `arrive` */
    const char *sp = task->sp;
#pragma GCC unroll 9
    for (size_t line = 0; line < WAIT_LINES; line++) {
        if (line == YIELD_LINES && !task->awaits) return;
        __builtin_prefetch(sp + 64 * line, 1);
    }
    for (size_t at = 0; at < sizeof *task->stack; at += 64)
        __builtin_prefetch((char *)task->stack + at, 1);
}

WEFT__INLINE void weft__deque_prefetch(struct weft__deque *deque) {
    enum { STACK_AHEAD = 6, RECORD_AHEAD = 12 };
    if (deque->tail - deque->head <= RECORD_AHEAD) return;
    const weft_task *later = deque->ring[(deque->head + RECORD_AHEAD) & deque->mask];
    __builtin_prefetch(later, 1);
    __builtin_prefetch(&later->awaits);
    weft__task_prefetch(deque->ring[(deque->head + STACK_AHEAD) & deque->mask]);
}

/* The next task to run, or NULL. `hand_over` says that the last in the ring was just woken. */
WEFT__INLINE weft_task *weft__deque_pop(struct weft__deque *deque, bool hand_over) {
    size_t queued = deque->tail - deque->head;
    if (!queued && !deque->brood_count) return NULL;
    weft__poke(&deque->size, weft__deque_size(deque) - 1);

    if (queued && (deque->owed || !(deque->brood_count || (hand_over && queued > 1)))) {
        deque->owed = deque->owed && queued > 1 ? deque->owed - 1 : 0;
        deque->streak = 0;
        weft__deque_prefetch(deque);
        return deque->ring[deque->head++ & deque->mask];
    }
    if (queued && (deque->streak += deque->brood_count ? 1 : WEFT__HANDOVER_WEIGHT) >= WEFT__STREAK)
        deque->owed = (unsigned)WEFT__MIN(queued, WEFT__MOST_OWED);
    if (!deque->brood_count) return deque->ring[--deque->tail & deque->mask];
    weft_task *child = weft__tasks_pop(&deque->broods[weft__deque_newest(deque)].children);
    weft__deque_drop_newest_if_empty(deque);
    return child;
}

#endif
