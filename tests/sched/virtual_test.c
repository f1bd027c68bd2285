#include <string.h>

#include "support/logs.h"
#include "support/run.h"

VIRTUAL_TEST(virtual, a_year_of_sleeps_is_exact) {
    int64_t start = weft_now();
    for (int hour = 0; hour < 365 * 24; hour++) CHECK_OK(weft_sleep(WEFT_SECONDS(3600)));
    CHECK_EQ(weft_now() - start, WEFT_SECONDS(365LL * 24 * 3600));
}

struct story {
    char text[64];
    size_t length;
    char next_letter;
};

static int tell(void *arg) {
    struct story *story = arg;
    char letter = story->next_letter++;
    for (int i = 0; i < 8; i++) {
        story->text[story->length++] = letter;
        CHECK_OK(weft_yield());
    }
    return 0;
}

static int tell_together(void *arg) {
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 4; i++) CHECK_OK(weft_group_spawn(&group, tell, arg));
    return weft_group_join(&group);
}

static struct story story_of(uint64_t seed) {
    struct story story = {.next_letter = 'a'};
    run_shuffled(seed, tell_together, &story);
    return story;
}

Test(virtual, a_seed_repeats_its_order_and_others_differ) {
    CHECK_STR(story_of(0).text, "abcdabcdabcdabcdabcdabcdabcdabcd");
    for (uint64_t seed = 1; seed < 10; seed++) {
        CHECK_STR(story_of(seed).text, story_of(seed).text);
        CHECK(strcmp(story_of(seed).text, story_of(seed + 1).text) != 0);
    }
}

static int deadlock(void *arg) {
    CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    *(int *)arg = weft_join(weft_spawn(wait_forever, NULL));
    return 0;
}

Test(virtual, a_deadlock_ends_the_run_and_lets_tasks_clean_up) {
    logs_capture();
    int seen = 0;
    CHECK_EQ(weft_run_with(&(weft_config){.virtual_time = true}, deadlock, &seen), -EDEADLK);
    CHECK_EQ(seen, -ECANCELED);
    CHECK_LOGGED("deadlock: every task waits");
}

static int deadlock_behind_shield(void *arg) {
    WEFT_SHIELD();
    return weft_event_wait(arg);
}

Test(virtual, a_deadlock_that_no_cancel_reaches_ends_the_run_too) {
    static weft_event event;
    logs_capture();
    CHECK_EQ(weft_run_with(&(weft_config){.virtual_time = true}, deadlock_behind_shield, &event),
             -EDEADLK);
    weft_event_set(&event); /* its waiter was left standing, not freed */
}
