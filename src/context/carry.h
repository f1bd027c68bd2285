/* State that the processor, the C library or the kernel keeps for a thread, but that belongs to the
 * task that runs on it. A task takes it off the thread before a switch, and puts it on afterwards.
 */
#ifndef WEFT_CONTEXT_CARRY_H
#define WEFT_CONTEXT_CARRY_H

#include "context/float_mode.h"
#include "context/stack.h"

/* What the C++ ABI keeps per thread: the exceptions being handled and those in flight. */
struct weft__exceptions {
    void *caught;
    unsigned uncaught;
};

/* One thread's. */
struct weft__carrier {
    int *errno_at;
    struct weft__exceptions *exceptions; /* NULL if no C++ runtime is linked */
    char *raised_guard;                  /* that of the present stack, if it is transient */
    struct weft__float_mode usual_mode;  /* in which each task and each step begins */
};

/* One task's, while it is switched out. */
struct weft__carried {
    int error_number;
    struct weft__float_mode mode;
    char *guard;
    struct weft__exceptions exceptions;
};

/* For the calling thread. */
void weft__carrier_init(struct weft__carrier *carrier);

WEFT__INLINE void weft__carrier_raise_guard(struct weft__carrier *carrier, char *guard) {
    weft__guard_raise(guard);
    carrier->raised_guard = guard;
}

/* After a switch to an empty stack. */
WEFT__INLINE void weft__carrier_enter_stack(struct weft__carrier *carrier,
                                            const struct weft__stack *stack) {
    if (WEFT__UNLIKELY(stack->guard == WEFT__GUARD_TRANSIENT))
        weft__carrier_raise_guard(carrier, stack->base - WEFT__GUARD_SIZE);
}

/* Before a switch away from a stack. */
WEFT__INLINE void weft__carrier_leave_stack(struct weft__carrier *carrier) {
    if (WEFT__LIKELY(!carrier->raised_guard)) return;
    weft__guard_lower(carrier->raised_guard);
    carrier->raised_guard = NULL;
}

/* Before a task's function or step is called. The one before may have left a mode of its own. */
WEFT__INLINE void weft__carrier_reset(const struct weft__carrier *carrier) {
    weft__float_mode_load(&carrier->usual_mode);
}

/* The last step before a task is switched out. */
WEFT__INLINE void weft__carry_off(struct weft__carrier *carrier, struct weft__carried *carried) {
    carried->error_number = *carrier->errno_at;
    weft__float_mode_save(&carried->mode);
    carried->guard = carrier->raised_guard;
    weft__carrier_leave_stack(carrier);
    if (WEFT__UNLIKELY(carrier->exceptions)) {
        carried->exceptions = *carrier->exceptions;
        *carrier->exceptions = (struct weft__exceptions){0};
    }
}

/* Once it has resumed, on the thread of `carrier`. */
WEFT__INLINE void weft__carry_on(struct weft__carrier *carrier,
                                 const struct weft__carried *carried) {
    if (WEFT__UNLIKELY(carried->guard)) weft__carrier_raise_guard(carrier, carried->guard);
    weft__float_mode_load(&carried->mode);
    if (WEFT__UNLIKELY(carrier->exceptions)) *carrier->exceptions = carried->exceptions;
    *carrier->errno_at = carried->error_number;
}

#endif
