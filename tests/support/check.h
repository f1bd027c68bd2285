/* Assertions that work in tasks, on any thread, in hooks and in forked children, where Criterion's
 * own do not: those jump back to the test's stack. A failure prints where and why, and aborts. */
#ifndef WEFT_TESTS_CHECK_H
#define WEFT_TESTS_CHECK_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s", #condition))
/* With a printf message. */
#define CHECK_THAT(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
#define FAIL(...) check_failed(__FILE__, __LINE__, __VA_ARGS__)

/* For integers of any type. Each argument is evaluated once, from left to right. */
#define CHECK_EQ(actual, expected) CHECK_ORDER(actual, ==, expected, #actual)
#define CHECK_GE(actual, least) CHECK_ORDER(actual, >=, least, #actual)
#define CHECK_LE(actual, most) CHECK_ORDER(actual, <=, most, #actual)
#define CHECK_OK(call) CHECK_ORDER(call, ==, 0, #call)

#define CHECK_STR(actual, expected) check_text(__FILE__, __LINE__, actual, expected, true)
#define CHECK_CONTAINS(text, part) check_text(__FILE__, __LINE__, text, part, false)

#define CHECK_ORDER(actual, order, bound, text)                                                    \
    __extension__({                                                                                \
        long long check_actual = (long long)(actual);                                              \
        long long check_bound = (long long)(bound);                                                \
        CHECK_THAT(check_actual order check_bound, "%s is %lld, and should be %s %lld", text,      \
                   check_actual, #order, check_bound);                                             \
    })

__attribute__((noreturn, format(printf, 3, 4))) void check_failed(const char *file, int line,
                                                                  const char *format, ...);
void check_text(const char *file, int line, const char *actual, const char *expected, bool whole);

/* Says what the test is doing, such as its seed, for the message of a later failure. */
__attribute__((format(printf, 1, 2))) void check_context(const char *format, ...);
/* The same for the runtime's settings; run.c fills it in. */
extern char check_runtime[64];

#ifdef __cplusplus
}
#endif

#endif
