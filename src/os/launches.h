/* The children that are being started, in the whole process.
 *
 * A new child has a copy of each of our descriptors until it closes them, just before it runs its
 * program. While a copy is open, a port stays bound, a lock stays held, and a file that was written
 * cannot be run, even though we have closed our own descriptor. */
#ifndef WEFT_OS_LAUNCHES_H
#define WEFT_OS_LAUNCHES_H

#include "wait/latch.h"

/* A launch under way, or a caller of weft__launches_await. */
struct weft__launch_entry {
    struct weft__link link;
    struct weft__latch *turn; /* NULL for a launch */
};

/* Any thread. Call these around the system call that makes the child. */
void weft__launches_add(struct weft__launch_entry *entry);
void weft__launches_remove(struct weft__launch_entry *entry);

/* Any thread. Call it after closing a descriptor that holds an address or a lock: it returns once
 * no child that is being started has a copy. It parks only while a launch is under way, and nothing
 * cuts that short. `call` names the public call for dumps, and must be a literal. */
void weft__launches_await(const char *call);

#endif
