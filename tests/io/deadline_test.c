/* A wait whose bytes are there when its timer is served succeeds, whoever was to report them. */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "io/set.h"
#include "stream/stream.h"
#include "support/logs.h"
#include "support/streams.h"

enum form { PLAIN, SELECT, STACKLESS, POLL, WRITE, FORMS };

/* The thread that watches `link.far` is kept inside its poll by an event of `brake`. From there it
 * makes the stream ready once the waiter has parked. */
struct scene {
    enum form form;
    struct link link;
    int64_t patience, deadline;
    struct weft__worker *home; /* the waiter's */
    weft_task *waiter;
    struct weft__source brake;
    atomic_bool is_held, has_begun, has_ended, is_released;
    bool was_in_time;
};

static bool is_asked_to_let_go(weft_stream *stream) {
    weft__stream_lock(stream);
    bool is_asked = stream->source.is_leaving;
    weft__stream_unlock(stream);
    return is_asked;
}

static void make_ready(struct scene *scene) {
    static char sink[65536];
    int fd = scene->link.near->source.fd;
    if (scene->form != WRITE) CHECK_EQ(write(fd, "x", 1), 1);
    while (scene->form == WRITE && recv(fd, sink, sizeof sink, MSG_DONTWAIT) > 0) continue;
    struct pollfd far = {scene->link.far->source.fd, scene->form == WRITE ? POLLOUT : POLLIN};
    while (!scene->has_ended && poll(&far, 1, 0) != 1 && weft_now() < scene->deadline) continue;
}

static void hold_back(struct weft__source *brake, const struct weft__event *event,
                      struct weft__tasks *woken) {
    (void)event;
    (void)woken;
    struct scene *scene = WEFT__CONTAINER_OF(brake, struct scene, brake);
    if (atomic_exchange(&scene->is_held, true)) return;
    while (!scene->has_begun) sched_yield();
    while (!scene->has_ended && !weft__task_is_waiting(scene->waiter)) sched_yield();
    make_ready(scene);
    scene->was_in_time = weft_now() < scene->deadline;
    while (!scene->has_ended && !is_asked_to_let_go(scene->link.far)) sched_yield();
    scene->is_released = true;
}

static int watch_from_elsewhere(void *arg) {
    struct scene *scene = arg;
    if (weft__this_worker() == scene->home) return 1;
    hear_nothing(scene->link.far);
    weft__source_lock(&scene->brake);
    CHECK_OK(weft__set_join(weft__hub_for_watches(), &scene->brake, WEFT__BIT(WEFT__IN)));
    weft__source_unlock(&scene->brake);
    return 0;
}

static int end_wait(void *arg, int result) {
    struct scene *scene = arg;
    scene->has_ended = true;
    return result;
}

static int wait_once(struct scene *scene) {
    weft_stream *far = scene->link.far;
    weft_op ops[] = {weft_op_sleep_until(scene->deadline), weft_op_readable(far)};
    if (scene->form == SELECT) return end_wait(scene, weft_select(ops, 2) == 1 ? 0 : -ETIMEDOUT);
    WEFT_DEADLINE(scene->deadline);
    if (scene->form == STACKLESS) return weft_then(ops[1], end_wait, scene);
    char byte = 'x';
    ssize_t count;
    if (scene->form == POLL)
        count = weft_poll(&(struct pollfd){far->source.fd, POLLIN}, 1);
    else
        count = scene->form == WRITE ? weft_write(far, &byte, 1) : weft_read(far, &byte, 1);
    CHECK(count == 1 || count == -ETIMEDOUT);
    return end_wait(scene, count == 1 ? 0 : -ETIMEDOUT);
}

static int wait_beside_a_held_poller(void *arg) {
    static const weft_task_options pinned = {.pinned = true};
    struct scene *scene = arg;
    scene->home = weft__this_worker();
    scene->waiter = weft_self();
    while (weft_join(weft_spawn_with(&pinned, watch_from_elsewhere, scene))) continue;
    if (scene->form == WRITE) fill_up(scene->link.far);
    CHECK_OK(eventfd_write(scene->brake.fd, 1));
    while (!scene->is_held) CHECK_OK(weft_yield());
    scene->deadline = weft_now() + scene->patience;
    scene->has_begun = true;
    return wait_once(scene);
}

/* False if the host was too slow for the stream to be ready before the deadline. */
static bool play(enum form form, enum link_kind kind, int64_t patience) {
    struct scene scene = {form, link_open(kind), patience};
    weft__source_init(&scene.brake, eventfd(0, EFD_NONBLOCK));
    scene.brake.on_event = hold_back;
    weft_task *waiter =
        weft_spawn_with(&(weft_task_options){.pinned = true}, wait_beside_a_held_poller, &scene);
    CHECK_EQ(weft_wait(&waiter, 1, WEFT_ALL_COMPLETED), 0);
    while (!scene.is_released) CHECK_OK(weft_yield());
    int result = weft_join(waiter);
    if (scene.was_in_time) CHECK_OK(result);
    weft__source_close(&scene.brake);
    close(scene.brake.fd);
    link_close(scene.link);
    return scene.was_in_time;
}

static void play_until_in_time(enum form form, enum link_kind kind) {
    check_context("form %d on link %d", form, kind);
    for (int64_t patience = WEFT_MS(5); !play(form, kind, patience); patience *= 2) continue;
}

static int read_in_each_form(void *unused) {
    (void)unused;
    for (enum form form = PLAIN; form <= STACKLESS; form++) {
        play_until_in_time(form, LINK_TCP);
        play_until_in_time(form, LINK_UNIX);
    }
    return 0;
}

Test(deadline, a_wait_whose_bytes_another_thread_has_yet_to_report_succeeds) {
    run_on(2, read_in_each_form, NULL);
}

static int poll_and_write(void *unused) {
    (void)unused;
    play_until_in_time(POLL, LINK_UNIX);
    play_until_in_time(WRITE, LINK_UNIX);
    return 0;
}

/* Otherwise these would be watched on the waiter's own worker. */
Test(deadline, so_do_a_poll_and_a_write_that_the_io_thread_watches) {
    CHECK_OK(
        weft_run_with(&(weft_config){.workers = 2, .io = WEFT_IO_THREAD}, poll_and_write, NULL));
}

enum { READERS = 4 * WEFT__EVENTS_AHEAD };

static int64_t deadline;

static int read_in_time(void *stream) {
    char text[3];
    WEFT_DEADLINE(deadline);
    return (int)weft_read_line(stream, text, sizeof text);
}

/* The one worker is held from before the bytes come until after the deadline, as if stopped. Each
 * line ends only with its stream, which takes a second read. */
static int answer_late(void *unused) {
    (void)unused;
    struct link links[READERS];
    weft_task *readers[READERS];
    for (int i = 0; i < READERS; i++) links[i] = link_open(i % 4 ? LINK_TCP : LINK_UNIX);
    for (int64_t patience = WEFT_MS(5);; patience *= 2) {
        deadline = weft_now() + patience;
        for (int i = 0; i < READERS; i++) readers[i] = weft_spawn(read_in_time, links[i].far);
        CHECK_OK(weft_yield());
        if (weft_now() < deadline) break;
        weft_gather(readers, READERS, NULL, WEFT_KEEP_GOING); /* they were too slow to park */
    }
    while (weft_now() <= deadline) usleep(500);
    for (int i = 0; i < READERS; i++) {
        CHECK_EQ(write(links[i].near->source.fd, "x", 1), 1);
        CHECK_OK(shutdown(links[i].near->source.fd, SHUT_WR));
    }
    for (int i = 0; i < READERS; i++) {
        CHECK_EQ(weft_join(readers[i]), 1);
        link_close(links[i]);
    }
    return 0;
}

Test(deadline, waits_whose_bytes_are_there_when_their_timers_are_served_succeed) {
    logs_capture(); /* it holds its worker on purpose */
    run_on(1, answer_late, NULL);
}

static int read_eight(void *stream) {
    char text[8];
    return (int)weft_read_exact(stream, text, sizeof text);
}

static void *end_reaping_when_asked(void *arg) {
    weft_stream *stream = arg;
    while (!is_asked_to_let_go(stream)) sched_yield();
    weft__spin_unlock(&stream->source.ring_hub->reaper);
    return NULL;
}

/* The ring is busy at first, and then lets the stream go with no event. The try finds its bytes in
 * the buffer, so it sets no new watch. */
VIRTUAL_TEST(deadline, a_last_try_leaves_no_other_reader_without_a_watch) {
    struct link link = link_open(LINK_TCP);
    weft_task *reader = weft_spawn(read_eight, link.far);
    say(link.near, "half");
    settle();
    if (weft__stream_is_receiving(link.far)) {
        pthread_t thread;
        weft__spin_lock(&link.far->source.ring_hub->reaper);
        CHECK_OK(pthread_create(&thread, NULL, end_reaping_when_asked, link.far));
        weft_op readable = weft_op_readable(link.far);
        CHECK(weft__stream_try_last((struct weft__op *)&readable));
        CHECK_OK(pthread_join(thread, NULL));
    }
    say(link.near, "rest");
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    CHECK_EQ(weft_join(reader), 8);
    link_close(link);
}

static int write_much_in_time(void *stream) {
    static const char plenty[1 << 20];
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    return (int)weft_write(stream, plenty, sizeof plenty);
}

VIRTUAL_TEST(deadline, a_write_that_times_out_takes_no_scrap_of_room) {
    struct link link = link_open(LINK_UNIX);
    size_t queued = fill_up(link.near);
    weft_task *writer = weft_spawn(write_much_in_time, link.near);
    settle();
    hear_zeros(link.far, queued / 3);
    CHECK_EQ(weft_join(writer), -ETIMEDOUT);
    say(link.near, "there was room, and the stream is whole");
    link_close(link);
}
