#include "support/child.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/weft.h>

#include "support/check.h"
#include "support/emulator.h"

static _Noreturn void be_child(int output, weft_fn *fn, void *arg) {
    CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
    CHECK_OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    CHECK_GE(dup2(output, STDOUT_FILENO), 0);
    CHECK_GE(dup2(output, STDERR_FILENO), 0);
    int result = fn(arg);
    (void)fflush(NULL);
    _exit(result);
}

struct child_outcome run_in_child(weft_fn *fn, void *arg) {
    SKIP_IF_EMULATED(NO_THREADS_AFTER_FORK);
    int output = memfd_create("output", MFD_CLOEXEC);
    CHECK_GE(output, 0);
    (void)fflush(NULL);
    pid_t child = fork();
    CHECK_GE(child, 0);
    if (child == 0) be_child(output, fn, arg);

    int status;
    CHECK_EQ(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), child);
    struct child_outcome outcome = {.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                                    .exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1};
    CHECK_GE(pread(output, outcome.output, sizeof outcome.output - 1, 0), 0);
    close(output);
    return outcome;
}

void check_aborts(const char *file, int line, weft_fn *fn, void *arg, ...) {
    struct child_outcome outcome = run_in_child(fn, arg);
    if (outcome.signal != SIGABRT || strstr(outcome.output, "check failed"))
        check_failed(file, line, "no abort by the library: signal %d, exit code %d, output:\n%s",
                     outcome.signal, outcome.exit_code, outcome.output);
    va_list parts;
    va_start(parts, arg);
    for (const char *part; (part = va_arg(parts, const char *));)
        check_text(file, line, outcome.output, part, false);
    va_end(parts);
}

static int join_culprit(void *fn) {
    return weft_join(
        weft_spawn_with(&(weft_task_options){.name = "culprit"}, *(weft_fn **)fn, NULL));
}

int run_as_culprit(void *fn) {
    return weft_run_with(&(weft_config){.workers = 1}, join_culprit, fn);
}
