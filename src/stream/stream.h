/* The stream record.
 *
 * One lock, the source's, guards it all, and is held across each non-blocking system call and each
 * call of a layer. So every read is a single step that takes all that it returns or nothing: what
 * it cannot use yet stays in `in`. A write that must wait first takes the turn (write.c).
 *
 * A worker that makes many calls in a row which only touch `in` or `out` becomes the tenant, as in
 * base/lease.h: from then on its own biased lock will do for such calls. Any other thread that
 * takes the stream's lock ends that lease.
 *
 * While a ring is receiving for it, the stream does not read from the descriptor, or the bytes
 * could change places. Whoever gets the event gives them to a waiting reader, or to `in`. */
#ifndef WEFT_STREAM_STREAM_H
#define WEFT_STREAM_STREAM_H

#include "io/blocks.h"
#include "io/io.h"
#include "io/watch.h"
#include "stream/adopt.h"
#include "stream/bytes.h"
#include "wait/wait.h"

enum {
    WEFT__BUFFER_SIZE = 16 * 1024,
    WEFT__BULK_SIZE = 64 * 1024,
    WEFT__MOST_AT_ONCE = 1024 * 1024, /* in one hold of the lock */
    WEFT__ENDED = 1                   /* an ending that is no error */
};

enum weft__stream_kind {
    WEFT__TCP, /* a short read means that nothing is left */
    WEFT__LOCAL,
    WEFT__SHARED_SOCKET, /* others may read from it, so it is never read ahead */
    WEFT__FILE,
    WEFT__PIPE, /* or a device */
    WEFT__TERMINAL
};

/* How a descriptor is kept from blocking, given that its flags may not be ours to change. */
enum weft__caution { WEFT__NEVER_BLOCKS, WEFT__BY_FLAG, WEFT__BY_POLL };

struct weft_layer {
    const weft_layer_calls *calls;
    void *state;
    weft_stream *stream;
    weft_layer *below;
    struct weft__bytes *in;  /* from beneath it */
    struct weft__bytes *out; /* the top layer's: buffered, and not yet given to it */
    int ending;              /* of what it gives: 0, WEFT__ENDED or an error */
};

struct weft_stream {
    struct weft__source source;
    struct weft__bytes *in;  /* ready for the user */
    struct weft__bytes *out; /* ready for the kernel */
    weft_layer *top;
    int16_t fault;       /* of every call: 0, -ECONNABORTED, -EBADF or a push's -ENOTCONN */
    int16_t ending;      /* of what the kernel gives: 0, WEFT__ENDED or an error */
    int16_t write_error; /* final */
    uint8_t kind, caution;
    uint8_t vain_reads; /* of the socket, since the top layer last gave anything */
    bool dry : 1;       /* a read would fail, as far as anybody has heard */
    bool hung_up : 1;   /* so a short read no longer makes it dry */
    bool bulky : 1;     /* its input is better read in place than brought by a watch */
    bool partial : 1;   /* `in` was of no use to a try call */
    bool writing : 1;   /* somebody has the turn */
    bool draining : 1;  /* `out` is to be sent as soon as it can be, whether or not anybody waits */
    bool owes : 1;      /* bytes that a call reported as written have not reached the kernel */
    bool sealed : 1;    /* the writing half was ended on purpose */
    bool closed : 1;    /* the descriptor is going, or gone; weft_serve may keep the record */
    bool stir_in : 1, stir_out : 1; /* for weft__stream_unlock */
    struct weft__link *writers;     /* waiting for the turn */
    void *server;                   /* unless NULL, the weft_serve that frees it */
};

WEFT__INLINE weft_stream *weft__stream_of(struct weft__source *source) {
    return WEFT__CONTAINER_OF(source, weft_stream, source);
}

WEFT__INLINE bool weft__stream_is_socket(const weft_stream *stream) {
    return stream->kind <= WEFT__SHARED_SOCKET;
}

WEFT__INLINE bool weft__stream_reads_ahead(const weft_stream *stream) {
    return stream->kind <= WEFT__LOCAL;
}

WEFT__INLINE bool weft__stream_is_receiving(const weft_stream *stream) {
    return stream->source.request == WEFT__RECEIVING;
}

/* stream.c */

/* NULL without memory. */
weft_stream *weft__stream_new(int fd, enum weft__stream_kind kind);

WEFT__INLINE void weft__stream_lock(weft_stream *stream) {
    weft__source_lock(&stream->source);
}

/* In a task, without the lock: the caller, if it is the stream's tenant and has now stepped in. */
WEFT__INLINE struct weft__tenant *weft__stream_step_in(weft_stream *stream) {
    if (!weft__peek(&stream->source.lease.tenant)) return NULL;
    struct weft__tenant *caller = weft__this_worker()->tenant;
    if (weft__lease_step_in(&stream->source.lease, caller)) return caller;
    weft__biased_answer(&caller->lock); /* a visitor may hold the lock that it needs next */
    return NULL;
}

/* In a task, with the lock, after a call that only touched `in` or `out`. */
WEFT__INLINE void weft__stream_earn_lease(weft_stream *stream) {
    struct weft__tenant *caller = weft__this_worker()->tenant;
    caller->entries++; /* which earns its lock the bias */
    weft__lease_earn(&stream->source.lease, caller);
}

void weft__stream_unlock_waking(weft_stream *stream, struct weft__tasks *woken);

/* Also wakes those whom `stir_in` and `stir_out` ask for. */
WEFT__INLINE void weft__stream_unlock(weft_stream *stream) {
    if (WEFT__UNLIKELY(stream->stir_in || stream->stir_out))
        weft__stream_unlock_waking(stream, &(struct weft__tasks){0});
    else
        weft__spin_unlock(&stream->source.lock);
}

/* weft__wait_begin for a task, where it cannot yield or fail; otherwise false. Only then can a call
 * do without a hold on the stream. */
WEFT__INLINE bool weft__stream_begin_at_once(const char *call) {
    return weft__wait_begins_at_once(weft__task_worker(call), 1);
}

/* An op whose attempt checks `fault` and sets its own watch. */
bool weft__stream_try(struct weft__op *op);
#define WEFT__STREAM_OP(name, direction, attempt)                                                  \
    WEFT__SOURCE_OP_WITH(weft__stream_try, name, direction, attempt)

/* All the rest needs the lock, unless it says otherwise. */

/* Sets `fault`, fails all waits with it, and ends the lease for good. */
void weft__stream_fail(weft_stream *stream, int fault, struct weft__tasks *woken);

/* kernel.c: system calls that never block or raise a signal. Each gives a count or an error. */
ssize_t weft__kernel_read(weft_stream *stream, void *buffer, size_t size);
ssize_t weft__kernel_write(weft_stream *stream, const struct iovec *parts, size_t count);
ssize_t weft__kernel_sendfile(weft_stream *stream, int fd, int64_t offset, size_t size);
int weft__kernel_shutdown(weft_stream *stream);
void weft__kernel_reset(weft_stream *stream);

/* read.c */

/* Reads what `from`, or with NULL the kernel, gives, through its queue `in`. */
ssize_t weft__stream_read(weft_stream *stream, weft_layer *from, struct weft__bytes **in,
                          void *buffer, size_t size);
/* Adds to the user's queue, making room for `room`. Gives the count, 0 at the end, or an error. */
ssize_t weft__stream_fill(weft_stream *stream, size_t room);
/* After a read gave -EAGAIN: sends what is buffered, and sets a watch. -EAGAIN, or an error. */
int weft__stream_await_input(weft_stream *stream);
void weft__stream_on_input(weft_stream *stream, const struct weft__event *event,
                           struct weft__tasks *woken);

/* output.c */

/* What is left of a write. */
struct weft__output {
    const struct iovec *parts; /* the first is not empty */
    size_t count;
    size_t skip; /* of the first part */
    size_t sent;
};

struct weft__output weft__output_of(const struct iovec *parts, size_t count);
/* Sends what is buffered and then `output`. Gives 0 when the kernel has it all, -EAGAIN, a final
 * error, or 1 after WEFT__MOST_AT_ONCE bytes. */
int weft__stream_send(weft_stream *stream, struct weft__output *output);
/* Sends what is buffered, now or in the background. `hub` is where a watch goes, or NULL for the
 * caller's. */
void weft__stream_drain(weft_stream *stream, struct weft__hub *hub);
/* After a send gave -EAGAIN: sets a watch. -EAGAIN, or an error. */
int weft__stream_await_room(weft_stream *stream);
/* Ends the writing half for good, and drops what is buffered. Returns the error that holds. */
int weft__stream_fail_writes(weft_stream *stream, int error);

/* write.c */

/* weft_try_write, with a watch set if it gives -EAGAIN. */
int weft__stream_write_or_await(weft_stream *stream, const void *data, size_t size);
/* Without the lock, for the closer, who has failed all other calls: the result of weft_close. */
int weft__stream_send_last(weft_stream *stream);

/* layer.c */

/* Passes all of `data` through `layer` into `out`. 0 or an error. */
int weft__layer_feed(weft_stream *stream, weft_layer *layer, const void *data, size_t size);
/* Feeds the top layer what is buffered for it. 0 or an error. */
int weft__layer_flush(weft_stream *stream);
/* Has each layer write its clean end into `out`. 0 or an error. */
int weft__layers_shut_down(weft_stream *stream);
/* Without the lock. */
void weft__layers_free(weft_stream *stream);

#endif
