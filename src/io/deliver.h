/* Handing a hub's events to their sources and requests. Both calls are for the reaper, and return
 * how many events they delivered. */
#ifndef WEFT_IO_DELIVER_H
#define WEFT_IO_DELIVER_H

#include "io/hub.h"

/* Those whose source stays locked are deferred. */
size_t weft__deliver(struct weft__hub *hub, struct weft__event events[], size_t count,
                     struct weft__tasks *woken);

/* Tries the deferred ones again. */
size_t weft__deliver_deferred(struct weft__hub *hub, struct weft__tasks *woken);

#endif
