/* The pace at which a crowd is let in. Most tests play the worker, and so own its clock. */
#include <stdatomic.h>

#include "sched/scheduler.h"
#include "sched/steal.h"
#include "support/streams.h"

enum { CHILDREN = 2000 };

static weft_runtime runtime = {.slot_count = 1};
static struct weft__worker worker = {.runtime = &runtime, .pace.interval = 8};
static weft_task parent, children[CHILDREN], talker;

static void spawn_crowd(size_t size) {
    weft__deque_init(&worker.deque);
    for (size_t i = 0; i < size; i++) weft__deque_push_child(&worker.deque, &parent, &children[i]);
}

/* A tick that comes after `elapsed`, and the turn that follows it. A child parks at once. */
static weft_task *tick(int64_t elapsed, bool talker_is_ready, bool by_io) {
    worker.now += elapsed;
    if (talker_is_ready && worker.deque.head == worker.deque.tail)
        CHECK(weft__deque_push(&worker.deque, &talker));
    weft__crowd_review(&worker, talker_is_ready && by_io);
    if (weft__deque_holds_back(&worker.deque)) weft__crowd_hold_back(&worker);
    weft_task *task = weft__deque_pop(&worker.deque, false);
    worker.counts.started += task != &talker;
    return task;
}

static void start_children(int count) {
    while (count--) CHECK(tick(0, false, false) != &talker);
}

/* A crowd that has begun to wait, after its first child. */
static void hold_back(size_t size) {
    spawn_crowd(size);
    start_children(1);
    CHECK(tick(0, true, true) == &talker);
}

/* How many turns in a row the talker gets, when each takes `turn`. */
static int turns_of_talker(int64_t turn) {
    int turns = 0;
    while (tick(turn, true, true) == &talker) turns++;
    return turns;
}

Test(crowd, waits_behind_io_until_the_worker_runs_dry) {
    spawn_crowd(CHILDREN);
    for (int i = 0; i < 100; i++) {
        CHECK(tick(0, false, false) == &children[i]);
        for (int turn = 0; turn < 100; turn++) CHECK(tick(WEFT_US(10), true, true) == &talker);
    }
}

Test(crowd, waits_60_ms_and_2_more_for_each_child_and_then_no_more) {
    spawn_crowd(CHILDREN);
    start_children(10);
    CHECK_EQ(turns_of_talker(WEFT_MS(1)), 60 + 2 * 10);
    int talks = 0;
    while (worker.deque.brood_count) talks += tick(WEFT_MS(1), true, true) == &talker;
    CHECK_LE(talks, CHILDREN / WEFT__STREAK);
}

Test(crowd, never_waits_over_400_ms) {
    spawn_crowd(CHILDREN);
    start_children(1000);
    CHECK_EQ(turns_of_talker(WEFT_MS(1)), 400);
}

Test(crowd, time_that_the_host_takes_counts_for_little) {
    spawn_crowd(CHILDREN);
    start_children(10);
    CHECK_EQ(turns_of_talker(WEFT_SECONDS(1)), 60 + 2 * 10);
}

Test(crowd, a_small_family_never_waits) {
    spawn_crowd(255);
    start_children(1);
    CHECK_EQ(turns_of_talker(WEFT_MS(1)), 0);
}

Test(crowd, waits_for_io_alone) {
    spawn_crowd(CHILDREN);
    start_children(1);
    CHECK(tick(0, true, false) == &children[1]);
}

Test(crowd, children_that_end_at_once_never_wait) {
    spawn_crowd(CHILDREN);
    start_children(1);
    worker.counts.ended++;
    CHECK_EQ(turns_of_talker(WEFT_MS(1)), 0);
}

Test(crowd, another_parents_child_goes_ahead_of_it) {
    static weft_task child;
    hold_back(CHILDREN);
    weft__deque_push_child(&worker.deque, &talker, &child);
    CHECK(tick(0, true, true) == &child);
    CHECK(tick(0, true, true) == &talker);
}

Test(crowd, a_thief_takes_a_backlog_first) {
    weft_task *loot[WEFT__MOST_STOLEN];
    hold_back(CHILDREN);
    CHECK_EQ(weft__deque_steal(&worker.deque, false, loot), WEFT__BACKLOG / 2);
    CHECK(loot[0] == &children[1]);
    for (int i = 0; i <= WEFT__BACKLOG; i++) CHECK(weft__deque_push(&worker.deque, &talker));
    CHECK_EQ(weft__deque_steal(&worker.deque, false, loot), WEFT__BACKLOG / 2 + 1);
    CHECK(loot[0] == &talker);
}

Test(crowd, waits_down_to_its_last_child_and_no_later_family_does) {
    static weft_task child;
    hold_back(300);
    start_children(298);
    CHECK(tick(0, true, true) == &talker);
    start_children(1);
    weft__deque_push_child(&worker.deque, &parent, &child);
    CHECK(tick(0, true, true) == &child);
}

Test(crowd, what_is_stolen_from_it_waits_too) {
    static struct weft__poller poller;
    static struct weft__worker thief = {.runtime = &runtime, .poller = &poller};
    static struct weft__worker *workers[] = {&worker, &thief};
    hold_back(CHILDREN);
    weft__deque_init(&thief.deque);
    runtime.workers = workers;
    runtime.slot_count = 2;
    weft__relieve_backlog(&thief);
    CHECK(weft__deque_holds_back(&thief.deque));
    CHECK_EQ(thief.crowd.patience, worker.crowd.patience);
}

Test(crowd, what_waits_behind_a_stuck_worker_does_not_join_it) {
    static struct weft__worker stuck = {.stuck = true};
    static struct weft__worker *workers[] = {&worker, &stuck};
    static weft_task child;
    hold_back(CHILDREN);
    weft__deque_init(&stuck.deque);
    weft__deque_push_child(&stuck.deque, &stuck.home, &child);
    runtime.workers = workers;
    runtime.slot_count = 2;
    weft__relieve_stuck(&worker);
    CHECK(tick(0, true, true) == &child);
}

Test(crowd, a_stuck_owners_ready_tasks_are_taken_before_it) {
    weft_task *loot[WEFT__MOST_STOLEN];
    hold_back(CHILDREN);
    CHECK(weft__deque_push(&worker.deque, &talker));
    CHECK_EQ(weft__deque_steal(&worker.deque, true, loot), 1);
    CHECK(loot[0] == &talker);
}

enum { TALKERS = 16, LISTENERS = 400 };

struct hall {
    atomic_int arrived;
    weft_event full;
};

/* The first to arrive talk to themselves until all have, and each of their reads parks. */
static int arrive(void *arg) {
    struct hall *hall = arg;
    int number = ++hall->arrived;
    if (number == TALKERS + LISTENERS) weft_event_set(&hall->full);
    if (number > TALKERS) return weft_event_wait(&hall->full);
    struct link link = link_open(LINK_UNIX);
    while (hall->arrived < TALKERS + LISTENERS) {
        CHECK_EQ(weft_try_read(link.far, (char[1]){0}, 1), -EAGAIN);
        say(link.near, "x");
        hear(link.far, "x");
    }
    link_close(link);
    return 0;
}

TASK_TEST(crowd, talk_that_never_ends_keeps_nobody_out) {
    struct hall hall = {0};
    WEFT_GROUP(guests, 0);
    for (int i = 0; i < TALKERS + LISTENERS; i++)
        CHECK_OK(weft_group_spawn(&guests, arrive, &hall));
    CHECK_OK(weft_group_join(&guests));
    CHECK_EQ(hall.arrived, TALKERS + LISTENERS);
}
