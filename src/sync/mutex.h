#ifndef WEFT_SYNC_MUTEX_H
#define WEFT_SYNC_MUTEX_H

#include <weft/mutex.h>

#include "sync/wait_line.h"

/* What each use writes comes last, and so often shares a cache line with the data that follows. */
struct WEFT__OVERLAY weft__mutex {
    struct weft__wait_line line;
    struct weft__lease lease;
    _Atomic uintptr_t state; /* the holder, and the bit that mutex.c describes */
};

_Static_assert(sizeof(struct weft__mutex) == sizeof(weft_mutex), "weft_mutex is a mutex");

/* Whether the calling task or thread holds it. */
bool weft__mutex_is_mine(weft_mutex *mutex);

/* weft_mutex_unlock for the middle of a wait: it never moves a background task to another thread.
 */
void weft__mutex_release(weft_mutex *mutex);

#endif
