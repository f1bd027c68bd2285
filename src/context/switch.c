#include "context/switch.h"

#include <pthread.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the C++ ABI names it
extern struct weft__exceptions *__cxa_get_globals(void)
    __attribute__((weak, visibility("default")));

struct weft__exceptions *weft__exceptions_of_thread(void) {
    return __cxa_get_globals ? __cxa_get_globals() : NULL;
}

void weft__stack_of_thread(struct weft__stack *stack) {
    *stack = (struct weft__stack){0};
#if WEFT__TSAN
    stack->sanitizer = __tsan_get_current_fiber();
#elif WEFT__ASAN
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
    void *base;
    size_t size;
    pthread_attr_getstack(&attributes, &base, &size);
    pthread_attr_destroy(&attributes);
    stack->base = base;
    stack->top = stack->base + size;
#endif
}
