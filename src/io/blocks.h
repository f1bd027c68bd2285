/* Blocks for buffers. Each worker caches some that were freed, so that a stream can give its buffer
 * up whenever it is empty, and get another without the allocator. */
#ifndef WEFT_IO_BLOCKS_H
#define WEFT_IO_BLOCKS_H

#include <stddef.h>

/* Any thread. At least `*size` bytes, and `*size` becomes how many; NULL without memory. */
void *weft__block_new(size_t *size);
void weft__block_free(void *block, size_t size);

#endif
