/** @file
 * Listening, serving and connecting, over TCP and Unix sockets.
 *
 * An address is text such as `"host:port"` or `"unix:/path"`; <weft/address.h> has all its forms.
 * Sockets are close-on-exec, and TCP ones have `TCP_NODELAY`. */
#ifndef WEFT_NET_H
#define WEFT_NET_H

#include <weft/stream.h>

WEFT_BEGIN_

/** Room for any address as text, with its NUL. */
#define WEFT_ADDRESS_SIZE 128

/** A listening socket. Any number of tasks may accept from it. */
typedef struct weft_listener weft_listener;

/** How to listen. All zero is the default. */
typedef struct weft_listen_options {
    unsigned backlog; /**< 0: as long as the kernel allows. */
    /** weft_serve() leaves clients in the backlog while it has this many handlers. 0: no cap. */
    unsigned max_connections;
    bool reuse_port;       /**< `SO_REUSEPORT`: other listeners with it may share the port. */
    bool ipv6_only;        /**< An IPv6 listener, and `":port"`, takes no IPv4 clients. */
    uint64_t reserved_[8]; /**< Must be zero. */
} weft_listen_options;

/** Listens on `address`. `":port"` is every interface, IPv4 and IPv6, and port 0 is any free one.
 * Of a name's addresses it takes the first that the host has, IPv4 before IPv6. It replaces a Unix
 * socket file that nobody listens on. It waits, and can be cancelled, only to look a name up.
 * **Any thread.**
 * @return 0; `-EINVAL`; an error of the look-up; or the kernel's, such as `-EADDRINUSE`. */
WEFT_API WEFT_MUST_USE int weft_listen(weft_listener **out, const char *address);

/** weft_listen() with options, which may be NULL. **Any thread.** */
WEFT_API WEFT_MUST_USE int weft_listen_with(weft_listener **out, const char *address,
                                            const weft_listen_options *options);

/** Takes over a stream socket that listens already, as from systemd, and makes it non-blocking and
 * close-on-exec. Of `options`, which may be NULL, only `max_connections` counts. **Any thread.**
 * @return 0; or `-EBADF`, `-ENOTSOCK`, `-EINVAL` or `-ENOMEM`, which leave it to the caller. */
WEFT_API WEFT_MUST_USE int weft_listener_from_fd(weft_listener **out, int fd,
                                                 const weft_listen_options *options);

/** The descriptor, which remains the listener's. **Any thread.** */
WEFT_API int weft_listener_fd(const weft_listener *listener);

/** The TCP port, or `-EAFNOSUPPORT` for a Unix socket. **Any thread.** */
WEFT_API int weft_listener_port(const weft_listener *listener);

/** Writes the address that it listens on. **Any thread.**
 * @return The length of the text, or `-ENOSPC` if `size` is too small. */
WEFT_API int weft_listener_address(const weft_listener *listener, char *text, size_t size);

/** Takes the next client. **Waits. Tasks only.**
 * @return 0; `-ECANCELED` or `-ETIMEDOUT`; `-EBADF` if the listener is closed meanwhile;
 * `-ECONNABORTED` if dozens of clients in a row were gone; or
 * `-EMFILE`, `-ENFILE`, `-ENOBUFS` or `-ENOMEM`, and then the client stays in the backlog. */
WEFT_API WEFT_MUST_USE int weft_accept(weft_listener *listener, weft_stream **out);

/** weft_accept() as an op. **Any thread.** */
WEFT_API weft_op weft_op_accept(weft_listener *listener, weft_stream **out);

/** Serves one client, as a task of its own; it may return weft_then(). */
typedef int weft_handler(weft_stream *stream, void *arg);

/** Runs `handler` for each client, and closes the stream when that task ends, allowing 30 s to send
 * what is buffered. A handler's failure never ends it, and is logged unless it is a timeout, a
 * cancellation or the loss of the peer. When descriptors or memory run out, it logs one line and
 * goes on once there are some.
 *
 * When it is cancelled, its deadline passes, the runtime stops or the listener is closed, it
 * drains: it stops accepting, gives the handlers `grace`, then cancels and awaits them.
 * **Tasks only.**
 * @return 0; `-ETIMEDOUT` after its deadline; `-EBADF` after a close; or the listener's error. */
WEFT_API int weft_serve(weft_listener *listener, weft_handler *handler, void *arg, int64_t grace);

/** Waits until weft_serve() on `listener` drains, so that a handler can drop an idle client. Its
 * result is 0. Handlers may use it even after the listener is closed. **Any thread.** */
WEFT_API weft_op weft_op_draining(weft_listener *listener);

/** Closes and frees the listener, and removes a Unix socket file that it made. Pending accepts get
 * `-EBADF`. The port is free when it returns. NULL is ignored. **Any thread.**
 * @return 0. */
WEFT_API int weft_listener_close(weft_listener *listener);

/** Connects to `address`, racing a name's addresses as in RFC 8305. **Waits. Tasks only.**
 * @return 0; `-EINVAL`; an error of the look-up; the kernel's, such as `-ECONNREFUSED`;
 * `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_connect(weft_stream **out, const char *address);

/** Writes the address of the stream's own end. **Any thread.**
 * @return The length of the text; `-ENOSPC` if `size` is too small; or `-ENOTSOCK`. */
WEFT_API int weft_stream_local_address(const weft_stream *stream, char *text, size_t size);

/** Writes the address of the peer. **Any thread.**
 * @return As weft_stream_local_address(), or `-ENOTCONN` once the connection is gone. */
WEFT_API int weft_stream_peer_address(const weft_stream *stream, char *text, size_t size);

/** `setsockopt(2)` for an option that is an `int`, such as `SO_SNDBUF` or `TCP_NODELAY`.
 * **Any thread.**
 * @return 0 or the kernel's error. */
WEFT_API int weft_stream_set_option(weft_stream *stream, int level, int name, int value);

/** `getsockopt(2)` for an option that is an `int`. **Any thread.**
 * @return 0 or the kernel's error. */
WEFT_API int weft_stream_get_option(const weft_stream *stream, int level, int name, int *value);

/** Probes a TCP peer that has been silent for `idle`, and fails the stream with `-ETIMEDOUT` after
 * about as long again with no answer. `idle` is rounded up to seconds; 0 stops the probes.
 * **Any thread.**
 * @return 0; `-EINVAL` if `idle` is negative or over 9 hours; or the kernel's error. */
WEFT_API int weft_stream_set_keepalive(weft_stream *stream, int64_t idle);

WEFT_END_

#endif
