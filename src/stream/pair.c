/* weft_stream_pair. Only a task can make one of its ends ready, until either end's descriptor is
 * given out. So the two share a record that says whether that has happened. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "stream/stream.h"

struct pair {
    _Atomic unsigned holders;
    _Atomic bool is_given_out;
};

struct end {
    weft_stream stream; /* first, since it is freed as any stream is */
    struct pair *pair;
};

static struct pair *pair_of(weft_stream *stream) {
    return WEFT__CONTAINER_OF(stream, struct end, stream)->pair;
}

static void release(struct pair *pair) {
    if (weft__fetch_sub(&pair->holders, 1) == 1) free(pair);
}

void weft__pair_leave(weft_stream *stream) {
    weft__stream_lock(stream); /* a served stream's record may still be called */
    bool is_paired = stream->is_paired;
    weft__stream_unlock(stream);
    if (is_paired) release(pair_of(stream));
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

/* Takes the descriptor over, even on failure. */
static int make_end(weft_stream **out, int fd, struct pair *pair) {
    fd = weft__fd_new(fd);
    if (fd < 0) return fd;
    struct end *end = malloc(sizeof *end);
    if (!end) {
        close(fd);
        return -ENOMEM;
    }
    weft__stream_init(&end->stream, fd, WEFT__LOCAL);
    end->stream.is_paired = true;
    end->pair = pair;
    weft__fetch_add(&pair->holders, 1);
    *out = &end->stream;
    return 0;
}

static int make_ends(weft_stream **one, weft_stream **other, struct pair *pair) {
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds) != 0) return -errno;
    int first = make_end(one, fds[0], pair);
    int second = make_end(other, fds[1], pair);
    if (!first && !second) return 0;
    weft_close(*one);
    weft_close(*other);
    *one = *other = NULL;
    return first ? first : second;
}

int weft_stream_pair(weft_stream **one, weft_stream **other) {
    *one = *other = NULL;
    struct pair *pair = malloc(sizeof *pair);
    if (!pair) return -ENOMEM;
    *pair = (struct pair){.holders = 1};
    int error = make_ends(one, other, pair);
    release(pair);
    return error;
}
