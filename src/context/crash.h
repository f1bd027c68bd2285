/* Naming the task when a stack overflows, or when a C++ exception reaches the bottom of one. */
#ifndef WEFT_CONTEXT_CRASH_H
#define WEFT_CONTEXT_CRASH_H

#include "context/stack.h"

struct weft__crash_witness {
    /* In a signal handler: the name of the task whose stack the calling thread is on, "" if it has
     * none, and that stack. NULL if there is no such task. */
    const char *(*occupant)(const struct weft__stack **stack);
    /* The exception will end the process when this returns. */
    void (*exception_escaped)(void);
};

/* Once per process, installs the handler of SIGSEGV. Other faults go to the earlier one. */
void weft__crash_watch(const struct weft__crash_witness *witness);

/* The handler needs a stack of its own on each thread. The program's handlers may run there too, so
 * it is as large as a task's, and guarded. NULL without memory. */
void *weft__signal_stack_new(void);
void weft__signal_stack_free(void *stack);
/* Makes the calling thread use `stack`, unless it has one. Returns whether it did. */
bool weft__signal_stack_use(void *stack);
void weft__signal_stack_stop_using(void);

#endif
