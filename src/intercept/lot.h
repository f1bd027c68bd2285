/* The parking lot: the waits under way, by what they wait for. The C library's objects have no room
 * for a list of tasks, so the lists are kept here, by address or by descriptor. */
#ifndef WEFT_INTERCEPT_LOT_H
#define WEFT_INTERCEPT_LOT_H

#include <weft/event.h>

#include "hooks.h"

struct weft__lot_entry {
    uintptr_t key;
    struct weft__lot_entry *next, *previous; /* a ring; `next` is NULL outside the lot */
    weft_event woken;
};

enum { WEFT__LOT_ROWS = 509 };

struct __attribute__((aligned(64))) weft__lot_row {
    pthread_mutex_t lock;
    _Atomic(struct weft__lot_entry *) first;
};

extern struct weft__lot_row weft__lot[WEFT__LOT_ROWS];

static inline struct weft__lot_row *weft__lot_row_of(uintptr_t key) {
    return &weft__lot[key % WEFT__LOT_ROWS];
}

/* It needs no lock, and so sees only the entries that the caller's own locks order before it. */
static inline bool weft__lot_may_hold(uintptr_t key) {
    return atomic_load_explicit(&weft__lot_row_of(key)->first, memory_order_relaxed) != NULL;
}

/* False if this thread has the lock already, which takes a signal handler. */
bool weft__lot_lock(uintptr_t key);
void weft__lot_unlock(uintptr_t key);
/* Whether the caller is a signal handler whose thread was using one of the locks. */
bool weft__lot_is_interrupted(void);

/* The rest needs the lock. Entries with one key keep their order. */
void weft__lot_add(struct weft__lot_entry *entry);
void weft__lot_remove(struct weft__lot_entry *entry);
struct weft__lot_entry *weft__lot_first(uintptr_t key);

/* Whether the caller is the child of a vfork, which must leave its parent's waits alone. */
bool weft__lot_is_borrowed(void);

#endif
