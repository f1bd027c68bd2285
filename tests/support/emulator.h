/* For the tests that qemu-user cannot run. */
#ifndef WEFT_TESTS_EMULATOR_H
#define WEFT_TESTS_EMULATOR_H

#include <criterion/criterion.h>

/* Not for use in a task. */
#ifdef WEFT_TEST_EMULATOR
#define SKIP_IF_EMULATED(reason) cr_skip_test(reason)
#else
#define SKIP_IF_EMULATED(reason) ((void)0)
#endif

#define NO_THREADS_AFTER_FORK                                                                      \
    "qemu-user 7.2 crashes when the child of a threaded process starts a thread"

#endif
