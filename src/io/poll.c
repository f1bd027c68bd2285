/* weft_poll. The descriptors are another library's: it may close them the moment the call returns,
 * and other tasks may poll the same ones. So they go into an epoll set that lasts for one call, and
 * only that set is watched. */
#include <sys/epoll.h>
#include <unistd.h>
#include <weft/stream.h>

#include "io/source.h"
#include "wait/wait.h"

struct polling {
    struct pollfd *fds;
    nfds_t count;
};

static int poll_now(const struct polling *polling) {
    int count;
    do count = poll(polling->fds, polling->count, 0);
    while (count < 0 && errno == EINTR);
    if (count < 0) return -errno;
    return count ? count : -EAGAIN;
}

static int attempt(struct weft__source *set, void *polling) {
    (void)set;
    return poll_now(polling);
}

static int add(int set, const struct polling *polling, nfds_t index) {
    int fd = polling->fds[index].fd;
    struct epoll_event event = {.events = (uint16_t)polling->fds[index].events};
    if (fd < 0 || epoll_ctl(set, EPOLL_CTL_ADD, fd, &event) == 0) return 0;
    if (errno == EPERM) return 0; /* a file, whose state never changes */
    if (errno != EEXIST) return -errno;
    for (nfds_t i = 0; i < index; i++)
        if (polling->fds[i].fd == fd) event.events |= (uint16_t)polling->fds[i].events;
    return epoll_ctl(set, EPOLL_CTL_MOD, fd, &event) == 0 ? 0 : -errno;
}

int weft_poll(struct pollfd *fds, nfds_t count) {
    static const struct weft__source_op op = WEFT__SOURCE_OP("weft_poll", WEFT__IN, attempt);
    struct polling polling = {fds, count};
    weft__task_worker(op.type.call);
    int result = weft__wait_begin(op.type.call, WEFT__SYSTEM_CALL_COST);
    if (result || (result = poll_now(&polling)) != -EAGAIN) return result;

    int set = epoll_create1(EPOLL_CLOEXEC);
    if (set < 0) return -errno;
    result = 0;
    for (nfds_t i = 0; i < count && !result; i++) result = add(set, &polling, i);
    if (!result) {
        struct weft__source source;
        weft__source_init(&source, set);
        result = weft__source_wait(&op, &source, &polling);
        weft__source_close(&source);
    }
    close(set);
    return result;
}
