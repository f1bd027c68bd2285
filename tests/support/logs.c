#include "support/logs.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char text[1 << 20];
static size_t length;
static size_t errors;

static void capture(weft_log_level level, const char *message, void *unused) {
    (void)unused;
    if (level == WEFT_LOG_FATAL) (void)dprintf(STDERR_FILENO, "weft: %s\n", message);
    pthread_mutex_lock(&lock);
    CHECK_THAT(length + strlen(message) + sizeof "\n" <= sizeof text, "a flood of: %s", message);
    length += (size_t)snprintf(text + length, sizeof text - length, "%s\n", message);
    errors += level != WEFT_LOG_WARNING;
    pthread_mutex_unlock(&lock);
}

void logs_capture(void) {
    pthread_mutex_lock(&lock);
    text[0] = '\0';
    length = errors = 0;
    pthread_mutex_unlock(&lock);
    weft_set_log_hook(capture, NULL);
}

size_t logs_count(const char *part, ...) {
    size_t count = 0;
    pthread_mutex_lock(&lock);
    for (const char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        va_list rest;
        va_start(rest, part);
        const char *wanted = part;
        while (wanted && memmem(line, (size_t)(end - line), wanted, strlen(wanted)))
            wanted = va_arg(rest, const char *);
        va_end(rest);
        count += !wanted;
    }
    pthread_mutex_unlock(&lock);
    return count;
}

size_t logs_errors(void) {
    pthread_mutex_lock(&lock);
    size_t count = errors;
    pthread_mutex_unlock(&lock);
    return count;
}

const char *logs_text(void) {
    return text;
}
