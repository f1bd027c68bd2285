#include <weft/errno.h>

#include "base/compiler.h"

/* The asm keeps link-time optimisation from finding this function constant after all. */
WEFT__NOINLINE int *weft_errno_location(void) {
    int *location = __errno_location();
    __asm__ volatile("" : "+r"(location) : : "memory");
    return location;
}
