/* The races are in tests/model/. Here one thread plays both the owner and the visitor. */
#include "base/biased_lock.h"

#include "base/system.h"
#include "support/run.h"
#include "support/seccomp.h"

static void be_busy(struct weft__biased_lock *lock) {
    for (int review = 0; review < 100; review++) weft__biased_review(lock, 1000, 1000);
}

Test(biased_lock, a_visit_waits_for_the_owners_answer_once_the_fence_is_refused) {
    if (!weft__fence_all_threads_works()) cr_skip_test("this host has no membarrier");
    struct weft__biased_lock lock = {0};
    be_busy(&lock);
    CHECK_EQ(lock.mode, WEFT__BIASED);
    CHECK(weft__biased_try_visit(&lock));
    weft__biased_depart(&lock);

    be_busy(&lock);
    refuse(SYS_membarrier, EPERM);
    CHECK(!weft__biased_try_visit(&lock));
    CHECK(!weft__biased_try_visit(&lock));
    be_busy(&lock);
    CHECK_EQ(lock.mode, WEFT__SHARED);
    CHECK(weft__biased_try_visit(&lock));
}
