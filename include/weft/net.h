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
    /** weft_serve() leaves clients in the backlog while it has this many handlers. 0: no cap.
     * A drain that closes the socket accepts them all, and starts their handlers in turn. */
    unsigned max_connections;
    bool reuse_port;       /**< `SO_REUSEPORT`: other listeners with it may share the port. */
    bool ipv6_only;        /**< An IPv6 listener, and `":port"`, takes no IPv4 clients. */
    unsigned file_mode;    /**< Of a Unix socket's file, such as 0660. 0: as the umask has it. */
    uint64_t reserved_[8]; /**< Must be zero. */
} weft_listen_options;

/** Listens on `address`. `":port"` is every interface, IPv4 and IPv6, and port 0 is any free one.
 * Of a name's addresses it takes the first that the host has, IPv4 before IPv6. It replaces a Unix
 * socket file that nobody listens on. It waits, and can be cancelled, only to look a name up.
 *
 * `"systemd:NAME"` takes the next socket that systemd passed with that `FileDescriptorName=`, and
 * `"systemd:"` the next of any name. In a process that weft_hand_over() started, an `address` that
 * the predecessor listened on takes that socket. For these, only `max_connections` counts among the
 * options. **Any thread.**
 * @return 0; `-EINVAL`; `-ENOENT` if systemd passed no such socket; an error of the look-up; or the
 * kernel's, such as `-EADDRINUSE`. */
WEFT_API WEFT_MUST_USE int weft_listen(weft_listener **out, const char *address);

/** weft_listen() with options, which may be NULL. **Any thread.** */
WEFT_API WEFT_MUST_USE int weft_listen_with(weft_listener **out, const char *address,
                                            const weft_listen_options *options);

/** Takes over a stream socket that listens already, and makes it non-blocking and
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

/** Runs `handler` for each client, and closes the stream as weft_close() does when that task
 * ends. A handler's failure never ends it, and is logged unless it is a timeout, a
 * cancellation, `-ESHUTDOWN` or the loss of the peer. When descriptors or memory run out, it logs
 * one line and goes on once there are some.
 *
 * When it is cancelled, its deadline passes, the runtime stops or the listener is closed, it
 * drains: it takes the clients that are in the backlog and no more, gives the handlers `grace`,
 * then cancels and awaits them. It leaves the socket open, where later clients wait for the next
 * call; to stop for good, use weft_serve_until(). **Tasks only.**
 * @return 0; `-ETIMEDOUT` after its deadline; `-EBADF` after a close; or the listener's error. */
WEFT_API int weft_serve(weft_listener *listener, weft_handler *handler, void *arg, int64_t grace);

/** weft_serve() that also drains once `until` takes effect, such as a weft_op_signal(). Another
 * task waits for that, so it must not be a lock. Whatever starts the drain, it closes the socket
 * then, so that new clients are refused at once or go to a successor. The listener is then good
 * only for weft_listener_close(). **Tasks only.**
 * @return As weft_serve(); the error of `until`; or `-ENOMEM`. */
WEFT_API int weft_serve_until(weft_listener *listener, weft_op until, weft_handler *handler,
                              void *arg, int64_t grace);

/** For a handler between requests: weft_op_readable() as a call, which a drain ends safely. Once
 * its weft_serve() drains, a client that then stays silent for one to two seconds is dismissed. So
 * a request that was on its way is still answered. **Waits. Tasks only.**
 * @return 0 once there is something to read; `-ESHUTDOWN`, which the handler may simply return;
 * `-EBADF`, `-ECONNABORTED`, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_wait_request(weft_stream *client);

/** weft_wait_request() as an op. The silence counts within one wait, so a select that ends more
 * often than that for another reason goes on until the grace is over. **Any thread.** */
WEFT_API weft_op weft_op_request(weft_stream *client);

/** Whether the weft_serve() that accepted `client` drains: a reply should then tell the client to
 * go, as HTTP's `Connection: close` does. False for any other stream. **Any thread.** */
WEFT_API bool weft_is_draining(const weft_stream *client);

/** Whether a weft_serve() on `listener` drains or has drained, as for a health check. Its handlers
 * may ask even after the listener is closed. **Any thread.** */
WEFT_API bool weft_listener_is_draining(const weft_listener *listener);

/** Waits until weft_listener_is_draining(), as to end a feed or a long poll at once. Its result is
 * 0. Between requests, use weft_op_request(). **Any thread.** */
WEFT_API weft_op weft_op_draining(weft_listener *listener);

/** Has weft_listener_close() leave a Unix socket's file, for another holder of the socket.
 * weft_hand_over() does this itself. **Any thread.** */
WEFT_API void weft_listener_leave_file(weft_listener *listener);

/** Closes and frees the listener, and removes a Unix socket file that it made. A weft_serve() on it
 * first takes the clients in the backlog. Pending accepts get `-EBADF`. The port is free when it
 * returns. NULL is ignored. **Any thread.**
 * @return 0. */
WEFT_API int weft_listener_close(weft_listener *listener);

/** Starts a successor as weft_process_start() does, gives it the listeners, and waits for its
 * weft_notify_ready(). Both processes then accept, until the caller stops its servers; no client is
 * refused meanwhile. The successor gets a listener by calling weft_listen() with the same address
 * text, or for one from weft_listener_from_fd(), with its weft_listener_address(). systemd is told
 * of the new main process.
 *
 * After a failure the successor is killed, and the caller can go on serving. Set a timeout.
 * **Waits. Tasks only.**
 * @return The successor's process ID; `-ECHILD` if it ended before it was ready; `-EBADF` for a
 * listener that serves no more; `-EINVAL` for over 1,024; or an error of weft_process_start() or
 * weft_process_detach(). */
WEFT_API WEFT_MUST_USE pid_t weft_hand_over(const char *const argv[],
                                            weft_listener *const listeners[], size_t count);

/** Says that this process has all its listeners and is about to serve: to the predecessor that
 * waits in weft_hand_over(), or else to systemd under `Type=notify`. It closes the listeners that
 * were handed over and not taken. With nobody to tell, it does nothing. **Any thread.**
 * @return 0, `-ENOMEM`, or the kernel's error if systemd cannot be reached. */
WEFT_API int weft_notify_ready(void);

/** How to connect. All zero is the default. */
typedef struct weft_connect_options {
    /** The local address, with or without a port. Only peers of its family are tried. */
    const char *source;
    const char *device;      /**< The only interface to use, such as `"eth1"`. */
    unsigned send_buffer;    /**< `SO_SNDBUF`, in bytes. 0: the kernel adapts it. */
    unsigned receive_buffer; /**< `SO_RCVBUF`, in bytes. 0: the kernel adapts it. */
    /** If set, gets each socket before it is bound and connected, for any other option. It must not
     * keep the descriptor. It returns 0, or a negative errno that fails that attempt. */
    int (*prepare)(int fd, void *arg);
    void *arg;             /**< For `prepare`. */
    uint64_t reserved_[8]; /**< Must be zero. */
} weft_connect_options;

/** Connects to `address`, racing a name's addresses as in RFC 8305. **Waits. Tasks only.**
 * @return 0; `-EINVAL`; an error of the look-up; the kernel's, such as `-ECONNREFUSED`;
 * `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_connect(weft_stream **out, const char *address);

/** weft_connect() with options, which may be NULL. **Waits. Tasks only.**
 * @return Also `-EAFNOSUPPORT` if the peer has no address of the source's family;
 * `-EADDRNOTAVAIL` if the host lacks the source; `-ENODEV`; or the error of `prepare`. */
WEFT_API WEFT_MUST_USE int weft_connect_with(weft_stream **out, const char *address,
                                             const weft_connect_options *options);

/** Writes the address of the stream's own end. **Any thread.**
 * @return The length of the text; `-ENOSPC` if `size` is too small; or `-ENOTSOCK`. */
WEFT_API int weft_stream_local_address(const weft_stream *stream, char *text, size_t size);

/** Writes the address of the peer. **Any thread.**
 * @return As weft_stream_local_address(), or `-ENOTCONN` once the connection is gone. */
WEFT_API int weft_stream_peer_address(const weft_stream *stream, char *text, size_t size);

/** Who made the other end of a Unix socket, as the kernel saw them then. */
typedef struct weft_credentials {
    pid_t pid; /**< 0 if the process is in a namespace that this one cannot see. */
    uid_t uid; /**< The effective user. */
    gid_t gid; /**< The effective group. */
} weft_credentials;

/** Gives the credentials of the peer of a Unix socket. **Any thread.**
 * @return 0; `-EAFNOSUPPORT` for another kind of socket; `-ENOTSOCK` or `-ENOTCONN`. */
WEFT_API WEFT_MUST_USE int weft_stream_peer_credentials(const weft_stream *stream,
                                                        weft_credentials *out);

/** `setsockopt(2)` for an option that is an `int`, such as `SO_SNDBUF` or `TCP_NODELAY`.
 * **Any thread.**
 * @return 0 or the kernel's error. */
WEFT_API int weft_stream_set_option(weft_stream *stream, int level, int name, int value);

/** `getsockopt(2)` for an option that is an `int`. **Any thread.**
 * @return 0 or the kernel's error. */
WEFT_API int weft_stream_get_option(const weft_stream *stream, int level, int name, int *value);

/** Probes a TCP peer that has been silent for `idle`, and fails the stream with `-ETIMEDOUT` after
 * about as long again with no answer. That holds while bytes are on their way too, once TCP has
 * tried three times; a peer that lives and reads nothing is kept. `idle` is rounded up to seconds,
 * and 0 turns it off. One thread of the library's watches all such streams; after a `fork`, set it
 * again in the child. **Any thread.**
 * @return 0; `-EINVAL` if `idle` is negative or over 9 hours; `-ENOMEM`; `-EAGAIN` if the host
 * allows no thread; or the kernel's error. */
WEFT_API int weft_stream_set_keepalive(weft_stream *stream, int64_t idle);

WEFT_END_

#endif
