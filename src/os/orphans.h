/* Children that were detached. Somebody must still collect them, or they stay as zombies. */
#ifndef WEFT_OS_ORPHANS_H
#define WEFT_OS_ORPHANS_H

#include "blocking/blocking.h"

/* Any thread. Once the child has ended, collects it and releases `parent`, the thread that started
 * it. `pidfd` remains the caller's. After an error nothing has changed. */
int weft__orphans_add(int pidfd, struct weft__pool_thread *parent);

#endif
