/* Addresses as text, and as the kernel takes them. */
#ifndef WEFT_NET_ADDRESS_H
#define WEFT_NET_ADDRESS_H

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <weft/net.h>

struct weft__address {
    socklen_t size;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
};

enum { WEFT__MOST_ADDRESSES = 16 };

struct weft__addresses {
    size_t count;
    struct weft__address at[WEFT__MOST_ADDRESSES];
};

/* Any thread. Gives at least one address, or -EINVAL for malformed text, or the look-up's error. It
 * waits, and can be cancelled, only to look a name up. With `passive`, ":port" gives [::] and then
 * 0.0.0.0. */
int weft__address_resolve(const char *text, bool passive, struct weft__addresses *out);

/* Any thread. Text that weft__address_resolve takes, with a mapped IPv4 address as plain IPv4.
 * Returns its length, -ENOSPC or -EAFNOSUPPORT. */
int weft__address_format(const struct weft__address *address, char *text, size_t size);

#endif
