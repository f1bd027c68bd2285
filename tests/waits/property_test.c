/* Random programs of spawns, waits, cancels and timeouts. Whatever the order, no item, permit,
 * lock, value or task may be lost or made twice. WEFT_TEST_SEEDS=N runs more programs. */
#include <inttypes.h>
#include <stdatomic.h>

#include "base/compiler.h"
#include "support/logs.h"
#include "support/rng.h"
#include "support/run.h"

enum { ACTORS = WEFT__TSAN ? 60 : 200, STEPS = 16, QUEUES = 5, PERMITS = 3, BROOD = 3 };

struct actor {
    struct world *world;
    struct rng rng;
    int steps_left;
    weft_op ops[5];
    int in, out;
    atomic_int starts, ends;
};

struct world {
    struct actor actors[ACTORS];
    atomic_int actor_count;
    uint64_t seed;
    weft_queue *queues[QUEUES];
    atomic_int item_count;
    atomic_char puts[ACTORS * STEPS], gets[ACTORS * STEPS];
    weft_semaphore semaphore;
    atomic_int holders;
    weft_mutex mutex;
    weft_cond cond;
    int guarded; /* by the mutex */
    atomic_int lockings;
    weft_barrier barrier;
    atomic_int places[2];
    atomic_int values, callbacks, jobs; /* each: made and not yet accounted for */
};

static int begin(void *arg);
static int act(void *arg);

static unsigned roll(struct actor *actor, unsigned sides) {
    return rng_below(&actor->rng, sides);
}

static int64_t a_moment(struct actor *actor) {
    return roll(actor, 2) ? roll(actor, 5000) : roll(actor, 200000);
}

static weft_queue *a_queue(struct actor *actor) {
    return actor->world->queues[roll(actor, QUEUES)];
}

/* Whether the wait succeeded. It may fail in two ways only, and both are sticky. */
static bool succeeded(int result) {
    CHECK_THAT(result >= 0 || result == -ECANCELED || result == -ETIMEDOUT, "error %d", result);
    if (result < 0) CHECK(weft_check() < 0);
    return result >= 0;
}

static struct actor *new_actor(struct world *world) {
    int index = world->actor_count++;
    if (index >= ACTORS) return NULL;
    struct actor *actor = &world->actors[index];
    actor->world = world;
    actor->rng.state = world->seed * ACTORS + (uint64_t)index;
    actor->steps_left = STEPS;
    return actor;
}

static void linger(struct actor *actor) {
    if (roll(actor, 2)) succeeded(roll(actor, 4) ? weft_yield() : weft_sleep(a_moment(actor)));
}

static void use_permit(struct actor *actor) {
    CHECK_LE(++actor->world->holders, PERMITS);
    linger(actor);
    actor->world->holders--;
    CHECK_OK(weft_semaphore_release(&actor->world->semaphore));
}

static void use_mutex(struct actor *actor) {
    struct world *world = actor->world;
    if (roll(actor, 4) == 0) {
        WEFT_TIMEOUT(a_moment(actor));
        succeeded(weft_cond_wait(&world->cond, &world->mutex));
    }
    int before = world->guarded;
    linger(actor);
    world->guarded = before + 1;
    world->lockings++;
    weft_cond_notify(&world->cond, roll(actor, 3));
    CHECK_OK(weft_mutex_unlock(&world->mutex));
}

/* Returns how many of the ops to wait for. */
static size_t prepare_select(struct actor *actor) {
    actor->out = actor->world->item_count++;
    actor->ops[0] = weft_op_put(a_queue(actor), &actor->out);
    actor->ops[1] = weft_op_get(a_queue(actor), &actor->in);
    actor->ops[2] = weft_op_sleep(a_moment(actor));
    actor->ops[3] = weft_op_lock(&actor->world->mutex);
    actor->ops[4] = weft_op_acquire(&actor->world->semaphore);
    return 3 + roll(actor, 3);
}

static void finish_select(struct actor *actor, int winner) {
    if (winner >= 0) CHECK_OK(actor->ops[winner].result);
    if (winner == 0) actor->world->puts[actor->out]++;
    if (winner == 1) actor->world->gets[actor->in]++;
    if (winner == 3) use_mutex(actor);
    if (winner == 4) use_permit(actor);
}

/* Each move runs under a timeout half of the time. One that might wait for good sets its own. */

static void move_select(struct actor *actor) {
    int winner = weft_select(actor->ops, prepare_select(actor));
    if (succeeded(winner)) finish_select(actor, winner);
}

static void move_put(struct actor *actor) {
    WEFT_TIMEOUT(a_moment(actor));
    int item = actor->world->item_count++;
    if (succeeded(weft_queue_put(a_queue(actor), &item))) actor->world->puts[item]++;
}

static void move_get(struct actor *actor) {
    WEFT_TIMEOUT(a_moment(actor));
    int item;
    if (succeeded(weft_queue_get(a_queue(actor), &item))) actor->world->gets[item]++;
}

static void move_acquire(struct actor *actor) {
    if (succeeded(weft_semaphore_acquire(&actor->world->semaphore))) use_permit(actor);
}

static void move_lock(struct actor *actor) {
    if (succeeded(weft_mutex_lock(&actor->world->mutex))) use_mutex(actor);
}

static void move_shielded(struct actor *actor) {
    WEFT_SHIELD();
    CHECK_OK(weft_semaphore_acquire(&actor->world->semaphore));
    use_permit(actor);
}

static void move_meet(struct actor *actor) {
    WEFT_TIMEOUT(a_moment(actor));
    int place = weft_barrier_wait(&actor->world->barrier);
    if (succeeded(place)) actor->world->places[place]++;
}

static int job(void *world) {
    ((struct world *)world)->jobs++;
    return 0;
}

static void move_block(struct actor *actor) {
    if (succeeded(weft_blocking(job, actor->world))) actor->world->jobs--;
}

static void consume_value(void *world) {
    ((struct world *)world)->values--;
}

struct promise {
    struct world *world;
    weft_future *future;
};

static int keep_promise(void *arg, int result) {
    (void)result;
    struct promise *promise = arg;
    promise->world->callbacks--;
    promise->world->values++;
    CHECK_OK(weft_future_resolve(promise->future, 0, promise->world));
    weft_future_release(promise->future);
    free(promise);
    return 0;
}

static void move_await_callback(struct actor *actor) {
    weft_future *future = weft_future_new(consume_value);
    struct promise *promise = malloc(sizeof *promise);
    *promise = (struct promise){actor->world, weft_future_retain(future)};
    actor->world->callbacks++;
    weft_task *callback = weft_call_later(NULL, a_moment(actor), keep_promise, promise);
    CHECK(callback);
    if (roll(actor, 2)) weft_cancel(callback);
    weft_detach(callback);
    void *value;
    if (succeeded(weft_future_wait(future, &value))) consume_value(value);
    weft_future_release(future);
}

/* An actor that is told to fail returns -EIO; nothing else does. */
static void check_outcome(int result) {
    CHECK_THAT(result == 0 || result == -EIO || result == -ETIMEDOUT || result == -ECANCELED,
               "outcome %d", result);
}

static void move_spawn(struct actor *actor) {
    weft_task *tasks[BROOD];
    struct actor *children[BROOD];
    size_t count = 0;
    for (; count < BROOD && (children[count] = new_actor(actor->world)); count++) {
        weft_task_options options = {.pinned = roll(actor, 8) == 0};
        CHECK((tasks[count] = weft_spawn_with(&options, begin, children[count])));
    }
    if (!count) return;
    linger(actor);
    if (roll(actor, 2)) weft_cancel(tasks[roll(actor, (unsigned)count)]);
    if (roll(actor, 2)) {
        ssize_t index = weft_wait(tasks, count, (weft_until)roll(actor, 4));
        if (succeeded((int)index)) CHECK(weft_task_done(tasks[index]));
    }
    if (roll(actor, 2))
        check_outcome(weft_gather(tasks, count, NULL, roll(actor, 2) ? WEFT_KEEP_GOING : 0));
    else
        for (size_t i = 0; i < count; i++) check_outcome(weft_join(tasks[i]));
    for (size_t i = 0; i < count; i++) CHECK_EQ(children[i]->ends, 1);
}

static void move_group(struct actor *actor) {
    struct actor *children[BROOD];
    size_t count = 0;
    WEFT_GROUP(group, roll(actor, 2) ? WEFT_KEEP_GOING : 0);
    for (; count < BROOD && (children[count] = new_actor(actor->world)); count++)
        CHECK_OK(weft_group_spawn(&group, begin, children[count]));
    if (count && roll(actor, 4) == 0) move_group(actor);
    move_lock(actor);
    if (roll(actor, 4) == 0) weft_group_cancel(&group);
    check_outcome(weft_group_join(&group));
    for (size_t i = 0; i < count; i++) CHECK_EQ(children[i]->ends, 1);
}

static int resume(void *actor, int winner) {
    CHECK(winner >= 0 || winner == -ECANCELED || winner == -ETIMEDOUT);
    finish_select(actor, winner);
    return act(actor);
}

static int resume_with_lock(void *actor, int result) {
    if (result == 0) use_mutex(actor);
    return act(actor);
}

static int act(void *arg) {
    static void (*const moves[])(struct actor *) = {
        move_select,   move_put,  move_get,   move_acquire,        move_lock,  linger,
        move_shielded, move_meet, move_block, move_await_callback, move_spawn, move_group};
    struct actor *actor = arg;
    while (actor->steps_left-- > 0) {
        WEFT_TIMEOUT(roll(actor, 2) ? a_moment(actor) : WEFT_FOREVER);
        unsigned move = roll(actor, WEFT__COUNT_OF(moves) + 2);
        if (move == WEFT__COUNT_OF(moves))
            return weft_then_select(actor->ops, prepare_select(actor), resume, actor);
        if (move > WEFT__COUNT_OF(moves))
            return weft_then(weft_op_lock(&actor->world->mutex), resume_with_lock, actor);
        moves[move](actor);
    }
    int result = roll(actor, 8) ? weft_check() : -EIO;
    actor->ends++;
    return result;
}

static int begin(void *arg) {
    ((struct actor *)arg)->starts++;
    return act(arg);
}

/* Fresh roots until the actors are used up, since a cancelled tree does little. */
static int play(void *world) {
    WEFT_GROUP(roots, WEFT_KEEP_GOING);
    for (struct actor *actor; (actor = new_actor(world));) {
        CHECK_OK(weft_group_spawn(&roots, begin, actor));
        if (((struct world *)world)->actor_count > ACTORS / 4) CHECK_OK(weft_yield());
    }
    check_outcome(weft_group_join(&roots));
    return 0;
}

static int compare_items(const void *left, const void *right) {
    return *(const int *)left % 7 - *(const int *)right % 7;
}

static struct world *new_world(uint64_t seed) {
    struct world *world = calloc(1, sizeof *world);
    world->seed = seed;
    world->queues[0] = weft_queue_new(sizeof(int), 1);
    world->queues[1] = weft_queue_new(sizeof(int), WEFT_RENDEZVOUS);
    world->queues[2] = weft_queue_new(sizeof(int), WEFT_UNBOUNDED);
    world->queues[3] = weft_queue_new_lifo(sizeof(int), 3);
    world->queues[4] = weft_queue_new_priority(sizeof(int), 3, compare_items);
    weft_semaphore_init(&world->semaphore, PERMITS, PERMITS);
    weft_barrier_init(&world->barrier, 2);
    return world;
}

static void audit_and_free(struct world *world) {
    for (int i = 0; i < QUEUES; i++) {
        for (int item; weft_queue_try_get(world->queues[i], &item) == 0;) world->gets[item]++;
        weft_queue_free(world->queues[i]);
    }
    for (int i = 0; i < world->item_count; i++) CHECK_EQ(world->gets[i], world->puts[i]);
    for (int i = 0; i < ACTORS; i++)
        CHECK(world->actors[i].starts == 1 && world->actors[i].ends == 1);
    CHECK_EQ(weft_semaphore_release(&world->semaphore), -EOVERFLOW);
    CHECK_OK(weft_mutex_try_lock(&world->mutex));
    CHECK_OK(weft_mutex_unlock(&world->mutex));
    CHECK_GE(world->lockings, 1);
    CHECK_EQ(world->guarded, world->lockings);
    CHECK_EQ(world->places[0], world->places[1]);
    CHECK(world->values == 0 && world->callbacks == 0 && world->jobs == 0);
    /* A join returns one failure of a group, and the others are logged. */
    CHECK_THAT(logs_errors() == LOGS_COUNT("nobody collected"), "%s", logs_text());
    free(world);
}

/* No workers means virtual time, shuffled. */
static void check_programs(unsigned workers) {
    const char *wanted = getenv("WEFT_TEST_SEEDS");
    uint64_t seeds = wanted ? strtoull(wanted, NULL, 10) : 8;
    for (uint64_t seed = 1; seed <= seeds; seed++) {
        check_context("seed %" PRIu64, seed);
        logs_capture();
        struct world *world = new_world(seed);
        if (workers)
            run_on(workers, play, world);
        else
            run_shuffled(seed, play, world);
        audit_and_free(world);
    }
}

Test(property, one_worker) {
    check_programs(1);
}

Test(property, two_workers) {
    check_programs(2);
}

Test(property, eight_workers) {
    check_programs(8);
}

Test(property, shuffled) {
    check_programs(0);
}
