/* Guarded stacks. A pool has stacks of one size, mapped in chunks; each worker caches a few. */
#ifndef WEFT_CONTEXT_STACK_H
#define WEFT_CONTEXT_STACK_H

#include "base/list.h"
#include "base/spin.h"
#include "context/guard.h"

enum { WEFT__CACHED_STACKS = 64 };

struct weft__stack {
    char *top;  /* staggered, so that the hot ends of stacks spread over the cache */
    char *base; /* the guard lies below it */
    struct weft__stack *next;
    struct weft__stack_pool *pool;
    struct weft__stack_chunk *chunk;
    void *sanitizer; /* ThreadSanitizer's fiber, or AddressSanitizer's fake stack */
    unsigned valgrind_id;
    enum weft__guard guard;
    void *wait[12]; /* for the scheduler: on the stack itself, each look would miss the TLB */
};

/* All zero is empty. */
struct weft__stacks {
    struct weft__stack *first;
    size_t count;
};

struct weft__stack_pool {
    weft__spin lock;
    struct weft__stacks warm;  /* free, with their memory */
    struct weft__link *chunks; /* those that have a free stack with no memory come first */
    size_t fewest_warm;        /* since the last trim began */
    size_t to_trim;
    _Atomic size_t warm_count; /* a copy to peek at */
    _Atomic size_t in_memory;  /* warm, cached or in use */
    size_t size;
};

void weft__stack_pool_init(struct weft__stack_pool *pool, size_t size);
void weft__stack_pool_destroy(struct weft__stack_pool *pool);

/* Adds at least one stack to `cache`, or else returns the name of the limit that was met. A few
 * stacks beyond the limit on mappings are kept for those who ask to use the `reserve`. */
const char *weft__stack_pool_refill(struct weft__stack_pool *pool, struct weft__stacks *cache,
                                    bool reserve);

/* Takes back all but the first `keep` stacks of `cache`. */
void weft__stack_pool_flush(struct weft__stack_pool *pool, struct weft__stacks *cache, size_t keep);

bool weft__stack_pool_has_surplus(struct weft__stack_pool *pool);
/* Marks the stacks that nobody needed since the previous call as surplus. */
void weft__stack_pool_age(struct weft__stack_pool *pool);
/* Gives the memory of some surplus stacks back to the host. False once none is left. */
bool weft__stack_pool_trim(struct weft__stack_pool *pool);

WEFT__INLINE void weft__stacks_push(struct weft__stacks *stacks, struct weft__stack *stack) {
    stack->next = stacks->first;
    stacks->first = stack;
    stacks->count++;
}

WEFT__INLINE struct weft__stack *weft__stacks_pop(struct weft__stacks *stacks) {
    struct weft__stack *stack = stacks->first;
    if (!stack) return NULL;
    stacks->first = stack->next;
    stacks->count--;
    return stack;
}

#endif
