/* The set of workers, on one thread. */
#include <criterion/criterion.h>

#include "sched/worker_set.h"
#include "support/check.h"
#include "support/rng.h"

enum { CAPACITY = 700 };

Test(worker_set, a_round_meets_each_member_once_and_in_order) {
    struct weft__worker_set set;
    bool is_member[CAPACITY] = {0};
    struct rng rng = {1};
    CHECK(weft__set_init(&set, CAPACITY));
    for (int step = 0; step < 5000; step++) {
        unsigned index = rng_below(&rng, CAPACITY);
        bool adds = rng_below(&rng, 16) == 0; /* so that most words are empty */
        if (adds)
            (step % 2 ? weft__set_add : weft__set_add_preferred)(&set, index);
        else
            CHECK_EQ(weft__set_remove(&set, index), is_member[index]);
        is_member[index] = adds;

        unsigned start = rng_below(&rng, CAPACITY), at = WEFT__NOBODY;
        for (unsigned i = start; i < start + CAPACITY; i++) {
            if (!is_member[i % CAPACITY]) continue;
            at = weft__set_around(&set, start, at);
            CHECK_EQ(at, i % CAPACITY);
        }
        CHECK_EQ(weft__set_around(&set, start, at), WEFT__NOBODY);
    }
    weft__set_destroy(&set);
}

Test(worker_set, neighbours_are_taken_first_and_of_those_the_preferred) {
    struct weft__worker_set set;
    CHECK(weft__set_init(&set, CAPACITY));
    static const unsigned in_order[] = {20, 17, 18, 600, 3, WEFT__NOBODY};
    for (size_t i = 0; in_order[i] != WEFT__NOBODY; i++) weft__set_add_preferred(&set, in_order[i]);
    weft__set_add(&set, 17);
    weft__set_add(&set, 18);
    for (size_t i = 0; i < WEFT__COUNT_OF(in_order); i++)
        CHECK_EQ(weft__set_take(&set, 22), in_order[i]);
    weft__set_destroy(&set);
}
