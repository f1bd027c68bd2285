/* Hints to the compiler, and what the build is instrumented with. */
#ifndef WEFT_BASE_COMPILER_H
#define WEFT_BASE_COMPILER_H

#include <stddef.h>

#define WEFT__LIKELY(condition) __builtin_expect(!!(condition), 1)
#define WEFT__UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define WEFT__INLINE static inline __attribute__((always_inline))
#define WEFT__NOINLINE __attribute__((noinline))
#define WEFT__COLD __attribute__((cold, noinline))
/* For the real layout of a public struct that users see as private_ fields. */
#define WEFT__OVERLAY __attribute__((may_alias))
#define WEFT__PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Two lines of 64 bytes, because processors fetch them in pairs. */
#define WEFT__CACHE_LINE 128
#define WEFT__OWN_LINE __attribute__((aligned(WEFT__CACHE_LINE)))

#define WEFT__CONTAINER_OF(pointer, type, member)                                                  \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define WEFT__COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define WEFT__MIN(a, b) ((a) < (b) ? (a) : (b))
#define WEFT__MAX(a, b) ((a) > (b) ? (a) : (b))

#ifdef __has_feature
#define WEFT__HAS_FEATURE(feature) __has_feature(feature)
#else
#define WEFT__HAS_FEATURE(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || WEFT__HAS_FEATURE(address_sanitizer)
#define WEFT__ASAN 1
#else
#define WEFT__ASAN 0
#endif
#if defined(__SANITIZE_THREAD__) || WEFT__HAS_FEATURE(thread_sanitizer)
#define WEFT__TSAN 1
#else
#define WEFT__TSAN 0
#endif

#endif
