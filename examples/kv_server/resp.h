/* Requests in the Redis protocol: an array of bulk strings, or a line as people type it. */
#ifndef KV_RESP_H
#define KV_RESP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* A request is refused as soon as it is known to pass one of these. */
enum {
    RESP_MOST_WORDS = 1024,
    RESP_MOST_BYTES = 16 * 1024 * 1024,
    RESP_MOST_INLINE_BYTES = 64 * 1024,
};

/* Any bytes. */
struct text {
    const char *data;
    size_t size;
};

struct request {
    const char *error; /* why it was refused */
    size_t count;      /* 0 for an empty request, which gets no reply */
    struct text words[RESP_MOST_WORDS];
};

/* Parses the first request in `data`. Returns its length; 0 if more bytes are needed; or -1, and
 * then `error` is set. The words point into `data`, where the quotes and escapes of a whole line
 * are undone in place. It keeps no state, and skips the contents of bulk strings unread. */
ssize_t resp_parse(struct request *request, char *data, size_t size);

/* Whether `text` is a decimal integer that fits, with no plus sign, space or leading zero. */
bool resp_parse_integer(struct text text, int64_t *value);

#endif
