/* A gate keeps two tasks from acting on one readiness, which would block the second's thread. */
#ifndef WEFT_INTERCEPT_GATE_H
#define WEFT_INTERCEPT_GATE_H

#include <stdbool.h>
#include <sys/types.h>

struct weft__file_id {
    dev_t device;
    ino_t inode;
};

struct weft__gate {
    struct weft__file_id file;
    short events;
    struct weft__gate *next;
};

/* False if another holds the gate of the same file and events. Signal handlers may call both. */
bool weft__gate_take(struct weft__gate *gate);
void weft__gate_release(struct weft__gate *gate);

#endif
