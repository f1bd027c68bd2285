#include "io/set.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/system.h"
#include "io/source.h"

int weft__set_open(struct weft__set **out) {
    struct weft__set *set = malloc(sizeof *set);
    if (!set) return -ENOMEM;
    int fd = weft__fd_new(epoll_create1(EPOLL_CLOEXEC));
    if (fd < 0) {
        free(set);
        return fd;
    }
    *set = (struct weft__set){.fd = fd, .has_pwait2 = weft__kernel_allows(5, 11)};
    *out = set;
    return 0;
}

void weft__set_close(struct weft__set *set) {
    if (set) close(set->fd);
    free(set);
}

int weft__set_control(struct weft__set *set, int how, int fd, uint32_t slot, unsigned directions) {
    struct epoll_event event = {EPOLLET, {.u32 = slot}};
    if (directions & WEFT__BIT(WEFT__IN)) event.events |= EPOLLIN | EPOLLRDHUP | EPOLLPRI;
    if (directions & WEFT__BIT(WEFT__OUT)) event.events |= EPOLLOUT;
    return epoll_ctl(set->fd, how, fd, &event) == 0 ? 0 : -errno;
}

static void note_fetched(struct weft__set *set, int count, int most) {
    set->next = 0;
    set->count = count;
    set->may_have_more = count == most || count < 0;
}

static void fetch(struct weft__set *set, int most) {
    note_fetched(set, epoll_wait(set->fd, set->fetched, most, 0), most);
}

size_t weft__set_collect(struct weft__set *set, struct weft__hub *hub, struct weft__event events[],
                         size_t room) {
    /* What a takeover left over would be stale at the next, and use up its room. */
    int most = set == hub->set ? WEFT__FETCHED : (int)WEFT__MIN(room, WEFT__FETCHED);
    if (set->next >= set->count && set->may_have_more) fetch(set, most);
    if (set->next >= set->count) return 0;
    size_t count = 0;
    weft__spin_lock(&hub->lock);
    for (; set->next < set->count && count < room; set->next++) {
        uint32_t index = set->fetched[set->next].data.u32;
        uint32_t happened = set->fetched[set->next].events;
        if (index == WEFT__NO_SLOT) continue;
        const struct weft__slot *slot = &hub->slots.at[index];
        if (!slot->subject || slot->kind == WEFT__RING_REQUEST) continue;
        weft__source_hold(slot->subject);
        events[count++] = (struct weft__event){
            hub, slot->subject, .origin = set == hub->set ? WEFT__FROM_SET : WEFT__FROM_STANDBY,
            .ready = {happened & ~(uint32_t)EPOLLOUT, happened & (EPOLLOUT | EPOLLERR | EPOLLHUP)},
            .exceptional = happened & ~(uint32_t)(EPOLLIN | EPOLLOUT)};
    }
    weft__spin_unlock(&hub->lock);
    return count;
}

void weft__set_sleep(struct weft__set *set, int64_t timeout) {
    if (set->next < set->count) return;
    struct timespec span = weft__timespec(timeout);
    struct timespec *limit = timeout == WEFT_FOREVER ? NULL : &span;
    if (set->has_pwait2) {
        long count =
            syscall(SYS_epoll_pwait2, set->fd, set->fetched, WEFT__FETCHED, limit, NULL, 0);
        note_fetched(set, (int)count, WEFT__FETCHED);
        if (count >= 0 || errno == EINTR) return;
        set->has_pwait2 = false; /* older seccomp filters refuse it */
    }
    if (ppoll(&(struct pollfd){.fd = set->fd, .events = POLLIN}, 1, limit, NULL) > 0)
        fetch(set, WEFT__FETCHED);
}

static void give_slot(struct weft__hub *hub, uint32_t index, struct weft__source *source) {
    weft__spin_lock(&hub->lock);
    weft__slot_give(&hub->slots, index);
    weft__spin_unlock(&hub->lock); /* the last touch: a hub that retires may now be freed */
    weft__source_release(source);  /* never the last: the caller has a share of its own */
}

void weft__set_leave(struct weft__source *source) {
    struct weft__hub *hub = source->set_hub;
    weft__set_control(hub->set, EPOLL_CTL_DEL, source->fd, 0, 0);
    source->set_hub = NULL;
    source->set_directions = 0;
    give_slot(hub, source->set_slot, source);
}

int weft__set_join(struct weft__hub *hub, struct weft__source *source, unsigned directions) {
    weft__spin_lock(&hub->lock);
    int index = weft__slot_take(&hub->slots, source, WEFT__IN_SET);
    if (index >= 0) weft__source_hold(source);
    weft__spin_unlock(&hub->lock);
    if (index < 0) return index;
    int error = weft__set_control(hub->set, EPOLL_CTL_ADD, source->fd, (uint32_t)index, directions);
    if (error) {
        give_slot(hub, (uint32_t)index, source);
        return error;
    }
    if (source->set_hub) weft__set_leave(source);
    source->set_hub = hub;
    source->set_slot = (uint32_t)index;
    source->set_directions = (uint8_t)directions;
    return 0;
}

int weft__set_change(struct weft__source *source, unsigned directions) {
    int error = weft__set_control(source->set_hub->set, EPOLL_CTL_MOD, source->fd, source->set_slot,
                                  directions);
    if (!error) source->set_directions = (uint8_t)directions;
    return error;
}
