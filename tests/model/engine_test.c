/* The checker itself: it finds each kind of fault, and none where there is none. */
#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "model/model.h"

enum { SOUND, FAULTY };

struct shared {
    int variant;
    _Atomic uint32_t first, second;
    int plain;
};

static void expect_fault(model_scenario *scenario, const char *text) {
    const char *failure = model_search(scenario, 3, SOUND);
    cr_assert(!failure, "%s", failure);
    failure = model_search(scenario, 3, FAULTY);
    cr_assert(failure && strstr(failure, text), "%s", failure ? failure : "nothing was found");
}

static void increment(void *arg) {
    struct shared *shared = arg;
    if (shared->variant == FAULTY)
        weft__store(&shared->first, weft__load(&shared->first, seq_cst) + 1, seq_cst);
    else
        weft__fetch_add(&shared->first, 1);
}

static void two_increments(int variant) {
    struct shared shared = {variant};
    model_begin();
    pthread_t other = model_start(increment, &shared);
    increment(&shared);
    model_join(other);
    EXPECT_EQ(weft__peek(&shared.first), 2);
}

Test(engine, finds_a_lost_update) {
    expect_fault(two_increments, "is 1, not 2");
}

static void store_and_load(void *arg) {
    struct shared *shared = arg;
    weft__store(&shared->second, 1, release);
    if (shared->variant == SOUND) weft__fence();
    shared->plain = (int)weft__load(&shared->first, acquire);
}

static void store_buffering(int variant) {
    struct shared shared = {variant};
    model_begin();
    pthread_t other = model_start(store_and_load, &shared);
    weft__store(&shared.first, 1, release);
    weft__fence();
    bool saw = weft__load(&shared.second, acquire);
    model_join(other);
    EXPECT(saw || shared.plain);
}

Test(engine, finds_a_missing_fence) {
    expect_fault(store_buffering, "saw || shared.plain");
}

static void publish(void *arg) {
    struct shared *shared = arg;
    shared->plain = 1;
    if (shared->variant == FAULTY)
        weft__store(&shared->first, 1, relaxed);
    else
        weft__store(&shared->first, 1, release);
}

static void message_passing(int variant) {
    struct shared shared = {variant};
    model_begin();
    pthread_t other = model_start(publish, &shared);
    if (weft__load(&shared.first, acquire)) EXPECT_EQ(shared.plain, 1);
    model_join(other);
}

Test(engine, finds_a_missing_release) {
    expect_fault(message_passing, "a data race");
}

static void wake_and_touch(void *arg) {
    struct shared *shared = arg;
    bool touches = shared->variant == FAULTY;
    model_raise(&shared->first);
    if (touches) weft__poke(&shared->second, 1);
}

static void early_free(int variant) {
    struct shared *shared = calloc(1, sizeof *shared);
    shared->variant = variant;
    model_begin();
    pthread_t other = model_start(wake_and_touch, shared);
    model_sleep_until(&shared->first);
    free(shared);
    model_join(other);
}

Test(engine, finds_memory_that_is_freed_early) {
    expect_fault(early_free, "free");
}

static void wake_early(void *arg) {
    struct shared *shared = arg;
    if (shared->variant == FAULTY) weft__futex_wake(&shared->first);
    weft__store(&shared->first, 1, seq_cst);
    if (shared->variant == SOUND) weft__futex_wake(&shared->first);
}

static void lost_wake(int variant) {
    struct shared shared = {variant};
    model_begin();
    model_start(wake_early, &shared);
    model_sleep_until(&shared.first);
}

Test(engine, finds_a_lost_wake) {
    expect_fault(lost_wake, "a hang");
}
