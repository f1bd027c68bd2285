/* A run queue's tasks of one class, and the rule for who runs next.
 *
 * Tasks have three origins: woken, new and yielded. The worker serves one origin for a stretch of
 * turns, and then charges it the time that those took. The next stretch goes to the origin with the
 * least debt, and that debt is forgiven all round. So an origin that was empty comes back level
 * with the others, keeps what it still owes, and has saved nothing up.
 *
 * A task that yields is not served before those that were ready at the time. So it waits for its
 * own unstarted children, for the woken tasks of that moment, and for as many starts as there were
 * unstarted tasks. In a recursion those starts may go to deeper tasks, which keeps it depth first.
 */
#ifndef WEFT_SCHED_LEVEL_H
#define WEFT_SCHED_LEVEL_H

#include "sched/fifo.h"
#include "sched/forest.h"

/* Among equal debts, the first goes first. */
enum weft__task_origin { WEFT__FROM_WAKE, WEFT__FROM_SPAWN, WEFT__FROM_YIELD, WEFT__ORIGINS };

struct weft__account {
    int64_t debt;
    int64_t turn;      /* a running mean of its turns; above 0 */
    int64_t remainder; /* of the division that gave the mean */
    unsigned stride;   /* how many turns its next stretch may have */
};

struct weft__level {
    struct weft__account accounts[WEFT__ORIGINS];
    int64_t passed_over;         /* less what it has had out of turn, times WEFT__CLASS_SHARE */
    struct weft__lineage common; /* of new tasks that have no parent here */
    struct weft__fifo woken, yielded;
    struct weft__forest forest;
};

/* `level` starts as all zero. `number` is as for weft__forest_init. */
void weft__level_init(struct weft__level *level, unsigned number);

/* The origin that gets the next stretch. The level has tasks. */
enum weft__task_origin weft__level_choose(struct weft__level *level);
/* Makes all its tasks woken ones, and puts the one that `random` chooses first. */
void weft__level_shuffle(struct weft__level *level, uint64_t random);

/* Accounts for a stretch of `turns` that took `elapsed`. */
void weft__level_charge(struct weft__level *level, enum weft__task_origin origin, int64_t elapsed,
                        uint64_t turns);
/* Before `count` tasks come from another worker, where their mean was `turn`. */
void weft__level_expect(struct weft__level *level, enum weft__task_origin origin, int64_t turn,
                        size_t count);

/* How long its tasks would take. `clock` is the run queue's, as it was before the last stretch. */
int64_t weft__level_backlog(const struct weft__level *level, int64_t clock);

/* For parents that a family has held back. */
void weft__level_release(struct weft__level *level, struct weft__tasks *yielders);

WEFT__INLINE bool weft__level_has_tasks(const struct weft__level *level) {
    return level->forest.count || !weft__fifo_is_empty(&level->woken) ||
           !weft__fifo_is_empty(&level->yielded);
}

WEFT__INLINE void weft__level_push_yielded(struct weft__level *level, weft_task *task) {
    task->after.woken = weft__fifo_end(&level->woken);
    task->after.started = level->forest.taken + (uint32_t)level->forest.count;
    weft__fifo_push(&level->yielded, task);
}

WEFT__INLINE bool weft__level_may_serve_yielded(const struct weft__level *level) {
    if (weft__fifo_is_empty(&level->yielded)) return false;
    if (weft__fifo_is_empty(&level->woken) && !level->forest.count) return true;
    const weft_task *task = weft__fifo_first(&level->yielded);
    return weft__fifo_has_passed(&level->woken, task->after.woken) &&
           (!level->forest.count || (int32_t)(level->forest.taken - task->after.started) >= 0);
}

WEFT__INLINE weft_task *weft__level_pop_new(struct weft__level *level) {
    struct weft__tasks yielders;
    yielders.count = 0;
    weft_task *task = weft__forest_pop(&level->forest, &yielders);
    if (WEFT__UNLIKELY(yielders.count)) weft__level_release(level, &yielders);
    return task;
}

#endif
