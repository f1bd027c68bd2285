/* Records of one size, in aligned slabs, with a cache for each worker.
 *
 * Records move between a cache and the pool's depot in batches, so the depot's lock is rare. A free
 * record keeps its first eight bytes, and a slab is unmapped only by a trim, so the records can be
 * walked while they come and go. */
#ifndef WEFT_BASE_POOL_H
#define WEFT_BASE_POOL_H

#include <pthread.h>

#include "base/spin.h"

enum { WEFT__SLAB_SIZE = 64 * 1024, WEFT__POOL_BATCH = 124 };

struct WEFT__OVERLAY weft__free_record {
    uint64_t kept;
    struct weft__free_record *next;
    struct weft__free_record *next_batch; /* in the first record of a full batch */
};

/* One thread's. All zero is empty. */
struct weft__pool_cache {
    struct weft__free_record *loose;
    struct weft__free_record *batches;
    unsigned loose_count; /* at most a batch */
    unsigned batch_count;
};

struct __attribute__((aligned(64))) weft__slab {
    void *owner; /* what weft__pool_init was given */
    struct weft__slab *next;
    size_t carved;     /* records put to use: all, in any slab but the first in the list */
    size_t free_count; /* scratch of a trim */
};

struct weft__pool {
    weft__spin lock;
    struct weft__pool_cache depot;
    struct weft__slab *slabs;
    size_t capacity;          /* records in all slabs */
    unsigned fewest_batches;  /* in the depot since the last trim */
    unsigned settled_batches; /* that the last trim could not free */
    _Atomic bool has_surplus;
    size_t record_size;
    void *owner;
    pthread_mutex_t keep_slabs; /* held by walks and trims */
};

void weft__pool_init(struct weft__pool *pool, size_t record_size, void *owner);
void weft__pool_destroy(struct weft__pool *pool);

bool weft__pool_refill(struct weft__pool *pool, struct weft__pool_cache *cache);
void weft__pool_shelve(struct weft__pool *pool, struct weft__pool_cache *cache);

/* NULL without memory. */
WEFT__INLINE void *weft__pool_take(struct weft__pool *pool, struct weft__pool_cache *cache) {
    if (WEFT__UNLIKELY(!cache->loose) && !weft__pool_refill(pool, cache)) return NULL;
    struct weft__free_record *record = cache->loose;
    cache->loose = record->next;
    cache->loose_count--;
    return record;
}

WEFT__INLINE void weft__pool_give(struct weft__pool *pool, struct weft__pool_cache *cache,
                                  void *memory) {
    if (WEFT__UNLIKELY(cache->loose_count == WEFT__POOL_BATCH)) weft__pool_shelve(pool, cache);
    struct weft__free_record *record = memory;
    record->next = cache->loose;
    cache->loose = record;
    cache->loose_count++;
}

/* For threads that have no cache. Giving returns how many records are still out of the depot. */
void *weft__pool_take_shared(struct weft__pool *pool);
size_t weft__pool_give_shared(struct weft__pool *pool, void *memory);

/* Empties a cache into the depot, and returns how many records are still out of it. */
size_t weft__pool_flush(struct weft__pool *pool, struct weft__pool_cache *cache);

/* Unmaps the free slabs, if the depot has held more than was needed since the previous call. */
void weft__pool_trim(struct weft__pool *pool);

/* Visits each record, free or not. Those that are taken meanwhile may be missed. */
void weft__pool_walk(struct weft__pool *pool, void (*visit)(void *record, void *arg), void *arg);

WEFT__INLINE struct weft__slab *weft__slab_of(const void *record) {
    return (struct weft__slab *)((uintptr_t)record & ~(uintptr_t)(WEFT__SLAB_SIZE - 1));
}

#endif
