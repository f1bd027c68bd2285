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
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "io/io.h"
#include "io/set.h"
#include "task/spawn.h"
#include "wait/wait.h"

#define LONGEST_LINGER WEFT_SECONDS(30)
#define LEAST_AT_A_STOP WEFT_SECONDS(1)
#define FIRST_LOOK WEFT_MS(1)
#define RAREST_LOOK WEFT_MS(100)

enum { LISTS = 64, MOST_DISCARDED = 1 << 20 /* in one attempt */ };

struct lingerer {
    struct weft__source source; /* its `fd` is -1 once it has given way */
    struct weft__link link;
    struct list *list;
    int64_t deadline;
    int64_t next_look; /* from now; WEFT_FOREVER for a private one */
    bool is_stopping;
};

static struct WEFT__OWN_LINE list {
    weft__spin lock;
    struct weft__link *lingerers; /* the oldest first */
} lists[LISTS];

static bool has_bytes_at_risk(int fd, bool is_private) {
    int count;
    if (ioctl(fd, is_private ? SIOCOUTQ : SIOCOUTQNSD, &count) != 0) return false;
    return count > (is_private ? 1 : 0); /* the FIN counts as a byte */
}

/* Whether more input may come. After the peer's end or a reset none does, and a close is safe. */
static bool discard_input(struct weft__source *source) {
    for (size_t total = 0; total < MOST_DISCARDED;) {
        static char unused[MOST_DISCARDED]; /* with MSG_TRUNC, TCP copies nothing */
        ssize_t count = recv(source->fd, unused, sizeof unused, MSG_DONTWAIT | MSG_TRUNC);
        if (count == 0 || (count < 0 && errno != EINTR)) return count < 0 && errno == EAGAIN;
        if (count > 0) total += (size_t)count;
    }
    if (source->set_hub) weft__set_change(source, source->set_directions); /* for the rest */
    return true;
}

static int attempt(struct weft__source *source, void *unused) {
    (void)unused;
    if (source->fd < 0) return 0;
    bool is_private =
        WEFT__CONTAINER_OF(source, struct lingerer, source)->next_look == WEFT_FOREVER;
    if (is_private && !discard_input(source)) return 0;
    if (!has_bytes_at_risk(source->fd, is_private)) return 0;
    /* Input makes one kind of event, and the acknowledgement of the FIN the other. */
    unsigned both = WEFT__BIT(WEFT__IN) | WEFT__BIT(WEFT__OUT);
    if (!source->set_hub && weft__set_join(weft__hub_for_watches(), source, both) != 0) return 0;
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
    int64_t limit = WEFT__MIN(lingerer->deadline, weft__time_add(weft_now(), lingerer->next_look));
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
        int64_t left = LEAST_AT_A_STOP - weft__io_stopping_for(weft_runtime_current());
        lingerer->deadline = WEFT__MIN(lingerer->deadline, weft_now() + left);
        lingerer->is_stopping = true;
    } else if (result != -ETIMEDOUT) {
        return 0;
    }
    if (lingerer->next_look < RAREST_LOOK) lingerer->next_look *= 2;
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
    (void)ran; /* If not, it has no watch, and the source's close does not wait. */
    struct lingerer *lingerer = arg;
    int fd = unlist(lingerer);
    weft__source_close(&lingerer->source);
    if (fd >= 0) close(fd);
    free(lingerer);
}

bool weft__linger_begin(int fd, bool is_private) {
    struct weft__worker *worker = weft__this_worker();
    if (!worker || !has_bytes_at_risk(fd, is_private)) return false;
    struct lingerer *lingerer = malloc(sizeof *lingerer);
    if (!lingerer) return false;
    struct list *list = &lists[weft__worker_index(worker) % LISTS];
    *lingerer = (struct lingerer){.list = list,
                                  .deadline = weft__worker_now(worker) + LONGEST_LINGER,
                                  .next_look = is_private ? WEFT_FOREVER : FIRST_LOOK};
    weft__source_init(&lingerer->source, fd);
    lingerer->source.on_event = on_event;
    weft__spin_lock(&list->lock);
    weft__list_append(&list->lingerers, &lingerer->link);
    weft__spin_unlock(&list->lock);

    weft_task *task;
    struct weft__spawn spawn = {await_delivery, lingerer, .at_end = finish, .at_end_arg = lingerer};
    if (weft__spawn(weft__worker_runtime(worker), &spawn, &task) == 0)
        weft_detach(task);
    else
        finish(lingerer, 0, false);
    return true;
}

static bool close_oldest(struct list *list) {
    struct weft__tasks woken = {0};
    int fd = -1;
    weft__spin_lock(&list->lock);
    if (list->lingerers) {
        struct lingerer *oldest = WEFT__CONTAINER_OF(list->lingerers, struct lingerer, link);
        struct weft__source *source = &oldest->source;
        weft__list_remove(&list->lingerers, &oldest->link);
        weft__source_lock(source);
        if (source->set_hub) weft__set_leave(source);
        fd = source->fd;
        source->fd = -1;
        weft__source_wake_all(source, WEFT__OUT, &woken);
        weft__spin_unlock(&source->lock);
    }
    weft__spin_unlock(&list->lock);
    if (fd >= 0) close(fd);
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
