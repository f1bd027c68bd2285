/* Bytes that are collected up to a limit. */
#ifndef WEFT_OS_BYTES_H
#define WEFT_OS_BYTES_H

#include <stdbool.h>
#include <stddef.h>

/* All zero but `limit` is empty. */
struct weft__bytes {
    char *data;
    size_t size;
    size_t capacity; /* without the NUL; at most one over `limit`, to see that being passed */
    size_t limit;
};

/* Makes room for at least one more byte, and for `expected` in all if that is within the limit.
 * False without memory. */
bool weft__bytes_make_room(struct weft__bytes *bytes, size_t expected);

/* Counts bytes that were put in the room. If they pass the limit, it cuts them there and gives
 * false. */
bool weft__bytes_add(struct weft__bytes *bytes, size_t count);

/* Adds a NUL and gives the bytes to the caller to free, without the spare room. NULL without
 * memory. */
char *weft__bytes_finish(struct weft__bytes *bytes);

#endif
