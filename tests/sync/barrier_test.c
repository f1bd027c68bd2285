#include <stdatomic.h>

#include "support/child.h"
#include "support/rng.h"
#include "support/run.h"

static int arrive(void *barrier) {
    return weft_barrier_wait(barrier);
}

VIRTUAL_TEST(barrier, gives_places_in_order_of_arrival_round_after_round) {
    weft_barrier barrier = {0};
    CHECK_EQ(weft_barrier_wait(&barrier), 0);
    weft_barrier_init(&barrier, 3);
    for (int round = 0; round < 3; round++) {
        weft_task *first = weft_spawn(arrive, &barrier);
        weft_task *second = weft_spawn(arrive, &barrier);
        settle();
        CHECK(!weft_task_done(first) && !weft_task_done(second));
        CHECK_EQ(weft_barrier_wait(&barrier), 2);
        CHECK_EQ(weft_join(first), 0);
        CHECK_EQ(weft_join(second), 1);
    }
}

VIRTUAL_TEST(barrier, a_cancelled_party_does_not_count) {
    for (int has_left = 0; has_left < 2; has_left++) {
        weft_barrier barrier;
        weft_barrier_init(&barrier, 3);
        weft_task *quitter = weft_spawn(arrive, &barrier);
        weft_task *stayer = weft_spawn(arrive, &barrier);
        settle();
        weft_cancel(quitter);
        if (has_left) settle();
        {
            WEFT_TIMEOUT(WEFT_SECONDS(1));
            CHECK_EQ(weft_barrier_wait(&barrier), -ETIMEDOUT);
        }
        CHECK_EQ(weft_join(quitter), -ECANCELED);

        weft_task *replacement = weft_spawn(arrive, &barrier);
        settle();
        CHECK_EQ(weft_barrier_wait(&barrier), 2);
        CHECK_EQ(weft_join(stayer), 0);
        CHECK_EQ(weft_join(replacement), 1);
    }
}

VIRTUAL_TEST(barrier, an_abort_holds_until_the_next_init) {
    weft_barrier barrier;
    weft_barrier_init(&barrier, 2);
    weft_task *waiter = weft_spawn(arrive, &barrier);
    settle();
    weft_barrier_abort(&barrier);
    CHECK_EQ(weft_barrier_wait(&barrier), -EPIPE);
    weft_barrier_init(&barrier, 1);
    CHECK_EQ(weft_join(waiter), -EPIPE);
    CHECK_EQ(weft_barrier_wait(&barrier), 0);
}

enum { PARTIES = 3, ROUNDS = 1000 };

struct meeting {
    weft_barrier barrier;
    atomic_int passes[PARTIES]; /* by place */
    atomic_uint seeds;
};

static int attend_impatiently(void *arg) {
    struct meeting *meeting = arg;
    struct rng rng = {meeting->seeds++};
    for (;;) {
        WEFT_TIMEOUT(rng_below(&rng, 4) ? WEFT_US(rng_below(&rng, 20)) : WEFT_FOREVER);
        int place = weft_barrier_wait(&meeting->barrier);
        if (place == -EPIPE) return 0;
        if (place == -ETIMEDOUT) continue;
        CHECK(place >= 0 && place < PARTIES);
        if (++meeting->passes[place] == ROUNDS) weft_barrier_abort(&meeting->barrier);
    }
}

TASK_TEST(barrier, a_round_passes_for_all_or_none_under_timeouts) {
    struct meeting meeting = {0};
    weft_barrier_init(&meeting.barrier, PARTIES);
    WEFT_GROUP(parties, 0);
    for (int i = 0; i < PARTIES + 2; i++)
        CHECK_OK(weft_group_spawn(&parties, attend_impatiently, &meeting));
    CHECK_OK(weft_group_join(&parties));
    for (int place = 1; place < PARTIES; place++)
        CHECK_EQ(meeting.passes[place], meeting.passes[0]);
}

static int arrive_and_free_if_first(void *barrier) {
    int place = weft_barrier_wait(barrier);
    if (place == 0) free(barrier);
    return place;
}

TASK_TEST(barrier, a_woken_waiter_may_free_it) {
    for (int round = 0; round < 300; round++) {
        weft_barrier *barrier = malloc(sizeof *barrier);
        weft_barrier_init(barrier, 3);
        weft_task *parties[3];
        int places[3];
        for (int i = 0; i < 3; i++) parties[i] = weft_spawn(arrive_and_free_if_first, barrier);
        CHECK_OK(weft_gather(parties, 3, places, 0));
        CHECK_EQ(1 << places[0] | 1 << places[1] | 1 << places[2], 7);
    }
}

static int expect_nobody(void *unused) {
    (void)unused;
    weft_barrier_init(&(weft_barrier){0}, 0);
    return 0;
}

Test(barrier, no_parties_is_misuse) {
    CHECK_TASK_ABORTS(expect_nobody, "culprit", "weft_barrier_init");
}
