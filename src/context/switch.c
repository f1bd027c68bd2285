#include "context/switch.h"

#include <pthread.h>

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
