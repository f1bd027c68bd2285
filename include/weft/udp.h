/** @file
 * UDP, over IPv4 and IPv6.
 *
 * Any number of tasks may use a socket at once. Besides the errors that it lists, each call that
 * sends or receives gives `-EBADF` if the socket is closed meanwhile, or the kernel's error. On a
 * connected socket that includes `-ECONNREFUSED`, once, after a datagram found nobody listening. */
#ifndef WEFT_UDP_H
#define WEFT_UDP_H

#include <weft/address.h>

WEFT_BEGIN_

/** A datagram socket. */
typedef struct weft_udp weft_udp;

/** How to bind. All zero is the default. */
typedef struct weft_udp_options {
    bool reuse_port;       /**< `SO_REUSEPORT`: sockets with it share the port and its datagrams. */
    bool ipv6_only;        /**< An IPv6 socket, and `":port"`, takes no IPv4. */
    uint64_t reserved_[8]; /**< Must be zero. */
} weft_udp_options;

/** One datagram. To receive, set `data` and `capacity`; to send, `data`, `size` and `peer`. Leave
 * the rest zero. One that was received can be sent as the reply, with new `data` and `size`: it
 * then leaves from the address at which it arrived, as a connected peer demands. Through another
 * socket, or to another host, it leaves as a new one would. */
typedef struct weft_datagram {
    void *data;           /**< The bytes. */
    size_t capacity;      /**< The room at `data`. */
    size_t size;          /**< How many bytes `data` holds; 0 is an empty datagram, not an end. */
    size_t cut;           /**< How many more did not fit, and were dropped. */
    weft_address peer;    /**< Its sender or recipient. With no address: the connected peer. */
    uint32_t private_[7]; /**< The library's own. */
} weft_datagram;

/** Opens a socket that receives at `address`. `":port"` is every interface, IPv4 and IPv6, and port
 * 0 is any free one. Of a name's addresses it takes the first that the host has, IPv4 before IPv6.
 * It waits, and can be cancelled, only to look a name up. **Any thread.**
 * @return 0; an error of weft_resolve(); `-EAFNOSUPPORT` for a Unix address; `-ENOMEM`; or the
 * kernel's, such as `-EADDRINUSE`. */
WEFT_API WEFT_MUST_USE int weft_udp_bind(weft_udp **out, const char *address);

/** weft_udp_bind() with options, which may be NULL. **Any thread.** */
WEFT_API WEFT_MUST_USE int weft_udp_bind_with(weft_udp **out, const char *address,
                                              const weft_udp_options *options);

/** Opens a socket that sends to `address` and receives from it alone. It chooses among a name's
 * addresses, and waits, as weft_udp_bind() does. **Any thread.**
 * @return As weft_udp_bind(). */
WEFT_API WEFT_MUST_USE int weft_udp_connect(weft_udp **out, const char *address);

/** Takes over a datagram socket of any family, and leaves its flags alone. **Any thread.**
 * @return 0; or `-EBADF`, `-ENOTSOCK`, `-EPROTOTYPE`, `-EMFILE` or `-ENOMEM`, and then it is still
 * the caller's. */
WEFT_API WEFT_MUST_USE int weft_udp_from_fd(weft_udp **out, int fd);

/** The descriptor, which remains the socket's: for `setsockopt(2)`, as to broadcast or to join a
 * multicast group. **Any thread.** */
WEFT_API int weft_udp_fd(const weft_udp *udp);

/** Writes the address of the socket's own end. **Any thread.**
 * @return As weft_address_format(). */
WEFT_API int weft_udp_address(const weft_udp *udp, char *text, size_t size);

/** Takes the next datagram. **Waits. Tasks only.**
 * @return Its `size`, `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_udp_receive(weft_udp *udp, weft_datagram *datagram);

/** Takes at least one datagram, and with the same system call as many more as have arrived, up to
 * `count` or 64. **Waits. Tasks only.**
 * @return How many; `-EINVAL` if `count` is 0; `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_udp_receive_many(weft_udp *udp, weft_datagram datagrams[],
                                                 size_t count);

/** Sends one datagram, whole or not at all. **Waits. Tasks only.**
 * @return Its `size`; `-EMSGSIZE`; `-EDESTADDRREQ` if it has no `peer` and the socket is not
 * connected; `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_udp_send(weft_udp *udp, const weft_datagram *datagram);

/** weft_udp_send() of plain bytes to `to`, or to the connected peer if that is NULL.
 * **Waits. Tasks only.** */
WEFT_API WEFT_MUST_USE int weft_udp_send_to(weft_udp *udp, const void *data, size_t size,
                                            const weft_address *to);

/** Sends the first datagram, and with the same system call as many more as can go at once, up to
 * `count` or 64. **Waits. Tasks only.**
 * @return How many, to resume from; `-EINVAL` if `count` is 0; or the first one's error. */
WEFT_API WEFT_MUST_USE int weft_udp_send_many(weft_udp *udp, const weft_datagram datagrams[],
                                              size_t count);

/** weft_udp_receive() as an op. **Any thread.** */
WEFT_API weft_op weft_op_udp_receive(weft_udp *udp, weft_datagram *datagram);

/** weft_udp_send() as an op; `datagram` is read when the op takes effect. **Any thread.** */
WEFT_API weft_op weft_op_udp_send(weft_udp *udp, const weft_datagram *datagram);

/** Closes and frees the socket. Pending waits get `-EBADF`; no call may begin afterwards. The port
 * is free when it returns. NULL is ignored. **Any thread.** */
WEFT_API void weft_udp_close(weft_udp *udp);

WEFT_END_

#endif
