/* A queue of bytes behind one pointer, which is NULL whenever the queue is empty. */
#ifndef WEFT_STREAM_BYTES_H
#define WEFT_STREAM_BYTES_H

#include <string.h>
#include <weft/common.h>

#include "base/compiler.h"

struct weft__bytes {
    size_t start, end, capacity;
    size_t searched;         /* how many from `start` are known to hold no `delimiter_hash` */
    uint64_t delimiter_hash; /* a delimiter's fingerprint */
    bool is_lent;            /* the user has a pointer into it, so its bytes stay where they are */
    bool is_orphaned;        /* Its queue has let go of it, so the end of the loan frees it. */
    _Alignas(size_t) char data[];
};

WEFT__INLINE size_t weft__bytes_size(const struct weft__bytes *bytes) {
    return bytes ? bytes->end - bytes->start : 0;
}

WEFT__INLINE char *weft__bytes_front(struct weft__bytes *bytes) {
    return bytes->data + bytes->start;
}

void weft__bytes_clear(struct weft__bytes **bytes);

/* Makes room for at least `room` more at `end`, or returns false. Follow it with a commit. */
bool weft__bytes_reserve(struct weft__bytes **bytes, size_t room);

WEFT__INLINE void weft__bytes_commit(struct weft__bytes **bytes, size_t count) {
    (*bytes)->end += count;
    if ((*bytes)->end == (*bytes)->start) weft__bytes_clear(bytes);
}

/* False, with nothing added, without memory. */
WEFT__INLINE bool weft__bytes_add(struct weft__bytes **bytes, const void *data, size_t size) {
    if (!size) return true;
    bool fits = *bytes && (*bytes)->capacity - (*bytes)->end >= size;
    if (!fits && !weft__bytes_reserve(bytes, size)) return false;
    memcpy((*bytes)->data + (*bytes)->end, data, size);
    (*bytes)->end += size;
    return true;
}

WEFT__INLINE void weft__bytes_drop(struct weft__bytes **bytes, size_t count) {
    (*bytes)->start += count;
    (*bytes)->searched = 0;
    if ((*bytes)->start == (*bytes)->end) weft__bytes_clear(bytes);
}

/* Moves up to `size` bytes out of a queue that is not empty, and returns how many. */
WEFT__INLINE size_t weft__bytes_take(struct weft__bytes **bytes, void *buffer, size_t size) {
    size = WEFT__MIN(size, (*bytes)->end - (*bytes)->start);
    memcpy(buffer, weft__bytes_front(*bytes), size);
    weft__bytes_drop(bytes, size);
    return size;
}

/* Returns the front of a queue that is not empty, and keeps the bytes there, whatever happens to
 * the queue, until the loan is ended. */
const void *weft__bytes_lend(struct weft__bytes *bytes, struct weft__bytes **loan);
/* `*loan` may be NULL, and is afterwards. */
void weft__bytes_end_loan(struct weft__bytes **loan);

/* Before a long wait: moves a few bytes out of a large block. */
void weft__bytes_shrink(struct weft__bytes **bytes);

#endif
