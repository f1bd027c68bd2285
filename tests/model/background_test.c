/* A background thread loses its core at any one step, while a worker is busy, and gets it back only
 * when the library asks for a pause. A normal task then uses what the background task was using. */
#include <stdlib.h>
#include <sys/socket.h>

#include "model/stage.h"
#include "sched/policy.h"
#include "stream/stream.h"

struct scene {
    const struct play *play;
    weft_queue *queue;
    weft_mutex mutex;
    weft_event event;
    int fd;
    weft_stream *stream;
    struct weft__source source;
    weft_task *others[2], *background;
    model_flag is_over;
};

struct play {
    void (*set_up)(struct scene *scene);
    weft_fn *in_background, *in_normal;
    bool leaves_no_sign; /* nobody waits on a lock, so only the monitor's routine pause helps */
};

static int keep_busy(void *arg) {
    struct scene *scene = arg;
    model_compute_until(&scene->is_over);
    return 0;
}

static int begin_in_background(void *arg) {
    struct scene *scene = arg;
    model_begin();
    return scene->play->in_background(scene);
}

static int perform(void *arg) {
    struct scene *scene = arg;
    if (scene->play->set_up) scene->play->set_up(scene);
    weft_task_options options = {.priority = WEFT_PRIORITY_BACKGROUND};
    scene->background = weft_spawn_with(&options, begin_in_background, scene);
    EXPECT_EQ(weft_sleep(WEFT_US(600)), 0);
    int64_t start = weft_now();
    EXPECT_EQ(scene->play->in_normal(scene), 0);
    int64_t limit = 5 * WEFT__MONITOR_TIME;
    if (scene->play->leaves_no_sign) limit += WEFT__LONGEST_STARVATION;
    EXPECT(weft_now() - start < limit);
    model_end();
    return 0;
}

static void run_play(struct play play) {
    weft_runtime *runtime = start_runtime(2, WEFT_BACKEND_EPOLL);
    struct scene *scene = calloc(1, sizeof *scene);
    scene->play = &play;
    EXPECT(weft_runtime_spawn(runtime, keep_busy, scene));
    model_sleep(WEFT_US(100));
    run_task(runtime, perform, scene);
}

static int put(void *arg) {
    return weft_queue_put(((struct scene *)arg)->queue, &(char){0});
}

static int get(void *arg) {
    return weft_queue_get(((struct scene *)arg)->queue, &(char){0});
}

static void park_two_putters(struct scene *scene) {
    scene->queue = weft_queue_new(1, 2);
    for (int i = 0; i < 2; i++) EXPECT_EQ(put(scene), 0);
    for (int i = 0; i < 2; i++) scene->others[i] = spawn_parked(put, scene);
}

static int await_either(struct scene *scene) {
    return weft_wait(scene->others, 2, WEFT_FIRST_COMPLETED) < 0;
}

static int get_and_await_a_putter(void *scene) {
    EXPECT_EQ(get(scene), 0);
    return await_either(scene);
}

MODEL_TEST(background, it_holds_up_no_queue, 1) {
    run_play((struct play){park_two_putters, get, get_and_await_a_putter});
}

static int lock_and_unlock(void *arg) {
    struct scene *scene = arg;
    EXPECT_EQ(weft_mutex_lock(&scene->mutex), 0);
    EXPECT_EQ(weft_yield(), 0);
    return weft_mutex_unlock(&scene->mutex);
}

MODEL_TEST(background, nor_a_mutex_for_which_it_moves_to_a_worker_and_back, 1) {
    run_play((struct play){NULL, lock_and_unlock, lock_and_unlock});
}

static void open_stream(struct scene *scene) {
    scene->fd = model_socket(2);
    scene->stream = weft__stream_new(scene->fd, WEFT__TCP);
}

static int write_byte(void *arg) {
    return weft_write(((struct scene *)arg)->stream, "a", 1) != 1;
}

MODEL_TEST(background, nor_a_stream, 1) {
    run_play((struct play){open_stream, write_byte, write_byte});
}

static int take_byte(struct weft__source *source, void *unused) {
    (void)unused;
    return recv(source->fd, &(char){0}, 1, 0) < 0 ? -errno : 0;
}

static int take(void *arg) {
    static const struct weft__source_op taking = WEFT__SOURCE_OP("take", WEFT__IN, take_byte);
    return weft__source_wait(&taking, &((struct scene *)arg)->source, NULL);
}

static int send_two(void *arg) {
    struct scene *scene = arg;
    model_peer_write(scene->fd, "ab");
    return 0;
}

static void open_source(struct scene *scene) {
    scene->fd = model_socket(2);
    weft__source_init(&scene->source, scene->fd);
}

static int take_as_second(void *scene) {
    weft_detach(weft_spawn(send_two, scene));
    return take(scene);
}

MODEL_TEST(background, nor_those_behind_it_on_a_descriptor, 1) {
    run_play((struct play){open_source, take, take_as_second});
}

static int nap(void *unused) {
    (void)unused;
    return weft_sleep(WEFT_US(300));
}

static int cancel_and_spawn_another(void *arg) {
    struct scene *scene = arg;
    weft_cancel(scene->background);
    weft_detach(
        weft_spawn_with(&(weft_task_options){.priority = WEFT_PRIORITY_BACKGROUND}, nap, 0));
    return nap(NULL);
}

MODEL_TEST(background, nor_a_cancel_a_spawn_or_a_timer, 1) {
    run_play((struct play){NULL, nap, cancel_and_spawn_another});
}

static int await_event(void *arg) {
    return weft_event_wait(&((struct scene *)arg)->event);
}

static int set_event(void *arg) {
    weft_event_set(&((struct scene *)arg)->event);
    return 0;
}

static void park_a_waiter(struct scene *scene) {
    scene->others[0] = spawn_parked(await_event, scene);
}

static int set_and_await_the_waiter(void *scene) {
    set_event(scene);
    return await_either(scene);
}

MODEL_TEST(background, a_task_that_it_has_claimed_is_woken_within_the_bound, 1) {
    run_play((struct play){park_a_waiter, set_event, set_and_await_the_waiter, true});
}
