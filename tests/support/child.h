/* Running code that ends its process. Call these outside any runtime. */
#ifndef WEFT_TESTS_CHILD_H
#define WEFT_TESTS_CHILD_H

#include <weft/common.h>

WEFT_BEGIN_

struct child_outcome {
    int signal;         /* that killed it, or 0 */
    int exit_code;      /* if none did */
    char output[16384]; /* the start of its stdout and stderr */
};

/* Runs `fn(arg)` in a forked child that leaves no core file and exits with the result. */
struct child_outcome run_in_child(weft_fn *fn, void *arg);

/* Checks that `fn(arg)`, run in a child, aborts after printing all the given texts. */
#define CHECK_ABORTS(fn, arg, ...) check_aborts(__FILE__, __LINE__, fn, arg, __VA_ARGS__, NULL)
/* The same for `fn(NULL)` as a task named "culprit". */
#define CHECK_TASK_ABORTS(fn, ...) CHECK_ABORTS(run_as_culprit, &(weft_fn *){fn}, __VA_ARGS__)

__attribute__((sentinel)) void check_aborts(const char *file, int line, weft_fn *fn, void *arg,
                                            ...);

/* Runs the weft_fn that `fn` points to as a task named "culprit", and returns its result. */
int run_as_culprit(void *fn);

WEFT_END_

#endif
