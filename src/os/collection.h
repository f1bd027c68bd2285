/* Bytes that are collected up to a limit. */
#ifndef WEFT_OS_COLLECTION_H
#define WEFT_OS_COLLECTION_H

#include <stdbool.h>
#include <stddef.h>

/* All zero but `limit` is empty. */
struct weft__collection {
    char *data;
    size_t size;
    size_t capacity; /* without the NUL; at most one over `limit`, to see that being passed */
    size_t limit;
};

/* Makes room for at least one more byte, and for `expected` in all if that is within the limit.
 * False without memory. */
bool weft__collection_make_room(struct weft__collection *bytes, size_t expected);

/* Counts bytes that were put in the room. If they pass the limit, it cuts them there and gives
 * false. */
bool weft__collection_add(struct weft__collection *bytes, size_t count);

/* Adds a NUL and gives the bytes to the caller to free, without the spare room. NULL without
 * memory. */
char *weft__collection_finish(struct weft__collection *bytes);

#endif
