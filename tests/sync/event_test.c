#include <stdlib.h>

#include "support/run.h"

static int wait_for(void *arg) {
    return weft_event_wait(arg);
}

VIRTUAL_TEST(event, a_set_wakes_its_waiters_even_if_cleared_at_once) {
    weft_event event = {0};
    weft_task *early = weft_spawn(wait_for, &event);
    settle();
    weft_event_set(&event);
    CHECK(weft_event_is_set(&event));
    weft_event_clear(&event);
    CHECK(!weft_event_is_set(&event));
    CHECK_OK(weft_join(early));
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    CHECK_EQ(weft_event_wait(&event), -ETIMEDOUT);
}

static int wait_and_free(void *arg) {
    int error = weft_event_wait(arg);
    free(arg);
    return error;
}

TASK_TEST(event, a_woken_waiter_may_free_it_at_once) {
    for (int i = 0; i < 1000; i++) {
        weft_event *event = calloc(1, sizeof *event);
        weft_task *task = weft_spawn(wait_and_free, event);
        if (i % 2) CHECK_OK(weft_yield());
        weft_event_set(event);
        CHECK_OK(weft_join(task));
    }
}

VIRTUAL_TEST(event, a_waiter_that_lost_does_not_touch_it_after_the_set) {
    weft_event *event = calloc(1, sizeof *event);
    weft_task *loser = weft_spawn(wait_for, event);
    settle();
    weft_cancel(loser);
    weft_event_set(event);
    free(event);
    CHECK_EQ(weft_join(loser), -ECANCELED);
}
