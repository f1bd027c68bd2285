/* The ends of a weft_stream_pair. Only a task can make one ready, until either end's descriptor is
 * given out. So the two share a record that says whether that has happened. */
#ifndef WEFT_STREAM_PAIR_H
#define WEFT_STREAM_PAIR_H

#include "stream/stream.h"

struct weft__pair {
    _Atomic unsigned holders;
    _Atomic bool is_given_out;
};

/* What a stream with `is_paired` is a part of. */
struct weft__pair_end {
    weft_stream stream; /* first, since it is freed as any stream is */
    struct weft__pair *pair;
};

void weft__pair_release(struct weft__pair *pair);

/* These two do nothing for any other stream. */

/* With the lock: others may use its descriptor from now on. */
void weft__pair_give_out(weft_stream *stream);
/* Without the lock, once no wait is under way. */
void weft__pair_leave(weft_stream *stream);

#endif
