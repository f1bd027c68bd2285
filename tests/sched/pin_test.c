/* A pinned task keeps its thread, and pinned tasks spread over the workers. */
#include <stdatomic.h>
#include <unistd.h>

#include "sched/worker.h"
#include "support/run.h"

enum { TASKS = 200, WORKERS = 4 };

static int nest_and_wait(void *arg) {
    (void)arg;
    for (int round = 0; round < 3; round++) {
        CHECK_OK(weft_pin());
        pid_t thread = gettid();
        CHECK_OK(weft_pin());
        CHECK_OK(weft_sleep(WEFT_US(50)));
        weft_unpin();
        for (int i = 0; i < 10; i++) {
            CHECK_OK(weft_yield());
            CHECK_EQ(gettid(), thread);
        }
        weft_unpin();
        CHECK_OK(weft_yield());
    }
    return 0;
}

TASK_TEST(pin, holds_until_the_outermost_is_undone) {
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 50; i++) CHECK_OK(weft_group_spawn(&group, nest_and_wait, NULL));
    CHECK_OK(weft_group_join(&group));
}

struct tally {
    bool by_option;
    atomic_int on[WORKERS + 1], total;
    weft_event all_pinned;
};

static int count_and_wait(void *arg) {
    struct tally *tally = arg;
    if (!tally->by_option) CHECK_OK(weft_pin());
    tally->on[WEFT__MIN(weft__worker_index(weft__this_worker()), WORKERS)]++;
    if (++tally->total == TASKS) weft_event_set(&tally->all_pinned);
    return weft_event_wait(&tally->all_pinned);
}

static int pin_many(void *arg) {
    struct tally *tally = arg;
    WEFT_GROUP(group, 0);
    weft_task_options options = {.pinned = tally->by_option};
    for (int i = 0; i < TASKS; i++)
        CHECK_OK(weft_group_spawn_with(&group, &options, count_and_wait, tally, NULL));
    return weft_group_join(&group);
}

Test(pin, the_children_of_one_parent_spread_over_the_workers) {
    for (int by_option = 0; by_option < 2; by_option++) {
        struct tally tally = {.by_option = by_option};
        run_on(WORKERS, pin_many, &tally);
        for (int i = 0; i < WORKERS; i++) CHECK_LE(tally.on[i], 3 * TASKS / 4);
    }
}
