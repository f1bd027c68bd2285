/* The entry point of every suite: Criterion's own, plus what it takes for a hang or a sanitizer's
 * report to fail the test that caused it. Only the runner enters main(); each test is a new process
 * that Criterion sends elsewhere. */
#include <criterion/criterion.h>
#include <criterion/internal/ordered-set.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/compiler.h"

enum { TIME_LIMIT_SECONDS = 60 };

static bool is_runner;

#if WEFT__ASAN || WEFT__TSAN
#include <sanitizer/common_interface_defs.h>

/* A sanitizer ends the process with an exit status, which Criterion ignores once the body of the
 * test has returned, and that is when leaks are found. A signal it never ignores. */
static void die_by_signal(void) {
    (void)raise(SIGKILL);
}

__attribute__((constructor)) static void make_reports_fatal(void) {
    __sanitizer_set_death_callback(die_by_signal);
}
#endif

#if WEFT__TSAN
const char *__tsan_default_options(void);
const char *__tsan_default_options(void) {
    /* Criterion keeps a thread in each test's process, whose forked children start more. */
    return "halt_on_error=1 atexit_sleep_ms=0 die_after_fork=0";
}

/* The runner maps the memory that it shares with tests at 0x200000000000 + (rand_r() << 24), most
 * of which ThreadSanitizer keeps for itself. This steers it to the 256 GiB at 0x550000000000. */
int rand_r(unsigned *seed) {
    int (*next_rand_r)(unsigned *) = (int (*)(unsigned *))dlsym(RTLD_NEXT, "rand_r");
    int value = next_rand_r(seed);
    return is_runner ? 0x350000 + value % 0x4000 : value;
}
#endif

#ifdef WEFT_TEST_EMULATOR
/* The runner starts each test by executing its own program, which the host's kernel cannot run. */
int execve(const char *path, char *const argv[], char *const envp[]) {
    if (!is_runner) return (int)syscall(SYS_execve, path, argv, envp);
    const char *command[] = {WEFT_TEST_EMULATOR, path, NULL};
    return execvpe(command[0], (char *const *)command, envp);
}
#endif

/* Criterion's --timeout only shortens a limit that a test already has. */
static void limit_time(struct criterion_suite_set *suite) {
    if (!suite->tests || (suite->suite.data && suite->suite.data->timeout > 0)) return;
    FOREACH_SET(struct criterion_test * test, suite->tests) {
        if (test->data->timeout <= 0) test->data->timeout = TIME_LIMIT_SECONDS;
    }
}

int main(int argc, char **argv) {
    is_runner = true;
    struct criterion_test_set *tests = criterion_initialize();
    FOREACH_SET(struct criterion_suite_set * suite, tests->suites) limit_time(suite);
    /* Of tests that run side by side with different limits, Criterion 2.4 loses the longer limit.
     * ctest runs suites side by side instead. */
    criterion_options.jobs = 1;

    bool passed = !criterion_handle_args(argc, argv, true) || criterion_run_all_tests(tests);
    criterion_finalize(tests);
    return !passed;
}
