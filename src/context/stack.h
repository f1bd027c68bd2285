/* Pools of guarded stacks. */
#ifndef WEFT_CONTEXT_STACK_H
#define WEFT_CONTEXT_STACK_H

#include "base/slab.h"
#include "context/guard.h"

/* The record of a stack, and the item of its pool. */
struct weft__stack {
    union {
        struct weft__free_item free;
        void *wait[12]; /* for the scheduler: on the stack itself, each look would miss the TLB */
    };
    char *top;  /* staggered, so that the hot ends of stacks spread over the cache */
    char *base; /* the guard lies below it */
    struct weft__depot *depot;
    struct weft__pool *pool;
    enum weft__guard guard;
    unsigned valgrind_id;
    struct weft__stack_chunk *chunk;
    void *sanitizer; /* ThreadSanitizer's fiber, or AddressSanitizer's fake stack */
};

/* Of stacks that are `size` bytes long. Those of a `rare` size are all worth a trim. */
void weft__stack_pool_init(struct weft__pool *pool, struct weft__heap *heap, size_t size,
                           bool rare);

/* NULL if the cache is empty. */
WEFT__INLINE struct weft__stack *weft__stacks_pop(struct weft__cache *cache) {
    return weft__batch_pop(&cache->free);
}

/* The caller may still be running on `stack`, but must leave it before it next uses the cache. */
WEFT__INLINE void weft__stacks_push(struct weft__cache *cache, struct weft__stack *stack) {
    weft__cache_give(cache, stack, stack->depot);
}

#endif
