/* An epoll set whose entries are a hub's slots. They are edge-triggered. An event may come from a
 * slot's previous source, which costs a needless attempt and never a byte. */
#ifndef WEFT_IO_SET_H
#define WEFT_IO_SET_H

#include <sys/epoll.h>

#include "io/hub.h"

enum { WEFT__FETCHED = 128 };

/* The reaper's, but for `fd`. */
struct weft__set {
    int fd;
    bool has_pwait2;
    bool may_have_more; /* the kernel may hold events beyond those fetched */
    int next, count;    /* of the fetched events */
    struct epoll_event fetched[WEFT__FETCHED];
};

/* 0 or a negative errno. */
int weft__set_open(struct weft__set **out);
/* NULL is ignored. */
void weft__set_close(struct weft__set *set);

/* Any thread: epoll_ctl. `directions` has the bit of each direction to watch. A change, even to the
 * same, makes an event follow if the descriptor is ready already. 0 or a negative errno. */
int weft__set_control(struct weft__set *set, int how, int fd, uint32_t slot, unsigned directions);

/* The reaper: gives up to `room` events without blocking. It asks the kernel only if
 * `may_have_more`. */
size_t weft__set_collect(struct weft__set *set, struct weft__hub *hub, struct weft__event events[],
                         size_t room);

WEFT__INLINE bool weft__set_has_events(const struct weft__set *set) {
    return set->next < set->count || set->may_have_more;
}

/* The owner of a hub with no ring: blocks until an event, or for `timeout`. */
void weft__set_sleep(struct weft__set *set, int64_t timeout);

/* The rest is for any thread, with the source locked, and is about a hub's own set. */

/* Has `hub` watch `directions`, in place of the set that the source was in. After a failure nothing
 * has changed. */
int weft__set_join(struct weft__hub *hub, struct weft__source *source, unsigned directions);
/* Changes what the source's set watches, or with the same `directions` asks for a fresh event. */
int weft__set_change(struct weft__source *source, unsigned directions);
void weft__set_leave(struct weft__source *source);

#endif
