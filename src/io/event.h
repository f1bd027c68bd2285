/* What the kernel reports, as a hub hands it to a source or a request. */
#ifndef WEFT_IO_EVENT_H
#define WEFT_IO_EVENT_H

#include "wait/latch.h"

/* The most that one event brings: a little over a page, so that a page-sized message is seen to be
 * whole, and neighbouring buffers fall into different cache sets. */
enum { WEFT__RECEIVE_SIZE = 4096 + 64 };

/* A one-shot request on the I/O thread's ring. */
struct weft__request {
    const struct io_uring_sqe *sqe;
    struct weft__latch done;
    int result;
};

enum weft__origin { WEFT__FROM_SET, WEFT__FROM_RING, WEFT__FROM_STANDBY };

/* It holds its source until it is delivered. */
struct weft__event {
    struct weft__hub *hub;
    struct weft__source *source; /* NULL for a request */
    struct weft__request *request;
    const void *bytes; /* those received, valid while the event is delivered */
    int result;        /* of the request; with `received`, a count, 0 at the end, or an error */
    uint8_t origin;
    bool ready[2]; /* worth another attempt, by direction */
    bool received; /* the kernel was read, and `result` says what it gave */
    bool is_last;  /* the ring's request for this source has ended */
    /* The peer hung up, or there is an error or urgent data. So a short read may leave something
     * behind that no new event will announce. */
    bool exceptional;
};

#endif
