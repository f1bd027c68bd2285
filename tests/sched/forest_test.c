/* How thieves cut families, and what keeps them from turning a recursion into so many trees that it
 * runs breadth first. */
#include <criterion/criterion.h>

#include "sched/forest.h"
#include "support/check.h"
#include "support/rng.h"

enum { DEPTH = 2 * WEFT__FAMILIES_PER_DOUBLING + 1 };

static struct weft__forest forest;

static void push(struct weft__lineage *parent, weft_task *child) {
    weft__change_traits(child, 0, WEFT__NEW);
    weft__forest_push(&forest, parent, child, 0);
}

/* One tree, with a family of one child at each level. */
static void recurse(weft_task children[DEPTH]) {
    weft__forest_init(&forest, 1);
    uint64_t tree = 0;
    for (int i = 0; i < DEPTH; i++) {
        struct weft__lineage parent = {.tree = tree};
        push(&parent, &children[i]);
        tree = parent.tree;
    }
}

static weft_task *steal(bool leaves_buried) {
    struct weft__tasks taken = {0};
    weft__forest_take_oldest(&forest, 2, leaves_buried, &taken, &(struct weft__tasks){0});
    return taken.count ? taken.first : NULL;
}

Test(forest, a_thief_that_leaves_buried_families_still_takes_other_tasks) {
    static weft_task children[DEPTH], request;
    recurse(children);
    CHECK(!steal(true));
    push(&(struct weft__lineage){0}, &request);
    forest.round = forest.round->next; /* so that the recursion's turn is furthest off */
    CHECK(steal(true) == &request);
    CHECK(steal(false) == &children[0]);
}

Test(forest, new_trees_get_rarer_as_families_pile_up) {
    static weft_task children[DEPTH];
    recurse(children);
    CHECK_EQ(weft__forest_split_time(&forest), 4 * WEFT__SPLIT_TIME);
    while (steal(false)) continue;
    CHECK_EQ(weft__forest_split_time(&forest), WEFT__SPLIT_TIME);
}

Test(forest, a_thief_takes_half_of_a_large_family_and_reads_few_records) {
    enum { CHILDREN = 100 * WEFT__SKIP };
    static weft_task children[CHILDREN];
    struct weft__lineage parent = {0};
    weft__forest_init(&forest, 1);
    for (int i = 0; i < CHILDREN; i++) push(&parent, &children[i]);
    for (int i = 2 * WEFT__SKIP; i < CHILDREN / 2 - 2 * WEFT__SKIP; i++) children[i].next = NULL;
    struct weft__tasks taken = {0};
    weft__forest_take_oldest(&forest, 2, false, &taken, &(struct weft__tasks){0});
    CHECK_EQ(taken.count, CHILDREN / 2);
    CHECK(taken.first == &children[0] && taken.last == &children[CHILDREN / 2 - 1]);
    CHECK(weft__forest_pop(&forest, &taken) == &children[CHILDREN / 2]);
}

/* A child's `result` counts its starts, and its `deadline` keeps the family that it came from. */
static void start_one(void) {
    weft_task *child = weft__forest_pop(&forest, &(struct weft__tasks){0});
    child->result++;
    child->deadline = (int64_t)child->family;
}

static void steal_and_adopt(unsigned parts) {
    struct weft__tasks taken = {0};
    weft__forest_take_oldest(&forest, parts, false, &taken, &(struct weft__tasks){0});
    weft_task *last = taken.first;
    for (size_t i = 1; i < taken.count; i++) last = last->next;
    CHECK(last == taken.last);
    weft__forest_adopt(&forest, &taken, 0);
}

/* Two slots are left, so that parents and stolen pieces often share a family. */
Test(forest, each_child_starts_once_however_its_family_is_cut_and_joined) {
    enum { TASKS = 400000, PARENTS = 3, LONGEST_RUN = 5 * WEFT__SKIP };
    static weft_task tasks[TASKS + LONGEST_RUN];
    struct weft__lineage parents[PARENTS] = {0};
    struct rng rng = {1};
    weft__forest_init(&forest, 1);
    forest.families_used = WEFT__FAMILIES - 2;
    size_t used = 0;
    while (used < TASKS) {
        struct weft__lineage *parent = &parents[rng_below(&rng, PARENTS)];
        struct weft__family *family = weft__forest_family_of(&forest, parent);
        unsigned run = rng_below(&rng, LONGEST_RUN);
        unsigned step = rng_below(&rng, 32);
        if (step < 10) {
            while (run--) push(parent, &tasks[used++]);
        } else if (step < 22) {
            while (run-- && forest.count) start_one();
        } else if (step < 25 && family) {
            weft__family_hold(family, &tasks[used++]);
        } else if (forest.count) {
            steal_and_adopt(1 + run % 4);
        }
    }
    while (forest.count) start_one();
    for (weft_task *task = tasks; task < tasks + used; task++) {
        CHECK_EQ(task->result, weft__traits_of(task) == WEFT__NEW);
        CHECK_EQ(task->deadline, (int64_t)task->family);
    }
}
