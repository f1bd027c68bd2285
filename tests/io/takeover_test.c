/* A worker's sockets while it is stuck. */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "io/ring.h"
#include "io/threads.h"
#include "stream/stream.h"
#include "support/logs.h"
#include "support/rng.h"
#include "support/streams.h"

enum { PAIRS = 64 };

struct scene {
    struct link links[PAIRS];
    atomic_int parked, served;
    int done[2]; /* a pipe, written when all are served */
};

typedef void hog_fn(struct scene *scene);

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
    for (int i = 0; i < PAIRS; i++) syscall(SYS_write, scene->links[i].near->source.fd, "ping", 4);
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

/* A parent that waits for a vfork child sleeps as it does in fsync: nothing can wake it. */
static void block_deeply(struct scene *scene) {
    long child = syscall(SYS_clone, CLONE_VFORK | SIGCHLD, 0, 0, 0, 0);
    if (!child) {
        ping_all(scene);
        syscall(SYS_read, scene->done[0], (char[1]){0}, 1);
        syscall(SYS_exit_group, 0);
    }
    CHECK_EQ(waitpid((pid_t)child, NULL, 0), child);
}

/* Sets a watch on the calling worker, without a wait. */
static void watch_here(weft_stream *stream) {
    weft_event ready = {0};
    weft_event_set(&ready);
    weft_op ops[] = {weft_op_readable(stream), weft_op_event(&ready)};
    for (int tries = 0; tries < 20; tries++) CHECK_EQ(weft_select(ops, 2), 1);
}

/* The readers begin their waits on the hog's worker, some so late that they are not submitted. */
static int play(void *hog) {
    struct scene scene = {0};
    struct role roles[PAIRS];
    CHECK_OK(pipe(scene.done));
    WEFT_GROUP(readers, 0);
    for (int i = 0; i < PAIRS; i++) {
        scene.links[i] = link_open(i % 4 ? LINK_TCP : LINK_UNIX);
        roles[i] = (struct role){&scene, scene.links[i].far};
    }
    for (int i = 0; i < PAIRS; i++) {
        watch_here(roles[i].stream);
        CHECK_OK(weft_group_spawn(&readers, await_ping, &roles[i]));
    }
    while (scene.parked < PAIRS) CHECK_OK(weft_yield());
    ((hog_fn *)hog)(&scene);
    CHECK_OK(weft_group_join(&readers));
    for (int i = 0; i < PAIRS; i++) link_close(scene.links[i]);
    close(scene.done[0]);
    close(scene.done[1]);
    return 0;
}

Test(takeover, sockets_go_on_while_their_worker_spins) {
    run_on(2, play, spin);
    run_on(8, play, spin);
}

Test(takeover, sockets_go_on_while_their_worker_sleeps_in_the_kernel) {
    run_on(2, play, block);
    run_on(8, play, block);
}

Test(takeover, not_even_a_first_stall_that_nothing_interrupts_holds_up_a_socket) {
    run_on(2, play, block_deeply);
}

Test(takeover, so_it_is_on_a_host_with_one_core) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    CHECK_OK(sched_setaffinity(0, sizeof one, &one));
    run_on(0, play, block_deeply);
}

enum { CROWD = 400 };

static int hear_ping(void *stream) {
    hear(stream, "ping");
    return 0;
}

/* With one worker, nobody has room. The monitor looks once a millisecond at most. */
static int hold_beside_a_crowd(void *is_urgent) {
    static struct link links[CROWD];
    if (is_urgent) weft_set_priority(WEFT_PRIORITY_URGENT);
    WEFT_GROUP(readers, 0);
    for (int i = 0; i < CROWD; i++) {
        links[i] = link_open(LINK_TCP);
        CHECK_OK(weft_group_spawn(&readers, hear_ping, links[i].far));
    }
    for (int i = 0; i < CROWD; i++)
        while (!links[i].far->source.waiters[WEFT__IN]) CHECK_OK(weft_yield());
    CHECK_OK(weft_sleep(WEFT_MS(1)));
    struct weft__hub *hub = links[0].far->source.ring_hub;
    bool takes_over = hub && hub->owner;
    /* So that a look finds them all at once. */
    if (takes_over) weft__spin_lock(&hub->reaper);
    uint64_t before = takes_over ? hub->rescued : 0;
    for (int i = 0; i < CROWD; i++) CHECK_EQ(write(links[i].near->source.fd, "ping", 4), 4);
    if (takes_over) {
        int64_t start = weft_now();
        weft__spin_unlock(&hub->reaper);
        while (hub->rescued == before) sched_yield();
        uint64_t count = hub->rescued - before;
        int64_t looks = 2 + (weft_now() - start) / WEFT__MONITOR_TIME;
        if (is_urgent)
            CHECK_GE(count, CROWD / 2);
        else
            CHECK_LE(count, looks * WEFT__LEAST_RESCUE);
    }
    CHECK_OK(weft_group_join(&readers));
    for (int i = 0; i < CROWD; i++) link_close(links[i]);
    return 0;
}

Test(takeover, it_reads_no_more_than_there_is_room_for_unless_tasks_may_be_urgent) {
    logs_capture(); /* it holds its worker on purpose */
    run_on(1, hold_beside_a_crowd, NULL);
    run_on(1, hold_beside_a_crowd, &(bool){true});
}

enum { MANY_WORKERS = 40 };

/* The first that lands in a later group plays. The rest stay pinned, so that the next goes
 * elsewhere. */
static int play_in_a_later_group(void *has_played) {
    bool is_later = weft__worker_index(weft__this_worker()) >= WEFT__WORKERS_PER_IO_THREAD &&
                    weft__worker_is_fixed(weft__this_worker());
    if (!is_later || atomic_exchange((atomic_bool *)has_played, true)) return wait_forever(NULL);
    struct weft__hub *hub = weft__io_hub_of(weft__this_worker());
    CHECK(&hub->poller != weft_runtime_current()->poller);
    struct io_uring_sqe nothing = {.opcode = IORING_OP_NOP};
    CHECK_EQ(weft__io_request(&nothing, "nop"), hub->ring ? 0 : WEFT__NOT_REQUESTED);
    CHECK_EQ(hub->slots.taken, hub->ring != NULL);
    return play(block_deeply);
}

static int find_a_later_group(void *unused) {
    (void)unused;
    atomic_bool has_played = false;
    weft_task *tasks[2 * MANY_WORKERS];
    for (size_t i = 0; i < WEFT__COUNT_OF(tasks); i++)
        tasks[i] = weft_spawn_with(&(weft_task_options){.pinned = true}, play_in_a_later_group,
                                   &has_played);
    ssize_t player = weft_wait(tasks, WEFT__COUNT_OF(tasks), WEFT_FIRST_COMPLETED);
    for (size_t i = 0; i < WEFT__COUNT_OF(tasks); i++) {
        weft_cancel(tasks[i]);
        CHECK_EQ(weft_join(tasks[i]), (ssize_t)i == player ? 0 : -ECANCELED);
    }
    return 0;
}

Test(takeover, each_group_of_workers_has_an_io_thread_that_serves_it) {
    run_on(MANY_WORKERS, find_a_later_group, NULL);
}

struct closing {
    weft_listener *listener;
    weft_stream *stream;
};

static int close_and_listen_again(void *arg) {
    struct closing *closing = arg;
    char address[WEFT_ADDRESS_SIZE];
    CHECK_GE(weft_listener_address(closing->listener, address, sizeof address), 1);
    CHECK_OK(weft_listener_close(closing->listener));
    CHECK_OK(weft_listen(&closing->listener, address));
    return weft_close(closing->stream);
}

static int stay_stuck_until_the_peer_hears(void *unused) {
    (void)unused;
    CHECK_OK(weft_pin());
    struct closing closing = {listen_on_loopback()};
    weft_stream *peer = connect_to(closing.listener);
    CHECK_OK(weft_accept(closing.listener, &closing.stream));
    hear_nothing(closing.stream);
    {
        WEFT_TIMEOUT(WEFT_US(300));
        CHECK_EQ(weft_accept(closing.listener, &(weft_stream *){NULL}), -ETIMEDOUT);
    }
    weft_task *closer = weft_spawn(close_and_listen_again, &closing);
    CHECK_EQ(poll(&(struct pollfd){weft_stream_fd(peer), POLLIN}, 1, -1), 1);
    while (!weft_task_done(closer)) sched_yield();
    hear_end(peer);
    CHECK_OK(weft_join(closer));
    CHECK_OK(weft_close(peer));
    weft_unpin();
    return weft_listener_close(closing.listener);
}

Test(takeover, a_close_frees_the_port_and_tells_the_peer_while_the_owner_is_stuck) {
    logs_capture(); /* it holds its worker on purpose */
    run_on(2, stay_stuck_until_the_peer_hears, NULL);
}

static int give_out_close_and_stay_stuck(void *unused) {
    (void)unused;
    struct link link = link_open(LINK_TCP);
    hear_nothing(link.far);
    CHECK_GE(weft_stream_fd(link.far), 0);
    CHECK_OK(weft_close(link.far));
    CHECK_EQ(poll(&(struct pollfd){weft_stream_fd(link.near), POLLIN}, 1, -1), 1);
    return weft_close(link.near);
}

Test(takeover, the_peer_hears_of_a_close_after_the_descriptor_was_given_out) {
    run_on(1, give_out_close_and_stay_stuck, NULL);
}

enum { FLOWS = 8, FLOW_SIZE = 200 * 1000 };

struct flow {
    struct link link;
    const char *bytes;
    uint64_t seed;
};

/* Long enough for the I/O thread to take over, and to race with the return. */
static void stall_at_times(struct rng *rng, unsigned one_in) {
    if (rng_below(rng, one_in) == 0) usleep(500 + (unsigned)rng_below(rng, 2500));
}

static int send_in_pieces(void *arg) {
    struct flow *flow = arg;
    struct rng rng = {flow->seed};
    for (size_t at = 0, size; at < FLOW_SIZE; at += size) {
        size_t most = rng_below(&rng, 30) ? 600 : 12000;
        size = 1 + rng_below(&rng, (unsigned)WEFT__MIN(most, FLOW_SIZE - at));
        CHECK_EQ(weft_write(flow->link.near, flow->bytes + at, size), size);
        CHECK_OK(weft_sleep(WEFT_US(rng_below(&rng, 40))));
        stall_at_times(&rng, 100);
    }
    return weft_shutdown(flow->link.near);
}

static int check_in_pieces(void *arg) {
    struct flow *flow = arg;
    struct rng rng = {~flow->seed};
    char piece[5000];
    for (size_t at = 0; at < FLOW_SIZE;) {
        size_t size = 1 + rng_below(&rng, sizeof piece);
        ssize_t count =
            (rng_below(&rng, 4) ? weft_read : weft_try_read)(flow->link.far, piece, size);
        if (count == -EAGAIN) continue;
        CHECK_GE(count, 1);
        CHECK_THAT(!memcmp(piece, flow->bytes + at, (size_t)count), "wrong bytes at %zu", at);
        at += (size_t)count;
        stall_at_times(&rng, 60);
    }
    hear_end(flow->link.far);
    return 0;
}

static int flow_past_stalls(void *bytes) {
    struct flow flows[FLOWS];
    WEFT_GROUP(tasks, 0);
    for (unsigned i = 0; i < FLOWS; i++) {
        flows[i] = (struct flow){link_open(LINK_TCP), bytes, i + 1};
        CHECK_OK(weft_group_spawn(&tasks, check_in_pieces, &flows[i]));
        CHECK_OK(weft_group_spawn(&tasks, send_in_pieces, &flows[i]));
    }
    CHECK_OK(weft_group_join(&tasks));
    for (int i = 0; i < FLOWS; i++) link_close(flows[i].link);
    return 0;
}

Test(takeover, no_byte_is_lost_doubled_or_reordered_as_workers_stall_and_tasks_move) {
    char *bytes = pattern(FLOW_SIZE);
    run_on(2, flow_past_stalls, bytes);
    run_on(8, flow_past_stalls, bytes);
    free(bytes);
}
