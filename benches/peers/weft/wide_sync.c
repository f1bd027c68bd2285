#include "wide.h"

#include <stdatomic.h>

static void lock_alone(long id, long locks) {
    (void)id;
    weft_mutex mutex = {0};
    long count = 0;
    for (long i = 0; i < locks; i++) {
        count += weft_mutex_lock(&mutex) == 0;
        MUST(weft_mutex_unlock(&mutex));
    }
    CHECK(count == locks);
}

static double lock(void) {
    return share(scale, 5000000, lock_alone);
}

enum { PERMITS = 10 };
static weft_semaphore permits;
static atomic_long inside;

static void hold_permits(long id, long turns) {
    (void)id;
    for (long i = 0; i < turns; i++) {
        MUST(weft_semaphore_acquire(&permits));
        CHECK(++inside <= PERMITS);
        MUST(weft_yield());
        inside--;
        MUST(weft_semaphore_release(&permits));
    }
}

static double semaphore(void) {
    weft_semaphore_init(&permits, PERMITS, 0);
    return share(1000 * scale, 500000, hold_permits);
}

struct game {
    weft_mutex mutex;
    weft_cond changed;
    long players, turns, count;
};

static int take_turns(void *arg) {
    struct game *game = arg;
    MUST(weft_mutex_lock(&game->mutex));
    long side = game->players++;
    for (long i = 0; i < game->turns; i++) {
        while (game->count % 2 != side) MUST(weft_cond_wait(&game->changed, &game->mutex));
        game->count++;
        weft_cond_notify(&game->changed, 1);
    }
    return weft_mutex_unlock(&game->mutex);
}

static void play(long id, long turns) {
    (void)id;
    struct game game = {.turns = turns / 2};
    weft_task *players[] = {weft_spawn(take_turns, &game), weft_spawn(take_turns, &game)};
    MUST(weft_gather(players, 2, NULL, 0));
    CHECK(game.count == 2 * game.turns);
}

static double cond(void) {
    return share(100 * scale, 500000, play);
}

static weft_barrier meeting;
static atomic_long leaders;

static void meet(long id, long rounds) {
    (void)id;
    for (long i = 0; i < rounds; i++) {
        if (MUST(weft_barrier_wait(&meeting)) == 0) leaders++;
    }
}

static double barrier(void) {
    long parties = 100 * scale;
    weft_barrier_init(&meeting, (unsigned)parties);
    double cost = share(parties, 500000, meet);
    CHECK(leaders == 500000 / parties);
    return cost;
}

struct request {
    weft_future *reply;
    int number;
};

static int answer(void *arg) {
    struct request request = *(struct request *)arg;
    MUST(weft_future_resolve(request.reply, request.number, NULL));
    weft_future_release(request.reply);
    return 0;
}

static void call(long id, long calls) {
    (void)id;
    for (int i = 0; i < calls; i++) {
        struct request request = {weft_future_new(NULL), i};
        CHECK(weft_future_retain(request.reply));
        weft_detach(weft_spawn(answer, &request));
        CHECK(weft_future_wait(request.reply, NULL) == i);
        weft_future_release(request.reply);
    }
}

static double future(void) {
    return share(100 * scale, 500000, call);
}

enum { LISTENERS = 10000, BROADCASTS = 50 };
static weft_event gates[BROADCASTS + 1], ready[BROADCASTS + 1];
static atomic_long arrived, broadcasts;

static int listen_to_all(void *arg) {
    (void)arg;
    for (long i = 0; i <= BROADCASTS / scale; i++) {
        if (++arrived % (LISTENERS * scale) == 0) weft_event_set(&ready[i]);
        MUST(weft_event_wait(&gates[i]));
        CHECK(broadcasts == i + 1);
    }
    return 0;
}

static double broadcast(void) {
    long size = LISTENERS * scale, rounds = BROADCASTS / scale;
    weft_task **tasks = spawn_all(size, listen_to_all);
    MUST(weft_event_wait(&ready[0]));
    int64_t start = weft_now();
    for (long i = 0; i < rounds; i++) {
        weft_event_set(&gates[broadcasts++]);
        MUST(weft_event_wait(&ready[i + 1]));
    }
    double cost = per_operation(start, size * rounds);
    weft_event_set(&gates[broadcasts++]);
    join_all(tasks, size);
    return cost;
}

const struct workload sync_workloads[] = {
    {"lock", lock},
    {"semaphore", semaphore},
    {"cond", cond},
    {"barrier", barrier},
    {"future", future},
    {"broadcast", broadcast},
    {0},
};
