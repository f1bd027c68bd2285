/* The guard below each stack. */
#ifndef WEFT_CONTEXT_GUARD_H
#define WEFT_CONTEXT_GUARD_H

#include <stdbool.h>

/* Debian's libc has unprobed frames of up to 33 KiB, which would jump a guard of one page. */
enum { WEFT__GUARD_SIZE = 64 * 1024 };

enum weft__guard {
    WEFT__UNGUARDED,
    WEFT__GUARD_MARKED,   /* in the page tables, at no cost in mappings */
    WEFT__GUARD_PROTECTED /* by mprotect, which costs two mappings */
};

/* Makes WEFT__GUARD_SIZE bytes fault. That fails only near the limit on mappings, where a few more
 * are left for those who ask to use the `reserve`. */
enum weft__guard weft__guard_install(char *start, bool reserve);

/* Notes that a guard has been unmapped. */
void weft__guard_forget(enum weft__guard guard);

#endif
