/* Running test code as a task. Assert there with check.h. */
#ifndef WEFT_TESTS_RUN_H
#define WEFT_TESTS_RUN_H

#include <criterion/criterion.h>
#include <weft/weft.h>

#include "support/check.h"

WEFT_BEGIN_

/* Like Criterion's Test(), but the block that follows is a task. It runs three times, on 1, 2 and
 * 8 workers, so it must not count on statics being zero. */
#define TASK_TEST(suite, name) RUN_TEST_(suite, name, run_on_each)
/* The same, once, under virtual time. A deadlock fails the test. */
#define VIRTUAL_TEST(suite, name) RUN_TEST_(suite, name, run_virtual)

/* Each of these runs `fn(arg)` as the main task, and checks that the run returns 0. */
void run_on(unsigned workers, weft_fn *fn, void *arg);
void run_on_each(weft_fn *fn, void *arg); /* 1, 2, and 8 workers or WEFT_WORKERS */
void run_virtual(weft_fn *fn, void *arg);
void run_shuffled(uint64_t seed, weft_fn *fn, void *arg);

/* Under virtual time: returns once every other task waits. It takes one nanosecond. */
void settle(void);

/* A task's body: waits to be cancelled, and returns what ended the wait. */
int wait_forever(void *unused);

#define RUN_TEST_(suite, name, run)                                                                \
    static void suite##_##name##_body(void);                                                       \
    static int suite##_##name##_task(void *unused) {                                               \
        (void)unused;                                                                              \
        suite##_##name##_body();                                                                   \
        return 0;                                                                                  \
    }                                                                                              \
    Test(suite, name) {                                                                            \
        run(suite##_##name##_task, NULL);                                                          \
    }                                                                                              \
    static void suite##_##name##_body(void)

WEFT_END_

#endif
