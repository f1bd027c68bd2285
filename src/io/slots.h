/* A hub's table of watches and requests. The kernel knows each by its slot's index, never by an
 * address, so a report that comes late does no harm. Every call needs the hub's lock. */
#ifndef WEFT_IO_SLOTS_H
#define WEFT_IO_SLOTS_H

#include <stdint.h>

#include "base/atomic.h"

#define WEFT__NO_SLOT UINT32_MAX

enum weft__slot_kind { WEFT__IN_SET, WEFT__RING_POLL, WEFT__RING_RECEIVE, WEFT__RING_REQUEST };

struct weft__slot {
    void *subject; /* a source, which the slot holds, or a request; NULL once that has left */
    uint32_t next; /* in the free list, or in the ring's queue */
    uint8_t kind;
    uint8_t state; /* the ring's */
};

struct weft__slots {
    struct weft__slot *at;
    uint32_t capacity;
    uint32_t touched; /* those beyond have never been used, and so take no memory */
    uint32_t first_free;
    bool is_closed;         /* the hub is retiring */
    _Atomic uint32_t used;  /* any thread may peek at these two */
    _Atomic uint64_t taken; /* since the start */
};

void weft__slots_init(struct weft__slots *slots);
void weft__slots_destroy(struct weft__slots *slots);

/* Gives an index, -ENOMEM, or -ESHUTDOWN once the table is closed. It may move the table. */
int weft__slot_take(struct weft__slots *slots, void *subject, enum weft__slot_kind kind);
void weft__slot_give(struct weft__slots *slots, uint32_t index);

#endif
