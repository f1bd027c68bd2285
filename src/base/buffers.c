#include "base/buffers.h"

#include <stdlib.h>

enum {
    MOST_CACHED_BYTES = 256 * 1024, /* of each class; a thread may free more than it ever takes */
    BATCH_SIZE = 4,
    KEPT = 2
};

/* A short message, a page, a TLS record and a bulk transfer, each with room for a header. */
static const size_t class_sizes[WEFT__BUFFER_CLASSES] = {256, 4096 + 256, 16384 + 512,
                                                         65536 + 1024};

/* WEFT__BUFFER_CLASSES if it is too large for any. */
static size_t class_of(size_t size) {
    size_t index = 0;
    while (index < WEFT__BUFFER_CLASSES && class_sizes[index] < size) index++;
    return index;
}

static struct weft__batch make_buffer(struct weft__depot *depot) {
    struct weft__batch batch = {0};
    void *buffer = malloc(depot->pool->item_size);
    if (buffer) weft__batch_push(&batch, buffer);
    return batch;
}

static void release_buffer(struct weft__pool *pool, struct weft__free_item *buffer) {
    (void)pool;
    free(buffer);
}

void weft__buffer_pools_init(struct weft__pool pools[WEFT__BUFFER_CLASSES],
                             struct weft__heap *heap) {
    static const struct weft__pool_source source = {.make = make_buffer, .release = release_buffer};
    for (size_t i = 0; i < WEFT__BUFFER_CLASSES; i++)
        pools[i] = (struct weft__pool){.source = &source,
                                       .heap = heap,
                                       .item_size = class_sizes[i],
                                       .batch_size = BATCH_SIZE,
                                       .kept = KEPT};
}

void *weft__buffer_take(struct weft__pool pools[], struct weft__cache caches[], size_t *size) {
    size_t index = class_of(*size);
    if (index == WEFT__BUFFER_CLASSES) return malloc(*size);
    *size = class_sizes[index];
    return caches ? weft__pool_take(&pools[index], &caches[index]) : malloc(*size);
}

void weft__buffer_give(struct weft__cache caches[], void *buffer, size_t size) {
    size_t index = class_of(size);
    struct weft__cache *cache = caches && index < WEFT__BUFFER_CLASSES ? &caches[index] : NULL;
    if (cache && cache->depot && cache->free.count * size < MOST_CACHED_BYTES)
        weft__batch_push(&cache->free, buffer);
    else
        free(buffer);
}
