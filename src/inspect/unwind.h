/* Backtraces of tasks. Whatever a stack holds, nothing outside it is read. */
#ifndef WEFT_INSPECT_UNWIND_H
#define WEFT_INSPECT_UNWIND_H

#include <stddef.h>

#include "inspect/machine.h"

enum { WEFT__MOST_FRAMES = 48 };

struct weft__backtrace {
    size_t count;
    bool whole; /* it reaches the task's function; the scheduler's frames beyond are left out */
    uintptr_t pcs[WEFT__MOST_FRAMES]; /* innermost first; a caller's lies inside its call */
};

/* The stack from `address` up, or a copy of it. */
struct weft__stack_view {
    const char *bytes;
    uintptr_t address;
    size_t size;
};

/* Remembers the code that it has seen, for one thread and one report. All zero is empty. */
struct weft__unwinder {
    void *rules;
};

void weft__unwinder_clear(struct weft__unwinder *unwinder);

void weft__unwind(struct weft__unwinder *unwinder, const struct weft__stack_view *stack,
                  struct weft__registers registers, struct weft__backtrace *out);

/* For a stack that a switch has left at `sp`, and that stays still meanwhile. */
void weft__unwind_switched_out(struct weft__unwinder *unwinder, const char *sp, const char *top,
                               struct weft__backtrace *out);

#endif
