#include "io/blocks.h"

#include <stdlib.h>

#include "io/hub.h"

enum { KEPT_PER_CLASS = 256 * 1024 };

/* A short message, a page, a TLS record and a bulk transfer, each with room for a header. */
static const size_t class_sizes[WEFT__BLOCK_CLASSES] = {256, 4096 + 256, 16384 + 512, 65536 + 1024};

static size_t class_of(size_t size) {
    size_t index = 0;
    while (index < WEFT__BLOCK_CLASSES && class_sizes[index] < size) index++;
    return index;
}

void *weft__block_new(size_t *size) {
    size_t index = class_of(*size);
    if (index == WEFT__BLOCK_CLASSES) return malloc(*size);
    *size = class_sizes[index];
    struct weft__hub *hub = weft__own_hub();
    void **block = hub ? hub->blocks.first[index] : NULL;
    if (!block) return malloc(*size);
    hub->blocks.first[index] = *block;
    hub->blocks.bytes[index] -= *size;
    return block;
}

void weft__block_free(void *block, size_t size) {
    size_t index = class_of(size);
    struct weft__hub *hub = weft__own_hub();
    if (!hub || index == WEFT__BLOCK_CLASSES || hub->blocks.bytes[index] >= KEPT_PER_CLASS) {
        free(block);
        return;
    }
    *(void **)block = hub->blocks.first[index];
    hub->blocks.first[index] = block;
    hub->blocks.bytes[index] += size;
}

void weft__block_cache_empty(struct weft__block_cache *cache) {
    for (size_t index = 0; index < WEFT__BLOCK_CLASSES; index++) {
        for (void **block; (block = cache->first[index]);) {
            cache->first[index] = *block;
            free(block);
        }
        cache->bytes[index] = 0;
    }
}
