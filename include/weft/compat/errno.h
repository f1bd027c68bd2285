/* Stands in front of the C library's header, so that code which never includes weft, but calls
 * something that waits, also gets the safe errno. */
#pragma GCC system_header
#include_next <errno.h>

#ifndef __ASSEMBLER__
#include "../errno.h"
#endif
