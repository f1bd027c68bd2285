/* Every op, in every way of waiting for one, with every way for the wait to end. */
#include <sys/socket.h>
#include <unistd.h>

#include "support/run.h"

enum kind {
    SLEEP,
    SLEEP_UNTIL,
    TICK,
    DONE,
    GET,
    PUT,
    LOCK,
    ACQUIRE,
    EVENT,
    FUTURE,
    READABLE,
    WRITABLE,
    ACCEPT,
    DRAINING,
    KINDS
};
enum way { SELECT, THEN, THEN_SELECT, CALLBACK, WAYS };
enum ending { READY_BEFORE, READY_LATER, CANCEL_BEFORE, CANCEL, TIME_OUT, LOSE, ENDINGS };

enum { ITEM = 42, TASK_RESULT = 5, FUTURE_RESULT = -EIO };
static const int64_t ready_after = WEFT_SECONDS(10);

struct scene {
    enum kind kind;
    enum way way;
    enum ending ending;
    weft_op ops[2]; /* the one under test, and `rival` */
    weft_event rival, event;
    weft_interval interval;
    weft_task *task;
    weft_queue *queue;
    weft_mutex mutex;
    weft_semaphore semaphore;
    weft_future *future;
    int item;
    void *value;
    weft_stream *stream, *accepted;
    int far_end; /* of `stream` */
    weft_listener *listener;
};

static char bytes[65536];

static weft_stream *open_stream(struct scene *scene) {
    int ends[2];
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends));
    CHECK_OK(weft_stream_from_fd(&scene->stream, ends[0]));
    scene->far_end = ends[1];
    return scene->stream;
}

static weft_listener *open_listener(struct scene *scene) {
    CHECK_OK(weft_listen(&scene->listener, "127.0.0.1:0"));
    return scene->listener;
}

static void connect_to_listener(struct scene *scene) {
    char address[WEFT_ADDRESS_SIZE];
    CHECK_GE(weft_listener_address(scene->listener, address, sizeof address), 0);
    CHECK_OK(weft_connect(&scene->stream, address));
}

static int refuse_client(weft_stream *stream, void *unused) {
    (void)stream, (void)unused;
    FAIL("nobody connects");
}

static int serve(void *listener) {
    return weft_serve(listener, refuse_client, NULL, 0);
}

static int end_on_event(void *event) {
    CHECK_OK(weft_event_wait(event));
    return TASK_RESULT;
}

static weft_op unready_op(struct scene *scene) {
    switch (scene->kind) {
    case SLEEP:
        return weft_op_sleep(scene->ending == READY_BEFORE ? 0 : ready_after);
    case SLEEP_UNTIL:
        return weft_op_sleep_until(weft_now() + ready_after);
    case TICK:
        weft_interval_init(&scene->interval, ready_after);
        return weft_op_tick(&scene->interval);
    case DONE:
        return weft_op_done(scene->task = weft_spawn(end_on_event, &scene->event));
    case GET:
        return weft_op_get(scene->queue, &scene->item);
    case PUT:
        CHECK_OK(weft_queue_try_put(scene->queue, &scene->item));
        scene->item = ITEM;
        return weft_op_put(scene->queue, &scene->item);
    case LOCK:
        CHECK_OK(weft_mutex_try_lock(&scene->mutex));
        return weft_op_lock(&scene->mutex);
    case ACQUIRE:
        return weft_op_acquire(&scene->semaphore);
    case EVENT:
        return weft_op_event(&scene->event);
    case READABLE:
        return weft_op_readable(open_stream(scene));
    case WRITABLE:
        open_stream(scene);
        while (weft_try_write(scene->stream, bytes, sizeof bytes) > 0) continue;
        return weft_op_writable(scene->stream);
    case ACCEPT:
        return weft_op_accept(open_listener(scene), &scene->accepted);
    case DRAINING:
        scene->task = weft_spawn(serve, open_listener(scene));
        settle();
        return weft_op_draining(scene->listener);
    default:
        return weft_op_future(scene->future, &scene->value);
    }
}

static void make_ready(struct scene *scene) {
    switch (scene->kind) {
    case SLEEP:
    case SLEEP_UNTIL:
    case TICK:
        CHECK_OK(weft_sleep(ready_after));
        break;
    case GET:
        CHECK_OK(weft_queue_try_put(scene->queue, &(int){ITEM}));
        break;
    case PUT:
        CHECK_OK(weft_queue_try_get(scene->queue, &(int){0}));
        break;
    case LOCK:
        CHECK_OK(weft_mutex_unlock(&scene->mutex));
        break;
    case ACQUIRE:
        CHECK_OK(weft_semaphore_release(&scene->semaphore));
        break;
    case FUTURE:
        CHECK_OK(weft_future_resolve(scene->future, FUTURE_RESULT, scene));
        break;
    case READABLE:
        CHECK_EQ(write(scene->far_end, "x", 1), 1);
        break;
    case WRITABLE:
        while (read(scene->far_end, bytes, sizeof bytes) > 0) continue;
        break;
    case ACCEPT:
        connect_to_listener(scene);
        break;
    case DRAINING:
        weft_cancel(scene->task);
        break;
    default:
        weft_event_set(&scene->event);
    }
}

static int ready_result(enum kind kind) {
    static const int results[KINDS] = {[TICK] = 1, [DONE] = TASK_RESULT, [FUTURE] = FUTURE_RESULT};
    return results[kind];
}

static void check_effect(struct scene *scene, bool took_effect) {
    WEFT_TIMEOUT(scene->kind == TICK ? 1 : WEFT_FOREVER);
    int item = 0;
    switch (scene->kind) {
    case READABLE:
        CHECK_EQ(weft_read(scene->stream, bytes, sizeof bytes), 1);
        break;
    case WRITABLE:
        CHECK_EQ(weft_write(scene->stream, "x", 1), 1);
        break;
    case ACCEPT:
        CHECK_EQ(scene->accepted != NULL, took_effect);
        if (!took_effect) CHECK_OK(weft_accept(scene->listener, &scene->accepted));
        break;
    case DRAINING:
        CHECK_OK(weft_join(scene->task));
        break;
    case TICK:
        CHECK_EQ(weft_interval_wait(&scene->interval), took_effect ? -ETIMEDOUT : 1);
        break;
    case DONE:
        CHECK_EQ(weft_join(scene->task), TASK_RESULT);
        break;
    case GET:
        CHECK_EQ(scene->item, took_effect ? ITEM : 0);
        CHECK_EQ(weft_queue_size(scene->queue), !took_effect);
        break;
    case PUT:
        CHECK_EQ(weft_queue_try_get(scene->queue, &item), took_effect ? 0 : -EAGAIN);
        CHECK_EQ(item, took_effect ? ITEM : 0);
        break;
    case LOCK: /* a waiter that got it has given it back */
        CHECK_OK(weft_mutex_try_lock(&scene->mutex));
        CHECK_OK(weft_mutex_unlock(&scene->mutex));
        break;
    case ACQUIRE:
        CHECK_EQ(weft_semaphore_try_acquire(&scene->semaphore), took_effect ? -EAGAIN : 0);
        break;
    case FUTURE:
        CHECK(scene->value == (took_effect ? scene : NULL));
        break;
    default:
        break;
    }
}

static int after_op(void *arg, int result) {
    struct scene *scene = arg;
    if (scene->kind == LOCK && result == 0) CHECK_OK(weft_mutex_unlock(&scene->mutex));
    return result;
}

static int after_select(void *arg, int winner) {
    struct scene *scene = arg;
    if (winner == 1) return -EAGAIN;
    return after_op(scene, winner == 0 ? scene->ops[0].result : winner);
}

static int wait_in_some_way(void *arg) {
    struct scene *scene = arg;
    WEFT_TIMEOUT(scene->ending == TIME_OUT ? WEFT_SECONDS(1) : WEFT_FOREVER);
    if (scene->way == THEN) return weft_then(scene->ops[0], after_op, scene);
    if (scene->way == THEN_SELECT) return weft_then_select(scene->ops, 2, after_select, scene);
    return after_select(scene, weft_select(scene->ops, 2));
}

static void play(struct scene *scene) {
    static const int failures[ENDINGS] = {[CANCEL_BEFORE] = -ECANCELED,
                                          [CANCEL] = -ECANCELED,
                                          [TIME_OUT] = -ETIMEDOUT,
                                          [LOSE] = -EAGAIN};
    enum ending ending = scene->ending;
    bool ready_first = ending == READY_BEFORE || ending == CANCEL_BEFORE;
    scene->ops[0] = unready_op(scene);
    scene->ops[1] = weft_op_event(&scene->rival);
    if (ready_first) make_ready(scene);

    weft_task *waiter = scene->way == CALLBACK
                            ? weft_call_when(NULL, scene->ops[0], after_op, scene)
                            : weft_spawn(wait_in_some_way, scene);
    if (!ready_first) {
        settle();
        CHECK(!weft_task_done(waiter));
    }
    if (ending == CANCEL_BEFORE || ending == CANCEL) weft_cancel(waiter);
    if (ending == TIME_OUT) CHECK_OK(weft_sleep(WEFT_SECONDS(2)));
    if (ending == LOSE) weft_event_set(&scene->rival);
    /* After a cancel or a loss the op becomes ready while it is still listed, and is passed over.
     */
    if (!ready_first) make_ready(scene);

    CHECK_EQ(weft_join(waiter), failures[ending] ? failures[ending] : ready_result(scene->kind));
    settle();
    check_effect(scene, !failures[ending]);
}

VIRTUAL_TEST(ops, each_takes_effect_exactly_when_its_wait_succeeds) {
    for (int number = 0; number < KINDS * WAYS * ENDINGS; number++) {
        struct scene scene = {.kind = (enum kind)(number % KINDS),
                              .way = (enum way)(number / KINDS % WAYS),
                              .ending = (enum ending)(number / KINDS / WAYS)};
        if (scene.ending == LOSE && (scene.way == THEN || scene.way == CALLBACK)) continue;
        if (scene.ending == TIME_OUT && scene.way == CALLBACK) continue;
        check_context("kind %d, way %d, ending %d", scene.kind, scene.way, scene.ending);
        scene.queue = weft_queue_new(sizeof(int), 1);
        scene.future = weft_future_new(NULL);
        play(&scene);
        weft_queue_free(scene.queue);
        weft_future_release(scene.future);
        CHECK_OK(weft_close(scene.stream));
        CHECK_OK(weft_close(scene.accepted));
        CHECK_OK(weft_listener_close(scene.listener));
        if (scene.far_end) CHECK_OK(close(scene.far_end));
    }
}

VIRTUAL_TEST(ops, two_arms_on_one_primitive_take_one_thing) {
    weft_semaphore semaphore = {0};
    weft_op ops[] = {weft_op_acquire(&semaphore), weft_op_acquire(&semaphore)};
    weft_semaphore_init(&semaphore, 2, 0);
    CHECK_GE(weft_select(ops, 2), 0);
    CHECK_OK(weft_semaphore_try_acquire(&semaphore));

    weft_queue *queue = weft_queue_new(sizeof(int), WEFT_RENDEZVOUS);
    weft_op own_partner[] = {weft_op_put(queue, &(int){ITEM}), weft_op_get(queue, &(int){0})};
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    CHECK_EQ(weft_select(own_partner, 2), -ETIMEDOUT);
    weft_queue_free(queue);
}
