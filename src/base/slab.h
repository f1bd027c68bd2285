/* A slab is one mapping that holds items of a pool, and belongs to one depot. It can go back to the
 * host once all of its items have come back to it. */
#ifndef WEFT_BASE_SLAB_H
#define WEFT_BASE_SLAB_H

#include "base/pool.h"

/* It heads its mapping. Apart from what is fixed, it is under its depot's lock. */
struct weft__slab {
    void *owner; /* the heap's */
    struct weft__depot *depot;
    struct weft__slab *next, **link_to_it; /* among all of the depot's */
    struct weft__link with_room;           /* listed while taken < capacity */
    struct weft__batch returned;
    struct weft__slab *next_unpurged; /* under the heap's lock */
    _Atomic(uint64_t *) notes;        /* for base/records.c */
    char *items;
    unsigned stride, capacity;
    unsigned carved; /* the items from here on have never been touched */
};

/* Gives `depot` a zeroed slab with room for `capacity` items, `stride` bytes apart from `items`. */
void weft__slab_add(struct weft__depot *depot, struct weft__slab *slab, void *items, size_t stride,
                    size_t capacity);

/* Up to `most` items from one of the depot's slabs. None if they are all full. */
struct weft__batch weft__slab_take(struct weft__depot *depot, size_t most);

/* True if `item` was the last one out. The slab has then left its depot, for the caller to unmap.
 */
bool weft__slab_put(struct weft__slab *slab, void *item);

/* Unmaps one slab, or several neighbours. */
void weft__slab_unmap(void *start, size_t size);

/* How many items are out of the pool's slabs: in use, or free in a cache or a depot. Any thread. */
size_t weft__slab_items_taken(struct weft__pool *pool);

#endif
