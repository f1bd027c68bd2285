/* A seed decides the order of tasks, and nothing else does. */
#include <unistd.h>

#include "support/run.h"

enum { TASKS = 5, STEPS = 4, SEEDS = 20 };

struct history {
    uint64_t digest, started;
};

static int take_steps(void *arg) {
    struct history *history = arg;
    uint64_t me = ++history->started;
    for (int step = 0; step < STEPS; step++) {
        int winner = weft_select((weft_op[]){weft_op_sleep(0), weft_op_sleep(0)}, 2);
        CHECK_OK(step % 2 ? weft_yield() : weft_sleep(WEFT_SECONDS(1)));
        history->digest = history->digest * 31 + me * 2 + (uint64_t)winner;
    }
    return 0;
}

static int interleave(void *history) {
    WEFT_GROUP(group, 0);
    for (int i = 0; i < TASKS; i++) CHECK_OK(weft_group_spawn(&group, take_steps, history));
    return weft_group_join(&group);
}

/* `pause` lets the worker look for work in vain before the first task comes. */
static uint64_t order_of(uint64_t seed, useconds_t pause) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.virtual_time = true, .shuffle = seed}));
    if (pause) usleep(pause);
    struct history history = {0};
    CHECK_OK(weft_join(weft_runtime_spawn(runtime, interleave, &history)));
    weft_runtime_free(runtime);
    return history.digest;
}

Test(shuffle, a_seed_repeats_however_long_the_worker_was_idle) {
    uint64_t orders[SEEDS];
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        orders[seed] = order_of(seed, 0);
        CHECK(order_of(seed, 1000) == orders[seed]);
        for (uint64_t other = 0; other < seed; other++) CHECK(orders[other] != orders[seed]);
    }
}
