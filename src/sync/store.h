/* The items in a queue: a ring, a stack or a heap, in one array that grows and shrinks. */
#ifndef WEFT_SYNC_STORE_H
#define WEFT_SYNC_STORE_H

#include <stdint.h>
#include <string.h>

#include "base/atomic.h"

enum weft__order { WEFT__FIFO, WEFT__LIFO, WEFT__BY_PRIORITY };

/* Unused bytes after a queue, and after its slots. Queues that one task makes lie side by side, and
 * would share cache lines though different workers use them. aligned_alloc is 7 times slower. */
enum { WEFT__QUEUE_PADDING = 64 };

struct weft__store {
    _Atomic size_t count;
    size_t head; /* where the first item is, modulo `allocated` */
    char *slots;
    size_t allocated; /* slots: a power of two, or 0 */
    size_t item_size, slot_size;
    enum weft__order order;
    size_t least_allocated; /* below which shrinking is not worth it */
    int (*compare)(const void *, const void *);
    _Atomic bool is_word_ring; /* first in, first out, of words, and too small to shrink */
    uint64_t serial;           /* orders items of equal priority */
};

/* False if `item_size` is beyond all reason. */
bool weft__store_init(struct weft__store *store, size_t item_size, enum weft__order order,
                      int (*compare)(const void *, const void *));
void weft__store_destroy(struct weft__store *store);

bool weft__store_resize(struct weft__store *store, size_t allocated);
void weft__heap_add(struct weft__store *store, const void *item);
void weft__heap_take(struct weft__store *store, void *item);

/* Most items are a word, which is not worth a call. */
WEFT__INLINE void weft__copy_item(void *to, const void *from, size_t size) {
    if (WEFT__LIKELY(size == sizeof(uint64_t)))
        memcpy(to, from, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        memcpy(to, from, sizeof(uint32_t));
    else if (size)
        memcpy(to, from, size);
}

WEFT__INLINE size_t weft__store_count(const struct weft__store *store) {
    return weft__peek(&store->count);
}

WEFT__INLINE char *weft__store_slot(const struct weft__store *store, size_t index, size_t size) {
    return store->slots + ((store->head + index) & (store->allocated - 1)) * size;
}

WEFT__INLINE void weft__ring_add(struct weft__store *store, const void *item, size_t size) {
    size_t count = weft__store_count(store);
    weft__poke(&store->count, count + 1);
    weft__copy_item(weft__store_slot(store, count, size), item, size);
}

WEFT__INLINE void weft__ring_take(struct weft__store *store, void *item, size_t size) {
    const char *slot = weft__store_slot(store, 0, size);
    store->head++;
    weft__poke(&store->count, weft__store_count(store) - 1);
    weft__copy_item(item, slot, size);
}

/* False without memory. */
WEFT__INLINE bool weft__store_add(struct weft__store *store, const void *item) {
    size_t count = weft__store_count(store);
    if (WEFT__UNLIKELY(count == store->allocated) &&
        !weft__store_resize(store, count ? 2 * count : 1))
        return false;
    if (WEFT__UNLIKELY(store->order == WEFT__BY_PRIORITY))
        weft__heap_add(store, item);
    else
        weft__ring_add(store, item, store->item_size);
    return true;
}

/* It must not be empty. */
WEFT__INLINE void weft__store_take(struct weft__store *store, void *item) {
    size_t count = weft__store_count(store) - 1;
    if (WEFT__LIKELY(store->order == WEFT__FIFO)) {
        weft__ring_take(store, item, store->item_size);
    } else {
        weft__poke(&store->count, count);
        if (store->order == WEFT__LIFO)
            weft__copy_item(item, weft__store_slot(store, count, store->item_size),
                            store->item_size);
        else
            weft__heap_take(store, item);
    }
    if (WEFT__UNLIKELY(store->allocated > store->least_allocated) && count < store->allocated / 8)
        weft__store_resize(store, store->allocated / 2);
}

#endif
