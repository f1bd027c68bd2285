/* Both backends on a mock kernel. Bit 0 of the variant picks the backend. */
#include <liburing.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "model/stage.h"
#include "stream/stream.h"

struct scene {
    int variant;
    int fd;
    weft_stream *stream;
    struct weft__source source;
    struct weft__hub *hub;
    weft_task *reader;
    model_flag served;
    char text[8];
};

static struct scene *scene_new(int variant) {
    struct scene *scene = calloc(1, sizeof *scene);
    scene->variant = variant;
    scene->fd = model_socket(2);
    scene->stream = weft__stream_new(scene->fd, WEFT__TCP);
    scene->stream->source.is_private = true;
    return scene;
}

static weft_backend backend_of(int variant) {
    return variant & 1 ? WEFT_BACKEND_URING : WEFT_BACKEND_EPOLL;
}

static void run_scene(unsigned workers, weft_fn *fn, int variant) {
    run_task(start_runtime(workers, backend_of(variant)), fn, scene_new(variant));
}

static int write_twice_and_end(void *arg) {
    struct scene *scene = arg;
    model_peer_write(scene->fd, "ab");
    model_peer_write(scene->fd, "c");
    model_peer_shut_down(scene->fd);
    return 0;
}

static int read_under_deadlines(void *arg) {
    struct scene *scene = arg;
    size_t size = 0;
    if (scene->variant & 2) model_cramp_rings();
    model_begin();
    start_thread(write_twice_and_end, scene);
    for (ssize_t count = 1; count;) {
        WEFT_TIMEOUT(count > 0 ? WEFT_US(200) : WEFT_FOREVER);
        count = weft_read(scene->stream, scene->text + size, 2);
        EXPECT(count >= 0 || count == -ETIMEDOUT);
        if (count > 0) size += (size_t)count;
    }
    EXPECT(strcmp(scene->text, "abc") == 0);
    return weft_close(scene->stream);
}

MODEL_TEST(io, reads_under_deadlines_lose_no_byte, 2, 2, 0, 2) {
    run_scene(1, read_under_deadlines, variant);
}

static int read_once(void *arg) {
    struct scene *scene = arg;
    ssize_t count = weft_read(scene->stream, scene->text, sizeof scene->text);
    if (count > 0) EXPECT(strcmp(scene->text, "ab") == 0);
    model_raise(&scene->served);
    return (int)count;
}

static int write_once(void *arg) {
    model_peer_write(((struct scene *)arg)->fd, "ab");
    return 0;
}

static int read_through_the_io_thread(void *arg) {
    weft_runtime_current()->config.io = WEFT_IO_THREAD;
    model_begin();
    start_thread(write_once, arg);
    EXPECT_EQ(read_once(arg), 2);
    return 0;
}

MODEL_TEST(io, an_event_between_a_try_and_the_park_is_not_lost, 2, 2) {
    run_scene(1, read_through_the_io_thread, variant);
}

static int hold_the_readers_worker(void *arg) {
    struct scene *scene = arg;
    scene->reader = spawn_parked(read_once, scene);
    if (scene->variant & 2) EXPECT_EQ(weft_sleep(WEFT_US(50)), 0); /* so the watch is submitted */
    model_begin();
    start_thread(write_once, scene);
    if (scene->variant & 4)
        model_compute(WEFT_US(2500));
    else
        model_compute_until(&scene->served);
    EXPECT_EQ(weft_join(scene->reader), 2);
    return 0;
}

/* The owner stays away, or comes back at about the time of the rescue. */
MODEL_TEST(io, a_rescue_and_the_owner_deliver_a_read_once, 1, 1, 1, 2, 1, 1, 1, 1) {
    run_scene(2, hold_the_readers_worker, variant);
}

static int read_to_the_end(void *arg) {
    struct scene *scene = arg;
    size_t size = 0;
    for (ssize_t count = 1; count; size += (size_t)count) {
        count = weft_read(scene->stream, scene->text + size, 1);
        EXPECT(count >= 0);
    }
    EXPECT(strcmp(scene->text, "abc") == 0);
    model_raise(&scene->served);
    return 0;
}

/* One piece comes while the owner is stuck, and the rest at about the time that it returns. */
static int write_around_the_return(void *arg) {
    struct scene *scene = arg;
    model_peer_write(scene->fd, "a");
    model_sleep(WEFT_US(scene->variant & 4 ? 2500 : 1500));
    model_peer_write(scene->fd, "b");
    model_peer_write(scene->fd, "c");
    model_peer_shut_down(scene->fd);
    return 0;
}

static int stall_under_a_receive(void *arg) {
    struct scene *scene = arg;
    scene->reader = spawn_parked(read_to_the_end, scene);
    EXPECT_EQ(weft_sleep(WEFT_US(50)), 0);
    if (scene->variant & 1) model_cramp_rings();
    if (scene->variant & 2)
        scene->stream->source.remote_waits = UINT8_MAX - 1; /* it moves at once */
    model_begin();
    start_thread(write_around_the_return, scene);
    if (scene->variant & 8)
        model_compute_until(&scene->served);
    else
        model_compute(WEFT_US(2500));
    EXPECT_EQ(weft_join(scene->reader), 0);
    return weft_close(scene->stream);
}

/* With short queues or not, with a reader that takes its receive along or not, and with an owner
 * that returns in the middle or only afterwards. */
MODEL_TEST(io, a_takeover_keeps_the_bytes_in_order, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1) {
    run_task(start_runtime(2, WEFT_BACKEND_URING), stall_under_a_receive, scene_new(variant));
}

static int leave_a_receive_and_hold(void *arg) {
    struct scene *scene = arg;
    {
        WEFT_TIMEOUT(WEFT_US(50));
        EXPECT_EQ(weft_read(scene->stream, scene->text, 1), -ETIMEDOUT);
    }
    meet(scene->variant & 1);
    /* It goes through its ring once, as the other begins, and may be stuck after that. */
    EXPECT_EQ(weft_sleep(WEFT_US(1)), 0);
    if (scene->variant & 2) model_compute_until(&scene->served);
    return 0;
}

static int take_the_descriptor(void *arg) {
    struct scene *scene = arg;
    meet(!(scene->variant & 1));
    int fd = weft_stream_fd(scene->stream);
    write_once(scene);
    model_sleep(WEFT_US(100));
    EXPECT_EQ(recv(fd, scene->text, sizeof scene->text, 0), 2);
    model_raise(&scene->served);
    return 0;
}

MODEL_TEST(io, no_ring_takes_a_byte_once_the_descriptor_is_given_out, 2, 2, 2, 2) {
    run_pair(WEFT_BACKEND_URING, leave_a_receive_and_hold, take_the_descriptor, scene_new(variant));
}

static int close_and_tell(void *arg) {
    struct scene *scene = arg;
    meet(!(scene->variant & 1));
    EXPECT_EQ(weft_close(scene->stream), 0);
    model_raise(&scene->served);
    return 0;
}

MODEL_TEST(io, no_close_waits_for_a_stuck_owner, 2, 2, 2, 2) {
    run_pair(WEFT_BACKEND_URING, leave_a_receive_and_hold, close_and_tell, scene_new(variant));
}

static int try_between_completions(void *arg) {
    struct scene *scene = arg;
    meet(!(scene->variant & 1));
    size_t size = 0;
    for (const char *const *piece = (const char *[]){"a", "b", NULL}; *piece; piece++) {
        model_peer_write(scene->fd, *piece);
        ssize_t count = weft_try_read(scene->stream, scene->text + size, 2);
        EXPECT(count > 0 || count == -EAGAIN);
        if (count > 0) size += (size_t)count;
    }
    EXPECT_EQ(weft_read_exact(scene->stream, scene->text + size, 2 - size), 2 - size);
    EXPECT(strcmp(scene->text, "ab") == 0);
    model_raise(&scene->served);
    return 0;
}

MODEL_TEST(io, a_try_never_overtakes_the_ring, 2, 2, 2, 2) {
    run_pair(WEFT_BACKEND_URING, leave_a_receive_and_hold, try_between_completions,
             scene_new(variant));
}

static int select_against_a_timer(void *arg) {
    struct scene *scene = arg;
    meet(!(scene->variant & 1));
    write_once(scene);
    weft_op ops[] = {weft_op_readable(scene->stream), weft_op_sleep(1)};
    EXPECT_EQ(weft_select(ops, 2), 0);
    EXPECT_EQ(read_once(scene), 2);
    return 0;
}

/* The receive is on the other worker's ring, which sleeps there or is stuck. */
MODEL_TEST(io, no_timer_beats_bytes_that_have_come, 2, 2, 2, 2) {
    run_pair(WEFT_BACKEND_URING, leave_a_receive_and_hold, select_against_a_timer,
             scene_new(variant));
}

static int offer_a_hub(void *arg) {
    struct scene *scene = arg;
    scene->hub = weft__hub_for_watches();
    meet(false);
    write_twice_and_end(scene);
    if (scene->variant & 2) model_compute_until(&scene->served);
    return 0;
}

static int give_the_watch_away(void *arg) {
    struct scene *scene = arg;
    struct weft__source *source = &scene->stream->source;
    {
        WEFT_TIMEOUT(WEFT_US(50));
        EXPECT_EQ(weft_read(scene->stream, scene->text, 1), -ETIMEDOUT);
    }
    meet(true);
    weft__source_lock(source);
    source->remote_waits = UINT8_MAX - 1;
    EXPECT_EQ(weft__source_watch(source, scene->hub, WEFT__RECEIVE), 0);
    weft__source_unlock(source);
    return read_to_the_end(scene);
}

/* As packing does. The worker that gets it is free or stuck. */
MODEL_TEST(io, a_watch_that_is_given_to_another_worker_loses_no_byte, 2, 2, 1, 1) {
    run_pair(backend_of(variant), offer_a_hub, give_the_watch_away, scene_new(variant));
}

static int park_reader_and_hold(void *arg) {
    struct scene *scene = arg;
    weft_task *reader = spawn_parked(read_once, scene);
    EXPECT_EQ(weft_sleep(WEFT_US(50)), 0);
    meet(false);
    if (scene->variant & 2) model_compute_until(&scene->served);
    int result = weft_join(reader);
    EXPECT(result == 2 || result == -EBADF);
    return 0;
}

static int close_beside_bytes(void *arg) {
    struct scene *scene = arg;
    meet(true);
    write_once(scene);
    EXPECT_EQ(weft_close(scene->stream), 0);
    return 0;
}

/* The watch is on the other worker, which is free or stuck. */
MODEL_TEST(io, a_close_outwaits_the_reader_the_owner_and_a_rescue, 2, 2, 1, 2) {
    run_pair(backend_of(variant), park_reader_and_hold, close_beside_bytes, scene_new(variant));
}

static int read_as_peer(void *arg) {
    struct scene *scene = arg;
    model_peer_read(scene->fd, scene->text, 6);
    EXPECT(strcmp(scene->text, "abcdef") == 0 || strcmp(scene->text, "defabc") == 0);
    return 0;
}

static int write_abc(void *arg) {
    struct scene *scene = arg;
    meet(false);
    EXPECT_EQ(weft_write(scene->stream, "abc", 3), 3);
    return 0;
}

static int write_def(void *arg) {
    struct scene *scene = arg;
    meet(true);
    pthread_t peer = start_thread(read_as_peer, scene);
    EXPECT_EQ(weft_write(scene->stream, "def", 3), 3);
    model_join(peer);
    return 0;
}

MODEL_TEST(io, writes_that_wait_for_room_do_not_mix, 1, 1) {
    run_pair(backend_of(variant), write_abc, write_def, scene_new(variant));
}

static int write_letter(void *arg) {
    EXPECT_EQ(weft_write(((struct scene *)arg)->stream, "x", 1), 1);
    return 0;
}

static int hold_the_lock_long(void *arg) {
    struct scene *scene = arg;
    weft__stream_lock(scene->stream);
    weft__source_hold_lock_long(&scene->stream->source);
    meet(false);
    if (scene->variant & 2) model_compute(WEFT_US(100)); /* so that both have parked */
    weft__stream_unlock(scene->stream);
    return 0;
}

static int contend_twice(void *arg) {
    meet(true);
    weft_task *second = weft_spawn(write_letter, arg);
    write_letter(arg);
    return weft_join(second);
}

MODEL_TEST(io, each_task_that_parks_on_a_streams_lock_gets_it, 2, 0, 2) {
    run_pair(WEFT_BACKEND_EPOLL, hold_the_lock_long, contend_twice, scene_new(variant));
}

static int take_byte(struct weft__source *source, void *unused) {
    (void)unused;
    return recv(source->fd, &(char){0}, 1, 0) < 0 ? -errno : 0;
}

static int await_byte(void *arg) {
    static const struct weft__source_op taking = WEFT__SOURCE_OP("take", WEFT__IN, take_byte);
    return weft__source_wait(&taking, &((struct scene *)arg)->source, NULL);
}

static int share_a_source(void *arg) {
    struct scene *scene = arg;
    if (scene->variant & 2) weft_runtime_current()->config.io = WEFT_IO_THREAD;
    weft__source_init(&scene->source, scene->fd);
    weft_task *first = spawn_parked(await_byte, scene);
    model_begin();
    start_thread(write_once, scene);
    EXPECT_EQ(await_byte(scene), 0);
    return weft_join(first);
}

/* As tasks that accept from one listener do; on the worker's hub, and on the I/O thread's. */
MODEL_TEST(io, one_event_serves_two_waiters, 2, 1, 1, 1) {
    run_scene(2, share_a_source, variant);
}

static int request_under_deadline(void *arg) {
    struct scene *scene = arg;
    char *buffer = calloc(1, 4);
    struct io_uring_sqe sqe = {0};
    io_uring_prep_read(&sqe, scene->fd, buffer, 2, 0);
    model_begin();
    pthread_t peer = start_thread(write_once, scene);
    WEFT_TIMEOUT(WEFT_US(100));
    int result = weft__io_request(&sqe, "request");
    EXPECT_EQ(result, buffer[0] ? 2 : -ETIMEDOUT);
    free(buffer);
    model_join(peer);
    EXPECT_EQ(recv(scene->fd, scene->text, 2, 0), result == 2 ? -1 : 2);
    return 0;
}

MODEL_TEST(io, a_request_that_times_out_took_nothing_and_keeps_no_memory, 2) {
    run_scene(1, request_under_deadline, 1);
}

static int leave_a_watch(void *arg) {
    WEFT_TIMEOUT(WEFT_US(50));
    EXPECT_EQ(read_once(arg), -ETIMEDOUT);
    return 0;
}

static int close_stream(void *arg) {
    return weft_close(((struct scene *)arg)->stream);
}

MODEL_TEST(io, a_stream_may_be_closed_while_its_runtime_is_freed, 2, 2) {
    struct scene *scene = scene_new(variant);
    weft_runtime *runtime = start_runtime(1, backend_of(variant));
    run_task(runtime, leave_a_watch, scene);
    model_sleep(WEFT_US(100));
    model_begin();
    pthread_t closer = start_thread(close_stream, scene);
    weft_runtime_free(runtime);
    model_join(closer);
}

static int abort_stream(void *arg) {
    weft_abort(((struct scene *)arg)->stream);
    return 0;
}

/* The record of a served stream outlives its close, but the descriptor's number may be reused. */
MODEL_TEST(io, an_abort_leaves_a_stream_that_is_closing_alone, 2) {
    struct scene *scene = scene_new(variant);
    scene->stream->server = scene;
    model_begin();
    pthread_t other = start_thread(abort_stream, scene);
    EXPECT_EQ(close_stream(scene), 0);
    model_join(other);
}
