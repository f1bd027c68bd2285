/* One runner for each worker takes ranges from a shared cursor. Each times its last range to size
 * its next, so that the cursor is touched rarely when the body is cheap, and all runners end
 * together when it is dear. Runners are ordinary children: one that no idle worker steals runs in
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
    GROWTH = 4 /* of a range over the one before, at most */
};

struct loop {
    weft_range_fn *body;
    void *arg;
    size_t count, largest_range;
    weft_task *caller; /* with the scope that it called in */
    struct weft__scope *group;
    unsigned shield;
    int64_t deadline;
    _Atomic int error;
    WEFT__OWN_LINE _Atomic size_t cursor;
};

/* A runner, and those that it is to start. */
struct team {
    struct loop *loop;
    unsigned size;
};

static bool has_work(struct loop *loop) {
    return weft__peek(&loop->cursor) < loop->count && !weft__peek(&loop->error);
}

/* Takes up to `*size` indexes, and says how many it got. False if none is left. */
static bool take_range(struct loop *loop, size_t *begin, size_t *size) {
    size_t wanted = *size;
    *begin = weft__peek(&loop->cursor);
    do {
        if (*begin == loop->count || weft__peek(&loop->error)) return false;
        *size = WEFT__MIN(wanted, loop->count - *begin);
    } while (!weft__cas(&loop->cursor, begin, *begin + *size));
    return true;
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

static int run_ranges(struct loop *loop) {
    int64_t now = weft_now();
    int64_t yielded_at = now;
    for (size_t begin, size = 1; take_range(loop, &begin, &size);) {
        int result = reason_to_stop(loop, now);
        if (!result) result = loop->body(begin, begin + size, loop->arg);
        if (result < 0) return result;
        int64_t began = now;
        now = weft_now();
        size = next_size(loop, size, now - began);
        if (now - yielded_at < YIELD_TIME || !has_work(loop)) continue;
        result = weft_yield();
        if (result) return result;
        now = yielded_at = weft_now();
    }
    return 0;
}

/* Each child gets half of the team that is left, so all have started after a few steps. A child
 * that cannot start only leaves its share to the others. */
static int run_team(void *arg) {
    const struct team *team = arg;
    struct loop *loop = team->loop;
    if (!has_work(loop)) return 0;
    WEFT_DEADLINE(loop->deadline);
    struct team halves[sizeof team->size * CHAR_BIT];
    WEFT_GROUP(children, WEFT_KEEP_GOING);
    struct team *half = halves;
    for (unsigned left = team->size; left > 1; left -= left / 2, half++) {
        *half = (struct team){loop, left / 2};
        if (weft_group_spawn(&children, run_team, half)) break;
    }
    int error = run_ranges(loop);
    if (error) weft__cas(&loop->error, &(int){0}, error);
    weft_group_join(&children);
    return 0;
}

int weft_parallel_for(size_t count, weft_range_fn *body, void *arg) {
    unsigned workers = weft__worker_count(weft__worker_runtime(weft__task_worker(__func__)));
    if (!body) weft__misuse(__func__, "the body is NULL");
    int error = weft__wait_begin(__func__, 1);
    if (error) return error;

    weft_task *caller = weft__caller();
    struct loop loop = {.body = body,
                        .arg = arg,
                        .count = count,
                        .largest_range = count / ((size_t)workers * RANGES_PER_WORKER) + 1,
                        .caller = caller,
                        .group = caller->group,
                        .shield = caller->shield,
                        .deadline = caller->deadline};
    run_team(&(struct team){&loop, (unsigned)WEFT__MIN(workers, count)});
    error = weft__peek(&loop.error);
    /* A join that times out cancels the child, whose body then reports that in place of the cause.
     */
    if (error == -ECANCELED && weft_check() == -ETIMEDOUT) return -ETIMEDOUT;
    return error;
}
