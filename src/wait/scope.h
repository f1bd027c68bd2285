/* What a wait needs to know of the groups that its task has open. */
#ifndef WEFT_WAIT_SCOPE_H
#define WEFT_WAIT_SCOPE_H

#include <stdint.h>

#include "base/atomic.h"

/* The part of a group that links it to its owner. */
struct WEFT__OVERLAY weft__scope {
    struct weft__scope *outer; /* the owner's alone */
    uint16_t level;            /* above that of every group and shield around it */
    _Atomic bool fails_owner;
};

/* Whether a failure in `innermost`, or in a group around it, shows through `shield`. */
static inline bool weft__scope_has_failed(struct weft__scope *innermost, unsigned shield) {
    for (struct weft__scope *at = innermost; at && at->level >= shield; at = at->outer)
        if (weft__load(&at->fails_owner, seq_cst)) return true;
    return false;
}

#endif
