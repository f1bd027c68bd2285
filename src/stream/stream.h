/* The stream record.
 *
 * One lock, the source's, guards it all, and is held across each non-blocking system call and each
 * call of a layer. So every read is a single step that takes all that it returns or nothing: what
 * it cannot use yet stays in `in`. A write that must wait first becomes the writer (write.c).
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
    WEFT__CALL_AGAIN = 1,             /* a step has made progress, and lets others have the lock */
    WEFT__ENDED = 1                   /* an ending that is no error */
};

/* The order matters: see weft__stream_is_socket and weft__stream_reads_ahead. */
enum weft__stream_kind {
    WEFT__TCP,           /* a short read means that nothing is left */
    WEFT__LOCAL,         /* any other stream socket */
    WEFT__SHARED_SOCKET, /* standard input or output: others may read it, so it is not read ahead */
    WEFT__MESSAGES,      /* a socket that drops the part of a message that a read has no room for */
    WEFT__FILE,
    WEFT__PIPE,
    WEFT__DEVICE /* such as a terminal */
};

/* How a call is kept from blocking. Whoever shares a descriptor may clear O_NONBLOCK at any time,
 * and would be harmed if it were left set. A stream moves down this list as each way fails. */
enum weft__nonblocking {
    WEFT__FLAG_IS_SET, /* the flag is set and nobody else has the descriptor, or it is a file's */
    WEFT__PER_CALL,    /* MSG_DONTWAIT or RWF_NOWAIT */
    WEFT__REOPENED,    /* the calls go to `reopened_fd`, which has flags of its own */
    WEFT__TOGGLE_FLAG  /* the flag is set for the length of each call */
};

/* What has become of the writing half. `write_error` may be set in any state, and is in the last
 * two. */
enum weft__output_state {
    WEFT__OUTPUT_OPEN,
    WEFT__OUTPUT_SHUT,     /* the peer was sent a clean end */
    WEFT__OUTPUT_TRUNCATED /* the peer lacks bytes, so it must get a reset and no clean end */
};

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
    struct weft__bytes *in;   /* ready for the user */
    struct weft__bytes *out;  /* ready for the kernel */
    struct weft__bytes *lent; /* the block that weft_peek last pointed into, or NULL */
    weft_layer *top;
    struct weft__link *writers;            /* those that wait to become the writer */
    void *server;                          /* unless NULL, the weft_serve that frees it */
    union {                                /* NULL unless the user has asked for it */
        struct weft__keepalive *keepalive; /* of a WEFT__TCP; keepalive.c has its lock */
        struct weft__passed *passed;       /* of any other kind */
    };
    int reopened_fd;

    int16_t fault;       /* of every call: 0, -ECONNABORTED, -EBADF or a push's -ENOTCONN */
    int16_t ending;      /* of what the kernel gives: 0, WEFT__ENDED or an error */
    int16_t write_error; /* final */
    uint8_t kind, nonblocking, output_state;
    uint8_t reads_without_output; /* of the socket, since the top layer last gave anything */

    /* What is known of the input. */
    bool would_block : 1;   /* the kernel had nothing more, and no event has come since */
    bool hung_up : 1;       /* or another exceptional event came: a short read proves nothing */
    bool reads_in_bulk : 1; /* the last read filled a ring's buffer, or would have */
    bool needs_more : 1; /* `in` was too little for a try call, so it does not count as readable */

    /* What is going on with the output. */
    bool has_writer : 1;    /* a write is under way, and keeps others out */
    bool has_unsent : 1;    /* bytes that a call reported as written have not reached the kernel */
    bool is_flushing : 1;   /* `out` is to be sent as room comes, whether or not anybody waits */
    bool has_ever_sent : 1; /* the kernel was given something, which a close must not lose */

    bool is_mid_message : 1;  /* the writer has sent a part of its data, and not the rest */
    bool layers_are_shut : 1; /* they have written their clean ends */

    bool is_paired : 1; /* weft_stream_pair made it */
    bool is_closed : 1; /* the descriptor is going, or gone; weft_serve may keep the record */
    bool wake_readers : 1, wake_writers : 1; /* at the next weft__stream_unlock */
};

WEFT__INLINE weft_stream *weft__stream_of(struct weft__source *source) {
    return WEFT__CONTAINER_OF(source, weft_stream, source);
}

WEFT__INLINE bool weft__stream_is_socket(const weft_stream *stream) {
    return stream->kind <= WEFT__MESSAGES;
}

WEFT__INLINE bool weft__stream_reads_ahead(const weft_stream *stream) {
    return stream->kind <= WEFT__LOCAL;
}

WEFT__INLINE bool weft__stream_is_receiving(const weft_stream *stream) {
    return stream->source.ring_request == WEFT__RECEIVING;
}

/* stream.c */

/* NULL without memory. */
weft_stream *weft__stream_new(int fd, enum weft__stream_kind kind);
/* Of a stream socket: WEFT__TCP or WEFT__LOCAL. */
enum weft__stream_kind weft__kind_of_connection(int fd);

/* pair.c */

/* The `may_wake` of a stream's op. */
bool weft__stream_may_wake(struct weft__op *op);

/* lock.c */

WEFT__INLINE void weft__stream_lock(weft_stream *stream) {
    weft__source_lock(&stream->source);
}

void weft__stream_unlock_waking(weft_stream *stream, struct weft__tasks *woken);

/* Also wakes those whom `wake_readers` and `wake_writers` ask for. */
WEFT__INLINE void weft__stream_unlock(weft_stream *stream) {
    if (WEFT__UNLIKELY(stream->wake_readers || stream->wake_writers))
        weft__stream_unlock_waking(stream, &(struct weft__tasks){0});
    else
        weft__source_unlock(&stream->source);
}

int weft__stream_lock_contended(weft_stream *stream, const char *call);

/* How a call that may wait begins: 0 with the stream locked, or an error. It does not give way
 * first, so calls keep their order, and the stream needs no hold. It ends in weft__wait_end. */
WEFT__INLINE int weft__stream_begin(weft_stream *stream, const char *call) {
    struct weft__worker *worker = weft__task_worker(call);
    int error = weft__wait_begins_at_once(worker, 1) ? 0 : weft__wait_spend(worker, call, 1);
    if (error) return error;
    return weft__source_try_lock(&stream->source) ? 0 : weft__stream_lock_contended(stream, call);
}

/* An op whose attempt checks `fault` and sets its own watch. */
bool weft__stream_try(struct weft__op *op);
bool weft__stream_try_last(struct weft__op *op);
#define WEFT__STREAM_OP(name, direction, attempt)                                                  \
    WEFT__SOURCE_OP_WITH(weft__stream_try, weft__stream_try_last, weft__stream_may_wake, name,     \
                         direction, attempt)

/* All the rest needs the lock, unless it says otherwise. */

/* Does now what `wake_readers` and `wake_writers` ask for. */
void weft__stream_wake(weft_stream *stream, struct weft__tasks *woken);
/* Takes the stream off its ring, if it is on one, so that it has all that the ring took. This gives
 * up the lock for as long as the ring's owner is inside the ring. It sets `wake_readers`. */
void weft__stream_leave_ring(weft_stream *stream);
/* Sets `fault`, and fails all waits with it. */
void weft__stream_fail(weft_stream *stream, int fault, struct weft__tasks *woken);

/* kernel.c: system calls that never block or raise a signal. Each gives a count or an error. */
ssize_t weft__kernel_read(weft_stream *stream, void *buffer, size_t size);
/* Of a WEFT__MESSAGES stream: the size of the next that is not empty, or 0 at the end. */
ssize_t weft__kernel_message_size(weft_stream *stream);
ssize_t weft__kernel_write(weft_stream *stream, const struct iovec *parts, size_t count);
ssize_t weft__kernel_sendfile(weft_stream *stream, int fd, int64_t offset, size_t size);
ssize_t weft__kernel_write_fds(weft_stream *stream, struct iovec bytes, const int fds[],
                               size_t count);
int weft__kernel_shutdown(weft_stream *stream);
void weft__kernel_reset(weft_stream *stream);
/* Closes `reopened_fd`, if there is one. */
void weft__kernel_close_reopened(weft_stream *stream);

/* input.c */

/* Reads what `from`, or with NULL the kernel, gives, through its queue `in`. */
ssize_t weft__stream_read(weft_stream *stream, weft_layer *from, struct weft__bytes **in,
                          void *buffer, size_t size);
/* Adds to the user's queue, making room for `room`. A descriptor that others may read next gives
 * at most `most`. Returns the count, 0 at the end, or an error. */
ssize_t weft__stream_fill(weft_stream *stream, size_t room, size_t most);
/* Notes that the kernel gave the end, as 0, or an error. Returns what a read reports for that. */
int weft__stream_end_input(weft_stream *stream, ssize_t result);
/* The queue that the kernel's bytes go to: the lowest layer's, or the user's. */
struct weft__bytes **weft__stream_kernel_queue(weft_stream *stream);
/* How its input is best watched just now. */
enum weft__interest weft__stream_interest(weft_stream *stream);
/* After a read gave -EAGAIN: sends what is buffered, and sets a watch. -EAGAIN, or an error. */
int weft__stream_await_input(weft_stream *stream);

/* read.c */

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
/* Notes that `count` more bytes were sent. */
void weft__output_advance(struct weft__output *output, size_t count);
/* Sends what is buffered and then `output`. Gives 0 when the kernel has it all, -EAGAIN, a final
 * error, or WEFT__CALL_AGAIN after WEFT__MOST_AT_ONCE bytes. */
int weft__stream_send(weft_stream *stream, struct weft__output *output);
/* Sends what is buffered, now or in the background. `hub` is where a watch goes, or NULL for the
 * caller's. */
void weft__stream_start_flush(weft_stream *stream, struct weft__hub *hub);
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
