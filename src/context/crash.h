/* Naming the task when a stack overflows, or when a C++ exception reaches the bottom of one. */
#ifndef WEFT_CONTEXT_CRASH_H
#define WEFT_CONTEXT_CRASH_H

#include "context/stack.h"

struct weft__crash_witness {
    /* In a signal handler: the name of the calling thread's task whose guard holds `address`, ""
     * if it has none, and its stack. NULL if there is no such task. */
    const char *(*overflowed)(const char *address, const struct weft__stack **stack);
    /* The exception will end the process when this returns. */
    void (*exception_escaped)(void);
};

/* Once per process, installs the handler of SIGSEGV. Other faults go to the earlier one. */
void weft__crash_watch(const struct weft__crash_witness *witness);

/* The handler needs a stack of its own on each thread, of this size. */
size_t weft__signal_stack_size(void);
/* Makes the calling thread use `stack`, unless it has one. Returns whether it did. */
bool weft__signal_stack_use(void *stack);
void weft__signal_stack_stop_using(void);

static inline bool weft__stack_guards(const struct weft__stack *stack, const char *address) {
    return (uintptr_t)stack->base - (uintptr_t)address - 1 < WEFT__GUARD_SIZE;
}

#endif
