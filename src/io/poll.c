/* weft_op_poll and weft_poll. polls.c has the protocol. */
#include <stdlib.h>
#include <weft/interpose.h>
#include <weft/stream.h>

#include "io/io.h"
#include "io/polls.h"
#include "wait/wait.h"

/* How many entries have `revents`, or a negative errno. */
static int poll_now(struct pollfd *fds, nfds_t count) {
    int ready;
    do ready = poll(fds, count, 0);
    while (ready < 0 && errno == EINTR);
    return ready < 0 ? -errno : ready;
}

/* A descriptor that is ready already makes an event at once. */
static bool arm(struct weft__op *op) {
    struct weft__hub *hub = weft__hub_for_watches();
    /* The I/O thread's hub has had its set from the start, so no wait needs a descriptor. */
    if (weft__polls_open(hub) != 0) hub = weft__hub_of(hub->runtime->poller);
    int error = weft__polls_arm(hub, op);
    if (error) op->result = error == -EBADF ? POLLNVAL : error;
    return error != 0;
}

static bool look(struct weft__op *op) {
    struct pollfd entry = weft__polls_unpack(op);
    int ready = poll_now(&entry, 1);
    weft__io_spend(0);
    if (ready != 0) op->result = ready < 0 ? ready : (uint16_t)entry.revents;
    return ready != 0;
}

static bool look_or_arm(struct weft__op *op) {
    return look(op) || arm(op);
}

/* Once it has been armed, an event may have come and gone, so a further try must look. So must the
 * first on a file, which cannot be armed and never makes an event. */
static bool arm_first(struct weft__op *op) {
    if (op->object) return look_or_arm(op);
    return arm(op) || (!op->object && weft__polls_unpack(op).fd >= 0 && look(op));
}

static bool is_armed(struct weft__op *op) {
    return op->object;
}

#define POLL_OP(try)                                                                               \
    {                                                                                              \
        .call = "weft_poll", .try_now = (try), .enlist = weft__polls_enlist,                       \
        .withdraw = weft__polls_withdraw, .try_last = look, .may_wake = is_armed                   \
    }

static weft_op op_of(const struct weft__op_type *type, int fd, short events) {
    return weft__op_new(type, NULL, (void *)weft__polls_pack(fd, events));
}

weft_op weft_op_poll(int fd, short events) {
    static const struct weft__op_type polling = POLL_OP(look_or_arm);
    return op_of(&polling, fd, events);
}

weft_op weft_op_poll_idle(int fd, short events) {
    static const struct weft__op_type arming = POLL_OP(arm_first);
    return op_of(&arming, fd, events);
}

/* For entries that one poll(2) has just found idle. Returns as weft_poll does, or 0 to go again. */
static int wait_for_entries(struct pollfd *fds, nfds_t count, weft_op ops[]) {
    ops[0] = weft_op_poll_idle(-1, 0); /* for a list with no entries */
    for (nfds_t i = 0; i < count; i++) ops[i] = weft_op_poll_idle(fds[i].fd, fds[i].events);
    int index = weft__wait_any(ops, WEFT__MAX(count, 1), "weft_poll");
    if (index < 0) return index;
    if (ops[index].result < 0) return ops[index].result;
    if (count > 1) return poll_now(fds, count);
    fds->revents = (short)ops->result;
    return 1;
}

int weft_poll(struct pollfd *fds, nfds_t count) {
    weft__task_worker(__func__);
    int result = weft__wait_begin(__func__, WEFT__SYSTEM_CALL_COST);
    if (result == 0) result = poll_now(fds, count);
    if (result != 0) return result;

    /* The kernel has refused a count above the limit on descriptors, so it fits an int. */
    weft_op few[8];
    weft_op *ops = count <= WEFT__COUNT_OF(few) ? few : malloc(count * sizeof *ops);
    if (!ops) return -ENOMEM;
    while (result == 0) result = wait_for_entries(fds, count, ops);
    if (ops != few) free(ops);
    return result;
}
