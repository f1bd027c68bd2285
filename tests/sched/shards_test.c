/* A group with so many children that it keeps them in shards behaves as any other. */
#include <stdatomic.h>

#include "support/run.h"
#include "task/group.h"

enum { CHILDREN = 200 };

struct crowd {
    weft_group group;
    weft_event gate;
    atomic_int spawned, ended, cancelled;
};

static int end_at_gate(void *arg, int result) {
    struct crowd *crowd = arg;
    crowd->cancelled += result == -ECANCELED;
    crowd->ended++;
    return result;
}

static int wait_at_gate(void *arg) {
    return weft_then(weft_op_event(&((struct crowd *)arg)->gate), end_at_gate, arg);
}

static int spawn_one(struct crowd *crowd, weft_fn *fn) {
    int error = weft_group_spawn(&crowd->group, fn, crowd);
    crowd->spawned += !error;
    return error;
}

static void gather(struct crowd *crowd, unsigned flags) {
    weft_group_open(&crowd->group, flags);
    for (int i = 0; i < CHILDREN; i++) CHECK_OK(spawn_one(crowd, wait_at_gate));
    CHECK(((struct weft__group *)&crowd->group)->shards);
}

static int fail(void *crowd) {
    return end_at_gate(crowd, -EIO);
}

static int cancel_reaches_all(void *unused) {
    (void)unused;
    for (int way = 0; way < 3; way++) {
        struct crowd crowd = {0};
        gather(&crowd, 0);
        if (way == 0) weft_group_cancel(&crowd.group);
        if (way == 1) CHECK_OK(spawn_one(&crowd, fail));
        CHECK_OK(spawn_one(&crowd, wait_at_gate));
        WEFT_TIMEOUT(way == 2 ? WEFT_MS(1) : WEFT_FOREVER);
        static const int results[] = {0, -EIO, -ETIMEDOUT};
        CHECK_EQ(weft_group_join(&crowd.group), results[way]);
        CHECK_EQ(crowd.cancelled, CHILDREN + 1);
    }
    return 0;
}

Test(shards, a_cancel_a_failure_and_a_deadline_reach_every_child) {
    run_on(4, cancel_reaches_all, NULL);
}

static int keep_going(void *unused) {
    (void)unused;
    struct crowd crowd = {0};
    gather(&crowd, WEFT_KEEP_GOING);
    weft_task *failing;
    CHECK_OK(weft_group_spawn_with(&crowd.group, NULL, fail, &crowd, &failing));
    CHECK_EQ(weft_wait(&failing, 1, WEFT_ALL_COMPLETED), 0);
    weft_task_release(failing);
    weft_event_set(&crowd.gate);
    CHECK_EQ(weft_group_join(&crowd.group), -EIO);
    CHECK(crowd.ended == CHILDREN + 1 && !crowd.cancelled);
    return 0;
}

Test(shards, a_group_that_keeps_going_records_the_failure) {
    run_on(4, keep_going, NULL);
}

static int expect_the_rest_ended(void *arg) {
    CHECK_EQ(((struct crowd *)arg)->ended, CHILDREN);
    return 0;
}

static int limit_late(void *unused) {
    (void)unused;
    struct crowd crowd = {0};
    gather(&crowd, 0);
    weft_group_set_limit(&crowd.group, 1);
    CHECK_OK(spawn_one(&crowd, expect_the_rest_ended));
    weft_event_set(&crowd.gate);
    return weft_group_join(&crowd.group);
}

Test(shards, a_limit_counts_the_children_that_came_before_it) {
    run_on(4, limit_late, NULL);
}

static int spawn_a_sibling(void *arg) {
    struct crowd *crowd = arg;
    if (crowd->spawned < 5 * CHILDREN) CHECK_OK(spawn_one(crowd, spawn_a_sibling));
    return end_at_gate(crowd, 0);
}

static int spawn_until_refused(void *crowd) {
    for (int i = 0; i < CHILDREN; i++) {
        int error = spawn_one(crowd, wait_at_gate);
        if (error) return error == -EPIPE ? 0 : error;
        CHECK_OK(weft_yield());
    }
    return 0;
}

static int race_the_join(void *unused) {
    (void)unused;
    for (int round = 0; round < 20; round++) {
        struct crowd crowd = {0};
        gather(&crowd, 0);
        for (int i = 0; i < round; i++) CHECK_OK(spawn_one(&crowd, spawn_a_sibling));
        weft_task *strangers[] = {weft_spawn(spawn_until_refused, &crowd),
                                  weft_spawn(spawn_until_refused, &crowd)};
        weft_event_set(&crowd.gate);
        CHECK_OK(weft_group_join(&crowd.group));
        int ended_at_join = crowd.ended;
        CHECK_OK(weft_gather(strangers, 2, NULL, 0));
        CHECK_EQ(ended_at_join, crowd.spawned);
    }
    return 0;
}

Test(shards, a_join_outwaits_every_spawn_that_succeeded) {
    run_on(2, race_the_join, NULL);
    run_on(8, race_the_join, NULL);
}
