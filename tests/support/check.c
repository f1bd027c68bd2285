#include "support/check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char check_runtime[64];
static char context[256];

void check_context(const char *format, ...) {
    va_list args;
    va_start(args, format);
    (void)vsnprintf(context, sizeof context, format, args);
    va_end(args);
}

void check_failed(const char *file, int line, const char *format, ...) {
    va_list args;
    va_start(args, format);
    (void)dprintf(STDERR_FILENO, "%s:%d: check failed: ", file, line);
    (void)vdprintf(STDERR_FILENO, format, args);
    va_end(args);
    (void)dprintf(STDERR_FILENO, "\n    %s %s\n", check_runtime, context);
    abort();
}

void check_text(const char *file, int line, const char *actual, const char *expected, bool whole) {
    if (actual && (whole ? strcmp(actual, expected) == 0 : strstr(actual, expected) != NULL))
        return;
    check_failed(file, line, "\"%s\" should %s \"%s\"", actual ? actual : "(null)",
                 whole ? "be" : "contain", expected);
}
