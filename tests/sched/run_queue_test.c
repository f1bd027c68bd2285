/* The run queue alone, with a fake clock: random mixes of spawning, yielding, waking and sleeping,
 * with turns of any length, against the sum of the fourth promise. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "sched/loot.h"
#include "support/check.h"
#include "support/rng.h"

enum { ACTORS = 96, TURNS = 1500, SEEDS = 100 };

enum state { FREE, READY, HELD_BACK, RUNNING, WAITING, SLEEPING };

struct actor {
    weft_task task;
    struct weft__lineage lineage;
    enum state state;
    enum weft__task_origin origin;
    int64_t turn, wake_at;
    struct actor *parent; /* until it starts, or that ends */
    unsigned unstarted, spawned, started, number;
    uint64_t ticket;
    bool awaits_children; /* it has yielded, and these three say what must come first */
    uint64_t wakes_before, starts_before;
    /* Since its wait began: each origin's time, and the longest that one ran at a stretch. */
    int64_t served[WEFT__ORIGINS], longest[WEFT__ORIGINS];
};

struct world {
    struct weft__run_queue queue;
    struct actor actors[ACTORS];
    struct rng rng;
    int64_t now, last_stretch[WEFT__ORIGINS];
    uint64_t came[WEFT__ORIGINS], left[WEFT__ORIGINS];
    unsigned scale,
        weights[4]; /* the mix: the largest power of two in a turn, and what follows one */
};

static unsigned roll(struct world *world, unsigned bound) {
    return rng_below(&world->rng, bound);
}

static void begin_wait(struct world *world, struct actor *actor) {
    actor->state = READY;
    for (int origin = 0; origin < WEFT__ORIGINS; origin++) {
        actor->served[origin] = 0;
        actor->longest[origin] = world->last_stretch[origin];
    }
}

static void enter(struct world *world, struct actor *actor, enum weft__task_origin origin) {
    actor->origin = origin;
    actor->ticket = world->came[origin]++;
    begin_wait(world, actor);
}

static void wake(struct world *world, struct actor *actor) {
    enter(world, actor, WEFT__FROM_WAKE);
    weft__run_queue_push_woken(&world->queue, &actor->task);
}

static struct actor *find(struct world *world, enum state state) {
    for (uint64_t i = 0, first = roll(world, ACTORS); i < ACTORS; i++)
        if (world->actors[(first + i) % ACTORS].state == state)
            return &world->actors[(first + i) % ACTORS];
    return NULL;
}

static void spawn(struct world *world, struct actor *parent) {
    struct actor *child = find(world, FREE);
    if (!child) return;
    *child = (struct actor){.turn = 16 << roll(world, world->scale), .parent = parent};
    child->task.traits = WEFT__NORMAL | WEFT__NEW;
    if (parent) child->number = parent->spawned++;
    if (parent) parent->unstarted++;
    enter(world, child, WEFT__FROM_SPAWN);
    weft__run_queue_push_new(&world->queue, parent ? &parent->lineage : NULL, &child->task);
}

static void join_the_yielded(struct world *world, struct actor *actor) {
    enter(world, actor, WEFT__FROM_YIELD);
    actor->state = HELD_BACK;
    actor->awaits_children = false;
    actor->wakes_before = world->came[WEFT__FROM_WAKE];
    actor->starts_before = world->came[WEFT__FROM_SPAWN];
}

/* A yield's own wait begins when those that it lets go first have gone. */
static void admit_yielders(struct world *world) {
    for (struct actor *actor = world->actors; actor < world->actors + ACTORS; actor++) {
        if (actor->state != HELD_BACK) continue;
        if (actor->awaits_children && !actor->unstarted) join_the_yielded(world, actor);
        if (!actor->awaits_children && world->left[WEFT__FROM_WAKE] >= actor->wakes_before &&
            world->left[WEFT__FROM_SPAWN] >= actor->starts_before)
            begin_wait(world, actor);
    }
}

static void check_wait(const struct actor *actor) {
    int64_t ahead = actor->served[actor->origin] + actor->longest[actor->origin];
    for (unsigned other = 0; other < WEFT__ORIGINS; other++)
        if (other != actor->origin) CHECK_LE(actor->served[other], ahead + actor->longest[other]);
}

static void begin_turn(struct world *world, struct actor *actor) {
    CHECK_EQ(actor->state, READY);
    check_wait(actor);
    if (actor->origin != WEFT__FROM_SPAWN) CHECK_EQ(actor->ticket, world->left[actor->origin]);
    world->left[actor->origin]++;
    actor->state = RUNNING;
    if (actor->origin == WEFT__FROM_SPAWN) {
        actor->task.traits = WEFT__NORMAL;
        actor->lineage.tree = actor->task.tree;
    }
    if (actor->parent) {
        CHECK_EQ(actor->number, actor->parent->started++);
        actor->parent->unstarted--;
        actor->parent = NULL;
    }
    admit_yielders(world);
}

static void end_turn(struct world *world, struct actor *actor) {
    const unsigned *weights = world->weights;
    uint64_t choice = roll(world, weights[0] + weights[1] + weights[2] + weights[3]);
    if (choice < weights[0]) {
        actor->state = HELD_BACK;
        actor->awaits_children = true;
        admit_yielders(world);
        weft__run_queue_push_yielded(&world->queue, &actor->lineage, &actor->task);
    } else if (choice < weights[0] + weights[1]) {
        actor->state = WAITING;
    } else if (choice < weights[0] + weights[1] + weights[2]) {
        actor->state = SLEEPING;
        actor->wake_at = world->now + (1000 << roll(world, 14));
    } else {
        actor->state = FREE;
        for (int i = 0; i < ACTORS; i++)
            if (world->actors[i].parent == actor) world->actors[i].parent = NULL;
    }
}

/* Returns how long it took. `stretch` is how long the stretch has lasted before it. */
static int64_t take_turn(struct world *world, struct actor *actor, int64_t stretch) {
    begin_turn(world, actor);
    enum weft__task_origin origin = actor->origin;
    for (uint64_t left = roll(world, 4) ? roll(world, 2) : roll(world, 20); left; left--)
        spawn(world, actor);
    for (uint64_t left = roll(world, 3); left; left--) {
        struct actor *waiting = find(world, WAITING);
        if (waiting) wake(world, waiting);
    }
    int64_t time = roll(world, 50) ? actor->turn : 16 << roll(world, 24);
    world->now += time;
    world->last_stretch[origin] = stretch + time;
    for (struct actor *other = world->actors; other < world->actors + ACTORS; other++) {
        other->served[origin] += time;
        other->longest[origin] = WEFT__MAX(other->longest[origin], stretch + time);
    }
    end_turn(world, actor);
    return time;
}

/* Like a worker, which the monitor interrupts. Returns the number of turns. */
static unsigned run_stretch(struct world *world) {
    unsigned stride, turns = 0;
    int64_t elapsed = 0;
    for (weft_task *task = weft__run_queue_begin(&world->queue, &stride); task;) {
        elapsed += take_turn(world, WEFT__CONTAINER_OF(task, struct actor, task), elapsed);
        bool goes_on = ++turns < stride && elapsed < WEFT__MONITOR_TIME;
        task = goes_on ? weft__run_queue_pop(&world->queue) : NULL;
    }
    if (turns) weft__run_queue_charge(&world->queue, elapsed, turns);
    return turns;
}

static void check_all(struct world *world) {
    size_t ready = 0;
    for (struct actor *actor = world->actors; actor < world->actors + ACTORS; actor++) {
        if (actor->state == SLEEPING && actor->wake_at <= world->now) wake(world, actor);
        if (actor->state == READY) check_wait(actor);
        ready += actor->state == READY || actor->state == HELD_BACK;
    }
    CHECK_EQ(weft__run_queue_size(&world->queue), ready);
}

Test(run_queue, nobody_waits_longer_than_the_promised_sum) {
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        check_context("seed %d", (int)seed);
        struct world *world = calloc(1, sizeof *world);
        world->rng = (struct rng){seed};
        world->scale = 1 + (unsigned)roll(world, 22);
        for (int i = 0; i < 4; i++) world->weights[i] = 1U << roll(world, 6);
        weft__run_queue_init(&world->queue, 0);
        weft__run_queue_lock(&world->queue);
        for (unsigned turns = 0; turns < TURNS;) {
            unsigned taken = run_stretch(world);
            turns += taken;
            if (!taken) {
                CHECK(!find(world, READY) && !find(world, HELD_BACK));
                world->now += WEFT_MS(1);
                struct actor *waiting = find(world, WAITING);
                if (waiting) wake(world, waiting);
                spawn(world, NULL);
            }
            check_all(world);
        }
        free(world);
    }
}

static void start_with_woken(struct weft__run_queue *queue, weft_task tasks[], size_t count) {
    weft__run_queue_init(queue, 0);
    weft__run_queue_lock(queue);
    for (size_t i = 0; i < count; i++) {
        tasks[i].traits = WEFT__NORMAL;
        weft__run_queue_push_woken(queue, &tasks[i]);
    }
}

/* Busy workers compare backlogs, so a run of short turns must not hide the long ones behind it. */
Test(run_queue, the_backlog_of_mixed_turns_stays_near_their_sum) {
    enum { TASKS = 64, ONE_IN = 16, SHORT = 20000, LONG = 2000000, PASSES = 8 };
    const int64_t sum = (int64_t)TASKS / ONE_IN * (LONG + (ONE_IN - 1) * SHORT);
    static struct weft__run_queue queue;
    static weft_task tasks[TASKS];
    start_with_woken(&queue, tasks, TASKS);
    for (int turn = 0; turn < PASSES * TASKS; turn++) {
        weft_task *task = weft__run_queue_begin(&queue, &(unsigned){0});
        int64_t backlog = weft__run_queue_backlog(&queue);
        if (turn > PASSES / 2 * TASKS) CHECK(backlog > sum * 3 / 4 && backlog < sum * 5 / 4);
        weft__run_queue_charge(&queue, (task - tasks) % ONE_IN ? SHORT : LONG, 1);
        weft__run_queue_push_woken(&queue, task);
    }
}

Test(run_queue, the_backlog_of_a_long_queue_follows_its_turns) {
    enum { TASKS = 100000, TURN = 50000 };
    static struct weft__run_queue queue;
    static weft_task tasks[TASKS];
    start_with_woken(&queue, tasks, TASKS);
    for (int turn = 0; turn < 2 * TASKS; turn++) {
        weft_task *task = weft__run_queue_begin(&queue, &(unsigned){0});
        weft__run_queue_charge(&queue, TURN, 1);
        weft__run_queue_push_woken(&queue, task);
    }
    CHECK_GE(weft__run_queue_backlog(&queue), (int64_t)TASKS * TURN * 3 / 4);
}

Test(run_queue, a_steal_lets_no_yielder_pass_a_task_that_the_thief_left) {
    static struct weft__run_queue queue;
    static weft_task left = {.traits = WEFT__NORMAL | WEFT__LONG},
                     yielder = {.traits = WEFT__NORMAL}, stolen = {.traits = WEFT__NORMAL};
    weft__run_queue_init(&queue, 0);
    weft__run_queue_lock(&queue);
    /* The woken are in debt, so only its place holds the yielder back. */
    weft__run_queue_push_woken(&queue, &left);
    CHECK(weft__run_queue_begin(&queue, &(unsigned){0}) == &left);
    weft__run_queue_charge(&queue, WEFT_MS(1), 1);

    weft__run_queue_push_woken(&queue, &left);
    weft__run_queue_push_yielded(&queue, NULL, &yielder);
    weft__run_queue_push_woken(&queue, &stolen);
    struct weft__steal steal = {.parts = 1, .refused = WEFT__LONG, .leaves_yielded = true};
    CHECK_EQ(weft__run_queue_steal(&queue, &steal, &(struct weft__loot){0}), 1);
    CHECK(weft__run_queue_begin(&queue, &(unsigned){0}) == &left);
}

/* Takes half, and runs it in turns of that length. */
static void steal_and_run(struct weft__run_queue *thief, struct weft__run_queue *victim,
                          int64_t turn) {
    struct weft__steal steal = {.parts = 2, .sample = weft__run_queue_sample(thief)};
    struct weft__loot loot = {0};
    CHECK(weft__run_queue_steal(victim, &steal, &loot));
    weft__run_queue_deposit(thief, &loot);
    while (weft__run_queue_begin(thief, &(unsigned){0})) weft__run_queue_charge(thief, turn, 1);
}

Test(run_queue, a_thief_that_comes_back_tells_how_long_the_children_take) {
    enum { CHILDREN = 64, SHORT = 50 };
    static struct weft__run_queue queues[3];
    static weft_task children[2][CHILDREN];
    for (unsigned i = 0; i < 3; i++) {
        weft__run_queue_init(&queues[i], i);
        weft__run_queue_lock(&queues[i]);
    }
    for (unsigned i = 0; i < 2; i++) {
        struct weft__lineage parent = {0};
        for (weft_task *child = children[i]; child < children[i] + CHILDREN; child++) {
            child->traits = WEFT__NORMAL | WEFT__NEW;
            weft__run_queue_push_new(&queues[i], &parent, child);
        }
    }
    struct weft__run_queue *thief = &queues[2];
    steal_and_run(thief, &queues[0], SHORT);
    steal_and_run(thief, &queues[1], SHORT); /* what it saw says nothing of another family */
    CHECK_GE(weft__run_queue_backlog(&queues[1]), CHILDREN / 2 * WEFT__WAKE_COST);
    steal_and_run(thief, &queues[1], SHORT);
    CHECK_LE(weft__run_queue_backlog(&queues[1]), CHILDREN / 4 * (SHORT + 1));
}

Test(run_queue, a_long_line_keeps_out_only_io_that_would_lengthen_it) {
    enum { TASKS = 100, WANTED = 32, BATCH = 40 };
    static struct weft__run_queue queue;
    static weft_task tasks[TASKS];
    start_with_woken(&queue, tasks, TASKS);
    CHECK_EQ(weft__run_queue_room(&queue, WANTED, 0), 1);
    int turns = 0;
    for (; !weft__run_queue_room(&queue, WANTED, BATCH); turns++)
        weft__run_queue_push_woken(&queue, weft__run_queue_begin(&queue, &(unsigned){0}));
    CHECK_EQ(turns, 2 * BATCH);
}
