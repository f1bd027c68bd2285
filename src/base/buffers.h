/* Pools of buffers, in a few sizes. A buffer comes from malloc and has no owner, since a stream may
 * outlive the runtime that filled it. It goes to the cache of whichever thread frees it. */
#ifndef WEFT_BASE_BUFFERS_H
#define WEFT_BASE_BUFFERS_H

#include "base/pool.h"

enum { WEFT__BUFFER_CLASSES = 4 };

void weft__buffer_pools_init(struct weft__pool pools[WEFT__BUFFER_CLASSES],
                             struct weft__heap *heap);

/* At least `*size` bytes, and `*size` becomes how many; NULL without memory. A thread that has no
 * caches passes NULL for them, and for the pools. */
void *weft__buffer_take(struct weft__pool pools[], struct weft__cache caches[], size_t *size);
void weft__buffer_give(struct weft__cache caches[], void *buffer, size_t size);

#endif
