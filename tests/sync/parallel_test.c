#include <stdatomic.h>
#include <stdlib.h>

#include "support/run.h"

static int mark(size_t begin, size_t end, void *marks) {
    CHECK(begin < end);
    for (size_t i = begin; i < end; i++) ((char *)marks)[i]++;
    return 1;
}

TASK_TEST(parallel, covers_each_index_once) {
    const size_t counts[] = {0, 1, 2, 7, 1000, 100003};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        char *marks = calloc(counts[i] + 1, 1);
        CHECK_OK(weft_parallel_for(counts[i], mark, marks));
        for (size_t j = 0; j <= counts[i]; j++) CHECK_EQ(marks[j], j < counts[i]);
        free(marks);
    }
}

static int add_length(size_t begin, size_t end, void *sum) {
    *(atomic_size_t *)sum += end - begin;
    return 0;
}

VIRTUAL_TEST(parallel, the_largest_count_does_not_wrap) {
    atomic_size_t sum = 0;
    CHECK_OK(weft_parallel_for(SIZE_MAX, add_length, &sum));
    CHECK(sum == SIZE_MAX);
}

enum { SIDE = 60 };

static int mark_rows(size_t begin, size_t end, void *marks) {
    for (size_t row = begin; row < end; row++)
        CHECK_OK(weft_parallel_for(SIDE, mark, (char *)marks + row * SIDE));
    return weft_yield();
}

TASK_TEST(parallel, nests) {
    char marks[SIDE * SIDE] = {0};
    CHECK_OK(weft_parallel_for(SIDE, mark_rows, marks));
    for (size_t i = 0; i < sizeof marks; i++) CHECK_EQ(marks[i], 1);
}

enum { WORKERS = 37 }; /* more than a loop has parts */

static int meet_the_others(size_t begin, size_t end, void *barrier) {
    CHECK_EQ(end - begin, 1);
    return weft_barrier_wait(barrier);
}

static int meet_on_all(void *unused) {
    (void)unused;
    weft_barrier barrier;
    weft_barrier_init(&barrier, WORKERS);
    return weft_parallel_for(WORKERS, meet_the_others, &barrier);
}

Test(parallel, has_a_runner_for_each_worker) {
    run_on(WORKERS, meet_on_all, NULL);
}

static int fail_at_once(size_t begin, size_t end, void *calls) {
    (void)begin, (void)end;
    ++*(atomic_int *)calls;
    return -EIO;
}

TASK_TEST(parallel, a_failure_stops_new_ranges) {
    atomic_int calls = 0;
    CHECK_EQ(weft_parallel_for(1000, fail_at_once, &calls), -EIO);
    CHECK_LE(calls, 8);
}

static int cancel_caller(size_t begin, size_t end, void *caller) {
    CHECK_EQ(end - begin, 1);
    weft_cancel(caller);
    return 0;
}

static int loop_until_cancelled(void *unused) {
    (void)unused;
    CHECK_EQ(weft_parallel_for(1000, cancel_caller, weft_self()), -ECANCELED);
    WEFT_SHIELD();
    return weft_parallel_for(8, cancel_caller, weft_self());
}

TASK_TEST(parallel, a_cancel_stops_new_ranges_unless_shielded) {
    CHECK_OK(weft_join(weft_spawn(loop_until_cancelled, NULL)));
}

static int sleep_for_ever(size_t begin, size_t end, void *unused) {
    (void)begin, (void)end;
    return wait_forever(unused);
}

TASK_TEST(parallel, the_deadline_holds_in_every_body) {
    WEFT_TIMEOUT(WEFT_MS(2));
    CHECK_EQ(weft_parallel_for(100, sleep_for_ever, NULL), -ETIMEDOUT);
}
