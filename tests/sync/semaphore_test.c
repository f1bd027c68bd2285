#include <limits.h>
#include <stdatomic.h>

#include "support/child.h"
#include "support/run.h"

static int acquire(void *semaphore) {
    return weft_semaphore_acquire(semaphore);
}

Test(semaphore, counts_up_to_its_bound) {
    weft_semaphore semaphore = {0};
    CHECK_EQ(weft_semaphore_try_acquire(&semaphore), -EAGAIN);
    CHECK_OK(weft_semaphore_release(&semaphore));
    CHECK_OK(weft_semaphore_try_acquire(&semaphore));

    weft_semaphore_init(&semaphore, 1, 2);
    CHECK_OK(weft_semaphore_release(&semaphore));
    CHECK_EQ(weft_semaphore_release(&semaphore), -EOVERFLOW);
    CHECK_OK(weft_semaphore_try_acquire(&semaphore));
    CHECK_OK(weft_semaphore_try_acquire(&semaphore));
    CHECK_EQ(weft_semaphore_try_acquire(&semaphore), -EAGAIN);

    weft_semaphore_init(&semaphore, UINT_MAX, 0);
    CHECK_EQ(weft_semaphore_release(&semaphore), -EOVERFLOW);
    CHECK_OK(weft_semaphore_try_acquire(&semaphore));
    CHECK_OK(weft_semaphore_release(&semaphore));
}

VIRTUAL_TEST(semaphore, serves_in_order_and_nobody_overtakes) {
    weft_semaphore semaphore = {0};
    weft_task *waiters[4];
    for (int i = 0; i < 4; i++) waiters[i] = weft_spawn(acquire, &semaphore);
    settle();
    for (int i = 0; i < 4; i++) {
        CHECK(!weft_task_done(waiters[i]));
        CHECK_OK(weft_semaphore_release(&semaphore));
        CHECK_EQ(weft_semaphore_try_acquire(&semaphore), -EAGAIN);
        CHECK_OK(weft_join(waiters[i]));
    }
}

VIRTUAL_TEST(semaphore, an_expired_deadline_takes_no_free_permit) {
    weft_semaphore semaphore;
    weft_semaphore_init(&semaphore, 1, 1);
    WEFT_TIMEOUT(0);
    CHECK_EQ(weft_semaphore_acquire(&semaphore), -ETIMEDOUT);
    CHECK_OK(weft_semaphore_try_acquire(&semaphore));
}

struct room {
    weft_semaphore seats;
    atomic_int inside;
};

static int visit_often(void *arg) {
    struct room *room = arg;
    for (int i = 0; i < 200; i++) {
        CHECK_OK(weft_semaphore_acquire(&room->seats));
        CHECK_LE(++room->inside, 3);
        CHECK_OK(weft_yield());
        room->inside--;
        CHECK_OK(weft_semaphore_release(&room->seats));
    }
    return 0;
}

TASK_TEST(semaphore, limits_how_many_are_inside) {
    struct room room = {0};
    weft_semaphore_init(&room.seats, 3, 3);
    WEFT_GROUP(visitors, 0);
    for (int i = 0; i < 16; i++) CHECK_OK(weft_group_spawn(&visitors, visit_often, &room));
    CHECK_OK(weft_group_join(&visitors));
    CHECK_EQ(weft_semaphore_release(&room.seats), -EOVERFLOW);
}

static int release(void *semaphore) {
    return weft_semaphore_release(semaphore);
}

TASK_TEST(semaphore, a_woken_waiter_may_free_it) {
    for (int i = 0; i < 500; i++) {
        weft_semaphore *semaphore = calloc(1, sizeof *semaphore);
        weft_task *releaser = weft_spawn(release, semaphore);
        CHECK_OK(weft_semaphore_acquire(semaphore));
        free(semaphore);
        CHECK_OK(weft_join(releaser));
    }
}

static int start_past_the_bound(void *unused) {
    (void)unused;
    weft_semaphore_init(&(weft_semaphore){0}, 3, 2);
    return 0;
}

Test(semaphore, starting_past_the_bound_is_misuse) {
    CHECK_TASK_ABORTS(start_past_the_bound, "culprit", "weft_semaphore_init", "bound");
}

static weft_semaphore many;

static int acquire_many(void *count) {
    return weft_semaphore_acquire_many(&many, (unsigned)(uintptr_t)count);
}

VIRTUAL_TEST(semaphore, many_permits_come_at_once_in_order_or_not_at_all) {
    weft_semaphore_init(&many, 2, 10);
    CHECK_EQ(acquire_many((void *)11), -EINVAL);
    CHECK_EQ(weft_semaphore_release_many(&many, 9), -EOVERFLOW);
    weft_task *tasks[] = {weft_spawn(acquire_many, (void *)8), weft_spawn(acquire_many, (void *)3),
                          weft_spawn(acquire_many, (void *)5), weft_spawn(acquire_many, (void *)1)};
    settle();
    CHECK_OK(weft_semaphore_release_many(&many, 2));
    CHECK_EQ(weft_semaphore_try_acquire(&many), -EAGAIN);
    settle();
    CHECK(!weft_task_done(tasks[1]));
    weft_cancel(tasks[0]);
    CHECK_EQ(weft_join(tasks[0]), -ECANCELED);
    CHECK_OK(weft_join(tasks[1]));
    settle();
    CHECK(!weft_task_done(tasks[3]));
    CHECK_OK(weft_semaphore_release_many(&many, 7));
    CHECK_OK(weft_gather(&tasks[2], 2, NULL, 0));
    CHECK_EQ(weft_semaphore_try_acquire_many(&many, 3), -EAGAIN);
    CHECK_OK(weft_semaphore_try_acquire_many(&many, 2));
}
