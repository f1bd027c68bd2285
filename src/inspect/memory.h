/* Reading memory that belongs to other threads. */
#ifndef WEFT_INSPECT_MEMORY_H
#define WEFT_INSPECT_MEMORY_H

#include <stddef.h>
#include <stdint.h>

/* One aligned word of mapped memory, which its owner may be writing or a sanitizer may have marked.
 * The caller must be content with any value. */
uintptr_t weft__glance(const void *word);

/* Copies up to the first byte that is not readable, and returns how many it copied. Safe in a
 * signal handler, but for errno. */
size_t weft__copy_readable(void *to, uintptr_t from, size_t size);

#endif
