/* Backtraces of tasks. Whatever a stack holds, nothing outside it is read. */
#ifndef WEFT_INSPECT_UNWIND_H
#define WEFT_INSPECT_UNWIND_H

#include <stddef.h>

#include "inspect/machine.h"
#include "inspect/symbols.h"

enum { WEFT__MOST_FRAMES = 48 };

struct weft__backtrace {
    size_t count;
    bool whole; /* it reaches the task's function; the scheduler's frames beyond are left out */
    uintptr_t pcs[WEFT__MOST_FRAMES]; /* innermost first; a caller's lies inside its call */
};

/* A copy of the stack from `address` up. */
struct weft__stack_view {
    const char *bytes;
    uintptr_t address;
    size_t size;
};

/* For one thread and one report. All zero is empty, and clearing its symbols clears it. */
struct weft__unwinder {
    struct weft__symbols symbols;
    struct weft__walk *walk; /* the one under way */
    bool is_attached;
};

/* It may read files. Without libdw the backtrace is empty. */
void weft__unwind(struct weft__unwinder *unwinder, const struct weft__stack_view *stack,
                  struct weft__registers registers, struct weft__backtrace *out);

/* For a stack that a switch has left at its `address`. */
void weft__unwind_switched_out(struct weft__unwinder *unwinder,
                               const struct weft__stack_view *stack, struct weft__backtrace *out);

#endif
