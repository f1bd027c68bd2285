/** @file
 * Addresses and names.
 *
 * As text, an address is `"name:port"`, `"192.0.2.1:port"`, `"[2001:db8::1]:port"`,
 * `"[fe80::1%zone]:port"`, `":port"`, `"unix:path"` or, in Linux's abstract space, `"unix:@name"`.
 * White space around it is ignored, and so is the case of a name. Anything else gets `-EINVAL`:
 * a missing port, a service's name for a port, `127.1` or `010.0.0.1`, a path of over 107 bytes. */
#ifndef WEFT_ADDRESS_H
#define WEFT_ADDRESS_H

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <weft/net.h>

WEFT_BEGIN_

/** Room for any host name or IP address, with its NUL. */
#define WEFT_HOST_SIZE 256
/** The most addresses that are kept of one name. */
#define WEFT_MOST_ADDRESSES 16

/** An address as the kernel takes it. It is a plain value. */
typedef struct weft_address {
    socklen_t size; /**< How many bytes of `any` count; 0 for no address. */
    union {
        struct sockaddr any;      /**< Its `sa_family` tells which of the others is valid. */
        struct sockaddr_in v4;    /**< `AF_INET`. */
        struct sockaddr_in6 v6;   /**< `AF_INET6`. */
        struct sockaddr_un local; /**< `AF_UNIX`. */
    };
} weft_address;

/** Gives the first `most` addresses of `text`, best first and with IPv6 and IPv4 in turns.
 * `":port"` gives the loopback addresses.
 *
 * Only a name makes it wait. That goes to the system's `getaddrinfo`, on threads that serve nothing
 * else; cancellation and the deadline end the wait even if the resolver is stuck. **Any thread.**
 * @return How many, at least 1; `-EINVAL`; `-ENODEV` for an unknown zone; `-ENXIO` if the name has
 * no address; `-EAGAIN` if the resolver failed for now and `-EIO` if for good; the host's error,
 * such as `-EMFILE`; `-ECANCELED` or `-ETIMEDOUT`. */
WEFT_API WEFT_MUST_USE int weft_resolve(const char *text, weft_address out[], size_t most);

/** Writes an address as text that weft_resolve() takes. A mapped IPv4 address comes out as plain
 * IPv4, and a Unix socket with no name as `"unix:"`. ::WEFT_ADDRESS_SIZE is always enough.
 * **Any thread.**
 * @return The length of the text, `-ENOSPC` or `-EAFNOSUPPORT`. */
WEFT_API int weft_address_format(const weft_address *address, char *text, size_t size);

/** Whether two addresses name the same host and port, or the same path. **Any thread.** */
WEFT_API bool weft_address_equal(const weft_address *a, const weft_address *b);

/** Writes the host of `text`: a name in lower case, an IP address with no brackets or zone, or ""
 * for `":port"`. It looks nothing up. **Any thread.**
 * @return The port; `-EINVAL`; `-ENODEV`; `-ENOSPC`; or `-EAFNOSUPPORT` for a Unix socket. */
WEFT_API WEFT_MUST_USE int weft_address_split(const char *text, char *host, size_t size);

WEFT_END_

#endif
