/** @file
 * Streams: TCP, Unix sockets, pipes, terminals and TLS behind one type.
 *
 * Any number of tasks may use a stream at once. Besides the errors that it lists, each read or
 * write gives `-EBADF` if the stream is closed meanwhile, `-ECONNABORTED` after weft_abort(),
 * `-ENOMEM`, or the kernel's error, such as `-ECONNRESET` or `-EPIPE`. No call raises `SIGPIPE`. */
#ifndef WEFT_STREAM_H
#define WEFT_STREAM_H

#include <poll.h>
#include <sys/uio.h>

#include <weft/common.h>

WEFT_BEGIN_

/** Bytes in order, in one direction or both. It holds no buffer while it has nothing buffered. */
typedef struct weft_stream weft_stream;

/** Makes a stream of a socket, pipe, terminal or file, and takes the descriptor over. Its flags are
 * left alone, so standard input stays usable for the parent shell. A regular file is read and
 * written on the worker itself. **Any thread.**
 * @return 0; or `-EBADF`, `-EISDIR` or `-ENOMEM`, and then the descriptor is still the caller's. */
WEFT_API WEFT_MUST_USE int weft_stream_from_fd(weft_stream **out, int fd);

/** Makes two streams that are connected to each other in memory, for tests. They work under virtual
 * time, where tasks that only wait for each other on them count as deadlocked. They are a Unix
 * socket pair, and so take two descriptors and have no reset. **Any thread.**
 * @return 0, `-EMFILE` or `-ENOMEM`. */
WEFT_API WEFT_MUST_USE int weft_stream_pair(weft_stream **one, weft_stream **other);

/** The descriptor, which remains the stream's. From now on weft assumes that others may hold it: a
 * TCP connection is watched by epoll and not by a ring, and its close neither shuts it down nor
 * takes its input. If another worker's ring had it, the peer hears of the close only once that
 * worker is between tasks. To set an option, weft_stream_set_option() avoids that. To read from it,
 * use weft_stream_detach(), since the stream may have read ahead. **Any thread.** */
WEFT_API int weft_stream_fd(const weft_stream *stream);

/** Sends what is buffered, and then ends the stream like weft_close(), but leaves its descriptor
 * open and with its flags as they are. `*unread` gets the `*size` bytes that were received but not
 * read, for the caller to free(), or NULL. After a failure the stream is still open and has lost
 * nothing. No other call on it may be under way. **Waits. Tasks only.**
 * @return The descriptor; `-EINVAL` if the stream has a layer; `-EBUSY` if another task is writing
 * or passed descriptors are untaken; `-EPIPE` after a write was cut short; the error that ended its
 * input; or an error of weft_flush().
 */
WEFT_API WEFT_MUST_USE int weft_stream_detach(weft_stream *stream, void **unread, size_t *size);

/** Reads at least one byte and at most `size`. A socket's end is final; after a FIFO's, a
 * terminal's or a file's, a later read may give more. **Waits. Tasks only.**
 * @return The count; 0 at the end, or if `size` is 0; `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE ssize_t weft_read(weft_stream *stream, void *buffer, size_t size);

/** Reads exactly `size` bytes, and takes no more than that from a pipe, a terminal, a file or
 * standard input. After a failure, those that did arrive can still be read.
 * **Waits. Tasks only.**
 * @return `size`; 0 at a clean end; `-ENODATA` if the stream ends partway; `-ECANCELED` or
 * `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE ssize_t weft_read_exact(weft_stream *stream, void *buffer, size_t size);

/** Reads one line, like `getline`: with its `\n` or `\r\n`, which the last line may lack, and then
 * a NUL. As stdio does, it buffers what follows the line. **Waits. Tasks only.**
 * @return The length without the NUL; 0 at the end; `-EMSGSIZE`, with nothing taken, if line and
 * NUL do not fit in `size`; `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE ssize_t weft_read_line(weft_stream *stream, char *line, size_t size);

/** Reads up to and including the first `delimiter`. It adds no NUL. After a failure, the bytes that
 * did arrive can still be read. **Waits. Tasks only.**
 * @return The count; 0 at a clean end; `-ENODATA` if the stream ends partway; `-EMSGSIZE` if the
 * first `size` bytes hold no delimiter; `-EINVAL` if `delimiter_size` is 0; `-ECANCELED` or
 * `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE ssize_t weft_read_until(weft_stream *stream, void *buffer, size_t size,
                                               const void *delimiter, size_t delimiter_size);

/** Reads all that comes until the end. `*bytes` gets it, with a NUL after it, for the caller to
 * free(). After a failure `*bytes` is NULL, and what did arrive can still be read.
 * **Waits. Tasks only.**
 * @return The count; `-EMSGSIZE` once it is over `limit`; `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE ssize_t weft_read_to_end(weft_stream *stream, char **bytes, size_t limit);

/** Waits until `least` bytes are buffered, or one if that is 0, and points `*bytes` at all that
 * are. It takes none: weft_consume() does. The pointer is good until the next peek, weft_consume(),
 * weft_copy() or close of this stream, by any task; so let one task at a time do those. **Waits.
 * Tasks only.**
 * @return The count; 0 at a clean end; `-ENODATA` if the stream ends with fewer; `-ECANCELED` or
 * `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE ssize_t weft_peek(weft_stream *stream, const void **bytes, size_t least);

/** weft_peek() in the manner of weft_try_read_line(). **Tasks only.** */
WEFT_API WEFT_MUST_USE ssize_t weft_try_peek(weft_stream *stream, const void **bytes, size_t least);

/** Takes the first `count` buffered bytes, which a peek has shown. **Any thread.**
 * @return 0, or `-EINVAL` if there are fewer. */
WEFT_API int weft_consume(weft_stream *stream, size_t count);

/** weft_read() if that needs no wait, else `-EAGAIN`. **Tasks only.** */
WEFT_API WEFT_MUST_USE ssize_t weft_try_read(weft_stream *stream, void *buffer, size_t size);

/** weft_read_line() if that needs no wait, else `-EAGAIN`. Then weft_op_readable() waits for new
 * bytes, though a part of the line is buffered. **Tasks only.** */
WEFT_API WEFT_MUST_USE ssize_t weft_try_read_line(weft_stream *stream, char *line, size_t size);

/** weft_read_until() in the manner of weft_try_read_line(). **Tasks only.** */
WEFT_API WEFT_MUST_USE ssize_t weft_try_read_until(weft_stream *stream, void *buffer, size_t size,
                                                   const void *delimiter, size_t delimiter_size);

/** Writes what is buffered and then all of `data`, never interleaved with another task's write. If
 * it fails with a part of `data` sent, later writes and weft_shutdown() give `-EPIPE`, and the
 * close resets a TCP peer, which so cannot take the part for the whole. Reading goes on.
 * **Waits. Tasks only.**
 * @return `size`; `-EINVAL` if that is over `SSIZE_MAX`; `-EPIPE`, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE ssize_t weft_write(weft_stream *stream, const void *data, size_t size);

/** weft_write() of any number of parts, as one. **Waits. Tasks only.**
 * @return The sum of their sizes, or an error of weft_write(). */
WEFT_API WEFT_MUST_USE ssize_t weft_writev(weft_stream *stream, const struct iovec *parts,
                                           size_t count);

/** Writes at least one byte, unless `size` is 0. A wait that fails wrote none.
 * **Waits. Tasks only.**
 * @return The count, to resume from, or an error of weft_write(). */
WEFT_API WEFT_MUST_USE ssize_t weft_write_some(weft_stream *stream, const void *data, size_t size);

/** weft_write_some() if that needs no wait, else `-EAGAIN`. **Tasks only.** */
WEFT_API WEFT_MUST_USE ssize_t weft_try_write(weft_stream *stream, const void *data, size_t size);

/** Adds `data` to the stream's buffer of 16 KiB, or is weft_write() if it does not fit. The buffer
 * is sent whenever a read or a copy of this stream waits, in any task, and by every other write,
 * weft_flush(), weft_shutdown() and
 * weft_close(). **Waits. Tasks only.**
 * @return As weft_write(). */
WEFT_API WEFT_MUST_USE ssize_t weft_write_buffered(weft_stream *stream, const void *data,
                                                   size_t size);

/** Returns once the kernel has all that was buffered. A wait that fails loses none of it.
 * **Waits. Tasks only.**
 * @return 0, `-EPIPE`, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_flush(weft_stream *stream);

/** weft_write() of `size` bytes of the regular file `fd`, from `offset`. Over a plain socket they
 * are not copied. The file's position is left alone. Pages that are not in memory are read on the
 * worker itself. **Waits. Tasks only.**
 * @return The count, which is short only if the file is; `-EINVAL` for a negative `offset`; the
 * error of reading the file; or an error of weft_write(). */
WEFT_API WEFT_MUST_USE ssize_t weft_sendfile(weft_stream *stream, int fd, int64_t offset,
                                             size_t size);

/** The most descriptors that one weft_write_fds() can pass. */
#define WEFT_MOST_FDS 253

/** weft_write() to a Unix socket, with copies of `fds` attached to the first byte. They remain the
 * caller's too. A failure with no byte sent has passed none. **Waits. Tasks only.**
 * @return `size`; `-EINVAL` with no data, over ::WEFT_MOST_FDS, or a layer; `-EAFNOSUPPORT` for
 * another kind of stream; `-EBADF` for a bad descriptor; `-ETOOMANYREFS`; or as weft_write(). */
WEFT_API WEFT_MUST_USE ssize_t weft_write_fds(weft_stream *stream, const void *data, size_t size,
                                              const int fds[], size_t count);

/** Has a Unix socket keep the descriptors that its peer passes, for weft_take_fd(). Until then it
 * drops them, so that no peer can fill this process's table unasked. **Any thread.**
 * @return 0; `-EBUSY` if it has read ahead, and may have dropped some; `-EAFNOSUPPORT` for another
 * kind of stream; `-EINVAL` if it has a layer; or `-ENOMEM`. */
WEFT_API WEFT_MUST_USE int weft_stream_accept_fds(weft_stream *stream);

/** Takes the next descriptor that the peer has passed, which is close-on-exec. Each is there once
 * any read has given the first byte that was sent with it. The stream's close closes those that
 * are left. **Any thread.**
 * @return The descriptor; `-ENOMSG` if none has come; `-EINVAL` before weft_stream_accept_fds(); or
 * from the first that was lost on, why: `-EMFILE`, `-ENOMEM`, or `-ETOOMANYREFS` if 1,024 were
 * waiting. */
WEFT_API WEFT_MUST_USE int weft_take_fd(weft_stream *stream);

/** Writes to `to` what it reads from `from`, until that ends or `limit` bytes are copied;
 * `SIZE_MAX` is no limit. It shuts nothing down, and holds no buffer while `from` is silent. After
 * a failure, what was not written can still be read from `from`. Unless NULL, `copied` gets the
 * count, on failure too. **Waits. Tasks only.**
 * @return 0, or an error of weft_read() or weft_write_some(). */
WEFT_API WEFT_MUST_USE int weft_copy(weft_stream *to, weft_stream *from, size_t limit,
                                     size_t *copied);

/** Sends what is buffered and ends the writing half: the peer of a socket or pipe reads the end,
 * and later writes give `-EPIPE`. It waits, and can be cancelled, only while there is something to
 * send. **Tasks only.**
 * @return 0, also the second time; an error of weft_flush(); or `-EMFILE` for a pipe, whose number
 * it keeps by opening `/dev/null`. */
WEFT_API int weft_shutdown(weft_stream *stream);

/** Resets the peer, drops what is buffered, and fails all waits and later calls with
 * `-ECONNABORTED`. Only TCP has a reset: the peer of a Unix socket or a pipe reads an end.
 * The stream must still be closed. **Any thread.** */
WEFT_API void weft_abort(weft_stream *stream);

/** Sends what is buffered, closes the descriptor and frees the stream, whatever it returns. Pending
 * waits get `-EBADF`; no call may begin afterwards. Cancellation, the deadline and 30 s in which
 * the peer takes nothing cut only the sending short, and a TCP peer then gets a reset.
 *
 * A TCP connection whose bytes are not yet acknowledged lingers in the background, so that late
 * input cannot reset it. That lasts 30 s at most, and less if descriptors run short. A runtime's
 * stop awaits it for its grace, or a second if that is more. Outside a task, a close sends only
 * what needs no wait and does not linger. NULL is ignored. **Any thread.**
 * @return 0, or the error through which buffered bytes were lost. */
WEFT_API int weft_close(weft_stream *stream);

/** Waits until weft_try_read() has something to give: bytes, the end or an error. It takes nothing.
 * Its result is 0, `-EBADF` or `-ECONNABORTED`. **Any thread.** */
WEFT_API weft_op weft_op_readable(weft_stream *stream);

/** Waits until weft_try_write() would take a byte or fail. Its result is 0, `-EBADF` or
 * `-ECONNABORTED`. **Any thread.** */
WEFT_API weft_op weft_op_writable(weft_stream *stream);

/** `poll(2)` with the task's deadline for a timeout, for other libraries' descriptors. They are not
 * touched after it returns. With nothing to watch, it waits until it fails. **Waits. Tasks only.**
 * @return How many entries have `revents`; `-ECANCELED` or `-ETIMEDOUT`; or the host's error, such
 * as `-ENOMEM`. */
WEFT_API WEFT_MUST_USE int weft_poll(struct pollfd *fds, nfds_t count);

/** weft_poll() of one descriptor as an op, whose result is the `revents` or the host's error. The
 * descriptor stays the caller's. A negative one is never ready. **Any thread.** */
WEFT_API weft_op weft_op_poll(int fd, short events);

/** A layer's way to the bytes beneath it. Valid only during the call that is given it. */
typedef struct weft_layer weft_layer;

/** A transformation of a stream's bytes, such as TLS or compression.
 *
 * The stream does the waiting and buffering, so every stream call works through a layer. These
 * calls run one at a time, on any thread, with the stream locked: they must not wait, and may use
 * the stream only through weft_layer_read() and weft_layer_write(). Each may do both. An error
 * other than `-EAGAIN` is final for its direction. */
typedef struct weft_layer_calls {
    /** May be NULL. A step of the handshake: 0 when it is done, or `-EAGAIN` once weft_layer_read()
     * has given that. */
    int (*open)(void *state, weft_layer *layer);
    /** The count; 0 at a clean end; or `-EAGAIN` once weft_layer_read() has given that. */
    ssize_t (*read)(void *state, weft_layer *layer, void *buffer, size_t size);
    /** Takes from 1 to `size` bytes, passes all that they become to weft_layer_write(), and returns
     * how many it took. `size` is from 1 to 64 KiB. Never `-EAGAIN`. */
    ssize_t (*write)(void *state, weft_layer *layer, const void *data, size_t size);
    /** May be NULL. Writes what marks a clean end, and returns 0. Called at most once, by
     * weft_shutdown() or weft_close(), and not after an abort or a failed write. */
    int (*shutdown)(void *state, weft_layer *layer);
    /** May be NULL. Frees `state`: the last call, made with no lock held. */
    void (*free)(void *state);
    void *reserved_[4]; /**< Must be NULL. */
} weft_layer_calls;

/** Puts a layer on top of the stream, in place, and runs its handshake. Bytes that were received
 * but not read become the layer's input; those that were buffered for writing go out as they are.
 * No other call on the stream may be under way. `calls` must outlive the stream, which takes
 * `state` over even on failure; it is then good only for weft_close(). **Waits. Tasks only.**
 * @return 0, an error of `open`, `-EINVAL` for a bad table, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_stream_push(weft_stream *stream, const weft_layer_calls *calls,
                                            void *state);

/** The `state` of the topmost layer that has these `calls`, or NULL. **Any thread.** */
WEFT_API void *weft_stream_layer(weft_stream *stream, const weft_layer_calls *calls);

/** Inside a layer's call: reads from beneath it. Small reads are served from a buffer.
 * @return The count, 0 at the end, `-EAGAIN` or the stream's error. */
WEFT_API WEFT_MUST_USE ssize_t weft_layer_read(weft_layer *layer, void *buffer, size_t size);

/** Inside a layer's call: takes all of `data`, to be sent when that call returns.
 * @return `size`; the stream's error; or `-ENOBUFS` if the peer has left 1 MiB unread. */
WEFT_API WEFT_MUST_USE ssize_t weft_layer_write(weft_layer *layer, const void *data, size_t size);

WEFT_END_

#endif
