/* A write to a broken pipe, or past RLIMIT_FSIZE, raises a signal that ends the process. Only
 * sockets have a flag against that. Around other writes the signals are blocked, and then taken
 * back, which leaves the error. Both calls must be made on the same thread. */
#ifndef WEFT_BASE_HUSH_H
#define WEFT_BASE_HUSH_H

#include <signal.h>
#include <stdbool.h>

struct weft__hush {
    sigset_t saved;
    sigset_t ours; /* not those that were pending already */
};

void weft__hush_begin(struct weft__hush *hush);
void weft__hush_end(const struct weft__hush *hush, bool may_be_raised);

#endif
