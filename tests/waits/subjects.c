#include "subjects.h"

#include <sys/socket.h>
#include <unistd.h>

#include "support/check.h"

enum { ITEM = 42, TASK_RESULT = 5, FUTURE_RESULT = -EIO };

static const int64_t ready_after = WEFT_SECONDS(10);
static char bytes[65536];

static weft_op sleep_op(struct props *props) {
    (void)props;
    return weft_op_sleep(ready_after);
}

static weft_op sleep_until_op(struct props *props) {
    (void)props;
    return weft_op_sleep_until(weft_now() + ready_after);
}

static void let_time_pass(struct props *props) {
    (void)props;
    CHECK_OK(weft_sleep(ready_after));
}

static weft_op tick_op(struct props *props) {
    weft_interval_init(&props->interval, ready_after);
    return weft_op_tick(&props->interval);
}

static void check_tick(struct props *props, bool took_effect) {
    WEFT_TIMEOUT(1);
    CHECK_EQ(weft_interval_wait(&props->interval), took_effect ? -ETIMEDOUT : 1);
}

static weft_op event_op(struct props *props) {
    return weft_op_event(&props->event);
}

static void set_event(struct props *props) {
    weft_event_set(&props->event);
}

static int end_on_event(void *event) {
    CHECK_OK(weft_event_wait(event));
    return TASK_RESULT;
}

static weft_op done_op(struct props *props) {
    return weft_op_done(props->task = weft_spawn(end_on_event, &props->event));
}

static void check_done(struct props *props, bool took_effect) {
    (void)took_effect;
    CHECK_EQ(weft_join(props->task), TASK_RESULT);
}

static weft_op get_op(struct props *props) {
    return weft_op_get(props->queue = weft_queue_new(sizeof(int), 1), &props->item);
}

static void add_item(struct props *props) {
    CHECK_OK(weft_queue_try_put(props->queue, &(int){ITEM}));
}

static void check_get(struct props *props, bool took_effect) {
    CHECK_EQ(props->item, took_effect ? ITEM : 0);
    CHECK_EQ(weft_queue_size(props->queue), !took_effect);
    weft_queue_free(props->queue);
}

static weft_op put_op(struct props *props) {
    props->queue = weft_queue_new(sizeof(int), 1);
    CHECK_OK(weft_queue_try_put(props->queue, &props->item));
    props->item = ITEM;
    return weft_op_put(props->queue, &props->item);
}

static void remove_item(struct props *props) {
    CHECK_OK(weft_queue_try_get(props->queue, &(int){0}));
}

static void check_put(struct props *props, bool took_effect) {
    int item = 0;
    CHECK_EQ(weft_queue_try_get(props->queue, &item), took_effect ? 0 : -EAGAIN);
    CHECK_EQ(item, took_effect ? ITEM : 0);
    weft_queue_free(props->queue);
}

static weft_op lock_op(struct props *props) {
    CHECK_OK(weft_mutex_try_lock(&props->mutex));
    return weft_op_lock(&props->mutex);
}

static void unlock(struct props *props) {
    CHECK_OK(weft_mutex_unlock(&props->mutex));
}

static void check_lock(struct props *props, bool took_effect) {
    (void)took_effect;
    CHECK_OK(weft_mutex_try_lock(&props->mutex));
    unlock(props);
}

static weft_op acquire_op(struct props *props) {
    return weft_op_acquire(&props->semaphore);
}

static void add_permit(struct props *props) {
    CHECK_OK(weft_semaphore_release(&props->semaphore));
}

static void check_acquire(struct props *props, bool took_effect) {
    CHECK_EQ(weft_semaphore_try_acquire(&props->semaphore), took_effect ? -EAGAIN : 0);
}

static weft_op acquire_many_op(struct props *props) {
    weft_semaphore_init(&props->semaphore, 2, 0);
    return weft_op_acquire_many(&props->semaphore, 3);
}

static void check_acquire_many(struct props *props, bool took_effect) {
    CHECK_EQ(weft_semaphore_try_acquire_many(&props->semaphore, 3), took_effect ? -EAGAIN : 0);
}

static weft_op get_many_op(struct props *props) {
    props->batch = (weft_batch){&props->item, 1};
    return weft_op_get_many(props->queue = weft_queue_new(sizeof(int), 1), &props->batch);
}

static weft_op read_lock_op(struct props *props) {
    CHECK_OK(weft_rwlock_try_write(&props->rwlock));
    return weft_op_read_lock(&props->rwlock);
}

static weft_op write_lock_op(struct props *props) {
    CHECK_OK(weft_rwlock_try_read(&props->rwlock));
    return weft_op_write_lock(&props->rwlock);
}

static void unlock_rwlock(struct props *props) {
    CHECK_OK(weft_rwlock_unlock(&props->rwlock));
}

static void check_rwlock(struct props *props, bool took_effect) {
    (void)took_effect;
    CHECK_OK(weft_rwlock_try_write(&props->rwlock));
    unlock_rwlock(props);
}

static weft_op once_op(struct props *props) {
    return weft_op_once(&props->once);
}

static void run_once(struct props *props) {
    set_event(props);
    CHECK_OK(weft_once_run(&props->once, end_on_event, &props->event));
}

static weft_op message_op(struct props *props) {
    props->broadcast = weft_broadcast_new(1);
    return weft_op_message(props->subscriber = weft_subscribe(props->broadcast));
}

static void send_message(struct props *props) {
    CHECK_OK(weft_broadcast_send(props->broadcast, "x", 1));
    weft_broadcast_free(props->broadcast);
}

static void check_message(struct props *props, bool took_effect) {
    (void)took_effect;
    CHECK_EQ(weft_subscriber_try_receive(props->subscriber, bytes, 1), 1);
    weft_subscriber_free(props->subscriber);
}

static weft_op changed_op(struct props *props) {
    return weft_op_changed(props->snapshot = weft_snapshot_new(NULL, NULL), 1);
}

static void change_value(struct props *props) {
    CHECK_OK(weft_snapshot_set(props->snapshot, props));
}

static void check_changed(struct props *props, bool took_effect) {
    (void)took_effect;
    weft_snapshot_free(props->snapshot);
}

static weft_op take_op(struct props *props) {
    props->limiter = weft_limiter_new(1, ready_after, 1);
    CHECK_OK(weft_limiter_try_take(props->limiter, 1));
    return weft_op_take(props->limiter, 1);
}

static void check_take(struct props *props, bool took_effect) {
    CHECK_EQ(weft_limiter_try_take(props->limiter, 1), took_effect ? -EAGAIN : 0);
    weft_limiter_free(props->limiter);
}

static int open_resource(void **resource, void *props) {
    *resource = props;
    return 0;
}

static void close_resource(void *resource, void *props) {
    CHECK(resource == props);
}

static weft_op borrow_op(struct props *props) {
    props->pool = weft_pool_new(&(weft_pool_options){
        .open = open_resource, .close = close_resource, .arg = props, .limit = 1});
    CHECK_OK(weft_pool_get(props->pool, &(void *){NULL}));
    return weft_op_borrow(props->pool, &props->value);
}

static void put_resource(struct props *props) {
    weft_pool_put(props->pool, props);
}

static void check_borrow(struct props *props, bool took_effect) {
    CHECK(props->value == (took_effect ? props : NULL));
    CHECK_OK(weft_pool_get(props->pool, &props->value));
    put_resource(props);
    weft_pool_free(props->pool);
}

static weft_op future_op(struct props *props) {
    return weft_op_future(props->future = weft_future_new(NULL), &props->value);
}

static void resolve(struct props *props) {
    CHECK_OK(weft_future_resolve(props->future, FUTURE_RESULT, props));
}

static void check_future(struct props *props, bool took_effect) {
    CHECK(props->value == (took_effect ? props : NULL));
    weft_future_release(props->future);
}

/* Returns the near end. */
static int open_pair(struct props *props, int type) {
    int ends[2];
    CHECK_OK(socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends));
    props->far_end = ends[1];
    return ends[0];
}

static int fill(int fd) {
    while (write(fd, bytes, sizeof bytes) > 0) continue;
    CHECK_EQ(errno, EAGAIN);
    return fd;
}

static void send_byte(struct props *props) {
    CHECK_EQ(write(props->far_end, "x", 1), 1);
}

static void drain(struct props *props) {
    while (read(props->far_end, bytes, sizeof bytes) > 0) continue;
}

static weft_op readable_op(struct props *props) {
    CHECK_OK(weft_stream_from_fd(&props->stream, open_pair(props, SOCK_STREAM)));
    return weft_op_readable(props->stream);
}

static weft_op request_op(struct props *props) {
    readable_op(props);
    return weft_op_request(props->stream);
}

static void check_readable(struct props *props, bool took_effect) {
    (void)took_effect;
    CHECK_EQ(weft_read(props->stream, bytes, sizeof bytes), 1);
    CHECK_OK(weft_close(props->stream));
    CHECK_OK(close(props->far_end));
}

static weft_op poll_op(struct props *props) {
    props->item = open_pair(props, SOCK_STREAM);
    return weft_op_poll(props->item, POLLIN);
}

static void check_poll(struct props *props, bool took_effect) {
    (void)took_effect;
    CHECK_EQ(read(props->item, bytes, sizeof bytes), 1);
    CHECK_OK(close(props->item));
    CHECK_OK(close(props->far_end));
}

static weft_op writable_op(struct props *props) {
    CHECK_OK(weft_stream_from_fd(&props->stream, fill(open_pair(props, SOCK_STREAM))));
    return weft_op_writable(props->stream);
}

static void check_writable(struct props *props, bool took_effect) {
    (void)took_effect;
    CHECK_EQ(weft_write(props->stream, "x", 1), 1);
    CHECK_OK(weft_close(props->stream));
    CHECK_OK(close(props->far_end));
}

static weft_op receive_op(struct props *props) {
    CHECK_OK(weft_udp_from_fd(&props->udp, open_pair(props, SOCK_DGRAM)));
    props->datagram = (weft_datagram){.data = bytes, .capacity = sizeof bytes};
    return weft_op_udp_receive(props->udp, &props->datagram);
}

static void check_receive(struct props *props, bool took_effect) {
    CHECK_EQ(props->datagram.size, took_effect);
    if (!took_effect) CHECK_EQ(weft_udp_receive(props->udp, &props->datagram), 1);
    weft_udp_close(props->udp);
    CHECK_OK(close(props->far_end));
}

static weft_op send_op(struct props *props) {
    CHECK_OK(weft_udp_from_fd(&props->udp, fill(open_pair(props, SOCK_DGRAM))));
    props->datagram = (weft_datagram){.data = &props->item, .size = 1};
    return weft_op_udp_send(props->udp, &props->datagram);
}

static void check_send(struct props *props, bool took_effect) {
    CHECK_EQ(read(props->far_end, bytes, sizeof bytes), took_effect ? 1 : -1);
    weft_udp_close(props->udp);
    CHECK_OK(close(props->far_end));
}

static weft_op accept_op(struct props *props) {
    CHECK_OK(weft_listen(&props->listener, "127.0.0.1:0"));
    return weft_op_accept(props->listener, &props->accepted);
}

static void connect_client(struct props *props) {
    char address[WEFT_ADDRESS_SIZE];
    CHECK_GE(weft_listener_address(props->listener, address, sizeof address), 0);
    CHECK_OK(weft_connect(&props->stream, address));
}

static void check_accept(struct props *props, bool took_effect) {
    CHECK_EQ(props->accepted != NULL, took_effect);
    if (!took_effect) CHECK_OK(weft_accept(props->listener, &props->accepted));
    CHECK_OK(weft_close(props->accepted));
    CHECK_OK(weft_close(props->stream));
    CHECK_OK(weft_listener_close(props->listener));
}

static int expect_no_client(weft_stream *stream, void *unused) {
    (void)stream, (void)unused;
    FAIL("nobody connects");
}

static int serve(void *listener) {
    return weft_serve(listener, expect_no_client, NULL, 0);
}

static weft_op draining_op(struct props *props) {
    CHECK_OK(weft_listen(&props->listener, "127.0.0.1:0"));
    props->task = weft_spawn(serve, props->listener);
    CHECK_OK(weft_yield());
    return weft_op_draining(props->listener);
}

static void stop_serving(struct props *props) {
    weft_cancel(props->task);
}

static void check_draining(struct props *props, bool took_effect) {
    (void)took_effect;
    CHECK_OK(weft_join(props->task));
    CHECK_OK(weft_listener_close(props->listener));
}

static weft_op signal_op(struct props *props) {
    CHECK_OK(weft_signals_open(&props->signals, (int[]){SIGUSR1}, 1));
    return weft_op_signal(props->signals);
}

static void raise_signal(struct props *props) {
    (void)props;
    CHECK_OK(raise(SIGUSR1));
}

static void check_signal(struct props *props, bool took_effect) {
    WEFT_TIMEOUT(took_effect ? 1 : WEFT_FOREVER);
    CHECK_EQ(weft_signals_wait(props->signals), took_effect ? -ETIMEDOUT : SIGUSR1);
    weft_signals_close(props->signals);
}

static weft_op exited_op(struct props *props) {
    CHECK_OK(weft_process_start(&props->process, (const char *[]){"cat", NULL},
                                &(weft_process_options){.in = {.kind = WEFT_STDIO_PIPE}}));
    return weft_op_exited(props->process);
}

static void kill_child(struct props *props) {
    CHECK_OK(weft_process_kill(props->process, SIGKILL));
}

static void check_exited(struct props *props, bool took_effect) {
    (void)took_effect;
    CHECK_EQ(weft_process_wait(props->process), WEFT_KILLED_BY + SIGKILL);
    weft_process_close(props->process);
}

const struct subject subjects[] = {
    {"sleep", 0, sleep_op, let_time_pass, NULL, NULL},
    {"sleep_until", 0, sleep_until_op, let_time_pass, NULL, NULL},
    {"tick", 1, tick_op, let_time_pass, NULL, check_tick},
    {"event", 0, event_op, set_event, NULL, NULL},
    {"done", TASK_RESULT, done_op, set_event, NULL, check_done},
    {"get", 0, get_op, add_item, NULL, check_get},
    {"put", 0, put_op, remove_item, NULL, check_put},
    {"lock", 0, lock_op, unlock, unlock, check_lock},
    {"acquire", 0, acquire_op, add_permit, NULL, check_acquire},
    {"acquire_many", 0, acquire_many_op, add_permit, NULL, check_acquire_many},
    {"get_many", 1, get_many_op, add_item, NULL, check_get},
    {"read_lock", 0, read_lock_op, unlock_rwlock, unlock_rwlock, check_rwlock},
    {"write_lock", 0, write_lock_op, unlock_rwlock, unlock_rwlock, check_rwlock},
    {"once", 0, once_op, run_once, NULL, NULL},
    {"message", 0, message_op, send_message, NULL, check_message},
    {"changed", 0, changed_op, change_value, NULL, check_changed},
    {"take", 0, take_op, let_time_pass, NULL, check_take},
    {"borrow", 0, borrow_op, put_resource, put_resource, check_borrow},
    {"future", FUTURE_RESULT, future_op, resolve, NULL, check_future},
    {"readable", 0, readable_op, send_byte, NULL, check_readable},
    {"poll", POLLIN, poll_op, send_byte, NULL, check_poll},
    {"request", 0, request_op, send_byte, NULL, check_readable},
    {"writable", 0, writable_op, drain, NULL, check_writable},
    {"udp_receive", 1, receive_op, send_byte, NULL, check_receive},
    {"udp_send", 1, send_op, drain, NULL, check_send},
    {"accept", 0, accept_op, connect_client, NULL, check_accept},
    {"draining", 0, draining_op, stop_serving, NULL, check_draining},
    {"signal", SIGUSR1, signal_op, raise_signal, NULL, check_signal},
    {"exited", WEFT_KILLED_BY + SIGKILL, exited_op, kill_child, NULL, check_exited},
    {0}};
