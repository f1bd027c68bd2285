/* A blocking call on one descriptor, made of attempts that do not block and waits between them. */
#ifndef WEFT_INTERCEPT_FD_CALL_H
#define WEFT_INTERCEPT_FD_CALL_H

#include "gate.h"
#include "lot.h"
#include "waits.h"

/* An attempt's result if it must be made again, and poll(2) cannot tell when. */
enum { WEFT__TRY_LATER = -4096 /* no errno */ };

struct weft__fd_call {
    struct weft__lot_entry entry;

    /* The hook sets these. */
    struct weft__interception *self;
    int fd;
    short events; /* POLLIN or POLLOUT */
    bool is_socket;
    bool sets_due;    /* then neither the descriptor's flags nor its timeout count */
    bool waits_first; /* an attempt at once would most likely be wasted */
    bool uses_pool;   /* a gated call's attempts after a wait are made on the blocking pool */
    bool has_steps;   /* an attempt may do a part, whose rest must reach the same file */
    /* The call's result, or -EAGAIN or WEFT__TRY_LATER to be called again. */
    ssize_t (*attempt)(struct weft__fd_call *call, int fd);

    struct weft__file_id file; /* of a gated call */

    bool is_gated;   /* see weft__fd_call_gate */
    bool has_joined; /* the lot; then `fd` changes under the lot's lock */
    bool has_waited; /* then the descriptor is known to block, and the call has joined */
    unsigned vain;   /* attempts in a row that failed though the descriptor was ready */
    int64_t due;     /* by the socket's timeout, unless the hook sets it */
};

/* The result of the last attempt, or another negative errno. It is -EAGAIN if the descriptor is
 * non-blocking, or once the socket's timeout has passed. */
ssize_t weft__fd_call_run(struct weft__fd_call *call);

/* What a wait would fail with, if `fd` is one that blocks; else 0. With `may_yield`, it also lets
 * other tasks run now and then. */
int weft__fd_call_begin(struct weft__interception *self, int fd, bool may_yield);

/* For a call that has no flag against blocking. Its attempts are made only when poll(2) has found
 * the descriptor ready, and one at a time. */
static inline void weft__fd_call_gate(struct weft__fd_call *call, struct weft__file_id file) {
    call->is_gated = true;
    call->file = file;
}

/* Gives the calls that wait on a descriptor from `first` to `last` a copy to go on with, because
 * the caller is about to close them all. */
void weft__fd_calls_let_go(int first, int last);

/* For a hook that makes several calls in a row, all of which must reach one socket or pipe: a copy
 * of its descriptor, or `fd` itself if none is needed or to be had. */
int weft__fd_hold(int fd);
void weft__fd_drop(int held, int fd);

bool weft__fd_blocks(int fd);

enum weft__fd_kind {
    WEFT__FD_SOCKET,
    WEFT__FD_PIPE,
    WEFT__FD_EVENTS, /* an eventfd, a timerfd, a signalfd or inotify */
    WEFT__FD_OTHER   /* a file, a device, or no descriptor at all */
};
enum weft__fd_kind weft__fd_kind_of(int fd, struct weft__file_id *file);

#endif
