#include "base/records.h"

#include <assert.h>
#include <stdlib.h>

#include "base/roots.h"
#include "base/system.h"

enum {
    HEADER_SIZE = WEFT__CACHE_LINE, /* every free reads it, so no record shares its line */
    CARVED_AT_ONCE = 32,            /* about a page, so that a small program touches little */
    BATCH_SIZE = 128,
    KEPT = 1024,
    SLABS_PER_PURGE = 32
};
_Static_assert(sizeof(struct weft__slab) <= HEADER_SIZE, "the header fits");

/* Records side by side share cache lines. That costs most where there are few, such as a task for
 * each core, since neighbours then run at the same time on different cores. So in a depot's first
 * slab each has lines of its own. The others are packed, for a program that parks millions. */
static size_t stride_for(struct weft__depot *depot) {
    size_t size = depot->pool->item_size;
    if (weft__peek(&depot->taken_count)) return size;
    return (size + WEFT__CACHE_LINE - 1) / WEFT__CACHE_LINE * WEFT__CACHE_LINE;
}

static struct weft__batch make_records(struct weft__depot *depot) {
    for (;;) {
        struct weft__batch batch = weft__slab_take(depot, CARVED_AT_ONCE);
        if (batch.count) return batch;
        struct weft__slab *slab = weft__map(WEFT__SLAB_SIZE, WEFT__SLAB_SIZE);
        if (!slab) return batch;
        weft__root_add(slab, WEFT__SLAB_SIZE);
        size_t stride = stride_for(depot);
        weft__slab_add(depot, slab, (char *)slab + HEADER_SIZE, stride,
                       (WEFT__SLAB_SIZE - HEADER_SIZE) / stride);
    }
}

static void release_record(struct weft__pool *pool, struct weft__free_item *record) {
    struct weft__slab *slab = weft__slab_of(record);
    if (!weft__slab_put(slab, record)) return;
    slab->next_unpurged = pool->unpurged;
    pool->unpurged = slab;
}

static int compare_addresses(const void *left, const void *right) {
    uintptr_t a = *(const uintptr_t *)left;
    uintptr_t b = *(const uintptr_t *)right;
    return (a > b) - (a < b);
}

/* Slabs are mostly mapped side by side, and each munmap interrupts all running threads. */
static void unmap_some_slabs(struct weft__pool *pool) {
    uintptr_t slabs[SLABS_PER_PURGE];
    size_t count = 0;
    for (; pool->unpurged && count < SLABS_PER_PURGE; count++) {
        free(weft__peek(&pool->unpurged->notes));
        weft__root_remove(pool->unpurged, WEFT__SLAB_SIZE);
        slabs[count] = (uintptr_t)pool->unpurged;
        pool->unpurged = pool->unpurged->next_unpurged;
    }
    qsort(slabs, count, sizeof *slabs, compare_addresses);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && slabs[end] == slabs[end - 1] + WEFT__SLAB_SIZE) end++;
        weft__slab_unmap((void *)slabs[first], (end - first) * WEFT__SLAB_SIZE);
    }
}

static void unmap_all_slabs(struct weft__depot *depot) {
    struct weft__pool *pool = depot->pool;
    for (struct weft__slab *slab = depot->slabs; slab; slab = slab->next) {
        slab->next_unpurged = pool->unpurged;
        pool->unpurged = slab;
    }
    while (pool->unpurged) unmap_some_slabs(pool);
}

void weft__record_pool_init(struct weft__pool *pool, struct weft__heap *heap, size_t record_size) {
    static const struct weft__pool_source source = {make_records, release_record, unmap_some_slabs,
                                                    unmap_all_slabs};
    assert(record_size >= sizeof(struct weft__free_item));
    *pool = (struct weft__pool){.source = &source,
                                .heap = heap,
                                .item_size = record_size,
                                .batch_size = BATCH_SIZE,
                                .kept = KEPT};
}

uint64_t *weft__record_note(const void *record) {
    struct weft__slab *slab = weft__slab_of(record);
    uint64_t *notes = weft__load(&slab->notes, acquire); /* pairs with the exchange below */
    if (!notes) {
        uint64_t *made = calloc(slab->capacity, sizeof *made);
        if (!made) return NULL;
        if (weft__cas(&slab->notes, &notes, made))
            notes = made;
        else
            free(made);
    }
    return &notes[(size_t)((const char *)record - slab->items) / slab->stride];
}

static void walk_depot(struct weft__depot *depot, void (*visit)(void *record, void *arg),
                       void *arg) {
    weft__spin_lock(&depot->lock);
    for (struct weft__slab *slab = depot->slabs; slab; slab = slab->next) {
        size_t carved = slab->carved;
        weft__spin_unlock(&depot->lock);
        for (size_t i = 0; i < carved; i++) visit(slab->items + i * slab->stride, arg);
        weft__spin_lock(&depot->lock);
    }
    weft__spin_unlock(&depot->lock);
}

void weft__records_walk(struct weft__pool *pool, void (*visit)(void *record, void *arg),
                        void *arg) {
    pthread_mutex_lock(&pool->heap->lock);
    for (struct weft__depot *depot = weft__pool_next_depot(pool, NULL); depot;
         depot = weft__pool_next_depot(pool, depot))
        walk_depot(depot, visit, arg);
    pthread_mutex_unlock(&pool->heap->lock);
}
