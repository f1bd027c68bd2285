/* Reading text that users gave, which may be any bytes. Safe in a signal handler. */
#ifndef WEFT_BASE_UTF8_H
#define WEFT_BASE_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct weft__character {
    uint32_t code;  /* U+FFFD for a byte that is not valid UTF-8 */
    size_t length;  /* at least 1 */
    bool printable; /* valid, and neither a control character nor a line break */
};

/* The first character of a string that is not empty. */
static inline struct weft__character weft__utf8_next(const char *text) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const struct weft__character invalid = {0xfffd, 1, false};
    const unsigned char *bytes = (const unsigned char *)text;
    uint32_t code = bytes[0];
    if (code < 0x80) return (struct weft__character){code, 1, code >= ' ' && code != 0x7f};
    if (code < 0xc0 || code >= 0xf8) return invalid;

    size_t length = code < 0xe0 ? 2 : code < 0xf0 ? 3 : 4;
    code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return invalid;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        return invalid;
    return (struct weft__character){code, length, code >= 0xa0 && code != 0x2028 && code != 0x2029};
}

#endif
