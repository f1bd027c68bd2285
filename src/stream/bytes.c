#include "stream/bytes.h"

#include "io/blocks.h"

enum { FEW_BYTES = 2048, WORTH_SHRINKING = 8 /* times too large */ };

void weft__bytes_clear(struct weft__bytes **bytes) {
    struct weft__bytes *block = *bytes;
    *bytes = NULL;
    if (!block) return;
    if (block->is_lent)
        block->is_orphaned = true;
    else
        weft__block_free(block, sizeof *block + block->capacity);
}

const void *weft__bytes_lend(struct weft__bytes *bytes, struct weft__bytes **loan) {
    bytes->is_lent = true;
    *loan = bytes;
    return weft__bytes_front(bytes);
}

void weft__bytes_end_loan(struct weft__bytes **loan) {
    if (!*loan) return;
    (*loan)->is_lent = false;
    if ((*loan)->is_orphaned) weft__bytes_clear(loan);
    *loan = NULL;
}

static bool move_to_new_block(struct weft__bytes **bytes, size_t capacity) {
    size_t size = sizeof **bytes + capacity;
    struct weft__bytes *moved = weft__block_new(&size);
    if (!moved) return false;
    struct weft__bytes *old = *bytes;
    *moved = (struct weft__bytes){.end = weft__bytes_size(old), .capacity = size - sizeof *moved};
    if (old) {
        moved->searched = old->searched;
        moved->delimiter_hash = old->delimiter_hash;
        memcpy(moved->data, weft__bytes_front(old), moved->end);
        weft__bytes_clear(bytes);
    }
    *bytes = moved;
    return true;
}

bool weft__bytes_reserve(struct weft__bytes **bytes, size_t room) {
    struct weft__bytes *old = *bytes;
    size_t size = weft__bytes_size(old);
    if (old && old->capacity - old->end >= room) return true;
    /* Slide them only if no more bytes move than were taken; else double. So copying is amortised.
     */
    if (!old || old->is_lent || old->capacity - size < room || size > old->start)
        return move_to_new_block(bytes, size + WEFT__MAX(room, size));
    memmove(old->data, weft__bytes_front(old), size);
    old->start = 0;
    old->end = size;
    return true;
}

void weft__bytes_shrink(struct weft__bytes **bytes) {
    size_t size = weft__bytes_size(*bytes);
    if (size && (*bytes)->capacity > WEFT__MAX(size * WORTH_SHRINKING, FEW_BYTES))
        move_to_new_block(bytes, size);
}
