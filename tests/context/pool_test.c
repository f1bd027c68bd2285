/* The pools by themselves. Two caches on one thread stand for two workers, and a trim with no
 * period and no duration takes exactly one step. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/buffers.h"
#include "base/records.h"
#include "context/stack.h"
#include "support/rng.h"
#include "support/run.h"

enum { RECORD_SIZE = 88, STACK_SIZE = 256 * 1024, MANY = 20000 };

static struct weft__heap heap;
static struct weft__pool pool;
static struct weft__cache mine, theirs;
static void *items[MANY];

static void use_records(void) {
    weft__heap_init(&heap, &heap);
    weft__record_pool_init(&pool, &heap, RECORD_SIZE);
}

static void finish(void) {
    weft__cache_flush(&mine);
    weft__cache_flush(&theirs);
    weft__pool_destroy(&pool);
    weft__heap_destroy(&heap);
}

static void take(size_t count) {
    for (size_t i = 0; i < count; i++) {
        items[i] = weft__pool_take(&pool, &mine);
        CHECK(items[i]);
    }
}

static void pass_period(void) {
    weft__cache_flush(&mine);
    weft__cache_flush(&theirs);
    CHECK(!weft__heap_trim(&heap, 0, WEFT_FOREVER));
}

static bool is_mapped(const void *address) {
    uintptr_t page = (uintptr_t)address & ~((uintptr_t)getpagesize() - 1);
    return msync((void *)page, 1, MS_ASYNC) == 0;
}

Test(pool, what_another_worker_frees_goes_back_to_its_owner) {
    use_records();
    take(MANY);
    size_t made = weft__slab_items_taken(&pool);
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < MANY; i++) weft__record_give(&theirs, items[i]);
        CHECK_EQ(theirs.free.count, 0);
        CHECK_LE(theirs.foreign.count, pool.batch_size);
        weft__cache_send_foreign(&theirs);
        take(MANY);
    }
    CHECK_EQ(weft__slab_items_taken(&pool), made);
    finish();
}

Test(pool, the_first_records_have_lines_of_their_own_and_the_rest_are_packed) {
    use_records();
    take(MANY);
    for (size_t i = 0; i < 500; i++) CHECK_EQ((uintptr_t)items[i] % WEFT__CACHE_LINE, 0);
    size_t slabs = 0;
    for (struct weft__slab *slab = mine.depot->slabs; slab; slab = slab->next) slabs++;
    CHECK_LE(slabs, MANY * RECORD_SIZE / WEFT__SLAB_SIZE + 2);
    finish();
}

Test(pool, a_trim_goes_in_small_steps_and_keeps_what_was_needed) {
    enum { NEEDED = 2000 };
    use_records();
    take(MANY);
    void *unneeded = items[0];
    for (size_t i = 0; i < MANY; i++) weft__record_give(&mine, items[i]);
    pass_period();
    CHECK_GE(weft__slab_items_taken(&pool), MANY);

    take(NEEDED);
    for (size_t i = 0; i < NEEDED; i++) weft__record_give(&mine, items[i]);
    weft__cache_flush(&mine);
    size_t before = weft__slab_items_taken(&pool);
    while (weft__heap_trim(&heap, 0, 0)) {
        CHECK_LE(before - weft__slab_items_taken(&pool), 256);
        before = weft__slab_items_taken(&pool);
    }
    CHECK_GE(before, NEEDED);
    CHECK_LE(before, NEEDED + pool.batch_size);
    CHECK(!is_mapped(unneeded) && is_mapped(items[0]));

    pass_period();
    pass_period();
    CHECK_EQ(weft__slab_items_taken(&pool), 0);
    CHECK(!heap.needs_trim);
    finish();
}

static size_t free_stacks_and_count_steps(size_t count) {
    for (size_t i = 0; i < count; i++) weft__stacks_push(&mine, items[i]);
    pass_period();
    size_t steps = 0;
    while (weft__heap_trim(&heap, 0, 0)) steps++;
    return steps;
}

Test(pool, neighbouring_stacks_are_purged_together_and_one_in_use_is_spared) {
    enum { COUNT = 200, IN_USE = 100 };
    weft__heap_init(&heap, &heap);
    weft__stack_pool_init(&pool, &heap, STACK_SIZE, false);
    take(COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        struct weft__stack *stack = items[i];
        stack->base[0] = stack->top[-1] = 1;
    }
    struct weft__stack *in_use = items[IN_USE];
    struct weft__stack *neighbour = items[IN_USE + 1];
    items[IN_USE] = items[COUNT - 1];
    struct rng rng = {1};
    for (size_t i = 1; i < COUNT - 1; i++) {
        size_t other = rng_below(&rng, (uint32_t)i + 1);
        void *swapped = items[i];
        items[i] = items[other];
        items[other] = swapped;
    }
    CHECK_LE(free_stacks_and_count_steps(COUNT - 1), COUNT / 10);
    CHECK_EQ(weft__slab_items_taken(&pool), 1);
    CHECK(in_use->base[0] && in_use->top[-1]);
    CHECK(!neighbour->base[0] && !neighbour->top[-1]);
    CHECK_EQ(syscall(SYS_faccessat, -1, neighbour->base - 1, F_OK), -1);
    CHECK_EQ(errno, EFAULT); /* so its guard still stands */
    finish();
}

Test(pool, a_huge_stack_is_purged_in_pieces) {
    weft__heap_init(&heap, &heap);
    weft__stack_pool_init(&pool, &heap, 64 << 20, true);
    take(1);
    CHECK_GE(free_stacks_and_count_steps(1), 8);
    CHECK_EQ(weft__slab_items_taken(&pool), 0);
    finish();
}

Test(pool, buffers_are_cached_up_to_a_limit_and_trimmed) {
    enum { COUNT = 200 };
    struct weft__pool pools[WEFT__BUFFER_CLASSES];
    struct weft__cache caches[WEFT__BUFFER_CLASSES] = {0};
    weft__heap_init(&heap, &heap);
    weft__buffer_pools_init(pools, &heap);
    size_t size = 4000;
    for (size_t i = 0; i < COUNT; i++) items[i] = weft__buffer_take(pools, caches, &size);
    CHECK_GE(size, 4096);
    for (size_t i = 0; i < COUNT; i++) weft__buffer_give(caches, items[i], size);
    CHECK_GE(caches[1].free.count, 2);
    CHECK_LE(caches[1].free.count, COUNT / 2);
    weft__cache_flush(&caches[1]);
    pass_period();
    CHECK_GE(caches[1].depot->free_count, 2);
    pass_period();
    CHECK_EQ(caches[1].depot->free_count, 0);
    weft__heap_destroy(&heap);
}

enum { THREADS = 4, SLOTS = 4096, ROUNDS = 20000 };
static _Atomic(void *) slots[SLOTS];

/* The first word of a record says whether it is in use. */
static void mark_in_use(void *record, bool in_use) {
    CHECK_EQ(atomic_exchange((_Atomic uint64_t *)record, in_use), !in_use);
}

static void count_in_use(void *record, void *count) {
    *(size_t *)count += atomic_load((_Atomic uint64_t *)record);
}

static void *churn(void *seed) {
    struct rng rng = {(uintptr_t)seed};
    struct weft__cache cache = {0};
    for (int round = 0; round < ROUNDS; round++) {
        bool is_growing = round / (ROUNDS / 4) % 2 == 0;
        bool has_cache = rng_below(&rng, 8);
        void *record = NULL;
        if (is_growing) {
            record = has_cache ? weft__pool_take(&pool, &cache) : weft__pool_take_shared(&pool);
            mark_in_use(record, true);
        }
        record = atomic_exchange(&slots[rng_below(&rng, SLOTS)], record);
        if (record) mark_in_use(record, false);
        if (record && has_cache) weft__record_give(&cache, record);
        if (record && !has_cache) weft__record_give_shared(record);
        if (!rng_below(&rng, 200)) weft__cache_flush(&cache);
        if (!rng_below(&rng, 20)) weft__heap_trim(&heap, 0, 0);
        if (!rng_below(&rng, 5000)) weft__records_walk(&pool, count_in_use, &(size_t){0});
    }
    weft__cache_flush(&cache);
    return NULL;
}

Test(pool, no_record_is_lost_or_given_out_twice_among_threads_trims_and_walks) {
    use_records();
    pool.kept = 0;
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        CHECK_OK(pthread_create(&threads[i], NULL, churn, (void *)(i + 1)));
    for (size_t i = 0; i < THREADS; i++) CHECK_OK(pthread_join(threads[i], NULL));

    size_t in_slots = 0;
    size_t walked = 0;
    for (size_t i = 0; i < SLOTS; i++) in_slots += slots[i] != NULL;
    weft__records_walk(&pool, count_in_use, &walked);
    CHECK_EQ(walked, in_slots);
    weft__cache_flush(&pool.shared);
    for (int i = 0; i < 3; i++) pass_period();
    CHECK_EQ(weft__slab_items_taken(&pool), in_slots);
    finish();
}
