#include "buffer.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static _Atomic size_t heap_bytes;

static size_t heap_size(const struct buffer *buffer) {
    return buffer->is_on_heap ? buffer->capacity : 0;
}

bool buffer_reserve(struct buffer *buffer, size_t extra) {
    if (extra <= buffer->capacity - buffer->size) return true;
    size_t capacity = buffer->size + (extra > buffer->size ? extra : buffer->size);
    size_t growth = capacity - heap_size(buffer);
    bool is_allowed = atomic_fetch_add(&heap_bytes, growth) + growth <= BUFFERS_MOST_BYTES;
    char *data = is_allowed ? realloc(buffer->is_on_heap ? buffer->data : NULL, capacity) : NULL;
    if (!data) {
        heap_bytes -= growth;
        buffer->has_failed = true;
        return false;
    }
    if (!buffer->is_on_heap && buffer->size > 0) memcpy(data, buffer->data, buffer->size);
    buffer->data = data;
    buffer->capacity = capacity;
    buffer->is_on_heap = true;
    return true;
}

void buffer_free(struct buffer *buffer) {
    if (!buffer->is_on_heap) return;
    heap_bytes -= buffer->capacity;
    free(buffer->data);
}

struct text format_integer(char *end, int64_t value) {
    char *start = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        *--start = (char)('0' + rest % 10);
    } while ((rest /= 10) > 0);
    if (value < 0) *--start = '-';
    return (struct text){start, (size_t)(end - start)};
}

void reply_raw(struct buffer *buffer, struct text text) {
    if (text.size == 0 || !buffer_reserve(buffer, text.size)) return;
    memcpy(buffer->data + buffer->size, text.data, text.size);
    buffer->size += text.size;
}

static void reply_line(struct buffer *buffer, char kind, struct text text) {
    reply_raw(buffer, (struct text){&kind, 1});
    reply_raw(buffer, text);
    reply_raw(buffer, TEXT("\r\n"));
}

static void reply_number(struct buffer *buffer, char kind, int64_t value) {
    char digits[MOST_INTEGER_SIZE];
    reply_line(buffer, kind, format_integer(digits + sizeof digits, value));
}

void reply_error(struct buffer *buffer, const char *message) {
    reply_line(buffer, '-', (struct text){message, strlen(message)});
}

void reply_integer(struct buffer *buffer, int64_t value) {
    reply_number(buffer, ':', value);
}

void reply_string(struct buffer *buffer, struct text text) {
    reply_number(buffer, '$', (int64_t)text.size);
    if (!buffer_reserve(buffer, text.size + 2)) return;
    reply_raw(buffer, text);
    reply_raw(buffer, TEXT("\r\n"));
}
