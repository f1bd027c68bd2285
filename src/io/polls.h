/* A hub's watches on descriptors that are not weft's, for weft_op_poll. */
#ifndef WEFT_IO_POLLS_H
#define WEFT_IO_POLLS_H

#include <poll.h>

#include "io/hub.h"

/* Gives the hub its epoll set for them, unless it has one. 0 or a negative errno. */
int weft__polls_open(struct weft__hub *hub);
/* Once the hub has retired. */
void weft__polls_close(struct weft__hub *hub);

/* The steps of an op. Its `number` holds the descriptor and the events, and these set its `object`
 * and, until it takes effect, its `result`. */

/* The top bit keeps weft_then from taking the number for an address in the stack. */
WEFT__INLINE int64_t weft__polls_pack(int fd, short events) {
    return INT64_MIN | (int64_t)((uint64_t)(uint32_t)fd << 16 | (uint16_t)events);
}

WEFT__INLINE struct pollfd weft__polls_unpack(const struct weft__op *op) {
    return (struct pollfd){.fd = (int)(uint32_t)(op->number >> 16), .events = (short)op->number};
}

/* The end of a `try_now`, on a hub that has its set. 0 or a negative errno. */
int weft__polls_arm(struct weft__hub *hub, struct weft__op *op);
bool weft__polls_enlist(struct weft__op *op);
void weft__polls_withdraw(struct weft__op *op);

#endif
