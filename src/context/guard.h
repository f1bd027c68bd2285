/* The guard below each stack. */
#ifndef WEFT_CONTEXT_GUARD_H
#define WEFT_CONTEXT_GUARD_H

#include <stdbool.h>

#include "base/compiler.h"

/* Debian's libc has unprobed frames of up to 33 KiB, which would jump a guard of one page. */
enum { WEFT__GUARD_SIZE = 64 * 1024 };

enum weft__guard {
    WEFT__UNGUARDED,       /* not fit to run on */
    WEFT__GUARD_MARKED,    /* in the page tables, at no cost in mappings */
    WEFT__GUARD_PROTECTED, /* by mprotect, which costs two mappings */
    WEFT__GUARD_TRANSIENT  /* past the limit on mappings: raised only while the stack is run on */
};

/* Makes WEFT__GUARD_SIZE bytes a guard. That fails only if the process has no mapping or memory to
 * spare even for a transient one. */
enum weft__guard weft__guard_install(char *start);

/* Notes that a guard has been unmapped. */
void weft__guard_forget(enum weft__guard guard);

/* For a transient guard. Both may be called on the stack above it: if that is full, the call's own
 * frames go into the lowered guard, which nobody else uses, and fault once it is raised. If the
 * program has since taken the last mappings, raising waits for some. */
WEFT__COLD void weft__guard_raise(char *start);
WEFT__COLD void weft__guard_lower(char *start);

#endif
