#include "base/pool.h"

#include <sys/mman.h>

#include "base/roots.h"
#include "base/system.h"

enum {
    FIRST_RECORDS = 24,
    CACHED_BATCHES = 128, /* a worker that spawns and joins 10,000 at a time takes no lock */
    KEPT_BATCHES = 16     /* not worth a trim */
};

static size_t records_per_slab(const struct weft__pool *pool) {
    return (WEFT__SLAB_SIZE - sizeof(struct weft__slab)) / pool->record_size;
}

static void *record_at(const struct weft__pool *pool, struct weft__slab *slab, size_t index) {
    return (char *)(slab + 1) + index * pool->record_size;
}

static void push_batch(struct weft__pool_cache *cache, struct weft__free_record *batch) {
    batch->next_batch = cache->batches;
    cache->batches = batch;
    cache->batch_count++;
}

static struct weft__free_record *pop_batch(struct weft__pool_cache *cache) {
    struct weft__free_record *batch = cache->batches;
    if (!batch) return NULL;
    cache->batches = batch->next_batch;
    cache->batch_count--;
    return batch;
}

static void push_record(struct weft__pool_cache *cache, struct weft__free_record *record) {
    if (cache->loose_count == WEFT__POOL_BATCH) {
        push_batch(cache, cache->loose);
        cache->loose = NULL;
        cache->loose_count = 0;
    }
    record->next = cache->loose;
    cache->loose = record;
    cache->loose_count++;
}

static bool open_batch(struct weft__pool_cache *into, struct weft__pool_cache *from) {
    into->loose = pop_batch(from);
    into->loose_count = into->loose ? WEFT__POOL_BATCH : 0;
    return into->loose != NULL;
}

static struct weft__free_record *pop_record(struct weft__pool_cache *cache) {
    if (!cache->loose && !open_batch(cache, cache)) return NULL;
    struct weft__free_record *record = cache->loose;
    cache->loose = record->next;
    cache->loose_count--;
    return record;
}

/* Returns how many records are out of the depot. */
static size_t unlock_depot(struct weft__pool *pool) {
    unsigned batches = pool->depot.batch_count;
    pool->fewest_batches = WEFT__MIN(pool->fewest_batches, batches);
    pool->settled_batches = WEFT__MIN(pool->settled_batches, batches);
    weft__poke(&pool->has_surplus, batches > pool->settled_batches + KEPT_BATCHES);
    size_t out = pool->capacity - (size_t)batches * WEFT__POOL_BATCH - pool->depot.loose_count;
    weft__spin_unlock(&pool->lock);
    return out;
}

void weft__pool_init(struct weft__pool *pool, size_t record_size, void *owner) {
    *pool = (struct weft__pool){
        .record_size = record_size, .owner = owner, .keep_slabs = PTHREAD_MUTEX_INITIALIZER};
}

static void unmap_slabs(struct weft__slab *slab) {
    for (struct weft__slab *next; slab; slab = next) {
        next = slab->next;
        weft__root_remove(slab, WEFT__SLAB_SIZE);
        munmap(slab, WEFT__SLAB_SIZE);
    }
}

void weft__pool_destroy(struct weft__pool *pool) {
    unmap_slabs(pool->slabs);
    pthread_mutex_destroy(&pool->keep_slabs);
}

/* A first slab is put to use bit by bit, so that a small program touches little of it. */
static bool carve(struct weft__pool *pool, struct weft__pool_cache *cache) {
    size_t full = records_per_slab(pool);
    struct weft__slab *mapped = NULL;
    weft__spin_lock(&pool->lock);
    while (!pool->slabs || pool->slabs->carved == full) {
        if (mapped) {
            *mapped = (struct weft__slab){.owner = pool->owner, .next = pool->slabs};
            pool->slabs = mapped;
            mapped = NULL;
            break;
        }
        unlock_depot(pool);
        if (!(mapped = weft__map(WEFT__SLAB_SIZE, WEFT__SLAB_SIZE))) return false;
        weft__spin_lock(&pool->lock);
    }
    struct weft__slab *slab = pool->slabs;
    size_t first = slab->carved;
    size_t count = WEFT__MIN(full - first, WEFT__MAX(pool->capacity, FIRST_RECORDS));
    slab->carved += count;
    pool->capacity += count;
    unlock_depot(pool);

    if (mapped) munmap(mapped, WEFT__SLAB_SIZE);
    if (!first) weft__root_add(slab, WEFT__SLAB_SIZE);
    while (count--) push_record(cache, record_at(pool, slab, first + count));
    return true;
}

bool weft__pool_refill(struct weft__pool *pool, struct weft__pool_cache *cache) {
    if (open_batch(cache, cache)) return true;
    weft__spin_lock(&pool->lock);
    bool found = open_batch(cache, &pool->depot);
    unlock_depot(pool);
    return found || carve(pool, cache);
}

void weft__pool_shelve(struct weft__pool *pool, struct weft__pool_cache *cache) {
    if (cache->batch_count < CACHED_BATCHES) {
        push_batch(cache, cache->loose);
    } else {
        weft__spin_lock(&pool->lock);
        push_batch(&pool->depot, cache->loose);
        unlock_depot(pool);
    }
    cache->loose = NULL;
    cache->loose_count = 0;
}

void *weft__pool_take_shared(struct weft__pool *pool) {
    weft__spin_lock(&pool->lock);
    struct weft__free_record *record = pop_record(&pool->depot);
    unlock_depot(pool);
    if (record) return record;
    struct weft__pool_cache fresh = {0};
    if (!carve(pool, &fresh)) return NULL;
    record = pop_record(&fresh);
    weft__pool_flush(pool, &fresh);
    return record;
}

size_t weft__pool_give_shared(struct weft__pool *pool, void *memory) {
    weft__spin_lock(&pool->lock);
    push_record(&pool->depot, memory);
    return unlock_depot(pool);
}

size_t weft__pool_flush(struct weft__pool *pool, struct weft__pool_cache *cache) {
    weft__spin_lock(&pool->lock);
    while (cache->batches) push_batch(&pool->depot, pop_batch(cache));
    while (cache->loose) push_record(&pool->depot, pop_record(cache));
    return unlock_depot(pool);
}

/* Takes the slabs whose records are all in `spare` out of the pool. Other records stay. */
static struct weft__slab *sift(struct weft__pool *pool, struct weft__pool_cache *spare) {
    size_t full = records_per_slab(pool);
    struct weft__pool_cache counted = {0};
    for (struct weft__free_record *record; (record = pop_record(spare));) {
        weft__slab_of(record)->free_count++;
        push_record(&counted, record);
    }
    for (struct weft__free_record *record; (record = pop_record(&counted));)
        if (weft__slab_of(record)->free_count < full) push_record(spare, record);

    struct weft__slab *empty = NULL;
    weft__spin_lock(&pool->lock);
    for (struct weft__slab **at = &pool->slabs, *slab; (slab = *at);) {
        if (slab->free_count < full) {
            slab->free_count = 0;
            at = &slab->next;
            continue;
        }
        *at = slab->next;
        slab->next = empty;
        empty = slab;
        pool->capacity -= full;
    }
    unlock_depot(pool);
    return empty;
}

void weft__pool_trim(struct weft__pool *pool) {
    if (!weft__peek(&pool->has_surplus) || pthread_mutex_trylock(&pool->keep_slabs) != 0) return;
    struct weft__pool_cache spare = {0};
    weft__spin_lock(&pool->lock);
    if (pool->fewest_batches > pool->settled_batches + KEPT_BATCHES) {
        spare = pool->depot;
        pool->depot = (struct weft__pool_cache){0};
    }
    pool->fewest_batches = pool->depot.batch_count;
    unlock_depot(pool);

    if (spare.batches) {
        unmap_slabs(sift(pool, &spare));
        unsigned stuck = spare.batch_count;
        weft__pool_flush(pool, &spare);
        weft__spin_lock(&pool->lock);
        pool->settled_batches = stuck;
        unlock_depot(pool);
    }
    pthread_mutex_unlock(&pool->keep_slabs);
}

void weft__pool_walk(struct weft__pool *pool, void (*visit)(void *record, void *arg), void *arg) {
    pthread_mutex_lock(&pool->keep_slabs);
    weft__spin_lock(&pool->lock);
    struct weft__slab *slab = pool->slabs;
    size_t count = slab ? slab->carved : 0;
    weft__spin_unlock(&pool->lock);
    for (; slab; slab = slab->next, count = records_per_slab(pool))
        for (size_t i = 0; i < count; i++) visit(record_at(pool, slab, i), arg);
    pthread_mutex_unlock(&pool->keep_slabs);
}
