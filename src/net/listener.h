#ifndef WEFT_NET_LISTENER_H
#define WEFT_NET_LISTENER_H

#include <weft/net.h>

#include "io/source.h"

struct weft_listener {
    struct weft__source source;
    _Atomic unsigned keepers;  /* of the record: its owner, and each weft_serve */
    _Atomic unsigned handlers; /* that are running, or about to, in all of those */
    unsigned max_connections;
    bool is_tcp;
    struct weft__latch draining;
    struct weft__latch closing;
    struct weft__latch has_room; /* a handler has ended since this was cleared */
    char *path;                  /* of a socket file that it made, and that file's identity */
    dev_t device;
    ino_t inode;
};

/* Any thread. */
void weft__listener_keep(weft_listener *listener);
void weft__listener_let_go(weft_listener *listener);

#endif
