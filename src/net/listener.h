#ifndef WEFT_NET_LISTENER_H
#define WEFT_NET_LISTENER_H

#include <weft/net.h>

#include "io/source.h"

enum { WEFT__DRAIN_POSTS = 64 };

/* Where the tasks of one worker wait for the drain. */
struct WEFT__OWN_LINE weft__drain_post {
    struct weft__latch draining;
    _Atomic unsigned waits;
};

struct weft_listener {
    struct weft__source source;
    _Atomic unsigned keepers;  /* of the record: its owner, each weft_serve, each post in use */
    _Atomic unsigned handlers; /* that are running, or about to, in all of those */
    unsigned max_connections;
    bool is_tcp;
    struct weft__latch closing;
    struct weft__latch has_room; /* a handler has ended since this was cleared */
    char *path;                  /* of a socket file that it made, and that file's identity */
    dev_t device;
    ino_t inode;
    WEFT__OWN_LINE _Atomic bool is_draining; /* comes first, so no task sees the posts differ */
    struct weft__drain_post posts[WEFT__DRAIN_POSTS];
};

/* Any thread. */
void weft__listener_keep(weft_listener *listener);
void weft__listener_let_go(weft_listener *listener);
void weft__listener_set_draining(weft_listener *listener);
void weft__listener_clear_draining(weft_listener *listener);

#endif
