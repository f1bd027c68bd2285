/* A private connection's input, on a hub's ring. receive.c has the protocol. Every call needs the
 * source locked, unless it says otherwise. */
#ifndef WEFT_IO_RECEIVE_H
#define WEFT_IO_RECEIVE_H

#include "io/ring.h"
#include "io/source.h"

/* Any thread: makes sure that the source has a request on the ring of `hub`, which must be the one
 * that it is on, if any. Without `brings_bytes` that is a poll. 0 or a negative errno. */
int weft__receive_start(struct weft__hub *hub, struct weft__source *source, bool brings_bytes);
/* Any thread: ends the request, at once or with a last event. The source stays on the ring. */
void weft__receive_cancel(struct weft__source *source);
/* Any thread: takes the source off its ring. False if that has to wait for a last event, which the
 * owner or the I/O thread will deliver. */
bool weft__receive_leave(struct weft__source *source);
/* Any thread: reads once in the ring's place, and makes an event of what that gives. Returns 1 if
 * it gave anything, 0 if not, and -EBUSY if a read is not safe just now. */
int weft__receive_catch_up(struct weft__source *source, struct weft__tasks *woken);

/* The reaper, before it tells the source of an event from the ring or the standby set. */
void weft__receive_apply(struct weft__event *event);
/* Any thread: makes the standby set report the source again, if it has bytes. */
void weft__receive_remind(struct weft__hub *hub, struct weft__source *source);

/* A reaper that covers for the owner, with no source locked: gives up to `room` events for sources
 * that wait for their request to end. `*cursor` starts at 0. */
size_t weft__receive_collect_cancels(struct weft__hub *hub, uint32_t *cursor,
                                     struct weft__event events[], size_t room);

#endif
