#include "lot.h"

#include <assert.h>

struct weft__lot_row weft__lot[WEFT__LOT_ROWS];
static pid_t owner;
/* The locks that this thread holds, or is in the middle of taking or releasing. */
static _Thread_local volatile int locks_in_use __attribute__((tls_model("initial-exec")));

/* The child of a fork has none of the waits, and none of the threads that held the locks. */
static void reset(void) {
    owner = getpid();
    for (size_t i = 0; i < WEFT__LOT_ROWS; i++)
        weft__lot[i] = (struct weft__lot_row){.lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP};
}

/* Before the program's own constructors, which may start a runtime. */
__attribute__((constructor(101))) static void start(void) {
    reset();
    pthread_atfork(NULL, NULL, reset);
}

bool weft__lot_is_borrowed(void) {
    return getpid() != owner;
}

bool weft__lot_lock(uintptr_t key) {
    locks_in_use++;
    if (WEFT__NEXT(pthread_mutex_lock)(&weft__lot_row_of(key)->lock) == 0) return true;
    locks_in_use--;
    return false;
}

void weft__lot_unlock(uintptr_t key) {
    WEFT__NEXT(pthread_mutex_unlock)(&weft__lot_row_of(key)->lock);
    locks_in_use--;
}

bool weft__lot_is_interrupted(void) {
    return locks_in_use > 0;
}

/* Relaxed, here and below: the lock orders them. */
static struct weft__lot_entry *first_in(struct weft__lot_row *row) {
    return atomic_load_explicit(&row->first, memory_order_relaxed);
}

void weft__lot_add(struct weft__lot_entry *entry) {
    assert(!entry->next);
    struct weft__lot_row *row = weft__lot_row_of(entry->key);
    struct weft__lot_entry *first = first_in(row);
    entry->next = first ? first : entry;
    entry->previous = first ? first->previous : entry;
    entry->previous->next = entry;
    entry->next->previous = entry;
    if (!first) atomic_store_explicit(&row->first, entry, memory_order_relaxed);
}

void weft__lot_remove(struct weft__lot_entry *entry) {
    assert(entry->next);
    struct weft__lot_row *row = weft__lot_row_of(entry->key);
    entry->previous->next = entry->next;
    entry->next->previous = entry->previous;
    if (first_in(row) == entry)
        atomic_store_explicit(&row->first, entry->next == entry ? NULL : entry->next,
                              memory_order_relaxed);
    entry->next = NULL;
}

struct weft__lot_entry *weft__lot_first(uintptr_t key) {
    struct weft__lot_entry *first = first_in(weft__lot_row_of(key)), *entry = first;
    while (entry && entry->key != key) entry = entry->next == first ? NULL : entry->next;
    return entry;
}
