/* What keeps thieves from turning a recursion into so many trees that it runs breadth first. */
#include <criterion/criterion.h>

#include "sched/forest.h"
#include "support/check.h"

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
