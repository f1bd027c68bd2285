#ifndef WEFT_NET_LISTENER_H
#define WEFT_NET_LISTENER_H

#include <weft/net.h>

#include "io/source.h"
#include "net/socket_file.h"

/* What each connection touches is split this many ways, by worker. */
enum { WEFT__NET_SHARDS = 64 };

/* Where the tasks of one worker wait for the drain. */
struct WEFT__OWN_LINE weft__drain_shard {
    struct weft__latch draining;
    _Atomic unsigned waits;
};

struct weft_listener {
    struct weft__source source;
    _Atomic unsigned streak;     /* waits to accept that have succeeded without parking, in a row */
    _Atomic unsigned references; /* its owner, each weft_serve, and each shard that has waits */
    _Atomic unsigned drains;     /* under way */
    _Atomic unsigned places_taken; /* under the cap, if there is one, by all its weft_serves */
    /* The accept loop keeps writing the line before, and all who accept read this one. */
    WEFT__OWN_LINE int fd; /* a copy of the source's, for those who hold that */
    unsigned max_connections;
    bool is_tcp, is_multipath, reuses_port;
    _Atomic bool is_given_out;  /* its descriptor came from the user, or went to them */
    _Atomic bool drops_packets; /* set before the socket does, and so before a connection can */
    unsigned forks;             /* how often the process had forked when it was opened */
    weft__spin lock; /* guards the next two, so that a close and a hand-over begin in some order */
    bool is_closing;
    unsigned hand_overs;          /* under way */
    _Atomic bool is_socket_taken; /* by whoever closes it */
    struct weft__latch closing, closed;
    struct weft__latch has_room; /* a handler has ended since this was cleared */
    char *address;               /* as weft_listen got it, which is how a successor asks for it */
    struct weft__socket_file file;
    WEFT__OWN_LINE _Atomic bool is_draining; /* set first, so that no task sees the shards differ */
    struct weft__drain_shard shards[WEFT__NET_SHARDS];
};

/* All of these: any thread. */

void weft__listener_retain(weft_listener *listener);
void weft__listener_release(weft_listener *listener);

/* Holds the source, so that the descriptor stays open, unless the close has begun. */
bool weft__listener_hold(weft_listener *listener);

/* The two steps of closing the socket, which leave the record. Any number of callers may make each.
 * The second waits until nobody holds the source, and each weft_serve first empties the backlog. */
void weft__listener_begin_close(weft_listener *listener);
void weft__listener_end_close(weft_listener *listener, const char *call);

/* Around a hand-over. The first fails once the close has begun; otherwise it gives the descriptor
 * out, keeps the record and the socket's file until the second, and holds the source. */
bool weft__listener_begin_hand_over(weft_listener *listener);
void weft__listener_end_hand_over(weft_listener *listener, bool succeeded);

/* Whether another descriptor, here or in another process, may lead to the same socket. */
bool weft__listener_is_shared(const weft_listener *listener);

/* Accepts without waiting or locking, for a caller that holds the source. It works during a close.
 * Gives 0, -EAGAIN or an error of weft_accept. */
int weft__listener_try_accept(weft_listener *listener, weft_stream **out);

/* For a connection just accepted, which may have inherited a closing listener's deafness. */
void weft__listener_let_packets_in(const weft_listener *listener, int fd);

void weft__listener_set_draining(weft_listener *listener);
void weft__listener_clear_draining(weft_listener *listener);

#endif
