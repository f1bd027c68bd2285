/* From text to addresses. Only a name goes to getaddrinfo, which nothing can interrupt: so it runs
 * in a lane of its own, on a record that its caller may abandon. */
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "blocking/blocking.h"
#include "net/address.h"

struct lookup {
    struct weft__endpoint endpoint;
    struct weft__addresses found;
};

static int error_of(int status, int system_error) {
    /* Out of descriptors, glibc can ask nobody, and may report that the name is unknown. */
    if (system_error == EMFILE || system_error == ENFILE) return -system_error;
    switch (status) {
    case EAI_NONAME:
    case EAI_NODATA:
    case EAI_ADDRFAMILY:
        return -ENXIO;
    case EAI_AGAIN:
        return -EAGAIN;
    case EAI_MEMORY:
        return -ENOMEM;
    case EAI_SYSTEM:
        return system_error ? -system_error : -EIO;
    default:
        return -EIO;
    }
}

static bool contains(const struct weft__addresses *list, const weft_address *address) {
    for (size_t i = 0; i < list->count; i++)
        if (weft_address_equal(&list->at[i], address)) return true;
    return false;
}

/* Adds the first new address of `family` from `entry` on, and returns where to go on from. */
static const struct addrinfo *take(struct lookup *lookup, const struct addrinfo *entry,
                                   int family) {
    for (; entry; entry = entry->ai_next) {
        if (entry->ai_family != family) continue;
        weft_address address = {.size = family == AF_INET ? sizeof address.v4 : sizeof address.v6};
        memcpy(&address.v6, entry->ai_addr, address.size);
        if (family == AF_INET)
            address.v4.sin_port = htons(lookup->endpoint.port);
        else
            address.v6.sin6_port = htons(lookup->endpoint.port);
        if (contains(&lookup->found, &address)) continue;
        lookup->found.at[lookup->found.count++] = address;
        return entry->ai_next;
    }
    return NULL;
}

static int look_up(void *arg) {
    struct lookup *lookup = arg;
    /* No AI_ADDRCONFIG: it ignores loopback, and so hides ::1 on a host that has no other IPv6. */
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *list;
    errno = 0;
    int status = getaddrinfo(lookup->endpoint.host, NULL, &hints, &list);
    if (status) return error_of(status, errno);

    /* The families take turns (RFC 8305, section 4), so that neither is crowded out. */
    const struct addrinfo *rest[2] = {list, list};
    for (bool v6 = list->ai_family == AF_INET6;
         (rest[0] || rest[1]) && lookup->found.count < WEFT_MOST_ADDRESSES; v6 = !v6)
        rest[v6] = take(lookup, rest[v6], v6 ? AF_INET6 : AF_INET);
    freeaddrinfo(list);
    return lookup->found.count ? 0 : -ENXIO;
}

static int resolve_name(const struct weft__endpoint *endpoint, struct weft__addresses *out) {
    struct lookup *lookup = calloc(1, sizeof *lookup);
    if (!lookup) return -ENOMEM;
    lookup->endpoint = *endpoint;
    int result;
    int error = weft__blocking_abandonable(WEFT__LANE_NAMES, "weft_resolve", look_up, lookup, free,
                                           &result);
    if (error) return error;
    *out = lookup->found;
    free(lookup);
    return result;
}

static void this_host(uint16_t port, bool passive, struct weft__addresses *out) {
    out->count = 2;
    out->at[0] = (weft_address){.size = sizeof(struct sockaddr_in6),
                                .v6 = {.sin6_family = AF_INET6,
                                       .sin6_port = htons(port),
                                       .sin6_addr = passive ? in6addr_any : in6addr_loopback}};
    out->at[1] =
        (weft_address){.size = sizeof(struct sockaddr_in),
                       .v4 = {.sin_family = AF_INET,
                              .sin_port = htons(port),
                              .sin_addr = {htonl(passive ? INADDR_ANY : INADDR_LOOPBACK)}}};
}

int weft__address_resolve(const char *text, bool passive, struct weft__addresses *out) {
    struct weft__endpoint endpoint;
    int error = weft__address_parse(text, &endpoint);
    if (error) return error;
    if (endpoint.address.size) {
        out->count = 1;
        out->at[0] = endpoint.address;
    } else if (endpoint.host[0]) {
        return resolve_name(&endpoint, out);
    } else {
        this_host(endpoint.port, passive, out);
    }
    return 0;
}

void weft__addresses_prefer_ipv4(struct weft__addresses *list, bool ipv6_only) {
    weft_address *at = list->at;
    if (at->any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&at->v6.sin6_addr)) {
        if (ipv6_only) list->count = 1;
        return;
    }
    for (size_t i = 0, front = 0; i < list->count; i++) {
        weft_address next = at[i];
        if (next.any.sa_family != AF_INET) continue;
        memmove(&at[front + 1], &at[front], (i - front) * sizeof next);
        at[front++] = next;
    }
}

int weft_resolve(const char *text, weft_address out[], size_t most) {
    struct weft__addresses found;
    int error = most ? weft__address_resolve(text, false, &found) : -EINVAL;
    if (error) return error;
    size_t count = WEFT__MIN(most, found.count);
    memcpy(out, found.at, count * sizeof *out);
    return (int)count;
}
