/* LeakSanitizer looks for pointers in the heap, in globals and on threads' stacks. These tell it of
 * mapped memory that holds some too, so a program may exit while its tasks are parked. */
#ifndef WEFT_BASE_ROOTS_H
#define WEFT_BASE_ROOTS_H

#include "base/compiler.h"

#if WEFT__ASAN
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#define weft__root_add(memory, size) __lsan_register_root_region(memory, size)
#define weft__root_remove(memory, size) __lsan_unregister_root_region(memory, size)
#else
#define weft__root_add(memory, size) ((void)0)
#define weft__root_remove(memory, size) ((void)0)
#endif

#endif
