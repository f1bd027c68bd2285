/* The handlers of one weft_serve: a task for each client. */
#ifndef WEFT_NET_HANDLERS_H
#define WEFT_NET_HANDLERS_H

#include <weft/group.h>

#include "net/listener.h"

/* The clients whose handlers began on one worker. */
struct WEFT__OWN_LINE weft__client_shard {
    weft__spin lock;
    struct weft__link *clients;
};

/* The owner sets the first three, and opens the group with WEFT_KEEP_GOING. */
struct weft__handlers {
    weft_listener *listener;
    weft_handler *handler;
    void *arg;
    _Atomic bool is_draining;
    WEFT__OWN_LINE weft_group group;
    struct weft__client_shard shards[WEFT__NET_SHARDS];
};

/* Any thread. A handler has a place under the listener's cap from before its client is accepted
 * until its stream is closed. Giving one back sets the listener's `has_room`. */
bool weft__handlers_take_place(weft_listener *listener);
void weft__handlers_add_place(weft_listener *listener); /* takes one even past the cap */
void weft__handlers_give_place(weft_listener *listener);

/* Tasks only. Starts a handler, which takes over the stream and the caller's place. Without memory
 * it resets the client and gives -ENOMEM, and the place is still the caller's. */
int weft__handlers_start(struct weft__handlers *handlers, weft_stream *stream);

/* The group's owner only. Dismisses silent clients until no handler is left, or until the caller's
 * wait fails. */
void weft__handlers_drain(struct weft__handlers *handlers);

#endif
