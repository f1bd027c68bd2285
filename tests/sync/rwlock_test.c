#include <pthread.h>
#include <stdatomic.h>

#include "support/logs.h"
#include "support/rng.h"
#include "support/run.h"

static weft_rwlock lock;
static atomic_int readers, writers, seeds;
static long writes; /* plain, so that ThreadSanitizer checks the lock's ordering */

static int read_and_write(void *unused) {
    (void)unused;
    struct rng rng = {(uint64_t)seeds++};
    long seen = 0;
    for (int i = 0; i < 500; i++) {
        bool writing = rng_below(&rng, 4) == 0;
        WEFT_TIMEOUT(rng_below(&rng, 4) ? WEFT_FOREVER : WEFT_US(20));
        if (writing ? weft_rwlock_write(&lock) : weft_rwlock_read(&lock)) continue;
        atomic_int *own = writing ? &writers : &readers;
        atomic_fetch_add_explicit(own, 1, memory_order_relaxed);
        if (writing) writes++;
        CHECK_GE(writes, seen);
        seen = writes;
        if (weft_self() && rng_below(&rng, 8) == 0) weft_yield();
        CHECK_EQ(atomic_load_explicit(&writers, memory_order_relaxed), writing);
        CHECK(!writing || !atomic_load_explicit(&readers, memory_order_relaxed));
        atomic_fetch_sub_explicit(own, 1, memory_order_relaxed);
        CHECK_OK(weft_rwlock_unlock(&lock));
    }
    return 0;
}

static void *read_and_write_on_thread(void *unused) {
    read_and_write(unused);
    return NULL;
}

TASK_TEST(rwlock, excludes_tasks_and_threads_that_time_out_now_and_then) {
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, read_and_write_on_thread, NULL));
    WEFT_GROUP(group, 0);
    for (int i = 0; i < 15; i++) CHECK_OK(weft_group_spawn(&group, read_and_write, NULL));
    CHECK_OK(weft_group_join(&group));
    pthread_join(thread, NULL);
    CHECK_OK(weft_rwlock_try_write(&lock));
    CHECK_OK(weft_rwlock_unlock(&lock));
}

static int hold_for_a_second(void *writing) {
    int error = writing ? weft_rwlock_write(&lock) : weft_rwlock_read(&lock);
    if (error) return error;
    error = weft_sleep(WEFT_SECONDS(1));
    CHECK_OK(weft_rwlock_unlock(&lock));
    return error;
}

static int hold_again_and_again(void *writing) {
    while (!hold_for_a_second(writing)) continue;
    return 0;
}

VIRTUAL_TEST(rwlock, neither_readers_nor_writers_starve) {
    for (uintptr_t others_write = 0; others_write < 2; others_write++) {
        WEFT_GROUP(group, 0);
        for (int i = 0; i < 3; i++) {
            CHECK_OK(weft_group_spawn(&group, hold_again_and_again, (void *)others_write));
            CHECK_OK(weft_sleep(WEFT_MS(300)));
        }
        WEFT_TIMEOUT(WEFT_SECONDS(others_write ? 4 : 2));
        CHECK_OK(hold_for_a_second((void *)(uintptr_t)!others_write));
    }
}

VIRTUAL_TEST(rwlock, readers_behind_a_writer_that_gives_up_go_in_together) {
    CHECK_OK(weft_rwlock_read(&lock));
    weft_task *writer = weft_spawn(hold_for_a_second, &lock);
    weft_task *behind[] = {weft_spawn(hold_for_a_second, NULL),
                           weft_spawn(hold_for_a_second, NULL)};
    CHECK_OK(weft_sleep(WEFT_SECONDS(5)));
    CHECK_EQ(weft_rwlock_try_read(&lock), -EAGAIN);
    int64_t began = weft_now();
    weft_cancel(writer);
    CHECK_EQ(weft_join(writer), -ECANCELED);
    CHECK_OK(weft_gather(behind, 2, NULL, 0));
    CHECK_EQ(weft_now() - began, WEFT_SECONDS(1));
    CHECK_OK(weft_rwlock_unlock(&lock));
}

static int unlock(void *unused) {
    (void)unused;
    return weft_rwlock_unlock(&lock);
}

VIRTUAL_TEST(rwlock, mistakes_are_refused_and_logged) {
    logs_capture();
    CHECK_EQ(unlock(NULL), -EPERM);
    CHECK_OK(weft_rwlock_write(&lock));
    CHECK_EQ(weft_join(weft_spawn(unlock, NULL)), -EPERM);
    CHECK_EQ(weft_rwlock_read(&lock), -EDEADLK);
    CHECK_EQ(weft_rwlock_try_write(&lock), -EAGAIN);
    weft_op op = weft_op_write_lock(&lock);
    CHECK_EQ(weft_select(&op, 1), 0);
    CHECK_EQ(op.result, -EDEADLK);
    CHECK_OK(unlock(NULL));
    CHECK_EQ(logs_errors(), 4);
}
