/* The kernel answers input for a closed connection with a reset, and drops whatever it has not yet
 * delivered. So a connection with unacknowledged bytes stays open, in a task with no stack, and its
 * input is thrown away.
 *
 * A connection that others may hold can be neither shut down nor read. It only stays open while
 * the kernel has bytes to send. No event tells of that, so it is looked at now and then.
 *
 * Descriptors belong to the process, so all runtimes share the lists. A list's lock comes before a
 * source's, and keeps the records in it alive. */
#include "stream/linger.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "io/io.h"
#include "io/set.h"
#include "task/spawn.h"
#include "wait/wait.h"

#define LONGEST_LINGER WEFT_SECONDS(30)
#define SHORTEST_STOP_WAIT WEFT_SECONDS(1)
#define FIRST_INTERVAL WEFT_MS(1)
#define LONGEST_INTERVAL WEFT_MS(100)

enum { LISTS = 64, MOST_DISCARDED = 1 << 20 /* in one attempt */ };

struct lingerer {
    struct weft__source source; /* its `fd` is -1 once it has given way */
    struct weft__link link;
    struct list *list;
    int64_t deadline;
    int64_t look_interval; /* WEFT_FOREVER for a private one */
    bool is_private;
    bool is_done; /* a close can no longer lose anything */
    bool is_stopping;
};

static struct WEFT__OWN_LINE list {
    weft__spin lock;
    struct weft__link *lingerers; /* the oldest first */
} lists[LISTS];

static int count_of(int fd, unsigned long request) {
    int count;
    return ioctl(fd, request, &count) == 0 ? count : 0;
}

static bool was_reset(int fd) {
    struct tcp_info info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
           info.tcpi_state == TCP_CLOSE;
}

static bool has_bytes_at_risk(int fd, bool is_private) {
    if (is_private) return count_of(fd, SIOCOUTQ) > 1; /* its FIN counts as a byte */
    /* The peer gets no FIN until the close, so that waits for acknowledgements only if unread input
     * is sure to make it a reset. */
    return count_of(fd, count_of(fd, SIOCINQ) ? SIOCOUTQ : SIOCOUTQNSD) > 0 && !was_reset(fd);
}

enum input { NONE_FOR_NOW, SOME_IS_LEFT, NONE_CAN_COME };

static enum input discard_input(int fd) {
    for (size_t total = 0; total < MOST_DISCARDED;) {
        /* With MSG_TRUNC, TCP copies nothing. A sanitizer's recv would count a write. */
        static char unused[MOST_DISCARDED];
        ssize_t count =
            syscall(SYS_recvfrom, fd, unused, sizeof unused, MSG_DONTWAIT | MSG_TRUNC, NULL, NULL);
        if (count > 0)
            total += (size_t)count;
        else if (count < 0 && errno == EAGAIN)
            return NONE_FOR_NOW;
        else if (count == 0 || errno != EINTR)
            return NONE_CAN_COME;
    }
    return SOME_IS_LEFT;
}

/* With no input unread, the kernel goes on sending after the close, unless more comes. */
static void close_early(int fd, bool discards) {
    if (discards) discard_input(fd);
    close(fd);
}

static int attempt(struct weft__source *source, void *unused) {
    (void)unused;
    struct lingerer *lingerer = WEFT__CONTAINER_OF(source, struct lingerer, source);
    if (source->fd < 0) return 0;
    enum input input = lingerer->is_private ? discard_input(source->fd) : NONE_FOR_NOW;
    lingerer->is_done =
        input == NONE_CAN_COME || !has_bytes_at_risk(source->fd, lingerer->is_private);
    if (lingerer->is_done) return 0;
    /* Input makes one kind of event, and the acknowledgement of the FIN the other. */
    unsigned both = WEFT__BIT(WEFT__IN) | WEFT__BIT(WEFT__OUT);
    if (!source->set_hub)
        return weft__set_join(weft__hub_for_watches(), source, both) ? 0 : -EAGAIN;
    if (input == SOME_IS_LEFT) weft__set_change(source, both);
    return -EAGAIN;
}

static void on_event(struct weft__source *source, const struct weft__event *event,
                     struct weft__tasks *woken) {
    (void)event;
    weft__source_wake_all(source, WEFT__OUT, woken);
}

static int after_wait(void *arg, int result);

static int await_delivery(void *arg) {
    static const struct weft__source_op op = WEFT__SOURCE_OP("weft_close", WEFT__OUT, attempt);
    struct lingerer *lingerer = arg;
    weft_op wait = weft__op_new(&op.type, &lingerer->source, NULL);
    int64_t limit =
        WEFT__MIN(lingerer->deadline, weft__time_add(weft_now(), lingerer->look_interval));
    if (!lingerer->is_stopping) {
        WEFT_DEADLINE(limit);
        return weft_then(wait, after_wait, lingerer);
    }
    WEFT_SHIELD();
    WEFT_DEADLINE(limit);
    return weft_then(wait, after_wait, lingerer);
}

static int after_wait(void *arg, int result) {
    struct lingerer *lingerer = arg;
    if (result == -ECANCELED) { /* only a runtime that stops does that */
        int64_t left = SHORTEST_STOP_WAIT - weft__io_stopping_for(weft_runtime_current());
        lingerer->deadline = WEFT__MIN(lingerer->deadline, weft_now() + left);
        lingerer->is_stopping = true;
    } else if (result != -ETIMEDOUT) {
        return 0;
    }
    if (lingerer->look_interval < LONGEST_INTERVAL) lingerer->look_interval *= 2;
    return weft_now() < lingerer->deadline ? await_delivery(lingerer) : 0;
}

/* Returns the descriptor, or -1 if it has given way. */
static int unlist(struct lingerer *lingerer) {
    weft__spin_lock(&lingerer->list->lock);
    int fd = lingerer->source.fd;
    if (fd >= 0) weft__list_remove(&lingerer->list->lingerers, &lingerer->link);
    weft__spin_unlock(&lingerer->list->lock);
    return fd;
}

static void finish(void *arg, int result, bool ran) {
    (void)result;
    (void)ran; /* A task that never ran has set no watch, so the source's close does not wait. */
    struct lingerer *lingerer = arg;
    int fd = unlist(lingerer);
    weft__source_close(&lingerer->source);
    if (fd >= 0) close_early(fd, lingerer->is_private && !lingerer->is_done);
    free(lingerer);
}

bool weft__linger_begin(int fd, bool is_private) {
    struct weft__worker *worker = weft__this_worker();
    if (!has_bytes_at_risk(fd, is_private)) return false;
    struct lingerer *lingerer = worker ? malloc(sizeof *lingerer) : NULL;
    if (!lingerer) {
        close_early(fd, is_private);
        return true;
    }
    fd = weft__fd_new(fd); /* the program may put something else in a standard one's place */
    if (fd < 0) {
        free(lingerer);
        return true;
    }
    struct list *list = &lists[weft__worker_index(worker) % LISTS];
    *lingerer = (struct lingerer){.list = list,
                                  .is_private = is_private,
                                  .deadline = weft__worker_now(worker) + LONGEST_LINGER,
                                  .look_interval = is_private ? WEFT_FOREVER : FIRST_INTERVAL};
    weft__source_init(&lingerer->source, fd);
    lingerer->source.on_event = on_event;
    weft__spin_lock(&list->lock);
    weft__list_append(&list->lingerers, &lingerer->link);
    weft__spin_unlock(&list->lock);

    weft_task *task;
    struct weft__spawn spawn = {await_delivery, lingerer, .at_end = finish, .at_end_arg = lingerer,
                                .is_chore = true};
    if (weft__spawn(weft__worker_runtime(worker), &spawn, &task) == 0)
        weft_detach(task);
    else
        finish(lingerer, 0, false);
    return true;
}

static bool close_oldest(struct list *list) {
    struct weft__tasks woken = {0};
    int fd = -1;
    bool is_private = false;
    weft__spin_lock(&list->lock);
    if (list->lingerers) {
        struct lingerer *oldest = WEFT__CONTAINER_OF(list->lingerers, struct lingerer, link);
        struct weft__source *source = &oldest->source;
        weft__list_remove(&list->lingerers, &oldest->link);
        weft__source_lock(source);
        if (source->set_hub) weft__set_leave(source);
        fd = source->fd;
        is_private = oldest->is_private;
        source->fd = -1;
        weft__source_wake_all(source, WEFT__OUT, &woken);
        weft__source_unlock(source);
    }
    weft__spin_unlock(&list->lock);
    if (fd >= 0) close_early(fd, is_private);
    weft__wake_all(&woken);
    return fd >= 0;
}

bool weft__linger_give_way(int error) {
    if (error != -EMFILE && error != -ENFILE) return false;
    struct weft__worker *worker = weft__this_worker();
    size_t first = worker ? weft__worker_index(worker) : 0;
    for (size_t i = 0; i < LISTS; i++)
        if (close_oldest(&lists[(first + i) % LISTS])) return true;
    return false;
}
