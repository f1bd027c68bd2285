#include "io/blocks.h"

#include <stdlib.h>

#include "io/hub.h"

enum { KEPT_PER_CLASS = 256 * 1024 };

/* A short message, a page, a TLS record and a bulk transfer, each with room for a header. */
static const size_t class_sizes[WEFT__BLOCK_CLASSES] = {256, 4096 + 256, 16384 + 512, 65536 + 1024};

static size_t class_of(size_t size) {
    size_t class = 0;
    while (class < WEFT__BLOCK_CLASSES && class_sizes[class] < size) class ++;
    return class;
}

void *weft__block_new(size_t *size) {
    size_t class = class_of(*size);
    if (class == WEFT__BLOCK_CLASSES) return malloc(*size);
    *size = class_sizes[class];
    struct weft__hub *hub = weft__own_hub();
    void **block = hub ? hub->blocks.first[class] : NULL;
    if (!block) return malloc(*size);
    hub->blocks.first[class] = *block;
    hub->blocks.bytes[class] -= *size;
    return block;
}

void weft__block_free(void *block, size_t size) {
    size_t class = class_of(size);
    struct weft__hub *hub = weft__own_hub();
    if (!hub || class == WEFT__BLOCK_CLASSES || hub->blocks.bytes[class] >= KEPT_PER_CLASS) {
        free(block);
        return;
    }
    *(void **)block = hub->blocks.first[class];
    hub->blocks.first[class] = block;
    hub->blocks.bytes[class] += size;
}

void weft__block_cache_empty(struct weft__block_cache *cache) {
    for (size_t class = 0; class < WEFT__BLOCK_CLASSES; class ++) {
        for (void **block; (block = cache->first[class]);) {
            cache->first[class] = *block;
            free(block);
        }
        cache->bytes[class] = 0;
    }
}
