/* Noticing a dead TCP peer while bytes are on their way to it. Any thread; hold no lock. */
#ifndef WEFT_STREAM_KEEPALIVE_H
#define WEFT_STREAM_KEEPALIVE_H

#include <weft/stream.h>

/* How many probes, or retransmissions, a peer may leave unanswered. */
enum { WEFT__KEEPALIVE_PROBES = 3 };

/* Fails the stream once its peer has answered nothing for twice `idle`; with 0, never. Gives 0,
 * -ENOMEM, or -EAGAIN if the host allows no thread. */
int weft__keepalive_set(weft_stream *stream, int64_t idle);

/* For the closer. Once it returns, the watchdog does not touch the stream. */
void weft__keepalive_stop(weft_stream *stream);

#endif
