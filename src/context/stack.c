/* Stacks are mapped in chunks. A chunk is a slab whose items are the records of its stacks, and the
 * stacks follow those, each above its guard.
 *
 * A released stack is stale: it still has memory behind it. A purge frees that for a whole run of
 * stale neighbours at once, and only then puts them back in their slab. */
#include "context/stack.h"

#include <assert.h>
#include <sys/mman.h>

#include "base/roots.h"
#include "base/system.h"
#include "base/valgrind.h"
#include "context/switch.h"

enum {
    CHUNK_BYTES = 32 * 1024 * 1024,
    MOST_PER_CHUNK = 64, /* the bits of `stale` */
    FIRST_CHUNK = 4,     /* a small program then shares the page tables of its other mappings */
    STAGGER_STEP = 64,
    STAGGER_COUNT = 32, /* so that a parked task's frames still fit in its first page */
    BATCH_SIZE = 16,
    KEPT = 4,
    PURGED_PER_STEP = 8 * 1024 * 1024 /* bounds the step even if every page was touched */
};

struct weft__stack_chunk {
    struct weft__slab slab;
    size_t size;
    char *memory; /* where the first guard starts */
    /* Under the heap's lock. */
    uint64_t stale; /* a bit for each stack */
    size_t purged;  /* the bytes that are done, of the first run of stale stacks */
    WEFT__OWN_LINE struct weft__stack stacks[];
};

/* The extra page pays for the stagger, and keeps stacks out of each other's sets in the TLB. */
static size_t stride_of(const struct weft__pool *pool) {
    return WEFT__GUARD_SIZE + pool->item_size + weft__page_size();
}

/* Never 0: perf cannot read the last word of a mapping, where a backtrace would end. */
static size_t stagger_of(size_t index) {
    return (index * 5 % STAGGER_COUNT + 1) * STAGGER_STEP;
}

static bool add_chunk(struct weft__depot *depot) {
    size_t stride = stride_of(depot->pool);
    size_t count = WEFT__MAX(1, WEFT__MIN(MOST_PER_CHUNK, CHUNK_BYTES / stride));
    if (!weft__peek(&depot->taken_count)) count = WEFT__MIN(count, FIRST_CHUNK);
    size_t page = weft__page_size();
    size_t head = sizeof(struct weft__stack_chunk) + count * sizeof(struct weft__stack);
    head = (head + page - 1) / page * page;
    size_t size = head + count * stride;
    struct weft__stack_chunk *chunk = weft__map(size, 1);
    if (!chunk) return false;
    madvise(chunk, size, MADV_NOHUGEPAGE); /* or one touch could cost 2 MiB */
    *chunk = (struct weft__stack_chunk){.size = size, .memory = (char *)chunk + head};
    for (size_t i = 0; i < count; i++) {
        char *guard = chunk->memory + i * stride;
        chunk->stacks[i] = (struct weft__stack){.top = guard + stride - stagger_of(i),
                                                .base = guard + WEFT__GUARD_SIZE,
                                                .depot = depot,
                                                .pool = depot->pool,
                                                .chunk = chunk};
    }
    weft__slab_add(depot, &chunk->slab, chunk->stacks, sizeof(struct weft__stack), count);
    return true;
}

static void unmap_chunk(struct weft__stack_chunk *chunk) {
    for (size_t i = 0; i < chunk->slab.carved; i++) {
        struct weft__stack *stack = &chunk->stacks[i];
        if (stack->guard == WEFT__UNGUARDED) continue;
        weft__guard_forget(stack->guard);
        weft__root_remove(stack->base, (size_t)(stack->top - stack->base));
        VALGRIND_STACK_DEREGISTER(stack->valgrind_id);
#if WEFT__TSAN
        __tsan_destroy_fiber(stack->sanitizer);
#endif
    }
    weft__slab_unmap(chunk, chunk->size);
}

/* For a stack with no memory behind it. */
static void put_back(struct weft__stack *stack) {
    if (weft__slab_put(&stack->chunk->slab, stack)) unmap_chunk(stack->chunk);
}

/* A transient guard gets another chance, since other guards may have gone. */
static bool make_usable(struct weft__stack *stack) {
    bool is_new = stack->guard == WEFT__UNGUARDED;
    if (!is_new && stack->guard != WEFT__GUARD_TRANSIENT) return true;
    enum weft__guard guard = weft__guard_install(stack->base - WEFT__GUARD_SIZE);
    if (guard == WEFT__UNGUARDED) return false;
    stack->guard = guard;
    if (!is_new) return true;
    weft__root_add(stack->base, (size_t)(stack->top - stack->base));
    stack->valgrind_id = VALGRIND_STACK_REGISTER(stack->base, stack->top);
#if WEFT__TSAN
    stack->sanitizer = __tsan_create_fiber(0);
#endif
    return true;
}

static struct weft__batch make_stack(struct weft__depot *depot) {
    struct weft__batch batch = weft__slab_take(depot, 1);
    while (!batch.count && add_chunk(depot)) batch = weft__slab_take(depot, 1);
    if (batch.count && !make_usable((struct weft__stack *)batch.first))
        put_back(weft__batch_pop(&batch));
    return batch;
}

static void release_stack(struct weft__pool *pool, struct weft__free_item *item) {
    struct weft__stack *stack = (struct weft__stack *)item;
    struct weft__stack_chunk *chunk = stack->chunk;
    assert(!chunk->purged);
    if (!chunk->stale) {
        chunk->slab.next_unpurged = pool->unpurged;
        pool->unpurged = &chunk->slab;
    }
    chunk->stale |= UINT64_C(1) << (stack - chunk->stacks);
}

/* The guards within the range outlast this advice. */
static void purge_some_stacks(struct weft__pool *pool) {
    struct weft__stack_chunk *chunk = (struct weft__stack_chunk *)(void *)pool->unpurged;
    size_t first = (size_t)__builtin_ctzll(chunk->stale);
    size_t end = first + 1;
    while (end < MOST_PER_CHUNK && chunk->stale >> end & 1) end++;

    size_t stride = stride_of(pool);
    size_t left = (end - first) * stride - chunk->purged;
    madvise(chunk->memory + first * stride + chunk->purged, WEFT__MIN(left, PURGED_PER_STEP),
            MADV_DONTNEED);
    if (left > PURGED_PER_STEP) {
        chunk->purged += PURGED_PER_STEP;
        return;
    }
    chunk->purged = 0;
    for (size_t i = first; i < end; i++) chunk->stale &= ~(UINT64_C(1) << i);
    if (!chunk->stale) pool->unpurged = chunk->slab.next_unpurged;
    for (size_t i = first; i < end; i++) put_back(&chunk->stacks[i]);
}

static void unmap_all_chunks(struct weft__depot *depot) {
    for (struct weft__slab *slab = depot->slabs, *next; slab; slab = next) {
        next = slab->next;
        unmap_chunk((struct weft__stack_chunk *)(void *)slab);
    }
}

void weft__stack_pool_init(struct weft__pool *pool, struct weft__heap *heap, size_t size,
                           bool rare) {
    static const struct weft__pool_source source = {make_stack, release_stack, purge_some_stacks,
                                                    unmap_all_chunks};
    *pool = (struct weft__pool){.source = &source,
                                .heap = heap,
                                .item_size = size,
                                .batch_size = rare ? 1 : BATCH_SIZE,
                                .kept = rare ? 0 : KEPT};
}
