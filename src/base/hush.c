#include "base/hush.h"

#include <errno.h>
#include <time.h>

void weft__hush_begin(struct weft__hush *hush) {
    sigemptyset(&hush->ours);
    sigaddset(&hush->ours, SIGPIPE);
    sigaddset(&hush->ours, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &hush->ours, &hush->saved);

    sigset_t pending;
    bool was_blocked = sigismember(&hush->saved, SIGPIPE) || sigismember(&hush->saved, SIGXFSZ);
    if (!was_blocked || sigpending(&pending) != 0) return;
    if (sigismember(&pending, SIGPIPE)) sigdelset(&hush->ours, SIGPIPE);
    if (sigismember(&pending, SIGXFSZ)) sigdelset(&hush->ours, SIGXFSZ);
}

void weft__hush_end(const struct weft__hush *hush, bool may_be_raised) {
    if (may_be_raised)
        while (sigtimedwait(&hush->ours, NULL, &(struct timespec){0}) < 0 && errno == EINTR) {
        }
    pthread_sigmask(SIG_SETMASK, &hush->saved, NULL);
}
