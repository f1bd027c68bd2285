#include "io/slots.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

enum { FIRST_SLOTS = 64, MOST_SLOTS = 1 << 30 };

void weft__slots_init(struct weft__slots *slots) {
    *slots = (struct weft__slots){.first_free = WEFT__NO_SLOT};
}

void weft__slots_destroy(struct weft__slots *slots) {
    free(slots->at);
}

static bool grow(struct weft__slots *slots) {
    if (slots->capacity == MOST_SLOTS) return false;
    uint32_t capacity = slots->capacity ? 2 * slots->capacity : FIRST_SLOTS;
    struct weft__slot *moved = realloc(slots->at, capacity * sizeof *moved);
    if (!moved) return false;
    slots->at = moved;
    slots->capacity = capacity;
    return true;
}

int weft__slot_take(struct weft__slots *slots, void *subject, enum weft__slot_kind kind) {
    if (slots->is_closed) return -ESHUTDOWN;
    uint32_t index = slots->first_free;
    if (index != WEFT__NO_SLOT)
        slots->first_free = slots->at[index].next;
    else if (slots->touched < slots->capacity || grow(slots))
        index = slots->touched++;
    else
        return -ENOMEM;
    slots->at[index] = (struct weft__slot){.subject = subject, .kind = (uint8_t)kind};
    weft__tally(&slots->used, 1);
    weft__tally(&slots->taken, 1);
    return (int)index;
}

void weft__slot_give(struct weft__slots *slots, uint32_t index) {
    assert(index < slots->touched && weft__peek(&slots->used) > 0);
    slots->at[index] = (struct weft__slot){.next = slots->first_free};
    slots->first_free = index;
    weft__poke(&slots->used, weft__peek(&slots->used) - 1);
}
