#include "context/carry.h"

#include <errno.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the C++ ABI names it
extern struct weft__exceptions *__cxa_get_globals(void)
    __attribute__((weak, visibility("default")));

void weft__carrier_init(struct weft__carrier *carrier) {
    *carrier = (struct weft__carrier){.errno_at = &errno,
                                      .exceptions = __cxa_get_globals ? __cxa_get_globals() : NULL};
    weft__float_mode_save(&carrier->usual_mode);
}
