/** @file
 * Protocols: callbacks over a stream, as in asyncio.
 *
 * One task runs each connection, and holds no stack and no buffer while it is idle. The callbacks
 * run in that task, one at a time. They may wait, but nothing is read or sent meanwhile.
 *
 * The `weft_transport_` calls never wait. Any thread may make them, from `made` until `lost`
 * returns; so a protocol that hands its transport to others takes it back in `lost`. */
#ifndef WEFT_PROTOCOL_H
#define WEFT_PROTOCOL_H

#include <weft/stream.h>

WEFT_BEGIN_

/** A protocol's handle to its connection. */
typedef struct weft_transport weft_transport;

/** The callbacks of a connection. Any may be NULL. Each gets the `arg` that the connection began
 * with, or the one from weft_transport_set_arg(). One that returns a negative errno aborts the
 * connection, and `lost` gets that. */
typedef struct weft_protocol {
    /** The first call. */
    int (*made)(weft_transport *transport, void *arg);
    /** Bytes have arrived, in pieces of any size. They are valid only during the call. */
    int (*data)(weft_transport *transport, const void *bytes, size_t size, void *arg);
    /** The peer will send no more. Return ::WEFT_KEEP_OPEN to go on writing; 0, or no callback,
     * means weft_transport_close(). */
    int (*end)(weft_transport *transport, void *arg);
    /** The last call, made exactly once after `made`, even if that failed. `error` is 0 after a
     * clean close; `-ECONNABORTED` after weft_transport_abort(); `-ETIMEDOUT`; `-ECANCELED` if the
     * task was cancelled; an error of weft_transport_write(); a callback's; or the stream's. It
     * runs under a shield, so its waits succeed in a task that was cancelled. */
    void (*lost)(weft_transport *transport, int error, void *arg);
    /** More than the high mark waits to be sent. It is called inside weft_transport_write() if a
     * callback made that call, and soon after it otherwise. Without it, a connection whose `data`
     * writes past the high mark is not read until the low mark, so a peer that never reads cannot
     * fill the memory. */
    void (*pause_writing)(weft_transport *transport, void *arg);
    /** After `pause_writing`: no more than the low mark is left. */
    void (*resume_writing)(weft_transport *transport, void *arg);
    /** weft_serve() drains, and the connection has been idle for a second, as in weft_op_request().
     * This is the time for a farewell and weft_transport_close(). It is called at most once.
     * Without it, the connection goes on until the grace is over. */
    int (*dismiss)(weft_transport *transport, void *arg);
    void *reserved_[3]; /**< Must be NULL. */
} weft_protocol;

/** Results of a protocol's `end`. */
enum {
    WEFT_KEEP_OPEN = 1 /**< The writing half stays open. */
};

/** `return weft_protocol_run(stream, &protocol, arg);` makes the rest of the calling task run the
 * connection, under the rules of weft_then(). It does not close the stream, as weft_serve() does
 * that. `protocol` must outlive the connection. **Tasks only.**
 * @return A value that the task's function must return. The task ends with what `lost` got; or,
 * with no callback made, with `-ENOMEM`, or `-EINVAL` for a bad table. */
WEFT_API WEFT_MUST_USE int weft_protocol_run(weft_stream *stream, const weft_protocol *protocol,
                                             void *arg);

/** Runs the connection in a new task, which takes the stream over and closes it after `lost`. That
 * task always runs: if stacks are short, it waits for one. **Tasks only.**
 * @return Its handle, to join or detach; or NULL without memory or for a bad table, and then the
 * stream is still the caller's. */
WEFT_API WEFT_MUST_USE weft_task *weft_protocol_spawn(weft_stream *stream,
                                                      const weft_protocol *protocol, void *arg);

/** Sends `bytes` after all earlier ones, and keeps a copy of what cannot go at once.
 * **Any thread.**
 * @return 0; `-EPIPE` once the writing half is ending or the connection has failed; or `-ENOMEM` or
 * `-ENOBUFS`, which also abort the connection. The last is for a write from outside the callbacks
 * of a protocol with no `pause_writing`, when more than 64 MiB and the high mark wait already. */
WEFT_API int weft_transport_write(weft_transport *transport, const void *bytes, size_t size);

/** How many bytes wait to be sent. **Any thread.** */
WEFT_API size_t weft_transport_buffered(weft_transport *transport);

/** Sets the marks for `pause_writing` and `resume_writing`, at first 16 KiB and 64 KiB.
 * **Any thread.**
 * @return 0, or `-EINVAL` if `low` is above `high`. */
WEFT_API int weft_transport_set_marks(weft_transport *transport, size_t low, size_t high);

/** Stops calls of `data` and `end`, so that the peer is held back. From outside a callback, one
 * call may be under way already. **Any thread.** */
WEFT_API void weft_transport_pause_reading(weft_transport *transport);

/** Undoes weft_transport_pause_reading(). **Any thread.** */
WEFT_API void weft_transport_resume_reading(weft_transport *transport);

/** Loses the connection with `-ETIMEDOUT` once no byte has moved either way for `idle`, counted
 * from now. At first it is ::WEFT_FOREVER. **Any thread.** */
WEFT_API void weft_transport_set_timeout(weft_transport *transport, int64_t idle);

/** Ends the writing half once all is sent. Reading goes on. **Any thread.** */
WEFT_API void weft_transport_end(weft_transport *transport);

/** Stops reading, sends what is left, and then calls `lost`. A peer that takes nothing for 30 s, or
 * for the timeout if one is set, is given up with `-ETIMEDOUT`. **Any thread.** */
WEFT_API void weft_transport_close(weft_transport *transport);

/** Drops what is left, resets the peer, and then calls `lost`. **Any thread.** */
WEFT_API void weft_transport_abort(weft_transport *transport);

/** Sets the `arg` of later callbacks, as to the state that `made` has allocated.
 * **Only in a callback.** */
WEFT_API void weft_transport_set_arg(weft_transport *transport, void *arg);

/** The stream, for its addresses and options. Do not read, write or close it. **Any thread.** */
WEFT_API weft_stream *weft_transport_stream(const weft_transport *transport);

WEFT_END_

#endif
