#ifndef WEFT_SYNC_MUTEX_H
#define WEFT_SYNC_MUTEX_H

#include <weft/mutex.h>

/* Whether the calling task or thread holds it. */
bool weft__mutex_is_mine(weft_mutex *mutex);

/* weft_mutex_unlock for the middle of a wait: it never moves a background task to another thread.
 */
void weft__mutex_release(weft_mutex *mutex);

#endif
