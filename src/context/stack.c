/* A stack is cold (no memory behind it), warm (free, with memory), or out of the pool. A trim turns
 * warm stacks cold, and a chunk is unmapped when all its stacks are. */
#include "context/stack.h"

#include <sys/mman.h>

#include "base/roots.h"
#include "base/system.h"
#include "base/valgrind.h"
#include "context/switch.h"

enum {
    CHUNK_BYTES = 32 * 1024 * 1024,
    MOST_PER_CHUNK = 64,
    FIRST_CHUNK = 4, /* a small program then shares the page tables of its other mappings */
    STAGGER_STEP = 64,
    STAGGER_COUNT = 32, /* so that a parked task's frames still fit in its first page */
    REFILL = 16,
    TRIM_SLICE = 128
};

/* It heads the mapping, below the first guard, and so goes back to the host with it. */
struct weft__stack_chunk {
    struct weft__link link;
    struct weft__stacks cold;
    size_t size;
    size_t count;
    struct weft__stack stacks[];
};

static struct weft__stack_chunk *chunk_of(struct weft__link *link) {
    return WEFT__CONTAINER_OF(link, struct weft__stack_chunk, link);
}

/* The extra page pays for the stagger, and keeps stacks out of each other's sets in the TLB. */
static size_t stride_of(const struct weft__stack_pool *pool) {
    return WEFT__GUARD_SIZE + pool->size + weft__page_size();
}

static void unlock_pool(struct weft__stack_pool *pool) {
    pool->fewest_warm = WEFT__MIN(pool->fewest_warm, pool->warm.count);
    pool->to_trim = WEFT__MIN(pool->to_trim, pool->warm.count);
    weft__poke(&pool->warm_count, pool->warm.count);
    weft__spin_unlock(&pool->lock);
}

static void move_stacks(struct weft__stacks *to, struct weft__stacks *from, size_t most) {
    for (; most && from->count; most--) weft__stacks_push(to, weft__stacks_pop(from));
}

/* Never 0: perf cannot read the last word of a mapping, where a backtrace would end. */
static size_t stagger_of(size_t index) {
    return (index * 5 % STAGGER_COUNT + 1) * STAGGER_STEP;
}

static struct weft__stack_chunk *chunk_new(struct weft__stack_pool *pool) {
    size_t stride = stride_of(pool);
    size_t most = WEFT__MAX(1, WEFT__MIN(MOST_PER_CHUNK, CHUNK_BYTES / stride));
    size_t count = WEFT__MIN(weft__peek(&pool->in_memory) ? most : FIRST_CHUNK, most);
    size_t page = weft__page_size();
    size_t head = sizeof(struct weft__stack_chunk) + count * sizeof(struct weft__stack);
    head = (head + page - 1) / page * page;
    size_t size = head + count * stride;
    struct weft__stack_chunk *chunk = weft__map(size, 1);
    if (!chunk) return NULL;
    madvise(chunk, size, MADV_NOHUGEPAGE); /* or one touch could cost 2 MiB */
    char *memory = (char *)chunk + head;
    *chunk = (struct weft__stack_chunk){.size = size, .count = count};
    for (size_t i = count; i-- > 0;) {
        chunk->stacks[i] = (struct weft__stack){.top = memory + (i + 1) * stride - stagger_of(i),
                                                .base = memory + i * stride + WEFT__GUARD_SIZE,
                                                .pool = pool,
                                                .chunk = chunk};
        weft__stacks_push(&chunk->cold, &chunk->stacks[i]);
    }
    return chunk;
}

static void chunk_free(struct weft__stack_chunk *chunk) {
    for (struct weft__stack *stack = chunk->stacks; stack < chunk->stacks + chunk->count; stack++) {
        if (stack->guard == WEFT__UNGUARDED) continue;
        weft__guard_forget(stack->guard);
        weft__root_remove(stack->base, (size_t)(stack->top - stack->base));
        VALGRIND_STACK_DEREGISTER(stack->valgrind_id);
#if WEFT__TSAN
        __tsan_destroy_fiber(stack->sanitizer);
#endif
    }
    munmap(chunk, chunk->size);
}

static bool make_usable(struct weft__stack *stack, bool reserve) {
    if (stack->guard != WEFT__UNGUARDED) return true;
    stack->guard = weft__guard_install(stack->base - WEFT__GUARD_SIZE, reserve);
    if (stack->guard == WEFT__UNGUARDED) return false;
    weft__root_add(stack->base, (size_t)(stack->top - stack->base));
    stack->valgrind_id = VALGRIND_STACK_REGISTER(stack->base, stack->top);
#if WEFT__TSAN
    stack->sanitizer = __tsan_create_fiber(0);
#endif
    return true;
}

/* With the lock held. */
static struct weft__stack *take_cold(struct weft__stack_pool *pool) {
    if (!pool->chunks) return NULL;
    struct weft__stack_chunk *chunk = chunk_of(pool->chunks);
    struct weft__stack *stack = weft__stacks_pop(&chunk->cold);
    if (!stack) return NULL;
    if (!chunk->cold.count) pool->chunks = chunk->link.next; /* to the back of the ring */
    weft__tally(&pool->in_memory, 1);
    return stack;
}

static void give_cold(struct weft__stack_pool *pool, struct weft__stack *stack) {
    struct weft__stack_chunk *chunk = stack->chunk;
    weft__spin_lock(&pool->lock);
    weft__poke(&pool->in_memory, weft__peek(&pool->in_memory) - 1);
    weft__stacks_push(&chunk->cold, stack);
    weft__list_remove(&pool->chunks, &chunk->link);
    bool unused = chunk->cold.count == chunk->count;
    if (!unused) weft__list_prepend(&pool->chunks, &chunk->link);
    unlock_pool(pool);
    if (unused) chunk_free(chunk);
}

void weft__stack_pool_init(struct weft__stack_pool *pool, size_t size) {
    *pool = (struct weft__stack_pool){.size = size};
}

void weft__stack_pool_destroy(struct weft__stack_pool *pool) {
    while (pool->chunks) {
        struct weft__stack_chunk *chunk = chunk_of(pool->chunks);
        weft__list_remove(&pool->chunks, &chunk->link);
        chunk_free(chunk);
    }
}

const char *weft__stack_pool_refill(struct weft__stack_pool *pool, struct weft__stacks *cache,
                                    bool reserve) {
    weft__spin_lock(&pool->lock);
    bool warm = pool->warm.count != 0;
    move_stacks(cache, &pool->warm, REFILL);
    struct weft__stack *stack = warm ? NULL : take_cold(pool);
    unlock_pool(pool);
    if (warm) return NULL;

    if (!stack) {
        struct weft__stack_chunk *chunk = chunk_new(pool);
        if (!chunk) return "the limit on memory or address space";
        weft__spin_lock(&pool->lock);
        weft__list_prepend(&pool->chunks, &chunk->link);
        stack = take_cold(pool);
        unlock_pool(pool);
    }
    if (!make_usable(stack, reserve)) {
        give_cold(pool, stack);
        return "the limit on mappings, vm.max_map_count";
    }
    weft__stacks_push(cache, stack);
    return NULL;
}

void weft__stack_pool_flush(struct weft__stack_pool *pool, struct weft__stacks *cache,
                            size_t keep) {
    if (cache->count <= keep) return;
    struct weft__stack **cut = &cache->first;
    for (size_t i = 0; i < keep; i++) cut = &(*cut)->next;
    struct weft__stacks rest = {*cut, cache->count - keep};
    *cut = NULL;
    cache->count = keep;
    weft__spin_lock(&pool->lock);
    move_stacks(&pool->warm, &rest, rest.count);
    unlock_pool(pool);
}

bool weft__stack_pool_has_surplus(struct weft__stack_pool *pool) {
    return weft__peek(&pool->warm_count) != 0;
}

void weft__stack_pool_age(struct weft__stack_pool *pool) {
    weft__spin_lock(&pool->lock);
    pool->to_trim = pool->fewest_warm;
    pool->fewest_warm = pool->warm.count;
    unlock_pool(pool);
}

bool weft__stack_pool_trim(struct weft__stack_pool *pool) {
    if (!weft__stack_pool_has_surplus(pool)) return false;
    struct weft__stacks surplus = {0};
    weft__spin_lock(&pool->lock);
    move_stacks(&surplus, &pool->warm, WEFT__MIN(pool->to_trim, TRIM_SLICE));
    pool->to_trim -= surplus.count;
    bool more = pool->to_trim != 0;
    unlock_pool(pool);
    for (struct weft__stack *stack; (stack = weft__stacks_pop(&surplus));) {
        madvise(stack->base, pool->size + weft__page_size(), MADV_DONTNEED);
        give_cold(pool, stack);
    }
    return more;
}
