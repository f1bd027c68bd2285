/* The blocking part of starting a child. */
#ifndef WEFT_OS_LAUNCH_H
#define WEFT_OS_LAUNCH_H

#include <weft/process.h>

enum { WEFT__STDIO_COUNT = 3 };

struct weft__launch {
    const char *const *argv;
    const weft_process_options *options;

    /* The results, which start as zero. Close the streams even after a failure. */
    weft_stream *streams[WEFT__STDIO_COUNT];
    pid_t id;
    int pidfd; /* -1 if the child has ended, and was collected by someone else, already */
};

static inline bool weft__launch_leads_group(const weft_process_options *options) {
    return options->own_group || options->own_session;
}

/* Any thread, which it holds until the child runs its program. `arg` is a struct weft__launch.
 * Returns 0, or a negative errno and then there is no child. */
int weft__launch(void *arg);

#endif
