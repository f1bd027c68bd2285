/* The races are in tests/model/. */
#include "base/biased_lock.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/fence_budget.h"
#include "base/system.h"
#include "support/run.h"
#include "support/seccomp.h"

static void be_busy(struct weft__biased_lock *lock) {
    for (int review = 0; review < 100; review++) weft__biased_review(lock, 1000, 1000);
}

static struct weft__biased_lock locks[2];
static pthread_barrier_t both_biased;

static void *visit_the_other(void *arg) {
    struct weft__biased_lock *own = arg;
    struct weft__biased_lock *other = &locks[own == locks];
    be_busy(own);
    CHECK_EQ(own->mode, WEFT__BIASED);
    pthread_barrier_wait(&both_biased);
    weft__biased_visit(other);
    weft__biased_depart(other);
    return NULL;
}

Test(biased_lock, two_owners_can_visit_each_other_as_the_fence_is_first_refused) {
    refuse(SYS_membarrier, EPERM);
    CHECK_OK(pthread_barrier_init(&both_biased, NULL, 2));
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, visit_the_other, &locks[1]));
    visit_the_other(&locks[0]);
    CHECK_OK(pthread_join(thread, NULL));
    be_busy(&locks[0]);
    CHECK_EQ(locks[0].mode, WEFT__SHARED);
}

Test(biased_lock, a_refused_fence_lets_no_visitor_in_beside_the_owner) {
    be_busy(locks);
    weft__biased_enter(locks);
    refuse(SYS_membarrier, EPERM);
    CHECK(!weft__biased_try_visit(locks));
    weft__biased_exit(locks);
    CHECK(weft__biased_try_visit(locks));
}

/* One thread plays the silent owners of many locks, and their visitor. */
Test(biased_lock, all_locks_together_keep_to_the_budget_for_fences) {
    if (!weft__fence_all_threads_works()) cr_skip_test("this host has no membarrier");
    int64_t began = weft__clock();
    int64_t fences = 0;
    for (int i = 0; i < 2000; i++) {
        struct weft__biased_lock lock = {0};
        weft__biased_review(&lock, 1000, 1000);
        CHECK(weft__biased_try_visit(&lock));
        fences += lock.mode == WEFT__REVOKED;
    }
    CHECK_GE(fences, WEFT__FENCE_BURST);
    CHECK_LE(fences, WEFT__FENCE_BURST + 1 + (weft__clock() - began) / WEFT__FENCE_INTERVAL);
}
