/* Writing reports. Nothing here depends on the locale. */
#ifndef WEFT_INSPECT_TEXT_H
#define WEFT_INSPECT_TEXT_H

#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

/* Writes a report to `out`. 0 or a negative errno. */
typedef int weft__writer(FILE *out, void *arg);

/* Sets `*text` to what `write` writes, on the heap, and returns its length. After an error, which
 * is -ENOMEM or that of `write`, it is NULL. */
ssize_t weft__render(char **text, weft__writer *write, void *arg);

/* Writes `value` / 10^`places` exactly, with no trailing zeros. */
void weft__put_decimal(FILE *out, uint64_t value, unsigned places);

/* Writes any bytes in double quotes, as one line of valid UTF-8, with the escapes of C or JSON. */
void weft__put_quoted(FILE *out, const char *text);
void weft__put_json(FILE *out, const char *text);

#endif
