#include "sync/store.h"

#include <stdlib.h>

/* An array smaller than this is not shrunk: the copying would cost more than the memory. */
enum { KEPT_BYTES = 256 * 1024 };

bool weft__store_init(struct weft__store *store, size_t item_size, enum weft__order order,
                      int (*compare)(const void *, const void *)) {
    if (item_size > SIZE_MAX / 4) return false;
    size_t slot_size = item_size;
    if (order == WEFT__BY_PRIORITY) {
        /* A serial follows each item, and `compare` gets items as aligned as their size allows. */
        size_t alignment =
            item_size % _Alignof(max_align_t) ? sizeof(uint64_t) : _Alignof(max_align_t);
        slot_size = (item_size + sizeof(uint64_t) + alignment - 1) / alignment * alignment;
    }
    *store = (struct weft__store){.item_size = item_size,
                                  .slot_size = slot_size,
                                  .order = order,
                                  .least_allocated = KEPT_BYTES / (slot_size + 1) + 1,
                                  .compare = compare};
    return true;
}

void weft__store_destroy(struct weft__store *store) {
    free(store->slots);
}

bool weft__store_resize(struct weft__store *store, size_t allocated) {
    size_t bytes;
    if (__builtin_mul_overflow(allocated, store->slot_size, &bytes) ||
        __builtin_add_overflow(bytes, (size_t)WEFT__QUEUE_PADDING, &bytes))
        return false;
    char *slots = malloc(bytes);
    if (!slots) return false;
    size_t count = weft__store_count(store);
    if (count) {
        size_t unwrapped =
            WEFT__MIN(count, store->allocated - (store->head & (store->allocated - 1)));
        memcpy(slots, weft__store_slot(store, 0, store->slot_size), unwrapped * store->slot_size);
        memcpy(slots + unwrapped * store->slot_size, store->slots,
               (count - unwrapped) * store->slot_size);
    }
    free(store->slots);
    store->slots = slots;
    store->head = 0;
    store->allocated = allocated;
    weft__poke(&store->is_word_ring, store->order == WEFT__FIFO &&
                                         store->item_size == sizeof(uint64_t) &&
                                         allocated <= store->least_allocated);
    return true;
}

WEFT__INLINE char *heap_slot(const struct weft__store *store, size_t index) {
    return store->slots + index * store->slot_size;
}

WEFT__INLINE uint64_t *serial_of(const struct weft__store *store, char *slot) {
    return (uint64_t *)(void *)(slot + store->slot_size) - 1;
}

WEFT__INLINE bool precedes(const struct weft__store *store, char *one, char *other) {
    int order = store->compare(one, other);
    return order ? order < 0 : *serial_of(store, one) < *serial_of(store, other);
}

WEFT__INLINE void move_slot(const struct weft__store *store, char *to, const char *from) {
    if (store->slot_size == 2 * sizeof(uint64_t))
        memcpy(to, from, 2 * sizeof(uint64_t));
    else
        memcpy(to, from, store->slot_size);
}

void weft__heap_add(struct weft__store *store, const void *item) {
    size_t hole = weft__store_count(store);
    weft__poke(&store->count, hole + 1);
    /* Being the newest, it stays behind its equals. */
    for (size_t parent; hole; hole = parent) {
        parent = (hole - 1) / 2;
        if (store->compare(item, heap_slot(store, parent)) >= 0) break;
        move_slot(store, heap_slot(store, hole), heap_slot(store, parent));
    }
    weft__copy_item(heap_slot(store, hole), item, store->item_size);
    *serial_of(store, heap_slot(store, hole)) = store->serial++;
}

/* The last item nearly always belongs near the bottom. So the hole goes all the way down, at one
 * comparison a level, and the item then climbs from there. */
void weft__heap_take(struct weft__store *store, void *item) {
    size_t count = weft__store_count(store);
    weft__copy_item(item, heap_slot(store, 0), store->item_size);
    if (!count) return;
    size_t hole = 0;
    for (size_t child; (child = 2 * hole + 1) < count; hole = child) {
        __builtin_prefetch(heap_slot(store, WEFT__MIN(4 * child + 3, count)));
        if (child + 1 < count)
            child += precedes(store, heap_slot(store, child + 1), heap_slot(store, child));
        move_slot(store, heap_slot(store, hole), heap_slot(store, child));
    }
    char *last = heap_slot(store, count);
    for (size_t parent; hole; hole = parent) {
        parent = (hole - 1) / 2;
        if (!precedes(store, last, heap_slot(store, parent))) break;
        move_slot(store, heap_slot(store, hole), heap_slot(store, parent));
    }
    move_slot(store, heap_slot(store, hole), last);
}
