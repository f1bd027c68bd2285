#include "base/affinity.h"

#include <errno.h>

static _Thread_local const struct weft__cores *before_pin;

int weft__pin_thread(unsigned index, struct weft__cores *earlier) {
    const size_t size = sizeof *earlier;
    if (sched_getaffinity(0, size, earlier->sets) != 0) return -errno;
    index %= (unsigned)CPU_COUNT_S(size, earlier->sets);
    size_t core = 0;
    while (!CPU_ISSET_S(core, size, earlier->sets) || index-- > 0) core++;

    struct weft__cores one = {0};
    CPU_SET_S(core, size, one.sets);
    if (sched_setaffinity(0, size, one.sets) != 0) return -errno;
    before_pin = earlier;
    return 0;
}

void weft__unpin_thread(void) {
    if (before_pin) sched_setaffinity(0, sizeof *before_pin, before_pin->sets);
    before_pin = NULL;
}

const struct weft__cores *weft__cores_before_pin(void) {
    return before_pin;
}
