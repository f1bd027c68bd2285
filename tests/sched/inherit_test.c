/* What a task hands down: inherited locals, and ids for logs. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/compiler.h"
#include "support/logs.h"
#include "support/run.h"
#include "task/spawn.h"

static void count_destroyed(void *count) {
    ++*(atomic_int *)count;
}

static const weft_local request = {.destroy = count_destroyed, .inherited = true};
static const weft_local tenant = {.destroy = count_destroyed, .inherited = true};
static const weft_local private_key;

static int expect_request(void *expected) {
    CHECK(weft_local_get(&request) == expected);
    CHECK(!weft_local_get(&private_key));
    CHECK(!expected || *(atomic_int *)expected == 0);
    return 0;
}

static int expect_in_step(void *expected, int result) {
    return result ? result : expect_request(expected);
}

static int expect_in_range(size_t begin, size_t end, void *expected) {
    (void)begin, (void)end;
    return weft_local_get(&request) == expected ? 0 : -EINVAL;
}

static int expect_all_the_way_down(void *expected) {
    CHECK_OK(expect_request(expected));
    CHECK_OK(weft_join(weft_spawn(expect_request, expected)));
    CHECK_OK(weft_blocking(expect_request, expected));
    CHECK_OK(weft_blocking_brief(expect_request, expected));
    CHECK_OK(weft_parallel_for(1000, expect_in_range, expected));
    return weft_then(weft_op_sleep(WEFT_US(10)), expect_in_step, expected);
}

struct from_job {
    weft_runtime *runtime;
    void *expected;
};

static int spawn_from_job(void *arg) {
    struct from_job *job = arg;
    return weft_join(weft_runtime_spawn(job->runtime, expect_request, job->expected));
}

static int spawn_in_every_way(void *value) {
    CHECK_OK(weft_local_set(&request, value));
    CHECK_OK(weft_local_set(&private_key, value));
    weft_fn *child = expect_all_the_way_down;
    weft_runtime *runtime = weft_runtime_current();
    CHECK_OK(weft_join(weft_spawn(child, value)));
    CHECK_OK(weft_join(weft_spawn_with(&(weft_task_options){.name = "named"}, child, value)));
    CHECK_OK(weft_join(weft_runtime_spawn(runtime, child, value)));
    CHECK_OK(weft_blocking(spawn_from_job, &(struct from_job){runtime, value}));
    WEFT_GROUP(group, 0);
    CHECK_OK(weft_group_spawn(&group, child, value));
    return weft_group_join(&group);
}

TASK_TEST(inherited, values_reach_every_kind_of_child_and_are_destroyed_once) {
    atomic_int destroyed = 0;
    CHECK_OK(weft_join(weft_spawn(spawn_in_every_way, &destroyed)));
    CHECK_EQ(destroyed, 1);
    CHECK_OK(weft_join(weft_spawn(expect_all_the_way_down, NULL)));
}

static int expect_after_a_second(void *expected) {
    CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    return expect_request(expected);
}

static int replace_request(void *value) {
    CHECK_OK(weft_local_set(&request, value));
    return weft_local_get(&tenant) ? expect_request(value) : -ENOENT;
}

VIRTUAL_TEST(inherited, a_child_keeps_the_value_that_it_was_spawned_with) {
    atomic_int first = 0;
    atomic_int second = 0;
    atomic_int childs = 0;
    atomic_int other = 0;
    CHECK_OK(weft_local_set(&tenant, &other));
    CHECK_OK(weft_local_set(&request, &first));
    CHECK_OK(weft_local_set(&request, &first));
    weft_task *early = weft_spawn(expect_after_a_second, &first);
    CHECK_OK(weft_local_set(&request, &second));
    CHECK_OK(weft_join(weft_spawn(replace_request, &childs)));
    CHECK_OK(expect_request(&second));
    CHECK(childs == 1 && first == 0);

    CHECK_OK(weft_local_set(&request, NULL));
    CHECK_OK(weft_local_set(&tenant, NULL));
    CHECK(second == 1 && other == 0);
    CHECK_OK(weft_join(early));
    CHECK(first == 1 && second == 1 && other == 1);
}

static int override_for_a_while(void *value) {
    void *inherited = weft_local_get(&request);
    CHECK_OK(weft_local_set(&request, value));
    CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    CHECK_OK(weft_local_set(&request, inherited));
    return weft_join(weft_spawn(expect_request, inherited));
}

VIRTUAL_TEST(inherited, a_child_may_put_back_what_it_inherited) {
    atomic_int parents = 0;
    atomic_int childs = 0;
    CHECK_OK(weft_local_set(&request, &parents));
    weft_task *child = weft_spawn(override_for_a_while, &childs);
    CHECK_OK(weft_local_set(&request, NULL));
    CHECK_OK(weft_join(child));
    CHECK(parents == 1 && childs == 1);
}

static void expect_alive(void *count) {
    CHECK_EQ(*(atomic_int *)count, 0);
}

static int save_and_drop_request(void *unused) {
    (void)unused;
    static const weft_local saved = {.destroy = expect_alive};
    CHECK_OK(weft_local_set(&saved, weft_local_get(&request)));
    CHECK_OK(weft_local_set(&request, NULL));
    return weft_sleep(WEFT_SECONDS(1));
}

VIRTUAL_TEST(inherited, a_replaced_value_outlasts_the_childs_destructors) {
    atomic_int destroyed = 0;
    CHECK_OK(weft_local_set(&request, &destroyed));
    weft_task *child = weft_spawn(save_and_drop_request, NULL);
    CHECK_OK(weft_local_set(&request, NULL));
    CHECK_OK(weft_join(child));
    CHECK_EQ(destroyed, 1);
}

static const weft_local buffer_key = {.destroy = count_destroyed};

static void set_another_local(void *count) {
    CHECK_OK(weft_local_set(&buffer_key, count));
}

static int set_chained_value(void *count) {
    static const weft_local key = {.destroy = set_another_local, .inherited = true};
    return weft_local_set(&key, count);
}

VIRTUAL_TEST(inherited, what_a_destructor_sets_is_destroyed_too) {
    atomic_int destroyed = 0;
    CHECK_OK(weft_join(weft_spawn(set_chained_value, &destroyed)));
    CHECK_EQ(destroyed, 1);
}

static int note_request(void *seen) {
    *(void **)seen = weft_local_get(&request);
    return 0;
}

VIRTUAL_TEST(inherited, the_librarys_chores_hold_no_value) {
    atomic_int destroyed = 0;
    CHECK_OK(weft_local_set(&request, &destroyed));
    void *seen = &seen;
    weft_task *chore;
    struct weft__spawn spawn = {.fn = note_request, .arg = &seen, .is_chore = true};
    CHECK_OK(weft__spawn(weft_runtime_current(), &spawn, &chore));
    CHECK_OK(weft_local_set(&request, NULL));
    CHECK_EQ(destroyed, 1);
    CHECK_OK(weft_join(chore));
    CHECK(!seen);
}

static int leave_children_behind(void *value) {
    CHECK_OK(weft_local_set(&request, value));
    for (int i = 0; i < 100; i++) weft_detach(weft_spawn(expect_request, value));
    return 0;
}

Test(inherited, values_outlast_the_task_that_set_them) {
    atomic_int destroyed = 0;
    run_on(8, leave_children_behind, &destroyed);
    CHECK_EQ(destroyed, 1);
}

static int note_id(void *id) {
    *(uint64_t *)id = weft_self_id();
    return 0;
}

static int note_id_in_job(void *id) {
    CHECK_OK(weft_blocking(note_id, id));
    CHECK_EQ(*(uint64_t *)id, weft_task_id(weft_self()));
    return 0;
}

static int compare_ids(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

TASK_TEST(task_id, is_the_same_for_all_who_ask_and_never_comes_again) {
    uint64_t ids[500];
    for (size_t i = 0; i < WEFT__COUNT_OF(ids); i++) {
        weft_task *task = weft_spawn(i % 50 ? note_id : note_id_in_job, &ids[i]);
        uint64_t asked_at_once = i % 2 ? weft_task_id(task) : 0;
        weft_task_retain(task);
        CHECK_OK(weft_join(task));
        CHECK_EQ(weft_task_id(task), ids[i]);
        CHECK(!asked_at_once || asked_at_once == ids[i]);
        weft_task_release(task);
    }
    qsort(ids, WEFT__COUNT_OF(ids), sizeof *ids, compare_ids);
    CHECK_GE(ids[0], 1);
    for (size_t i = 1; i < WEFT__COUNT_OF(ids); i++) CHECK(ids[i] != ids[i - 1]);
}

Test(task_id, is_zero_outside_tasks) {
    CHECK_EQ(weft_task_id(NULL), 0);
    CHECK_EQ(weft_self_id(), 0);
}

static int fail_after_a_second(void *unused) {
    (void)unused;
    CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    return -EIO;
}

VIRTUAL_TEST(task_id, shows_in_dumps_and_messages) {
    logs_capture();
    weft_task *task =
        weft_spawn_with(&(weft_task_options){.name = "payer"}, fail_after_a_second, NULL);
    char label[64];
    snprintf(label, sizeof label, "\"payer\" (id %llu)", (unsigned long long)weft_task_id(task));
    weft_detach(task);
    CHECK_OK(weft_sleep(WEFT_MS(1))); /* Virtual time moves only once the task waits. */
    CHECK_OK(weft_dump(weft_runtime_current()));
    CHECK_LOGGED(label, ": waiting");
    CHECK_OK(weft_sleep(WEFT_SECONDS(2)));
    CHECK_LOGGED(label, "failed with");
}
