/* Addresses as text, and as the kernel takes them. */
#ifndef WEFT_NET_ADDRESS_H
#define WEFT_NET_ADDRESS_H

#include <weft/address.h>

struct weft__addresses {
    size_t count;
    weft_address at[WEFT_MOST_ADDRESSES];
};

/* What the text of an address says. */
struct weft__endpoint {
    weft_address address;      /* of size 0 for a name and for ":port" */
    char host[WEFT_HOST_SIZE]; /* as weft_address_split gives it */
    uint16_t port;
};

/* Any thread. Moves `*text` past white space, and gives its length without that at the end. */
size_t weft__address_trim(const char **text);

/* Any thread. 0, -EINVAL, or -ENODEV for an unknown zone. Only a named zone costs a system call. */
int weft__address_parse(const char *text, struct weft__endpoint *out);

/* Any thread. Gives at least one address, or an error of weft_resolve. It waits, and can be
 * cancelled, only to look a name up. With `passive`, ":port" gives [::] and then 0.0.0.0. */
int weft__address_resolve(const char *text, bool passive, struct weft__addresses *out);

/* For a socket that takes one address with no race: puts IPv4 first, where both ends of a name such
 * as "localhost" then meet. The IPv6 wildcard serves both families and stays in front; with
 * `ipv6_only`, nothing follows it. */
void weft__addresses_prefer_ipv4(struct weft__addresses *list, bool ipv6_only);

/* The port of an IP address, or -EAFNOSUPPORT. */
int weft__address_port(const weft_address *address);

/* Turns ::ffff:a.b.c.d into a.b.c.d, and leaves other addresses alone. */
void weft__address_unmap(weft_address *address);

/* Whether an error of socket, bind or connect says only that the host lacks such an address. */
static inline bool weft__address_is_lacking(int error) {
    return error == -EAFNOSUPPORT || error == -EADDRNOTAVAIL || error == -ENETUNREACH;
}

#endif
