#include <stdatomic.h>
#include <stdlib.h>

#include "support/rng.h"
#include "support/run.h"

enum { LIMIT = 3 };

static atomic_int alive, opened;
static int open_error;

static int open_one(void **resource, void *unused) {
    (void)unused;
    CHECK_LE(++alive, LIMIT);
    int error = open_error ? open_error : weft_yield();
    if (error) {
        alive--;
        return error;
    }
    opened++;
    *resource = calloc(1, sizeof(int));
    return 0;
}

static void close_one(void *resource, void *unused) {
    (void)unused;
    CHECK_OK(weft_yield());
    free(resource);
    alive--;
}

static weft_pool *pool_new(int64_t idle_time) {
    return weft_pool_new(&(weft_pool_options){
        .open = open_one, .close = close_one, .limit = LIMIT, .idle_time = idle_time});
}

static int borrow_often(void *pool) {
    struct rng rng = {(uintptr_t)weft_self()};
    for (int i = 0; i < 100; i++) {
        WEFT_TIMEOUT(WEFT_US(rng_below(&rng, 200)));
        void *resource;
        if (weft_pool_get(pool, &resource)) continue;
        CHECK_EQ(++*(int *)resource, 1);
        weft_yield();
        --*(int *)resource;
        (rng_below(&rng, 4) ? weft_pool_put : weft_pool_discard)(pool, resource);
    }
    return 0;
}

TASK_TEST(resource_pool, keeps_its_limit_and_loses_no_place_to_timeouts) {
    weft_pool *pool = pool_new(WEFT_US(20));
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 12; i++) CHECK_OK(weft_group_spawn(&group, borrow_often, pool));
    CHECK_OK(weft_group_join(&group));
    void *resources[LIMIT];
    for (int i = 0; i < LIMIT; i++) CHECK_OK(weft_pool_get(pool, &resources[i]));
    for (int i = 0; i < LIMIT; i++) weft_pool_put(pool, resources[i]);
    weft_pool_free(pool);
    CHECK_EQ(alive, 0);
}

VIRTUAL_TEST(resource_pool, reuses_the_newest_and_closes_what_stays_idle) {
    weft_pool *pool = pool_new(WEFT_SECONDS(10));
    void *resources[2];
    for (int i = 0; i < 2; i++) CHECK_OK(weft_pool_get(pool, &resources[i]));
    for (int i = 0; i < 2; i++) weft_pool_put(pool, resources[i]);
    for (int second = 0; second < 15; second++) {
        void *resource;
        CHECK_OK(weft_pool_get(pool, &resource));
        CHECK(resource == resources[1]);
        weft_pool_put(pool, resource);
        settle();
        CHECK_EQ(alive, second < 10 ? 2 : 1);
        CHECK_OK(weft_sleep(WEFT_SECONDS(1)));
    }
    CHECK_OK(weft_sleep(WEFT_SECONDS(10)));
    CHECK_EQ(alive, 0);
    CHECK_EQ(opened, 2);
    weft_pool_free(pool);
}

static int borrow_once(void *pool) {
    void *resource;
    int error = weft_pool_get(pool, &resource);
    if (!error) weft_pool_put(pool, resource);
    return error;
}

VIRTUAL_TEST(resource_pool, a_discard_or_a_failed_open_passes_the_place_on) {
    weft_pool *pool = pool_new(0);
    void *resources[LIMIT];
    for (int i = 0; i < LIMIT; i++) CHECK_OK(weft_pool_get(pool, &resources[i]));
    weft_task *waiters[] = {weft_spawn(borrow_once, pool), weft_spawn(borrow_once, pool)};
    settle();
    open_error = -ECONNREFUSED;
    weft_pool_discard(pool, resources[0]);
    for (int i = 0; i < 2; i++) CHECK_EQ(weft_join(waiters[i]), -ECONNREFUSED);
    open_error = 0;
    CHECK_OK(weft_pool_get(pool, &resources[0]));

    weft_task *late = weft_spawn(borrow_once, pool);
    settle();
    weft_pool_free(pool);
    CHECK_EQ(weft_join(late), -EPIPE);
    for (int i = 0; i < LIMIT; i++) weft_pool_put(pool, resources[i]);
    CHECK_EQ(alive, 0);
}
