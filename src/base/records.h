/* A pool of small records. Its slabs are aligned, so a record's address leads to its owner.
 *
 * A free record keeps its first eight bytes, and a slab is unmapped only under the heap's lock. So
 * the records can be walked while they come and go. */
#ifndef WEFT_BASE_RECORDS_H
#define WEFT_BASE_RECORDS_H

#include "base/slab.h"

enum { WEFT__SLAB_SIZE = 64 * 1024 };

void weft__record_pool_init(struct weft__pool *pool, struct weft__heap *heap, size_t record_size);

/* Visits each record, free or not. Those that are taken meanwhile may be missed. */
void weft__records_walk(struct weft__pool *pool, void (*visit)(void *record, void *arg), void *arg);

/* A word that goes with a record in use, for what few records need. It holds what was last put
 * there, perhaps for an earlier user. NULL without memory, which cannot be once it has been had. */
uint64_t *weft__record_note(const void *record);

WEFT__INLINE struct weft__slab *weft__slab_of(const void *record) {
    return (struct weft__slab *)((uintptr_t)record & ~(uintptr_t)(WEFT__SLAB_SIZE - 1));
}

WEFT__INLINE void weft__record_give(struct weft__cache *cache, void *record) {
    weft__cache_give(cache, record, weft__slab_of(record)->depot);
}

/* For threads that have no cache. It returns what weft__depot_give does. */
WEFT__INLINE bool weft__record_give_shared(void *record) {
    return weft__depot_give(weft__slab_of(record)->depot, record);
}

#endif
