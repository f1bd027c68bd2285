/* Blocks for buffers, in a few sizes. A worker with a hub keeps some that were freed, so that a
 * stream can give its buffer up whenever it is empty, and get another without the allocator. */
#ifndef WEFT_IO_BLOCKS_H
#define WEFT_IO_BLOCKS_H

#include <stddef.h>

enum { WEFT__BLOCK_CLASSES = 4 };

/* All zero is empty. */
struct weft__block_cache {
    void *first[WEFT__BLOCK_CLASSES];
    size_t bytes[WEFT__BLOCK_CLASSES];
};

/* Any thread. At least `*size` bytes, and `*size` becomes how many; NULL without memory. */
void *weft__block_new(size_t *size);
void weft__block_free(void *block, size_t size);

void weft__block_cache_empty(struct weft__block_cache *cache);

#endif
