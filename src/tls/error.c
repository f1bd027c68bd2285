/* Errors as text. */
#include <openssl/err.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "tls.h"

int weft__tls_fail(weft_tls_error *error, int code, const char *format, ...) {
    if (!error) return code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    for (char *c = error->text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f) *c = '?';
    return code;
}

int weft__tls_fail_openssl(weft_tls_error *error, int code, const char *what, const char *subject) {
    /* The oldest entry is the cause; the rest are its callers. */
    unsigned long cause = ERR_get_error();
    ERR_clear_error();
    char buffer[128];
    const char *reason = ERR_reason_error_string(cause);
    if (ERR_SYSTEM_ERROR(cause)) {
        code = -ERR_GET_REASON(cause);
        reason = strerror_r(-code, buffer, sizeof buffer);
    } else if (ERR_GET_REASON(cause) == ERR_R_MALLOC_FAILURE) {
        code = -ENOMEM;
    }
    if (!reason) reason = strerror_r(-code, buffer, sizeof buffer);
    return weft__tls_fail(error, code, "%s%s%.150s: %s", what, subject ? " " : "",
                          subject ? subject : "", reason);
}

int weft__tls_conclude(weft_tls_error *error, int result, const char *what) {
    char buffer[128];
    if (result == 0)
        weft__tls_clear(error);
    else if (error && !error->text[0])
        weft__tls_fail(error, result, "%s: %s", what, strerror_r(-result, buffer, sizeof buffer));
    return result;
}
