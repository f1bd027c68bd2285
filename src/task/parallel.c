/* The indexes are cut into a part for each worker, and each part has a cursor. A runner takes
 * ranges from its own part, so a loop that is repeated finds its data in the same core's cache, and
 * then helps with the others. It times its last range to size its next, so that a cursor is touched
 * rarely when the body is cheap, and all runners end together when it is dear.
 *
 * Runners are ordinary children: one that no idle worker steals runs in
 * its parent's join, finds nothing left, and ends. That is why loops can nest. */
#include <weft/parallel.h>

#include <limits.h>
#include <weft/group.h>
#include <weft/time.h>

#include "sched/scheduler.h"
#include "wait/steps.h"

/* A range costs a reading of the clock and a cache miss, about 0.1 µs: 0.2% of this. */
#define RANGE_TIME WEFT_US(50)
/* How long a runner keeps its worker from other tasks. A guess. */
#define YIELD_TIME WEFT_US(200)

enum {
    /* At least, since the time of one range says little about the next when bodies are uneven. */
    RANGES_PER_WORKER = 16,
    GROWTH = 4,     /* of a range over the one before, at most */
    MOST_PARTS = 32 /* they take 4 KiB of the caller's stack; further runners share them */
};

struct WEFT__OWN_LINE part {
    _Atomic size_t cursor;
    size_t end;
};

struct loop {
    weft_range_fn *body;
    void *arg;
    size_t largest_range;
    struct part *parts;
    unsigned part_count;
    weft_task *caller; /* with the scope that it called in */
    struct weft__scope *group;
    unsigned shield;
    int64_t deadline;
    _Atomic int error;
    _Atomic bool is_exhausted; /* a hint: a runner has found nothing more to do */
};

/* A runner, and those that it is to start. */
struct team {
    struct loop *loop;
    unsigned first, size; /* the runners' numbers */
};

/* Takes up to `wanted` indexes from `*begin` on, and returns how many. */
static size_t take_range(struct part *part, size_t wanted, size_t *begin) {
    *begin = weft__peek(&part->cursor);
    for (;;) {
        size_t size = WEFT__MIN(wanted, part->end - *begin);
        if (!size || weft__cas(&part->cursor, begin, *begin + size)) return size;
    }
}

static size_t next_size(const struct loop *loop, size_t size, int64_t took) {
    if (took > RANGE_TIME) return size / (size_t)(took / RANGE_TIME + 1) + 1;
    size_t growth = took > RANGE_TIME / GROWTH ? (size_t)(RANGE_TIME / took) : GROWTH;
    return size > loop->largest_range / growth ? loop->largest_range : size * growth;
}

/* A cancel reaches the children only in a join, and the caller may be inside a long body. */
static int reason_to_stop(const struct loop *loop, int64_t now) {
    if (weft__is_cancelled(loop->caller, loop->shield, loop->group)) return -ECANCELED;
    return now >= loop->deadline ? -ETIMEDOUT : 0;
}

static int run_ranges(struct loop *loop, unsigned runner) {
    int64_t now = weft_now();
    int64_t yielded_at = now;
    size_t wanted = 1;
    for (unsigned emptied = 0; emptied < loop->part_count && !weft__peek(&loop->error);) {
        size_t begin;
        size_t size =
            take_range(&loop->parts[(runner + emptied) % loop->part_count], wanted, &begin);
        if (!size) {
            emptied++;
            wanted = 1; /* the next part's bodies may be much dearer */
            continue;
        }
        int result = reason_to_stop(loop, now);
        if (!result) result = loop->body(begin, begin + size, loop->arg);
        if (result < 0) return result;
        int64_t began = now;
        now = weft_now();
        wanted = next_size(loop, size, now - began);
        if (now - yielded_at < YIELD_TIME) continue;
        weft_yield(); /* a failure matters only if a range is left, and is seen then */
        now = yielded_at = weft_now();
    }
    weft__poke(&loop->is_exhausted, true);
    return 0;
}

/* Each child gets half of the team that is left, so all have started after a few steps. A child
 * that cannot start only leaves its share to the others. */
static int run_team(void *arg) {
    const struct team *team = arg;
    struct loop *loop = team->loop;
    if (weft__peek(&loop->is_exhausted) || weft__peek(&loop->error)) return 0;
    WEFT_DEADLINE(loop->deadline);
    struct team halves[sizeof team->size * CHAR_BIT];
    WEFT_GROUP(children, WEFT_KEEP_GOING);
    struct team *half = halves;
    for (unsigned left = team->size; left > 1; left -= left / 2, half++) {
        *half = (struct team){loop, team->first + left - left / 2, left / 2};
        if (weft_group_spawn(&children, run_team, half)) break;
    }
    int error = run_ranges(loop, team->first);
    if (error) weft__cas(&loop->error, &(int){0}, error);
    weft_group_join(&children);
    return 0;
}

int weft_parallel_for(size_t count, weft_range_fn *body, void *arg) {
    unsigned workers = weft__worker_count(weft__worker_runtime(weft__task_worker(__func__)));
    if (!body) weft__misuse(__func__, "the body is NULL");
    int error = weft__wait_begin(__func__, 1);
    if (error) return error;

    unsigned runners = (unsigned)WEFT__MIN(workers, count);
    if (!runners) return 0;
    unsigned part_count = WEFT__MIN(runners, MOST_PARTS);
    struct part parts[MOST_PARTS];
    for (size_t i = 0, begin = 0; i < part_count; begin = parts[i++].end) {
        weft__poke(&parts[i].cursor, begin);
        parts[i].end = begin + (count - begin) / (part_count - i);
    }
    weft_task *caller = weft__caller();
    struct loop loop = {.body = body,
                        .arg = arg,
                        .parts = parts,
                        .part_count = part_count,
                        .largest_range = count / ((size_t)runners * RANGES_PER_WORKER) + 1,
                        .caller = caller,
                        .group = caller->group,
                        .shield = caller->shield,
                        .deadline = caller->deadline};
    run_team(&(struct team){&loop, 0, runners});
    error = weft__peek(&loop.error);
    /* A join that times out cancels the child, whose body then reports that in place of the cause.
     */
    if (error == -ECANCELED && weft_check() == -ETIMEDOUT) return -ETIMEDOUT;
    return error;
}
