/* The set of workers, against searches that are tidying its summary. */
#include <stdlib.h>

#include "model/model.h"
#include "sched/worker_set.h"

/* The member is in the last of so many words, and a search unlists that one if it is empty. */
enum { WORDS = 3, NEIGHBOURS = 8, MEMBER = (WORDS - 1) * NEIGHBOURS };

static void search(void *set) {
    weft__set_next(set, 0);
}

static void add_neighbour_and_leave(void *set) {
    weft__set_add_preferred(set, MEMBER + 1);
    EXPECT(weft__set_remove(set, MEMBER + 1));
    search(set);
}

MODEL_TEST(worker_set, a_member_is_found_wherever_other_searches_stop, 4, 4) {
    struct weft__worker_set *set = malloc(sizeof *set);
    EXPECT(weft__set_init(set, WORDS * NEIGHBOURS));
    for (unsigned index = 0; index <= MEMBER; index += NEIGHBOURS) {
        weft__set_add(set, index);
        weft__set_remove(set, index);
    }
    model_begin();
    pthread_t others[] = {model_start(search, set),
                          model_start(variant ? add_neighbour_and_leave : search, set)};
    weft__set_add(set, MEMBER);
    EXPECT_EQ(weft__set_next(set, 0), MEMBER);
    for (int i = 0; i < 2; i++) model_join(others[i]);
    EXPECT_EQ(weft__set_take(set, 0), MEMBER);
    EXPECT_EQ(weft__set_take(set, 0), WEFT__NOBODY);
}
