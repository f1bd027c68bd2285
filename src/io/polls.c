/* The descriptors are another library's. It may close one the moment a wait ends, and reuse the
 * number, and weft may be watching the same one as a stream. So they have an epoll set of their
 * own, which is a source of the hub's. An entry there holds no file open, and goes when its file
 * does, so nothing is ever taken out.
 *
 * Each wait arms its descriptor anew, for one event, since it cannot know that the number still
 * means the same file. An entry for an earlier file may live on through a copy of the descriptor.
 * Its event has an old `generation`, and is ignored.
 *
 * Arming and taking events both happen under the source's lock. An event raises the watch's
 * `epoch`, so an op that armed before it and enlists after it tries again. The event disarms the
 * descriptor for all its waiters: those that it suits take effect, and the others look again. */
#include "io/polls.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/fd.h"
#include "io/set.h"
#include "io/source.h"

enum { PAGE = 128, BATCH = 64 };

struct watch {
    struct weft__polls *polls;
    struct weft__link *waiters;
    uint32_t generation; /* counts the times that it was armed */
    uint16_t epoch;      /* counts its events */
    uint16_t events;     /* all that were asked for since the last */
};

struct weft__polls {
    struct weft__source source;
    struct watch **pages; /* by descriptor; a page never moves, since ops point into it */
    size_t page_count;
};

static struct weft__polls *polls_of(struct weft__hub *hub) {
    return weft__load(&hub->polls, acquire); /* pairs with the change in weft__polls_open */
}

static void tell_waiters(struct watch *watch, uint32_t happened, struct weft__tasks *woken) {
    watch->epoch++;
    watch->events = 0;
    for (struct weft__op *op; (op = weft__waiters_claim(&watch->waiters));) {
        uint32_t wanted = (uint16_t)weft__polls_unpack(op).events | POLLERR | POLLHUP;
        if (happened & wanted)
            weft__op_finish(op, (int)(happened & wanted), woken);
        else
            weft__op_retry(op, woken);
    }
}

/* The hub hears only of new events, so all are taken. None can be armed again meanwhile. */
static void take_events(struct weft__source *source, const struct weft__event *unused,
                        struct weft__tasks *woken) {
    (void)unused;
    struct weft__polls *polls = WEFT__CONTAINER_OF(source, struct weft__polls, source);
    struct epoll_event events[BATCH];
    for (int count = BATCH; count == BATCH || (count < 0 && errno == EINTR);) {
        count = epoll_wait(source->fd, events, BATCH, 0);
        for (int i = 0; i < count; i++) {
            uint32_t fd = (uint32_t)events[i].data.u64;
            struct watch *watch = &polls->pages[fd / PAGE][fd % PAGE];
            if (watch->generation == events[i].data.u64 >> 32)
                tell_waiters(watch, events[i].events, woken);
        }
    }
}

static void free_polls(struct weft__polls *polls) {
    close(polls->source.fd);
    for (size_t i = 0; i < polls->page_count; i++) free(polls->pages[i]);
    free(polls->pages);
    free(polls);
}

int weft__polls_open(struct weft__hub *hub) {
    if (WEFT__LIKELY(polls_of(hub))) return 0;
    struct weft__polls *polls = calloc(1, sizeof *polls), *none = NULL;
    if (!polls) return -ENOMEM;
    int fd = weft__fd_new(epoll_create1(EPOLL_CLOEXEC));
    if (fd < 0) {
        free(polls);
        return fd;
    }
    weft__source_init(&polls->source, fd);
    polls->source.on_event = take_events;
    while (!weft__cas(&hub->polls, &none, polls) && !none) continue;
    if (none) free_polls(polls);
    return 0;
}

void weft__polls_close(struct weft__hub *hub) {
    if (polls_of(hub)) free_polls(polls_of(hub));
}

/* NULL without memory. */
static struct watch *watch_for(struct weft__polls *polls, int fd) {
    size_t page = (size_t)fd / PAGE;
    if (page >= polls->page_count) {
        size_t count = 2 * page + 1;
        struct watch **pages = realloc(polls->pages, count * sizeof *pages);
        if (!pages) return NULL;
        memset(pages + polls->page_count, 0, (count - polls->page_count) * sizeof *pages);
        polls->pages = pages;
        polls->page_count = count;
    }
    if (!polls->pages[page]) polls->pages[page] = calloc(PAGE, sizeof(struct watch));
    if (!polls->pages[page]) return NULL;
    struct watch *watch = &polls->pages[page][fd % PAGE];
    if (!watch->polls) watch->polls = polls;
    return watch;
}

static int arm(struct weft__polls *polls, struct weft__op *op) {
    struct pollfd wanted = weft__polls_unpack(op);
    struct watch *watch = watch_for(polls, wanted.fd);
    if (!watch) return -ENOMEM;
    uint16_t events = watch->events | (uint16_t)wanted.events;
    uint64_t key = (uint64_t)(watch->generation + 1) << 32 | (uint32_t)wanted.fd;
    struct epoll_event event = {events | EPOLLONESHOT, {.u64 = key}};
    int result = epoll_ctl(polls->source.fd, EPOLL_CTL_MOD, wanted.fd, &event);
    if (result != 0 && errno == ENOENT)
        result = epoll_ctl(polls->source.fd, EPOLL_CTL_ADD, wanted.fd, &event);
    if (result != 0) return errno == EPERM ? 0 : -errno; /* a file, whose state never changes */
    watch->generation++;
    watch->events = events;
    op->object = watch;
    op->result = watch->epoch;
    return 0;
}

int weft__polls_arm(struct weft__hub *hub, struct weft__op *op) {
    op->object = NULL;
    if (weft__polls_unpack(op).fd < 0) return 0;
    struct weft__polls *polls = polls_of(hub);
    weft__spin_lock(&polls->source.lock);
    int error =
        polls->source.set_hub ? 0 : weft__set_join(hub, &polls->source, WEFT__BIT(WEFT__IN));
    if (!error) error = arm(polls, op);
    weft__spin_unlock(&polls->source.lock);
    return error;
}

bool weft__polls_enlist(struct weft__op *op) {
    struct watch *watch = op->object;
    if (!watch) { /* it can never be ready, so it needs no list */
        weft__fence();
        return true;
    }
    weft__spin_lock(&watch->polls->source.lock);
    bool unchanged = op->result == watch->epoch;
    if (unchanged) weft__waiters_add(&watch->waiters, op);
    weft__spin_unlock(&watch->polls->source.lock);
    return unchanged;
}

void weft__polls_withdraw(struct weft__op *op) {
    struct watch *watch = op->object;
    weft__waiters_withdraw(&watch->polls->source.lock, &watch->waiters, op);
}
