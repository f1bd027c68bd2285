/* Bytes that start in memory that the caller lends, and move to the heap if they outgrow it. */
#ifndef KV_BUFFER_H
#define KV_BUFFER_H

#include "resp.h"

/* On the heap, for all buffers together. */
enum { BUFFERS_MOST_BYTES = 256 * 1024 * 1024 };
#define BUFFERS_ARE_FULL "OOM large requests and replies under way may take 256 MiB; try again"

struct buffer {
    char *data;
    size_t size, capacity;
    bool is_on_heap;
    bool has_failed; /* for lack of memory; it stays set, so one check serves many calls */
};

/* Makes room for `extra` more bytes. */
bool buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_free(struct buffer *buffer);

/* Each of these adds a reply, or a part of one, in the Redis protocol. */
void reply_raw(struct buffer *buffer, struct text text);
void reply_error(struct buffer *buffer, const char *message);
void reply_integer(struct buffer *buffer, int64_t value);
void reply_string(struct buffer *buffer, struct text text);

#define TEXT(literal) ((struct text){literal, sizeof(literal) - 1})
#define REPLY_NULL TEXT("$-1\r\n")
#define REPLY_OK TEXT("+OK\r\n")

enum { MOST_INTEGER_SIZE = 20 };

/* Writes `value` in decimal so that it ends at `end`. */
struct text format_integer(char *end, int64_t value);

#endif
