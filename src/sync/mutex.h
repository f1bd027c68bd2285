#ifndef WEFT_SYNC_MUTEX_H
#define WEFT_SYNC_MUTEX_H

#include <weft/mutex.h>

/* Whether the calling task or thread holds it. */
bool weft__mutex_is_mine(weft_mutex *mutex);

#endif
