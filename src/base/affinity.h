/* Pinning a thread to one core. */
#ifndef WEFT_BASE_AFFINITY_H
#define WEFT_BASE_AFFINITY_H

#include <sched.h>

/* Room for 8,192 cores, the most that Linux can be built for. */
struct weft__cores {
    cpu_set_t sets[8192 / CPU_SETSIZE];
};

/* Pins the calling thread to the core with this index among those that it may use, counting around
 * if need be. Those are kept in `earlier` until it is unpinned. 0 or a negative errno. */
int weft__pin_thread(unsigned index, struct weft__cores *earlier);
/* It does nothing to a thread that is not pinned. */
void weft__unpin_thread(void);

/* The cores that the calling thread had before it was pinned, or NULL if it is not. A thread that
 * it starts should have those, and not inherit the one. */
const struct weft__cores *weft__cores_before_pin(void);

#endif
