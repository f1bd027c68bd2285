/* Switching stacks, and telling the sanitizers about it. */
#ifndef WEFT_CONTEXT_SWITCH_H
#define WEFT_CONTEXT_SWITCH_H

#include "context/stack.h"

#if WEFT__ASAN
#include <sanitizer/asan_interface.h>
#endif
#if WEFT__TSAN
#include <sanitizer/tsan_interface.h>
#endif

/* A switched-out stack to go on with, and what its switch then returns. */
struct weft__resume {
    void *sp;
    void *pass;
};

/* Saves the caller in `*save`, and makes the switch that saved `sp` return `pass`. */
void *weft__context_switch(void **save, void *sp, void *pass);

/* Saves the caller in `*save`, and calls `entry(pass)` on an empty stack. When that returns, the
 * stack is empty again and what it names goes on. Leaving by a return keeps calls and returns
 * paired, so the processor predicts them. */
void *weft__context_start(void **save, void *top, void *pass, struct weft__resume (*entry)(void *));

/* Where each `entry` returns to, and so where a whole backtrace ends. */
extern const void *const weft__context_bottom;

/* For an `entry`, which returns after the sanitizers think that its stack has been left. */
#ifdef __clang__
#define WEFT__STACK_ENTRY __attribute__((disable_sanitizer_instrumentation, no_sanitize("address")))
#else
#define WEFT__STACK_ENTRY __attribute__((no_sanitize_thread, no_sanitize_address))
#endif

/* The last step before a switch to `stack`. `frames` is NULL if the present stack is left empty. A
 * macro, since no instrumented function may return in between. */
#if WEFT__ASAN
#define WEFT__BEFORE_SWITCH(frames, stack)                                                         \
    __sanitizer_start_switch_fiber(frames, (stack)->base, (size_t)((stack)->top - (stack)->base))
#define WEFT__AFTER_SWITCH(frames) __sanitizer_finish_switch_fiber(frames, NULL, NULL)
#elif WEFT__TSAN
#define WEFT__BEFORE_SWITCH(frames, stack) __tsan_switch_to_fiber((stack)->sanitizer, 0)
#define WEFT__AFTER_SWITCH(frames) (void)(frames)
#else
#define WEFT__BEFORE_SWITCH(frames, stack) (void)(stack)
#define WEFT__AFTER_SWITCH(frames) (void)(frames)
#endif

/* For the check for leaks at exit: where the moved frames of the stack in use are. */
#if WEFT__ASAN
#define WEFT__NOTE_FRAMES(stack) ((stack)->sanitizer = __asan_get_current_fake_stack())
#else
#define WEFT__NOTE_FRAMES(stack) ((void)0)
#endif

/* Describes the calling thread's own stack, as far as the sanitizers need. */
void weft__stack_of_thread(struct weft__stack *stack);

#endif
