#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/hush.h"
#include "base/own_calls.h"
#include "base/spin.h"
#include "base/utf8.h"

enum { MESSAGE_SIZE = 1024 };

static struct {
    weft__spin lock;
    weft_log_hook *hook;
    void *arg;
} sink;

void weft_set_log_hook(weft_log_hook *hook, void *arg) {
    weft__spin_lock(&sink.lock);
    sink.hook = hook;
    sink.arg = arg;
    weft__spin_unlock(&sink.lock);
}

size_t weft__escape(char *out, size_t size, const char *text) {
    static const char digits[] = "0123456789abcdef";
    size_t length = 0;
    while (*text && length + sizeof "\\x00" <= size) {
        struct weft__character next = weft__utf8_next(text);
        if (next.printable) {
            memcpy(out + length, text, next.length);
            length += next.length;
            text += next.length;
            continue;
        }
        unsigned char byte = (unsigned char)*text++;
        out[length++] = '\\';
        out[length++] = 'x';
        out[length++] = digits[byte >> 4];
        out[length++] = digits[byte & 0xf];
    }
    out[length] = '\0';
    return length;
}

const char *weft__error_text(int error) {
    const char *text = error < 0 && error > INT16_MIN ? strerrordesc_np(-error) : NULL;
    return text ? text : "unknown error";
}

/* Not through stderr's FILE, whose lock a stuck task may hold. */
static void print(const char *message) {
    struct weft__hush hush;
    weft__hush_begin(&hush);
    weft__hush_end(&hush, dprintf(STDERR_FILENO, "weft: %s\n", message) < 0);
}

void weft__log(weft_log_level level, const char *format, ...) {
    int saved_errno = errno;
    char raw[MESSAGE_SIZE];
    char message[MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    weft__escape(message, sizeof message, raw);

    weft__spin_lock(&sink.lock);
    weft_log_hook *hook = sink.hook;
    void *arg = sink.arg;
    weft__spin_unlock(&sink.lock);

    weft__own_call_begin();
    if (hook)
        hook(level, message, arg);
    else
        print(message);
    weft__own_call_end();
    errno = saved_errno;
}
