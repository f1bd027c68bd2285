/* The entry point of every suite: Criterion's own, with a time limit on each test. */
#include <criterion/criterion.h>
#include <criterion/internal/ordered-set.h>

enum { TIME_LIMIT_SECONDS = 60 };

/* Criterion's --timeout only shortens a limit that a test already has. */
static void limit_time(struct criterion_suite_set *suite) {
    if (!suite->tests || (suite->suite.data && suite->suite.data->timeout > 0)) return;
    FOREACH_SET(struct criterion_test * test, suite->tests) {
        if (test->data->timeout <= 0) test->data->timeout = TIME_LIMIT_SECONDS;
    }
}

int main(int argc, char **argv) {
    struct criterion_test_set *tests = criterion_initialize();
    FOREACH_SET(struct criterion_suite_set * suite, tests->suites) limit_time(suite);

    bool passed = !criterion_handle_args(argc, argv, true) || criterion_run_all_tests(tests);
    criterion_finalize(tests);
    return !passed;
}
