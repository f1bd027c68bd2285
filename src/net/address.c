/* The grammar of addresses. It is ASCII throughout, whatever the locale. */
#include "net/address.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "base/compiler.h"

enum {
    LONGEST_NAME = 253,
    LONGEST_LABEL = 63,
    PATH_START = offsetof(struct sockaddr_un, sun_path)
};

#define SPACES " \t\r\n\v\f"
#define DIGITS "0123456789"
#define UNIX_PREFIX "unix:"

static char lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static bool is_made_of(const char *text, const char *characters) {
    return text[strspn(text, characters)] == '\0';
}

static bool parse_decimal(const char *text, uint32_t most, uint32_t *out) {
    if (!*text || !is_made_of(text, DIGITS)) return false;
    uint64_t value = 0;
    for (; *text && value <= most; text++) value = value * 10 + (uint64_t)(*text - '0');
    *out = (uint32_t)value;
    return value <= most;
}

/* A name must not end in a number: getaddrinfo would read "127.1" or "0x7f000001" as inet_aton
 * does, and reach a host that the text does not seem to name. */
static bool is_name(const char *host) {
    if (!is_made_of(host, "abcdefghijklmnopqrstuvwxyz" DIGITS "-_.")) return false;
    for (const char *label = host;;) {
        size_t size = strcspn(label, ".");
        if (size == 0 || size > LONGEST_LABEL || label[0] == '-' || label[size - 1] == '-')
            return false;
        const char *end = label + size;
        if (end[0] && end[1]) {
            label = end + 1;
            continue;
        }
        size_t number = strncmp(label, "0x", 2) == 0 ? 2 + strspn(label + 2, DIGITS "abcdef")
                                                     : strspn(label, DIGITS);
        return number < size && end - host <= LONGEST_NAME;
    }
}

static int parse_path(const char *path, weft_address *out) {
    size_t size = strlen(path);
    bool abstract = path[0] == '@';
    size_t stored = size + !abstract;
    /* "unix:80" could as well be port 80 of a host called unix. */
    if (is_made_of(path, DIGITS) || path[0] == ' ' || (abstract && size == 1) ||
        stored > sizeof out->local.sun_path)
        return -EINVAL;
    out->local.sun_family = AF_UNIX;
    memcpy(out->local.sun_path, path, stored);
    if (abstract) out->local.sun_path[0] = '\0';
    out->size = (socklen_t)(PATH_START + stored);
    return 0;
}

static int parse_zone(const char *zone, uint32_t *index) {
    if (is_made_of(zone, DIGITS)) return parse_decimal(zone, UINT32_MAX, index) ? 0 : -EINVAL;
    if (strlen(zone) >= IF_NAMESIZE || strpbrk(zone, " /%[]")) return -EINVAL;
    *index = if_nametoindex(zone);
    return *index ? 0 : -errno;
}

static int parse_ipv6(char *host, struct weft__endpoint *out) {
    struct sockaddr_in6 *v6 = &out->address.v6;
    char *zone = strchr(host, '%');
    if (zone) *zone++ = '\0';
    if (inet_pton(AF_INET6, host, &v6->sin6_addr) != 1) return -EINVAL;
    v6->sin6_family = AF_INET6;
    v6->sin6_port = htons(out->port);
    out->address.size = sizeof *v6;
    inet_ntop(AF_INET6, &v6->sin6_addr, out->host, sizeof out->host);
    return zone ? parse_zone(zone, &v6->sin6_scope_id) : 0;
}

static int parse_host(char *host, struct weft__endpoint *out) {
    size_t size = strlen(host);
    if (size >= sizeof out->host) return -EINVAL;
    if (host[0] == '[' && host[size - 1] == ']') {
        host[size - 1] = '\0';
        return parse_ipv6(host + 1, out);
    }
    for (size_t i = 0; i <= size; i++) out->host[i] = lower(host[i]);
    struct sockaddr_in *v4 = &out->address.v4;
    if (inet_pton(AF_INET, host, &v4->sin_addr) != 1)
        return size == 0 || is_name(out->host) ? 0 : -EINVAL;
    v4->sin_family = AF_INET;
    v4->sin_port = htons(out->port);
    out->address.size = sizeof *v4;
    return 0;
}

static bool has_unix_prefix(const char *text) {
    for (size_t i = 0; i < strlen(UNIX_PREFIX); i++)
        if (lower(text[i]) != UNIX_PREFIX[i]) return false;
    return true;
}

size_t weft__address_trim(const char **text) {
    *text += strspn(*text, SPACES);
    size_t size = strlen(*text);
    while (size && strchr(SPACES, (*text)[size - 1])) size--;
    return size;
}

int weft__address_parse(const char *text, struct weft__endpoint *out) {
    memset(out, 0, sizeof *out);
    if (!text) return -EINVAL;
    size_t size = weft__address_trim(&text);

    char clean[WEFT_HOST_SIZE + sizeof ":65535"] = "";
    if (size >= sizeof clean) return -EINVAL;
    for (size_t i = 0; i < size; i++) {
        if ((unsigned char)text[i] < ' ' || text[i] == 0x7f) return -EINVAL;
        clean[i] = text[i];
    }
    if (has_unix_prefix(clean)) return parse_path(clean + strlen(UNIX_PREFIX), &out->address);

    char *colon = strrchr(clean, ':');
    uint32_t port;
    if (!colon || !parse_decimal(colon + 1, UINT16_MAX, &port)) return -EINVAL;
    out->port = (uint16_t)port;
    *colon = '\0';
    return parse_host(clean, out);
}

int weft_address_split(const char *text, char *host, size_t size) {
    struct weft__endpoint endpoint;
    int error = weft__address_parse(text, &endpoint);
    if (error) return error;
    if (endpoint.address.any.sa_family == AF_UNIX) return -EAFNOSUPPORT;
    return (size_t)snprintf(host, size, "%s", endpoint.host) < size ? endpoint.port : -ENOSPC;
}

int weft__address_port(const weft_address *address) {
    if (address->any.sa_family == AF_INET) return ntohs(address->v4.sin_port);
    return address->any.sa_family == AF_INET6 ? ntohs(address->v6.sin6_port) : -EAFNOSUPPORT;
}

void weft__address_unmap(weft_address *address) {
    if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr)) return;
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = address->v6.sin6_port};
    memcpy(&v4.sin_addr, &address->v6.sin6_addr.s6_addr[12], sizeof v4.sin_addr);
    address->v4 = v4;
    address->size = sizeof v4;
}

/* The kernel may or may not count a path's NUL, and an abstract name starts with one. */
static size_t path_size(const weft_address *address) {
    if (address->size <= PATH_START) return 0;
    size_t size = WEFT__MIN(address->size - PATH_START, sizeof address->local.sun_path);
    return address->local.sun_path[0] ? strnlen(address->local.sun_path, size) : size;
}

/* A peer chooses its own path, so what is not text must not reach a log as it is. */
static int format_path(const weft_address *address, char *text, size_t size) {
    char path[sizeof address->local.sun_path + 1] = "";
    for (size_t i = 0, count = path_size(address); i < count; i++) {
        unsigned char c = (unsigned char)address->local.sun_path[i];
        bool is_control = c < ' ' || c == 0x7f;
        path[i] = (char)(is_control ? '?' : c);
        if (c == 0) path[i] = '@';
    }
    return snprintf(text, size, UNIX_PREFIX "%s", path);
}

int weft_address_format(const weft_address *address, char *text, size_t size) {
    weft_address plain = *address;
    weft__address_unmap(&plain);
    char host[INET6_ADDRSTRLEN];
    char zone[sizeof "%4294967295"] = "";
    int length;
    switch (plain.size ? plain.any.sa_family : AF_UNSPEC) {
    case AF_INET:
        inet_ntop(AF_INET, &plain.v4.sin_addr, host, sizeof host);
        length = snprintf(text, size, "%s:%d", host, ntohs(plain.v4.sin_port));
        break;
    case AF_INET6:
        inet_ntop(AF_INET6, &plain.v6.sin6_addr, host, sizeof host);
        if (plain.v6.sin6_scope_id) snprintf(zone, sizeof zone, "%%%u", plain.v6.sin6_scope_id);
        length = snprintf(text, size, "[%s%s]:%d", host, zone, ntohs(plain.v6.sin6_port));
        break;
    case AF_UNIX:
        length = format_path(&plain, text, size);
        break;
    default:
        return -EAFNOSUPPORT;
    }
    return (size_t)length < size ? length : -ENOSPC;
}

bool weft_address_equal(const weft_address *a, const weft_address *b) {
    if (!a->size || !b->size) return a->size == b->size;
    weft_address x = *a;
    weft_address y = *b;
    weft__address_unmap(&x);
    weft__address_unmap(&y);
    if (x.any.sa_family != y.any.sa_family) return false;
    switch (x.any.sa_family) {
    case AF_INET:
        return x.v4.sin_port == y.v4.sin_port && x.v4.sin_addr.s_addr == y.v4.sin_addr.s_addr;
    case AF_INET6:
        return x.v6.sin6_port == y.v6.sin6_port && x.v6.sin6_scope_id == y.v6.sin6_scope_id &&
               memcmp(x.v6.sin6_addr.s6_addr, y.v6.sin6_addr.s6_addr, sizeof x.v6.sin6_addr) == 0;
    case AF_UNIX:
        return path_size(&x) == path_size(&y) &&
               memcmp(x.local.sun_path, y.local.sun_path, path_size(&x)) == 0;
    default:
        return false;
    }
}
