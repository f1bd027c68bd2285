/* Under virtual time, an event that is still on its way is no deadlock and lets no time pass. */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "io/set.h"
#include "stream/stream.h"
#include "support/logs.h"
#include "support/streams.h"

static struct link pair_open(void) {
    struct link link;
    CHECK_OK(weft_stream_pair(&link.near, &link.far));
    return link;
}

static int hear_ping(void *stream) {
    hear(stream, "ping");
    return 0;
}

/* More than one poll takes, from a ring or from a set. */
enum { UNHEARD = 300 };

static int ping_behind_unheard_events(void *timeout) {
    struct link pair = pair_open(), links[UNHEARD];
    for (int i = 0; i < UNHEARD; i++) {
        links[i] = link_open(LINK_TCP);
        hear_nothing(links[i].far);
    }
    weft_task *reader = weft_spawn(hear_ping, pair.far);
    settle();
    for (int i = 0; i < UNHEARD; i++) say(links[i].near, "to nobody");
    CHECK_OK(weft_yield());
    for (int i = 0; i < UNHEARD; i++) CHECK_EQ(write(links[i].near->source.fd, "x", 1), 1);
    say(pair.near, "ping");
    int64_t start = weft_now();
    {
        WEFT_TIMEOUT(*(int64_t *)timeout);
        CHECK_OK(weft_join(reader));
    }
    CHECK_EQ(weft_now(), start);
    for (int i = 0; i < UNHEARD; i++) link_close(links[i]);
    link_close(pair);
    return 0;
}

Test(deadlock, an_event_behind_many_that_wake_nobody_is_awaited) {
    run_virtual(ping_behind_unheard_events, &(int64_t){WEFT_FOREVER});
    run_virtual(ping_behind_unheard_events, &(int64_t){WEFT_SECONDS(1)});
}

/* Room for the buffered bytes is one event, and their arrival is the next. */
VIRTUAL_TEST(deadlock, an_event_that_another_one_causes_is_awaited) {
    struct link pair = pair_open();
    size_t queued = fill_up(pair.near);
    CHECK_EQ(weft_write_buffered(pair.near, "ping", 4), 4);
    hear_nothing(pair.near); /* from now on they are sent as room comes */
    char *all = malloc(queued + 4);
    CHECK_EQ(weft_read_exact(pair.far, all, queued + 4), queued + 4);
    free(all);
    link_close(pair);
}

/* What another thread does once the virtual worker has looked for a deadlock, and gone to sleep. */
struct errand {
    struct weft__worker *worker;
    atomic_bool has_begun, is_over, is_held;
    int fd;
    struct weft__source brake;
};

static void await_its_sleep(struct errand *errand) {
    while (!errand->has_begun) sched_yield();
    while (weft__worker_is_awake(errand->worker) && !errand->is_over) sched_yield();
}

static void *ping_later(void *arg) {
    struct errand *errand = arg;
    await_its_sleep(errand);
    CHECK_EQ(write(errand->fd, "ping", 4), 4);
    return NULL;
}

VIRTUAL_TEST(deadlock, whoever_was_given_the_other_end_of_a_pair_may_write) {
    struct link pair = pair_open();
    struct errand errand = {weft__this_worker(), true, .fd = weft_stream_fd(pair.near)};
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, ping_later, &errand));
    hear(pair.far, "ping");
    CHECK_OK(pthread_join(thread, NULL));
    link_close(pair);
}

static void hold_back(struct weft__source *brake, const struct weft__event *event,
                      struct weft__tasks *woken) {
    (void)event;
    (void)woken;
    struct errand *errand = WEFT__CONTAINER_OF(brake, struct errand, brake);
    if (!atomic_exchange(&errand->is_held, true)) await_its_sleep(errand);
}

/* Keeps the hub's thread inside its poll, from now until the caller's worker sleeps. */
static void hold_hub(struct weft__hub *hub, struct errand *errand, int event_fd) {
    errand->worker = weft__this_worker();
    weft__source_init(&errand->brake, event_fd);
    errand->brake.on_event = hold_back;
    weft__source_lock(&errand->brake);
    CHECK_OK(weft__set_join(hub, &errand->brake, WEFT__BIT(WEFT__IN)));
    weft__source_unlock(&errand->brake);
    CHECK_OK(eventfd_write(event_fd, 1));
    while (!errand->is_held) sched_yield();
    errand->has_begun = true;
}

static void release_hub(struct errand *errand) {
    errand->is_over = true;
    weft__source_close(&errand->brake);
    close(errand->brake.fd);
}

static int await_input(void *stream) {
    weft_op readable = weft_op_readable(stream);
    return weft_select(&readable, 1);
}

static int ping_beside_a_held_watcher(void *arg) {
    struct link *pair = arg;
    weft_task *reader = weft_spawn(await_input, pair->far);
    settle();
    struct errand errand = {0};
    hold_hub(pair->far->source.set_hub, &errand, eventfd(0, EFD_NONBLOCK));
    say(pair->near, "ping");
    CHECK_OK(weft_join(reader));
    release_hub(&errand);
    return 0;
}

/* The watch stays where it is, since a task waits there too. */
Test(deadlock, a_pair_that_another_runtime_watches_is_awaited) {
    weft_runtime *other;
    struct link pair = pair_open();
    CHECK_OK(weft_runtime_start(&other, &(weft_config){.workers = 1}));
    weft_task *first = weft_runtime_spawn(other, await_input, pair.far);
    for (bool waits = false; !waits; sched_yield()) {
        weft__stream_lock(pair.far);
        waits = pair.far->source.waiters[WEFT__IN];
        weft__stream_unlock(pair.far);
    }
    run_virtual(ping_beside_a_held_watcher, &pair);
    CHECK_OK(weft_join(first));
    weft_runtime_free(other);
    link_close(pair);
}

static int wait_with_no_descriptor_left(void *unused) {
    (void)unused;
    struct link pair = pair_open();
    int event_fd = eventfd(0, EFD_NONBLOCK);
    struct rlimit usual;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &usual));
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, usual.rlim_max}));
    weft_task *reader = weft_spawn(await_input, pair.far);
    weft_op ops[] = {weft_op_poll(event_fd, POLLIN), weft_op_sleep(1)};
    CHECK_EQ(weft_select(ops, 2), 1);
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &usual));
    CHECK(weft__own_hub() && weft__peek(&weft__own_hub()->polls));
    int result = weft_join(reader);
    close(event_fd);
    link_close(pair);
    return result;
}

Test(deadlock, one_on_a_pair_is_reported_though_descriptors_have_run_out) {
    logs_capture();
    CHECK_EQ(
        weft_run_with(&(weft_config){.virtual_time = true}, wait_with_no_descriptor_left, NULL),
        -EDEADLK);
}

static int open_and_watch(void *link) {
    *(struct link *)link = link_open(LINK_TCP);
    hear_nothing(((struct link *)link)->far);
    return weft_sleep(WEFT_MS(1)); /* so that the receive is submitted */
}

static int close_beside_a_held_owner(void *arg) {
    struct link *link = arg;
    struct weft__source *far = &link->far->source;
    struct errand errand = {0};
    hold_hub(far->ring_hub ? far->ring_hub : far->set_hub, &errand, eventfd(0, EFD_NONBLOCK));
    CHECK_OK(weft_close(link->far));
    release_hub(&errand);
    return weft_close(link->near);
}

Test(deadlock, a_close_awaits_the_ring_of_another_runtime) {
    weft_runtime *other;
    struct link link;
    CHECK_OK(weft_runtime_start(&other, &(weft_config){.workers = 1}));
    CHECK_OK(weft_join(weft_runtime_spawn(other, open_and_watch, &link)));
    run_virtual(close_beside_a_held_owner, &link);
    weft_runtime_free(other);
}

static int copy_from_a_silent_pair(void *unused) {
    (void)unused;
    struct link pair = pair_open(), link = link_open(LINK_TCP);
    int result = weft_copy(link.near, pair.far, SIZE_MAX, NULL);
    link_close(pair);
    link_close(link);
    return result;
}

Test(deadlock, one_on_a_pair_is_reported_though_the_wait_also_heeds_a_socket) {
    logs_capture();
    CHECK_EQ(weft_run_with(&(weft_config){.virtual_time = true}, copy_from_a_silent_pair, NULL),
             -EDEADLK);
}
