/* One thread of no runtime waits for all of them in an epoll set. Both exist only while there is an
 * orphan. */
#include "os/orphans.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/list.h"
#include "base/log.h"
#include "base/system.h"
#include "stream/linger.h"

struct orphan {
    struct weft__link link;
    int pidfd;
    struct weft__pool_thread *parent;
};

static struct {
    pthread_mutex_t lock;
    struct weft__link *all;
    int set; /* open while `all` is not empty */
} orphans = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* They are not a forked child's children, and it has no such thread. */
static void forget_in_child(void) {
    orphans.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    orphans.all = NULL;
}

__attribute__((constructor)) static void follow_forks(void) {
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* Returns whether any are left. */
static bool collect(struct orphan *orphan) {
    pthread_mutex_lock(&orphans.lock);
    epoll_ctl(orphans.set, EPOLL_CTL_DEL, orphan->pidfd, NULL);
    weft__list_remove(&orphans.all, &orphan->link);
    bool has_more = orphans.all;
    if (!has_more) close(orphans.set);
    pthread_mutex_unlock(&orphans.lock);

    while (waitid(P_PIDFD, (id_t)orphan->pidfd, &(siginfo_t){0}, WEXITED) < 0 && errno == EINTR)
        continue;
    close(orphan->pidfd);
    weft__blocking_release(orphan->parent);
    free(orphan);
    return has_more;
}

static void *collect_all(void *set) {
    weft__thread_name("weft-orphans");
    for (;;) {
        struct epoll_event ended;
        int count = epoll_wait((int)(intptr_t)set, &ended, 1, -1);
        if (count == 1 && !collect(ended.data.ptr)) return NULL;
        if (count < 0 && errno != EINTR) break;
    }
    weft__log(WEFT_LOG_ERROR, "detached children can no longer be collected: %s",
              weft__error_text(-errno));
    return NULL;
}

static int watch(int set, struct orphan *orphan) {
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = orphan};
    return epoll_ctl(set, EPOLL_CTL_ADD, orphan->pidfd, &event) < 0 ? -errno : 0;
}

static int watch_first(struct orphan *orphan) {
    int set = WEFT__FD_MAKE(epoll_create1(EPOLL_CLOEXEC));
    if (set < 0) return set;
    pthread_t thread;
    int error = watch(set, orphan);
    if (!error) error = weft__thread_start(&thread, true, collect_all, (void *)(intptr_t)set);
    if (error) {
        close(set);
        return error;
    }
    pthread_detach(thread);
    orphans.set = set;
    return 0;
}

int weft__orphans_add(int pidfd, struct weft__pool_thread *parent) {
    int copy = WEFT__FD_MAKE(fcntl(pidfd, F_DUPFD_CLOEXEC, 0));
    if (copy < 0) return copy;
    struct orphan *orphan = malloc(sizeof *orphan);
    int error = -ENOMEM;
    if (orphan) {
        pthread_mutex_lock(&orphans.lock);
        *orphan = (struct orphan){.pidfd = copy, .parent = parent};
        error = orphans.all ? watch(orphans.set, orphan) : watch_first(orphan);
        if (!error) weft__list_append(&orphans.all, &orphan->link);
        pthread_mutex_unlock(&orphans.lock);
    }
    if (error) {
        close(copy);
        free(orphan);
    }
    return error;
}
