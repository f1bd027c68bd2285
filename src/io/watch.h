/* Choosing who watches a source. Every call is for any thread, with the source locked. */
#ifndef WEFT_IO_WATCH_H
#define WEFT_IO_WATCH_H

#include "io/hub.h"
#include "io/source.h"

/* What a source is watched for. A descriptor that is not private is always in a set. */
enum weft__interest {
    WEFT__WATCH_IN = WEFT__IN,   /* by a set, which reports each change once */
    WEFT__WATCH_OUT = WEFT__OUT, /* the same */
    WEFT__POLL_IN,               /* by a ring, until there is something to read */
    WEFT__RECEIVE                /* by a ring, whose events bring the bytes */
};

/* Just after an attempt failed: makes sure that an event follows once another might not. A new
 * watch goes to `hub`. 0 or a negative errno. */
int weft__source_watch(struct weft__source *source, struct weft__hub *hub,
                       enum weft__interest interest);

/* Before a watch: makes a set report the source again if it is readable already. A ring's own
 * request does so in any case. */
void weft__source_remind(struct weft__source *source);

/* Ends its watches. False if one ends only with a last event. */
bool weft__source_unwatch(struct weft__source *source);

#endif
