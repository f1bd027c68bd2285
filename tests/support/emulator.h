/* For the tests that qemu-user runs slowly, or not at all. */
#ifndef WEFT_TESTS_EMULATOR_H
#define WEFT_TESTS_EMULATOR_H

#include <criterion/criterion.h>

#ifdef WEFT_TEST_EMULATOR
#define EMULATED 1
#else
#define EMULATED 0
#endif

/* Not for use in a task. */
#define SKIP_IF_EMULATED(reason)                                                                   \
    if (EMULATED) cr_skip_test(reason)

#define NO_THREADS_AFTER_FORK                                                                      \
    "qemu-user 7.2 crashes when the child of a threaded process starts a thread"

#endif
