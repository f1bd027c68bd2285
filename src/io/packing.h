/* Bringing the sockets of lightly loaded workers together. packing.c has the rule. */
#ifndef WEFT_IO_PACKING_H
#define WEFT_IO_PACKING_H

#include "io/hub.h"

struct weft__hub *weft__packing_review(struct weft__hub *own);

/* For a task on the hub's worker, which is about to wait for input that the hub watches: the hub
 * that had better watch it from now on, or NULL. */
WEFT__INLINE struct weft__hub *weft__packing_target(struct weft__hub *own) {
    bool is_due = weft__worker_now(own->owner) - own->load.since >= WEFT__MONITOR_TIME;
    return WEFT__UNLIKELY(is_due) ? weft__packing_review(own) : NULL;
}

#endif
