#include "inspect/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

struct buffer {
    char *text;
    size_t length, room;
};

/* open_memstream() does not flag the stream when it runs out of memory, and so loses text. */
static ssize_t append(void *cookie, const char *bytes, size_t count) {
    struct buffer *buffer = cookie;
    if (buffer->length + count >= buffer->room) {
        size_t room = 2 * (buffer->length + count) + 1;
        char *text = realloc(buffer->text, room);
        if (!text) return 0;
        buffer->text = text;
        buffer->room = room;
    }
    memcpy(buffer->text + buffer->length, bytes, count);
    buffer->length += count;
    return (ssize_t)count;
}

ssize_t weft__render(char **text, weft__writer *write, void *arg) {
    struct buffer buffer = {0};
    *text = NULL;
    FILE *out = fopencookie(&buffer, "w", (cookie_io_functions_t){.write = append});
    if (!out) return -ENOMEM;
    int error = write(out, arg);
    fputc('\0', out);
    bool failed = ferror(out);
    if ((fclose(out) != 0 || failed) && !error) error = -ENOMEM;
    if (error) {
        free(buffer.text);
        return error;
    }
    *text = buffer.text;
    return (ssize_t)buffer.length - 1;
}

void weft__put_decimal(FILE *out, uint64_t value, unsigned places) {
    for (; places && value % 10 == 0; places--) value /= 10;
    uint64_t unit = 1;
    for (unsigned i = 0; i < places; i++) unit *= 10;
    fprintf(out, "%" PRIu64, value / unit);
    if (places) fprintf(out, ".%0*" PRIu64, (int)places, value % unit);
}

static void put_string(FILE *out, const char *text, bool json) {
    fputc('"', out);
    while (*text) {
        struct weft__character next = weft__utf8_next(text);
        if (*text == '"' || *text == '\\') fputc('\\', out);
        if (next.printable)
            fwrite(text, 1, next.length, out);
        else if (json)
            fprintf(out, "\\u%04" PRIx32, next.code);
        else
            for (size_t i = 0; i < next.length; i++)
                fprintf(out, "\\x%02x", (unsigned char)text[i]);
        text += next.length;
    }
    fputc('"', out);
}

void weft__put_quoted(FILE *out, const char *text) {
    put_string(out, text, false);
}

void weft__put_json(FILE *out, const char *text) {
    put_string(out, text, true);
}
