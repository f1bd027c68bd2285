/* The epoll backend. A source joins one set, edge-triggered, and stays until it is closed or its
 * reader moves to another worker. Both directions share the slot, unless a ring watches one.
 *
 * An event may come from a slot's previous source. That is only a needless reason to try again. */
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/system.h"
#include "io/hub.h"

enum { FETCHED = 128, MOST_STRAYS = 4 };

struct epoll {
    struct weft__hub hub;
    int fd;
    bool has_pwait2;
    int next, count; /* of the fetched events */
    struct epoll_event fetched[FETCHED];
};

static struct epoll *epoll_of(struct weft__hub *hub) {
    return (struct epoll *)hub;
}

static int epoll_open(struct weft__hub **out, int wake_fd) {
    /* Each write is an edge, so the eventfd is never read. */
    struct epoll_event wakes = {EPOLLIN | EPOLLET, {.u32 = WEFT__NO_SLOT}};
    struct epoll *epoll = aligned_alloc(_Alignof(struct epoll), sizeof *epoll);
    if (!epoll) return -ENOMEM;
    *epoll = (struct epoll){.fd = epoll_create1(EPOLL_CLOEXEC),
                            .has_pwait2 = weft__kernel_allows(5, 11)};
    if (epoll->fd < 0 || epoll_ctl(epoll->fd, EPOLL_CTL_ADD, wake_fd, &wakes) != 0) {
        int error = -errno;
        if (epoll->fd >= 0) close(epoll->fd);
        free(epoll);
        return error;
    }
    *out = &epoll->hub;
    return 0;
}

static void epoll_close(struct weft__hub *hub) {
    close(epoll_of(hub)->fd);
    free(hub);
}

/* The set that the source has joined, or NULL. */
static struct weft__hub *home_of(const struct weft__source *source) {
    for (enum weft__direction direction = WEFT__IN; direction <= WEFT__OUT; direction++) {
        struct weft__hub *hub = source->hubs[direction];
        if (hub && hub->backend == &weft__epoll_backend) return hub;
    }
    return NULL;
}

static uint32_t slot_in(const struct weft__hub *home, const struct weft__source *source) {
    return source->slots[source->hubs[WEFT__IN] == home ? WEFT__IN : WEFT__OUT];
}

static int change(struct weft__hub *hub, struct weft__source *source, int how) {
    struct epoll_event event = {EPOLLET, {.u32 = slot_in(hub, source)}};
    if (source->hubs[WEFT__IN] == hub) event.events |= EPOLLIN | EPOLLRDHUP | EPOLLPRI;
    if (source->hubs[WEFT__OUT] == hub) event.events |= EPOLLOUT;
    return epoll_ctl(epoll_of(hub)->fd, how, source->fd, &event) == 0 ? 0 : -errno;
}

static void give_slot(struct weft__hub *hub, struct weft__source *source) {
    uint32_t index = slot_in(hub, source);
    for (enum weft__direction direction = WEFT__IN; direction <= WEFT__OUT; direction++)
        if (source->hubs[direction] == hub) source->hubs[direction] = NULL;
    weft__spin_lock(&hub->lock);
    weft__slot_give(hub, index);
    weft__spin_unlock(&hub->lock); /* the last touch: a hub that retires may now be freed */
    weft__source_release(source);  /* never the last: the caller has the source locked */
}

static void epoll_forget(struct weft__hub *hub, struct weft__source *source,
                         enum weft__direction direction) {
    (void)direction;
    change(hub, source, EPOLL_CTL_DEL);
    give_slot(hub, source);
}

static int join(struct weft__hub *hub, struct weft__source *source,
                enum weft__direction direction) {
    weft__spin_lock(&hub->lock);
    int index = weft__slot_take(hub, source, WEFT__WATCH_IN);
    if (index >= 0) weft__source_hold(source);
    weft__spin_unlock(&hub->lock);
    if (index < 0) return index;
    source->slots[direction] = (uint32_t)index;
    source->hubs[direction] = hub;
    source->strays = 0;
    int error = change(hub, source, EPOLL_CTL_ADD);
    if (error) give_slot(hub, source);
    return error;
}

static int add_direction(struct weft__hub *home, struct weft__source *source,
                         enum weft__direction direction) {
    source->slots[direction] = slot_in(home, source);
    source->hubs[direction] = home;
    int error = change(home, source, EPOLL_CTL_MOD);
    if (error) source->hubs[direction] = NULL;
    return error;
}

/* A move takes two system calls, and a stolen task comes back to the set's worker with its next
 * event. So a reader takes its watch along only if it keeps straying, or has left that worker idle,
 * and never from a writer. Nothing stays with another runtime: a virtual clock must see it. */
static bool moves(struct weft__hub *from, struct weft__hub *to, struct weft__source *source,
                  enum weft__direction direction) {
    if (from == to || source->waiters[WEFT__IN] || source->waiters[WEFT__OUT]) return false;
    if (from->runtime != to->runtime) return true;
    if (direction == WEFT__OUT || source->hubs[WEFT__OUT]) return false;
    return ++source->strays >= MOST_STRAYS || !from->owner ||
           weft__peek(&from->owner->duty) != WEFT__AWAKE;
}

static int epoll_watch(struct weft__hub *hub, struct weft__source *source,
                       enum weft__interest interest) {
    enum weft__direction direction = interest == WEFT__WATCH_OUT ? WEFT__OUT : WEFT__IN;
    enum weft__direction other = interest == WEFT__WATCH_OUT ? WEFT__IN : WEFT__OUT;
    if (WEFT__LIKELY(source->hubs[direction] == hub)) {
        source->strays = 0;
        return 0;
    }
    struct weft__hub *home = home_of(source);
    if (source->hubs[direction] && source->hubs[direction] != home) return 0;
    if (!home) return join(hub, source, direction);
    if (!moves(home, hub, source, direction))
        return source->hubs[direction] ? 0 : add_direction(home, source, direction);
    bool has_both = source->hubs[other] == home;
    epoll_forget(home, source, direction);
    source->epoch++; /* if the move fails, those about to wait must learn of it too */
    int error = join(hub, source, direction);
    return !error && has_both ? add_direction(hub, source, other) : error;
}

static void epoll_remind(struct weft__hub *hub, struct weft__source *source) {
    change(hub, source, EPOLL_CTL_MOD);
}

static void fetch(struct epoll *epoll) {
    epoll->next = 0;
    epoll->count = epoll_wait(epoll->fd, epoll->fetched, FETCHED, 0);
}

static size_t epoll_collect(struct weft__hub *hub, struct weft__event events[], size_t room) {
    struct epoll *epoll = epoll_of(hub);
    if (epoll->next >= epoll->count) {
        if (!weft__peek(&hub->used)) return 0;
        fetch(epoll);
    }
    size_t count = 0;
    weft__spin_lock(&hub->lock);
    for (; epoll->next < epoll->count && count < room; epoll->next++) {
        uint32_t index = epoll->fetched[epoll->next].data.u32;
        uint32_t happened = epoll->fetched[epoll->next].events;
        struct weft__source *source = index == WEFT__NO_SLOT ? NULL : hub->slots[index].subject;
        if (!source) continue;
        weft__source_hold(source);
        events[count++] = (struct weft__event){
            hub, source,
            .ready = {happened & ~(uint32_t)EPOLLOUT, happened & (EPOLLOUT | EPOLLERR | EPOLLHUP)},
            .more = happened & ~(uint32_t)(EPOLLIN | EPOLLOUT)};
    }
    weft__spin_unlock(&hub->lock);
    return count;
}

static void epoll_sleep(struct weft__hub *hub, int64_t timeout) {
    struct epoll *epoll = epoll_of(hub);
    if (epoll->next < epoll->count) return;
    struct timespec span = weft__timespec(timeout);
    struct timespec *limit = timeout == WEFT_FOREVER ? NULL : &span;
    if (epoll->has_pwait2) {
        epoll->next = 0;
        epoll->count =
            (int)syscall(SYS_epoll_pwait2, epoll->fd, epoll->fetched, FETCHED, limit, NULL, 0);
        if (epoll->count >= 0 || errno == EINTR) return;
        epoll->has_pwait2 = false; /* older seccomp filters refuse it */
    }
    if (ppoll(&(struct pollfd){.fd = epoll->fd, .events = POLLIN}, 1, limit, NULL) > 0)
        fetch(epoll);
}

const struct weft__backend weft__epoll_backend = {
    .open = epoll_open,
    .close = epoll_close,
    .watch = epoll_watch,
    .forget = epoll_forget,
    .collect = epoll_collect,
    .sleep = epoll_sleep,
    .remind = epoll_remind,
};
