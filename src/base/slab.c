#include "base/slab.h"

#include <assert.h>
#include <sys/mman.h>

static size_t taken_from(const struct weft__slab *slab) {
    return slab->carved - slab->returned.count;
}

void weft__slab_add(struct weft__depot *depot, struct weft__slab *slab, void *items, size_t stride,
                    size_t capacity) {
    *slab = (struct weft__slab){.owner = depot->pool->heap->owner,
                                .depot = depot,
                                .link_to_it = &depot->slabs,
                                .items = items,
                                .stride = (unsigned)stride,
                                .capacity = (unsigned)capacity};
    weft__spin_lock(&depot->lock);
    slab->next = depot->slabs;
    if (slab->next) slab->next->link_to_it = &slab->next;
    depot->slabs = slab;
    weft__list_append(&depot->slabs_with_room, &slab->with_room);
    weft__spin_unlock(&depot->lock);
}

/* The lowest address comes out first, since processors fetch ahead best in that direction. */
static void carve(struct weft__slab *slab, struct weft__batch *batch, size_t most) {
    size_t count = WEFT__MIN(most, slab->capacity - slab->carved);
    for (size_t i = count; i-- > 0;)
        weft__batch_push(batch, slab->items + (slab->carved + i) * slab->stride);
    slab->carved += (unsigned)count;
}

struct weft__batch weft__slab_take(struct weft__depot *depot, size_t most) {
    struct weft__batch batch = {0};
    weft__spin_lock(&depot->lock);
    if (depot->slabs_with_room) {
        struct weft__slab *slab =
            WEFT__CONTAINER_OF(depot->slabs_with_room, struct weft__slab, with_room);
        while (slab->returned.count && batch.count < most)
            weft__batch_push(&batch, weft__batch_pop(&slab->returned));
        if (!batch.count) carve(slab, &batch, most);
        assert(batch.count > 0);
        if (taken_from(slab) == slab->capacity)
            weft__list_remove(&depot->slabs_with_room, &slab->with_room);
        weft__tally(&depot->taken_count, batch.count);
    }
    weft__spin_unlock(&depot->lock);
    return batch;
}

bool weft__slab_put(struct weft__slab *slab, void *item) {
    struct weft__depot *depot = slab->depot;
    weft__spin_lock(&depot->lock);
    assert(taken_from(slab) > 0);
    if (taken_from(slab) == slab->capacity)
        weft__list_append(&depot->slabs_with_room, &slab->with_room);
    weft__batch_push(&slab->returned, item);
    weft__poke(&depot->taken_count, weft__peek(&depot->taken_count) - 1);
    bool unused = taken_from(slab) == 0;
    if (unused) {
        weft__list_remove(&depot->slabs_with_room, &slab->with_room);
        *slab->link_to_it = slab->next;
        if (slab->next) slab->next->link_to_it = slab->link_to_it;
    }
    weft__spin_unlock(&depot->lock);
    return unused;
}

/* At the limit on mappings the kernel refuses to split one. Only the addresses are lost then. */
void weft__slab_unmap(void *start, size_t size) {
    if (munmap(start, size) != 0) madvise(start, size, MADV_DONTNEED);
}

size_t weft__slab_items_taken(struct weft__pool *pool) {
    size_t count = 0;
    for (struct weft__depot *depot = weft__pool_next_depot(pool, NULL); depot;
         depot = weft__pool_next_depot(pool, depot))
        count += weft__peek(&depot->taken_count);
    return count;
}
