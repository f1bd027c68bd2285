/* Which thread serves I/O, and when none does. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "stream/stream.h"
#include "support/streams.h"

enum { PAIRS = 64 };

struct scene {
    struct link links[PAIRS];
    atomic_int parked, served;
    int done[2]; /* a pipe, written when all are served */
    void (*hog)(struct scene *scene);
};

struct role {
    struct scene *scene;
    weft_stream *stream;
};

static int await_ping(void *arg) {
    struct role *role = arg;
    role->scene->parked++;
    hear(role->stream, "ping");
    if (++role->scene->served == PAIRS) CHECK_EQ(write(role->scene->done[1], "", 1), 1);
    return 0;
}

static void ping_all(struct scene *scene) {
    for (int i = 0; i < PAIRS; i++)
        CHECK_EQ(write(weft_stream_fd(scene->links[i].near), "ping", 4), 4);
}

static void spin(struct scene *scene) {
    ping_all(scene);
    while (scene->served < PAIRS) {
    }
}

static void block(struct scene *scene) {
    ping_all(scene);
    CHECK_EQ(read(scene->done[0], (char[1]){0}, 1), 1);
}

/* A parent that waits for a vfork child sleeps as it does in fsync: the kernel cannot wake it to
 * finish requests. */
static void block_deeply(struct scene *scene) {
    long child = syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0);
    if (!child) {
        for (int i = 0; i < PAIRS; i++)
            syscall(SYS_write, weft_stream_fd(scene->links[i].near), "ping", 4);
        syscall(SYS_read, scene->done[0], (char[1]){0}, 1);
        syscall(SYS_exit_group, 0);
    }
    CHECK_EQ(waitpid((pid_t)child, NULL, 0), child);
}

/* The readers begin their waits on the hog's worker, some so late that they are not submitted. */
static int play(void *hog) {
    struct scene scene = {.hog = (void (*)(struct scene *))hog};
    struct role roles[PAIRS];
    CHECK_OK(pipe(scene.done));
    WEFT_GROUP(readers, 0);
    for (int i = 0; i < PAIRS; i++) {
        scene.links[i] = link_open(LINK_UNIX);
        roles[i] = (struct role){&scene, scene.links[i].far};
    }
    for (int i = 0; i < PAIRS; i++) {
        weft_event ready = {0};
        weft_event_set(&ready);
        weft_op ops[] = {weft_op_readable(roles[i].stream), weft_op_event(&ready)};
        for (int tries = 0; tries < 20; tries++) CHECK_EQ(weft_select(ops, 2), 1);
        CHECK_OK(weft_group_spawn(&readers, await_ping, &roles[i]));
    }
    while (scene.parked < PAIRS) CHECK_OK(weft_yield());
    scene.hog(&scene);
    CHECK_OK(weft_group_join(&readers));
    for (int i = 0; i < PAIRS; i++) link_close(scene.links[i]);
    close(scene.done[0]);
    close(scene.done[1]);
    return 0;
}

Test(hub, sockets_go_on_while_their_worker_spins) {
    run_on(2, play, spin);
    run_on(8, play, spin);
}

Test(hub, sockets_go_on_while_their_worker_sleeps_in_the_kernel) {
    run_on(2, play, block);
    run_on(8, play, block);
}

static int stall_twice(void *unused) {
    (void)unused;
    weft_runtime *runtime = weft_runtime_current();
    _Atomic int64_t *diverted_until = &weft__hub_of(runtime->poller)->diverted_until;
    bool is_at_risk = weft__hub_of(runtime->poller)->workers_backend == &weft__uring_backend &&
                      runtime->config.io == WEFT_IO_AUTO;
    while (is_at_risk && !*diverted_until) {
        weft__hub_for_watches();
        usleep(5000);
    }
    return play(block_deeply);
}

Test(hub, after_one_stall_in_the_kernel_a_deeper_one_holds_up_no_socket) {
    run_on(2, stall_twice, NULL);
}

Test(hub, so_it_is_on_a_host_with_one_core) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    CHECK_OK(sched_setaffinity(0, sizeof one, &one));
    run_on(0, stall_twice, NULL);
}

Test(hub, by_default_not_even_the_first_stall_holds_up_a_socket) {
    unsetenv("WEFT_BACKEND");
    run_on(2, play, block_deeply);
}

static int check_backends(void *sockets_on_rings) {
    weft_metrics metrics;
    weft_metrics_get(weft_runtime_current(), &metrics);
    bool has_ring = metrics.backend == WEFT_BACKEND_URING;
    bool on_rings = has_ring && sockets_on_rings;
    CHECK_EQ(metrics.socket_backend, on_rings ? WEFT_BACKEND_URING : WEFT_BACKEND_EPOLL);
    CHECK(weft__hub_for_watches()->backend ==
          (on_rings ? &weft__uring_backend : &weft__epoll_backend));
    CHECK_OK(weft_stat(".", &(struct stat){0}));
    weft_metrics_get(weft_runtime_current(), &metrics);
    CHECK_EQ(metrics.files.completed, !on_rings);
    return has_ring;
}

Test(hub, sockets_and_file_calls_go_to_a_ring_when_the_settings_ask_for_one) {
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

static int await_room(void *stream) {
    return (int)weft_write(stream, "x", 1);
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
        struct link link = link_open(LINK_UNIX);
        size_t size = fill_up(link.near);
        weft_task *reader = variant & 2 ? park_in(reads_in, await_word, link.near) : NULL;
        weft_task *writer = park_in(writes_in, await_room, link.near);
        if (!reader) reader = park_in(reads_in, await_word, link.near);
        if (variant & 4) {
            CHECK_OK(weft_close(link.near));
            link.near = NULL;
        } else {
            say(link.far, "word");
            hear_zeros(link.far, size);
        }
        CHECK_EQ(weft_join(reader), variant & 4 ? -EBADF : 0);
        CHECK_EQ(weft_join(writer), variant & 4 ? -EBADF : 1);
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

static int stray(void *unused) {
    (void)unused;
    weft_runtime *runtime = weft_runtime_current();
    struct link link = link_open(LINK_UNIX);
    struct weft__source *source = &link.near->source;
    struct weft__worker busy = {.duty = WEFT__AWAKE};
    struct weft__hub *home, *away;
    CHECK_OK(weft__hub_open(&home, &weft__epoll_backend, runtime, &busy));
    CHECK_OK(weft__hub_open(&away, &weft__epoll_backend, runtime, &busy));
    weft__source_lock(source);
    for (const char *waits = "haaahaaa"; *waits; waits++) {
        CHECK_OK(weft__source_watch(source, *waits == 'h' ? home : away, WEFT__WATCH_IN));
        CHECK(source->hubs[WEFT__IN] == home);
    }
    CHECK_OK(weft__source_watch(source, away, WEFT__WATCH_IN));
    CHECK(source->hubs[WEFT__IN] == away);
    busy.duty = WEFT__ASLEEP_IN_POLLER;
    CHECK_OK(weft__source_watch(source, home, WEFT__WATCH_IN));
    CHECK(source->hubs[WEFT__IN] == home);
    weft__spin_unlock(&source->lock);
    link_close(link);
    weft__hub_close(home);
    weft__hub_close(away);
    return 0;
}

Test(hub, a_watch_follows_a_reader_that_keeps_straying_or_has_left_its_worker_idle) {
    run_on(1, stray, NULL);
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
    CHECK(link->near->source.hubs[WEFT__OUT]->runtime == weft_runtime_current());
    int64_t start = weft_now();
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    hear_zeros(link->far, size);
    CHECK_EQ(weft_join(writer), 1);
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

static int count_completions(void *unused) {
    (void)unused;
    struct link link = link_open(LINK_UNIX);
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
    CHECK_EQ(write(weft_stream_fd(dawdler->own.near), "a", 1), 1);
    CHECK_EQ(write(weft_stream_fd(dawdler->other.near), "b", 1), 1);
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
    struct dawdler dawdler = {link_open(LINK_UNIX), link_open(LINK_UNIX)};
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
