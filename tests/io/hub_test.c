/* Which thread serves I/O, and when none does. */
#include <stdatomic.h>
#include <sys/wait.h>

#include "stream/stream.h"
#include "support/streams.h"

static int check_backends(void *files_on_ring) {
    weft_metrics metrics;
    struct link link = link_open(LINK_TCP);
    hear_nothing(link.far);
    CHECK_OK(weft_stat(".", &(struct stat){0}));
    weft_metrics_get(weft_runtime_current(), &metrics);
    bool has_ring = metrics.backend == WEFT_BACKEND_URING;
    CHECK_EQ(metrics.socket_backend, metrics.backend);
    CHECK_EQ(link.far->source.ring_hub != NULL, has_ring);
    CHECK_EQ(metrics.files.completed, !(has_ring && files_on_ring));
    link_close(link);
    return has_ring;
}

Test(hub, sockets_go_to_a_ring_by_default_and_all_file_calls_when_the_settings_ask) {
    unsetenv("WEFT_BACKEND");
    unsetenv("WEFT_IO");
    bool has_ring = weft_run(check_backends, NULL);
    CHECK_EQ(weft_run_with(&(weft_config){.io = WEFT_IO_THREAD}, check_backends, &has_ring),
             has_ring);
    if (has_ring)
        CHECK_EQ(
            weft_run_with(&(weft_config){.backend = WEFT_BACKEND_URING}, check_backends, &has_ring),
            1);
}

/* More than a late acknowledgement can make room for. */
enum { MORE = 1 << 20 };

static int await_room(void *stream) {
    static const char zeros[MORE];
    return (int)weft_write(stream, zeros, MORE);
}

static int await_word(void *stream) {
    char word[5] = "";
    ssize_t count = weft_read_exact(stream, word, 4);
    if (count < 0) return (int)count;
    CHECK_STR(word, "word");
    return 0;
}

static weft_task *park_in(weft_runtime *runtime, weft_fn *fn, weft_stream *stream) {
    weft_task *task = weft_runtime_spawn(runtime, fn, stream);
    while (!weft__task_is_waiting(task)) CHECK_OK(weft_yield());
    return task;
}

/* As when a spare, which uses the I/O thread's ring, waits on a worker's socket. */
static int mix_backends(void *runtimes) {
    for (int variant = 0; variant < 8; variant++) {
        check_context("variant %d", variant);
        weft_runtime *reads_in = ((weft_runtime **)runtimes)[variant & 1];
        weft_runtime *writes_in = ((weft_runtime **)runtimes)[!(variant & 1)];
        struct link link = link_open(LINK_TCP);
        size_t size = fill_up(link.near);
        weft_task *reader = variant & 2 ? park_in(reads_in, await_word, link.near) : NULL;
        weft_task *writer = park_in(writes_in, await_room, link.near);
        if (!reader) reader = park_in(reads_in, await_word, link.near);
        if (variant & 4) {
            CHECK_OK(weft_close(link.near));
            link.near = NULL;
        } else {
            say(link.far, "word");
            hear_zeros(link.far, size + MORE);
        }
        CHECK_EQ(weft_join(reader), variant & 4 ? -EBADF : 0);
        CHECK_EQ(weft_join(writer), variant & 4 ? -EBADF : MORE);
        link_close(link);
    }
    return 0;
}

Test(hub, a_set_and_a_ring_may_each_watch_one_direction) {
    weft_runtime *runtimes[2];
    unsetenv("WEFT_BACKEND");
    unsetenv("WEFT_IO");
    CHECK_OK(weft_runtime_start(&runtimes[0], &(weft_config){.workers = 1}));
    CHECK_OK(weft_runtime_start(&runtimes[1], &(weft_config){.workers = 1, .io = WEFT_IO_THREAD}));
    run_on(1, mix_backends, runtimes);
    for (int i = 0; i < 2; i++) weft_runtime_free(runtimes[i]);
}

static const struct weft__hub *watcher_of(const struct weft__source *source) {
    return source->ring_hub ? source->ring_hub : source->set_hub;
}

/* A second hub of this worker's stands for another worker's. */
static void stray(enum link_kind kind) {
    struct link link = link_open(kind);
    struct weft__source *source = &link.near->source;
    struct weft__hub *home = weft__hub_for_watches();
    struct weft__hub *away;
    CHECK_OK(weft__hub_open(&away, weft_runtime_current(), weft__this_worker()));
    hear_nothing(link.near);
    weft__source_lock(source);
    for (const char *waits = "haaahaaa"; *waits; waits++) {
        CHECK_OK(weft__source_watch(source, *waits == 'h' ? home : away, WEFT__RECEIVE));
        CHECK(watcher_of(source) == home);
    }
    CHECK_OK(weft__source_watch(source, away, WEFT__RECEIVE));
    CHECK(watcher_of(source) == away);
    weft__spin_unlock(&source->lock);
    link_close(link);
    weft__hub_close(away);
}

VIRTUAL_TEST(hub, a_watch_follows_a_reader_that_keeps_straying) {
    stray(LINK_UNIX);
    stray(LINK_TCP);
}

static int leave_a_watch(void *stream) {
    hear_nothing(stream);
    return 0;
}

static int write_in_no_time(void *arg) {
    struct link *link = arg;
    size_t size = fill_up(link->near);
    weft_task *writer = weft_spawn(await_room, link->near);
    settle();
    CHECK(link->near->source.set_hub->runtime == weft_runtime_current());
    int64_t start = weft_now();
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    hear_zeros(link->far, size + MORE);
    CHECK_EQ(weft_join(writer), MORE);
    CHECK_EQ(weft_now(), start);
    return 0;
}

Test(hub, a_virtual_clock_sees_a_socket_that_another_runtime_has_read) {
    weft_runtime *other;
    struct link link = link_open(LINK_UNIX);
    CHECK_OK(weft_runtime_start(&other, &(weft_config){.workers = 1}));
    CHECK_OK(weft_join(weft_runtime_spawn(other, leave_a_watch, link.near)));
    run_virtual(write_in_no_time, &link);
    weft_runtime_free(other);
    link_close(link);
}

static int buffer_behind_a_full_socket(void *arg) {
    weft_runtime *first = arg;
    struct link link = link_open(LINK_TCP);
    CHECK_OK(weft_join(weft_runtime_spawn(first, leave_a_watch, link.near)));
    size_t size = fill_up(link.near);
    CHECK_EQ(weft_write_buffered(link.near, "tail", 4), 4);
    weft__stream_lock(link.near);
    weft__stream_start_flush(link.near, NULL);
    weft__stream_unlock(link.near);
    CHECK_OK(weft_runtime_stop(first, 0));
    hear_zeros(link.far, size);
    hear(link.far, "tail");
    link_close(link);
    return 0;
}

Test(hub, a_runtime_that_stops_leaves_anothers_watch_for_room_alone) {
    weft_runtime *first;
    CHECK_OK(weft_runtime_start(&first, &(weft_config){.workers = 1}));
    run_on(1, buffer_behind_a_full_socket, first);
    weft_runtime_free(first);
}

static int count_completions(void *unused) {
    (void)unused;
    struct link link = link_open(LINK_TCP);
    weft_task *peer = weft_spawn(echo_task, link.far);
    for (int i = 0; i < 10; i++) {
        say(link.near, "a");
        hear(link.near, "a");
    }
    weft_cancel(peer);
    CHECK_EQ(weft_join(peer), -ECANCELED);
    link_close(link);
    weft_runtime *runtime = weft_runtime_current();
    struct weft__io_counts counts = weft__io_counts(runtime);
    CHECK_GE(counts.submitted, 1);
    CHECK_GE(counts.completed, 1);
    bool on_thread = runtime->config.io == WEFT_IO_THREAD;
    CHECK_EQ(weft__own_hub() == NULL, on_thread);
    if (on_thread) CHECK_GE(counts.completed_by_io_thread, counts.completed - 1);
    return 0;
}

Test(hub, the_mode_decides_which_thread_completes) {
    unsetenv("WEFT_IO");
    unsetenv("WEFT_BACKEND");
    CHECK_OK(weft_run_with(&(weft_config){.workers = 1}, count_completions, NULL));
    CHECK_OK(
        weft_run_with(&(weft_config){.workers = 1, .io = WEFT_IO_THREAD}, count_completions, NULL));
}

static int serve_echo(void *listener) {
    return weft_serve(listener, echo_handler, NULL, 0);
}

static int greet_three(void *arg) {
    void **shared = arg;
    for (int i = 1; i <= 3; i++) {
        shared[i] = connect_to(shared[0]);
        say(shared[i], "hi");
        hear(shared[i], "hi");
    }
    return 0;
}

static long processor_time(weft_runtime *runtime) {
    clockid_t clock;
    struct timespec spent;
    long total = 0;
    for (unsigned i = 0; i <= runtime->worker_count; i++) {
        pthread_t thread =
            i < runtime->worker_count ? runtime->workers[i]->thread : runtime->monitor;
        CHECK_OK(pthread_getcpuclockid(thread, &clock));
        CHECK_OK(clock_gettime(clock, &spent));
        total += spent.tv_sec * 1000000000 + spent.tv_nsec;
    }
    return total;
}

Test(hub, silent_connections_cost_no_wakes) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = 2}));
    void *shared[4] = {listen_on_loopback()};
    weft_task *server = weft_runtime_spawn(runtime, serve_echo, shared[0]);
    CHECK_OK(weft_join(weft_runtime_spawn(runtime, greet_three, shared)));
    /* The runtime takes a moment to settle. One that kept waking would never leave this loop. */
    for (long before = -1, now; (now = processor_time(runtime)) != before; before = now)
        usleep(300000);
    CHECK_OK(weft_runtime_stop(runtime, 0));
    CHECK_OK(weft_join(server));
    for (int i = 1; i <= 3; i++) weft_close(shared[i]);
    weft_listener_close(shared[0]);
    weft_runtime_free(runtime);
}

DUPLEX_TEST(hub, a_forked_child_leaves_the_parents_watches_alone) {
    hear_nothing(link.far);
    pid_t child = fork();
    if (!child) _exit(0);
    CHECK_EQ(waitpid(child, NULL, 0), child);
    say(link.near, "after");
    hear(link.far, "after");
    link_close(link);
}

struct dawdler {
    struct link own, other;
    atomic_bool other_was_served;
};

/* Keeps its stream locked while bytes come for it, and until those for another have been read. */
static ssize_t dawdle(void *state, weft_layer *layer, const void *data, size_t size) {
    struct dawdler *dawdler = state;
    CHECK_EQ(write(dawdler->own.near->source.fd, "a", 1), 1);
    CHECK_EQ(write(dawdler->other.near->source.fd, "b", 1), 1);
    while (!dawdler->other_was_served) {
    }
    return weft_layer_write(layer, data, size);
}

static ssize_t read_through(void *state, weft_layer *layer, void *buffer, size_t size) {
    (void)state;
    return weft_layer_read(layer, buffer, size);
}

static int serve_other(void *arg) {
    struct dawdler *dawdler = arg;
    hear(dawdler->other.far, "b");
    dawdler->other_was_served = true;
    return 0;
}

static int lock_a_stream_for_long(void *unused) {
    (void)unused;
    static const weft_layer_calls calls = {.read = read_through, .write = dawdle};
    struct dawdler dawdler = {link_open(LINK_TCP), link_open(LINK_TCP)};
    CHECK_OK(weft_stream_push(dawdler.own.far, &calls, &dawdler));
    hear_nothing(dawdler.own.far);
    hear_nothing(dawdler.other.far);
    weft_task *other = weft_spawn(serve_other, &dawdler);
    CHECK_OK(weft_sleep(WEFT_US(300)));
    say(dawdler.own.far, "x");
    hear(dawdler.own.far, "a");
    CHECK_OK(weft_join(other));
    link_close(dawdler.own);
    link_close(dawdler.other);
    return 0;
}

Test(hub, a_stream_that_stays_locked_holds_up_no_other) {
    run_on(2, lock_a_stream_for_long, NULL);
    run_on(8, lock_a_stream_for_long, NULL);
}
