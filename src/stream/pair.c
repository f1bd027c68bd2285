#include "stream/pair.h"

#include <stdlib.h>

static struct weft__pair *pair_of(weft_stream *stream) {
    return WEFT__CONTAINER_OF(stream, struct weft__pair_end, stream)->pair;
}

void weft__pair_release(struct weft__pair *pair) {
    if (weft__fetch_sub(&pair->holders, 1) == 1) free(pair);
}

void weft__pair_leave(weft_stream *stream) {
    weft__stream_lock(stream); /* a served stream's record may still be called */
    bool is_paired = stream->is_paired;
    weft__stream_unlock(stream);
    if (is_paired) weft__pair_release(pair_of(stream));
}

void weft__pair_give_out(weft_stream *stream) {
    if (stream->is_paired) weft__store(&pair_of(stream)->is_given_out, true, seq_cst);
}

/* An event for a pair is in its set as soon as the write returns. The worker has drained its own,
 * but cannot know how far another thread has got with another. */
bool weft__stream_may_wake(struct weft__op *op) {
    weft_stream *stream = op->object;
    weft__stream_lock(stream);
    struct weft__hub *hub = stream->source.set_hub;
    bool may = !stream->is_paired || weft__load(&pair_of(stream)->is_given_out, seq_cst) ||
               (hub && hub != weft__own_hub()) || weft__peek(&op->state) != WEFT__OP_LISTED;
    weft__stream_unlock(stream);
    return may;
}
