/* Keeping freed memory for reuse, and giving back what a spike left. Task records, stacks and
 * buffers all go this way.
 *
 * - A pool has items of one kind and size.
 * - A cache is one thread's list of free items of a pool. It needs no lock.
 * - Each cache has a depot, which owns the items that were made for that cache. An item that
 * another thread frees goes back there, in a batch. So a depot's lock is seldom wanted by two
 * threads, and no lock is shared by all. Only when the host refuses memory does a cache borrow from
 * others.
 * - A heap is a set of pools that are trimmed together.
 *
 * A depot has three generations of free items. Each period makes the `recent` ones `aged`, and the
 * `aged` ones `surplus`. A cache takes the youngest first, so what becomes surplus was not needed
 * for a whole period. A trim then releases it, in steps of bounded length. */
#ifndef WEFT_BASE_POOL_H
#define WEFT_BASE_POOL_H

#include <pthread.h>

#include "base/list.h"
#include "base/spin.h"

/* What a free item is overlaid with. */
struct WEFT__OVERLAY weft__free_item {
    uint64_t untouched; /* so that a walk can tell a free record from one in use */
    struct weft__free_item *next;
    /* In the first item of a batch that is in a depot. */
    struct weft__free_item *next_batch;
    size_t batch_size;
};

/* A list of `count` items that ends in NULL. */
struct weft__batch {
    struct weft__free_item *first;
    size_t count;
};

/* All zero is empty. */
struct weft__cache {
    struct weft__batch free;
    struct weft__depot *depot;  /* it has one from the first refill at the latest */
    struct weft__batch foreign; /* on their way back to `foreign_depot` */
    struct weft__depot *foreign_depot;
};

enum { WEFT__RECENT, WEFT__AGED, WEFT__SURPLUS, WEFT__GENERATIONS };

struct WEFT__OWN_LINE weft__depot {
    struct weft__pool *pool;
    struct weft__depot *next; /* in the heap */

    WEFT__OWN_LINE weft__spin lock;
    struct weft__free_item *batches[WEFT__GENERATIONS];
    size_t free_count; /* the items of all those batches */
    /* For base/slab.c. */
    struct weft__slab *slabs;
    struct weft__link *slabs_with_room;
    _Atomic size_t taken_count; /* the items that are out of those slabs */
};

/* Where a pool's items come from, and where they go. No lock of a depot is held in these calls. */
struct weft__pool_source {
    /* New items for `depot` to own; none if the host refuses. */
    struct weft__batch (*make)(struct weft__depot *depot);
    /* Takes back one item. It may leave the system calls to `purge`. */
    void (*release)(struct weft__pool *pool, struct weft__free_item *item);
    /* One bounded step of giving the pool's `unpurged` memory back to the host. */
    void (*purge)(struct weft__pool *pool);
    /* Frees all that `depot` owns, in use or not. Without it, each free item is released. */
    void (*destroy)(struct weft__depot *depot);
};

struct weft__pool {
    const struct weft__pool_source *source;
    struct weft__heap *heap;
    size_t item_size;
    unsigned batch_size;         /* how many items move between a cache and a depot at a time */
    unsigned kept;               /* how many in a cache or a depot are not worth a trim */
    struct weft__slab *unpurged; /* the source's, under the heap's lock */
    weft__spin shared_lock;
    struct weft__cache shared; /* for threads that have no cache */
};

struct weft__heap {
    void *owner;
    _Atomic(struct weft__depot *) depots; /* of all its pools; none leaves before the heap ends */
    _Atomic bool needs_trim;              /* a depot holds too much, or a trim is unfinished */
    WEFT__OWN_LINE pthread_mutex_t lock;  /* held by walks, and by each part of a trim */
    struct weft__depot *trimming;         /* the depot that the trim has reached, or NULL */
    int64_t aged_at;
};

void weft__heap_init(struct weft__heap *heap, void *owner);
/* After its pools. */
void weft__heap_destroy(struct weft__heap *heap);
/* Any thread. Starts a new period if `period` has passed, and releases surplus for about `duration`
 * of real time. Returns whether the caller should soon go on with that. It does nothing while
 * another thread has the heap's lock: `needs_trim` then stays set. */
bool weft__heap_trim(struct weft__heap *heap, int64_t period, int64_t duration);

/* Unless its source has `destroy`, all its caches must have been flushed. */
void weft__pool_destroy(struct weft__pool *pool);

/* The pool's depot that follows `depot`, or its first for NULL. Any thread. */
struct weft__depot *weft__pool_next_depot(struct weft__pool *pool, struct weft__depot *depot);

/* Gives a cache its depot, which writes a word that all threads share. False without memory. */
bool weft__cache_add_depot(struct weft__pool *pool, struct weft__cache *cache);
/* Fills an empty cache. False without memory. */
bool weft__pool_refill(struct weft__pool *pool, struct weft__cache *cache);

/* For threads that have no cache. NULL without memory. */
void *weft__pool_take_shared(struct weft__pool *pool);
/* Returns whether this is what made the heap need a trim, so that a worker should be told. */
bool weft__depot_give(struct weft__depot *depot, void *item);

void weft__cache_give_foreign(struct weft__cache *cache, void *item, struct weft__depot *owner);
/* Sends the foreign items to their depot. */
void weft__cache_send_foreign(struct weft__cache *cache);
/* Empties the cache. */
void weft__cache_flush(struct weft__cache *cache);

WEFT__INLINE bool weft__cache_needs_trim(const struct weft__cache *cache) {
    return cache->free.count && cache->free.count > cache->depot->pool->kept;
}

WEFT__INLINE void weft__batch_push(struct weft__batch *batch, void *memory) {
    struct weft__free_item *item = memory;
    item->next = batch->first;
    batch->first = item;
    batch->count++;
}

/* NULL if it is empty. */
WEFT__INLINE void *weft__batch_pop(struct weft__batch *batch) {
    struct weft__free_item *item = batch->first;
    if (WEFT__UNLIKELY(!item)) return NULL;
    batch->first = item->next;
    batch->count--;
    return item;
}

/* NULL without memory. */
WEFT__INLINE void *weft__pool_take(struct weft__pool *pool, struct weft__cache *cache) {
    if (WEFT__UNLIKELY(!cache->free.first) && !weft__pool_refill(pool, cache)) return NULL;
    return weft__batch_pop(&cache->free);
}

/* No other thread can get `item` before the cache is next used, so it may be the caller's stack. */
WEFT__INLINE void weft__cache_give(struct weft__cache *cache, void *item,
                                   struct weft__depot *owner) {
    if (WEFT__LIKELY(owner == cache->depot))
        weft__batch_push(&cache->free, item);
    else
        weft__cache_give_foreign(cache, item, owner);
}

#endif
