#include <stdatomic.h>

#include "support/run.h"

static atomic_int inside, started;

static int be_one_of_three(void *unused) {
    (void)unused;
    started++;
    CHECK_LE(++inside, 3);
    int result = weft_yield();
    inside--;
    return result;
}

TASK_TEST(group_limit, holds_and_every_child_runs) {
    started = 0;
    WEFT_GROUP(group, 0);
    weft_group_set_limit(&group, 3);
    for (int i = 0; i < 500; i++) CHECK_OK(weft_group_spawn(&group, be_one_of_three, NULL));
    CHECK_OK(weft_group_join(&group));
    CHECK_EQ(started, 500);
}

static int start_in_turn(void *number) {
    CHECK_EQ(started++, (intptr_t)number);
    return weft_sleep(WEFT_SECONDS(1));
}

VIRTUAL_TEST(group_limit, can_change_and_children_start_in_order_even_when_cancelled) {
    WEFT_GROUP(group, 0);
    weft_group_set_limit(&group, 2);
    for (intptr_t i = 0; i < 12; i++) CHECK_OK(weft_group_spawn(&group, start_in_turn, (void *)i));
    settle();
    CHECK_EQ(started, 2);
    weft_group_set_limit(&group, 4);
    settle();
    CHECK_EQ(started, 4);
    weft_group_set_limit(&group, 1);
    CHECK_OK(weft_sleep(WEFT_MS(1500)));
    CHECK_EQ(started, 5);
    weft_group_cancel(&group);
    CHECK_OK(weft_group_join(&group));
    CHECK_EQ(started, 12);
}

static int start_in_turn_and_end(void *number) {
    CHECK_EQ(started++, (intptr_t)number);
    return 0;
}

VIRTUAL_TEST(group_limit, a_child_that_is_let_in_passes_no_earlier_one) {
    WEFT_GROUP(group, 0);
    weft_group_set_limit(&group, 3);
    for (intptr_t i = 0; i < 100; i++)
        CHECK_OK(weft_group_spawn(&group, start_in_turn_and_end, (void *)i));
    CHECK_OK(weft_group_join(&group));
}
