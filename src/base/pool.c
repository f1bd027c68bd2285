#include "base/pool.h"

#include <assert.h>
#include <stdlib.h>

#include "base/clock.h"

enum { RELEASED_PER_STEP = 128 };

/* With the depot locked. */
static void push_batch(struct weft__depot *depot, unsigned generation, struct weft__batch batch) {
    assert(batch.count > 0);
    batch.first->next_batch = depot->batches[generation];
    batch.first->batch_size = batch.count;
    depot->batches[generation] = batch.first;
    depot->free_count += batch.count;
}

/* With the depot locked. A flushed cache is one batch of any length, so it may have to be cut. */
static struct weft__batch pop_batch(struct weft__depot *depot, unsigned generation, size_t most) {
    struct weft__free_item *first = depot->batches[generation];
    if (!first) return (struct weft__batch){0};
    size_t count = first->batch_size;
    depot->batches[generation] = first->next_batch;
    depot->free_count -= count;
    if (count <= most) return (struct weft__batch){first, count};

    struct weft__free_item *last = first;
    for (size_t i = 1; i < most; i++) last = last->next;
    push_batch(depot, generation, (struct weft__batch){last->next, count - most});
    last->next = NULL;
    return (struct weft__batch){first, most};
}

/* Returns whether it set `needs_trim`. start_period clears that before it locks the depots, so
 * either it finds this batch, or this finds the flag clear. */
static bool deposit(struct weft__depot *depot, struct weft__batch batch) {
    if (!batch.count) return false;
    struct weft__pool *pool = depot->pool;
    weft__spin_lock(&depot->lock);
    push_batch(depot, WEFT__RECENT, batch);
    bool sets_flag = depot->free_count > pool->kept && !weft__peek(&pool->heap->needs_trim);
    if (sets_flag) weft__poke(&pool->heap->needs_trim, true);
    weft__spin_unlock(&depot->lock);
    return sets_flag;
}

/* The youngest free items; none if there is none. */
static struct weft__batch withdraw(struct weft__depot *depot) {
    struct weft__batch batch = {0};
    weft__spin_lock(&depot->lock);
    for (unsigned generation = 0; !batch.count && generation < WEFT__GENERATIONS; generation++)
        batch = pop_batch(depot, generation, depot->pool->batch_size);
    weft__spin_unlock(&depot->lock);
    return batch;
}

static struct weft__batch withdraw_or_make(struct weft__depot *depot) {
    struct weft__batch batch = withdraw(depot);
    return batch.count ? batch : depot->pool->source->make(depot);
}

static struct weft__depot *first_depot(struct weft__heap *heap) {
    return weft__load(&heap->depots, acquire); /* pairs with weft__cache_add_depot */
}

bool weft__cache_add_depot(struct weft__pool *pool, struct weft__cache *cache) {
    assert(!cache->depot);
    struct weft__depot *depot = aligned_alloc(_Alignof(struct weft__depot), sizeof *depot);
    if (!depot) return false;
    *depot = (struct weft__depot){.pool = pool, .next = first_depot(pool->heap)};
    while (!weft__cas(&pool->heap->depots, &depot->next, depot)) continue;
    cache->depot = depot;
    return true;
}

struct weft__depot *weft__pool_next_depot(struct weft__pool *pool, struct weft__depot *depot) {
    depot = depot ? depot->next : first_depot(pool->heap);
    while (depot && depot->pool != pool) depot = depot->next;
    return depot;
}

bool weft__pool_refill(struct weft__pool *pool, struct weft__cache *cache) {
    assert(!cache->free.count);
    if (!cache->depot && !weft__cache_add_depot(pool, cache)) return false;
    cache->free = withdraw_or_make(cache->depot);
    if (cache->free.count) return true;

    /* The host has refused, so this borrows what other threads have to spare. */
    weft__cache_send_foreign(cache);
    for (struct weft__depot *other = weft__pool_next_depot(pool, NULL); other;
         other = weft__pool_next_depot(pool, other)) {
        if (other == cache->depot) continue;
        cache->free = withdraw_or_make(other);
        if (cache->free.count) return true;
    }
    return false;
}

void *weft__pool_take_shared(struct weft__pool *pool) {
    weft__spin_lock(&pool->shared_lock);
    void *item = weft__pool_take(pool, &pool->shared);
    weft__spin_unlock(&pool->shared_lock);
    return item;
}

bool weft__depot_give(struct weft__depot *depot, void *item) {
    struct weft__batch batch = {0};
    weft__batch_push(&batch, item);
    return deposit(depot, batch);
}

void weft__cache_send_foreign(struct weft__cache *cache) {
    deposit(cache->foreign_depot, cache->foreign);
    cache->foreign = (struct weft__batch){0};
}

void weft__cache_give_foreign(struct weft__cache *cache, void *item, struct weft__depot *owner) {
    if (owner != cache->foreign_depot || cache->foreign.count == owner->pool->batch_size)
        weft__cache_send_foreign(cache);
    cache->foreign_depot = owner;
    weft__batch_push(&cache->foreign, item);
}

void weft__cache_flush(struct weft__cache *cache) {
    weft__cache_send_foreign(cache);
    deposit(cache->depot, cache->free);
    cache->free = (struct weft__batch){0};
}

static void release_all(struct weft__pool *pool, struct weft__batch batch) {
    while (batch.count) pool->source->release(pool, weft__batch_pop(&batch));
}

void weft__pool_destroy(struct weft__pool *pool) {
    while (pool->unpurged) pool->source->purge(pool);
    for (struct weft__depot *depot = weft__pool_next_depot(pool, NULL); depot;
         depot = weft__pool_next_depot(pool, depot)) {
        if (pool->source->destroy)
            pool->source->destroy(depot);
        else
            while (depot->free_count) release_all(pool, withdraw(depot));
    }
}

void weft__heap_init(struct weft__heap *heap, void *owner) {
    *heap = (struct weft__heap){.owner = owner, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void weft__heap_destroy(struct weft__heap *heap) {
    for (struct weft__depot *depot = first_depot(heap), *next; depot; depot = next) {
        next = depot->next;
        free(depot);
    }
    pthread_mutex_destroy(&heap->lock);
}

static void start_period(struct weft__heap *heap) {
    weft__poke(&heap->needs_trim, false);
    weft__fence(); /* a depot that this does not find yet will find the flag clear */
    heap->trimming = first_depot(heap);
    for (struct weft__depot *depot = heap->trimming; depot; depot = depot->next) {
        weft__spin_lock(&depot->lock);
        assert(!depot->batches[WEFT__SURPLUS]);
        if (depot->free_count > depot->pool->kept) {
            depot->batches[WEFT__SURPLUS] = depot->batches[WEFT__AGED];
            depot->batches[WEFT__AGED] = depot->batches[WEFT__RECENT];
            depot->batches[WEFT__RECENT] = NULL;
            weft__poke(&heap->needs_trim, true);
        }
        weft__spin_unlock(&depot->lock);
    }
}

/* False if the depot has nothing more to give. All of its surplus is released before any is purged,
 * so that neighbours go back to the host in one call. */
static bool trim_step(struct weft__depot *depot) {
    struct weft__pool *pool = depot->pool;
    weft__spin_lock(&depot->lock);
    struct weft__batch batch = pop_batch(depot, WEFT__SURPLUS, RELEASED_PER_STEP);
    weft__spin_unlock(&depot->lock);
    release_all(pool, batch);
    if (batch.count) return true;
    if (!pool->unpurged) return false;
    pool->source->purge(pool);
    return true;
}

bool weft__heap_trim(struct weft__heap *heap, int64_t period, int64_t duration) {
    if (pthread_mutex_trylock(&heap->lock) != 0) return false;
    int64_t began = weft__clock();
    if (!heap->trimming && began - heap->aged_at >= period) {
        heap->aged_at = began;
        start_period(heap);
    }
    while (heap->trimming) {
        if (!trim_step(heap->trimming))
            heap->trimming = heap->trimming->next;
        else if (weft__clock() - began >= duration)
            break;
    }
    bool unfinished = heap->trimming != NULL;
    pthread_mutex_unlock(&heap->lock);
    return unfinished;
}
