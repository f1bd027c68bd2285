#ifndef WEFT_TESTS_INSPECT_HELPERS_H
#define WEFT_TESTS_INSPECT_HELPERS_H

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <weft/weft.h>

/* A function that keeps its own frame and name, and a call that is not made a jump. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
static inline int keep(int result) {
    __asm__ volatile("" : "+r"(result));
    return result;
}

/* Quotes, a newline, an escape, a format, a stray byte, the line break U+0085 and a letter. */
#define ODD_NAME "a\"b\\c\n\x1b%s\xff\xc2\x85\xc3\xa9"

#define CHECK_IN_ORDER(text, ...) check_in_order(__FILE__, __LINE__, text, __VA_ARGS__, NULL)
__attribute__((sentinel)) void check_in_order(const char *file, int line, const char *text, ...);
size_t count_of(const char *text, const char *part);

weft_runtime *start_runtime(unsigned workers);
sighandler_t handler_of(int number);

/* A dump of the calling task's runtime. */
char *dump_now(void);
/* The first dump that contains `part`: no event tells when a thread has entered a system call. */
char *dump_showing(weft_runtime *runtime, const char *part);
/* Returns once `count` captured messages contain `part`. */
void await_logged(const char *part, size_t count);

/* Skips the test where the stack of a running thread cannot be read. */
void need_samples(void);

/* A task that holds its worker until it is released. */
struct stuck {
    atomic_bool entered, released;
    int pipe[2];
};
/* Returns once `fn(stuck)` has reached one of the two bodies below. */
weft_task *stuck_start(struct stuck *stuck, weft_runtime *runtime, weft_fn *fn);
/* Releases it, and checks that nothing had cut it short. */
void stuck_end(struct stuck *stuck, weft_task *task);
int compute_until_released(void *arg);
int block_until_released(void *stuck);

#endif
