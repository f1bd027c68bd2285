/* What is shared between plain threads: the read-write lock, once, broadcast, snapshot and pool,
 * and the limiter between tasks. A deadline stands for any other end of a wait. */
#include <sched.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "model/stage.h"

#define SOON WEFT_US(100)

/* The host has two cores, and threads alternate between them. */
int get_nprocs_conf(void) {
    return 2;
}

int sched_getcpu(void) {
    return gettid() % 2;
}

struct scene {
    weft_rwlock rwlock;
    weft_once once;
    weft_semaphore semaphore;
    weft_snapshot *snapshot;
    weft_pool *pool;
    weft_limiter *limiter;
    int count; /* plain, so that a race on it is found */
};

static int unless_timed_out(int result) {
    return result == -ETIMEDOUT ? 0 : result;
}

static int read_count(void *arg) {
    struct scene *scene = arg;
    EXPECT_EQ(weft_rwlock_read(&scene->rwlock), 0);
    EXPECT(scene->count <= 2);
    return weft_rwlock_unlock(&scene->rwlock);
}

static int write_count_soon(void *arg) {
    struct scene *scene = arg;
    WEFT_TIMEOUT(SOON);
    int error = weft_rwlock_write(&scene->rwlock);
    if (error) return unless_timed_out(error);
    scene->count++;
    return weft_rwlock_unlock(&scene->rwlock);
}

/* The first holder reads and leaves; writes, leaves and overtakes; or reads to the end. */
MODEL_TEST(rwlock, excludes_and_strands_nobody_behind_a_writer_that_gives_up, 3, 2, 3) {
    struct scene scene = {0};
    EXPECT_EQ(variant == 1 ? weft_rwlock_write(&scene.rwlock) : weft_rwlock_read(&scene.rwlock), 0);
    model_begin();
    pthread_t writer = start_thread(write_count_soon, &scene);
    pthread_t reader = start_thread(read_count, &scene);
    model_compute(SOON / 2);
    if (variant == 1) scene.count++;
    if (variant != 2) EXPECT_EQ(weft_rwlock_unlock(&scene.rwlock), 0);
    if (variant == 1) EXPECT_EQ(read_count(&scene), 0);
    model_join(writer);
    model_join(reader);
    if (variant == 2) EXPECT_EQ(weft_rwlock_unlock(&scene.rwlock), 0);
    EXPECT_EQ(weft_rwlock_try_write(&scene.rwlock), 0);
}

static int fail_first(void *arg) {
    struct scene *scene = arg;
    model_compute(SOON / 2);
    return scene->count++ ? 0 : -EAGAIN;
}

static int run_once(void *arg) {
    struct scene *scene = arg;
    int result = weft_once_run(&scene->once, fail_first, scene);
    if (result == -EAGAIN) result = weft_once_run(&scene->once, fail_first, scene);
    if (!result) EXPECT_EQ(scene->count, 2);
    return result;
}

static int run_once_soon(void *arg) {
    WEFT_TIMEOUT(SOON);
    return unless_timed_out(run_once(arg));
}

MODEL_TEST(once, the_turn_is_never_lost_to_a_deadline, 2) {
    struct scene scene = {0};
    model_begin();
    pthread_t others[] = {start_thread(run_once_soon, &scene), start_thread(run_once, &scene)};
    EXPECT_EQ(run_once(&scene), 0);
    for (int i = 0; i < 2; i++) model_join(others[i]);
}

static int want_three_soon(void *arg) {
    WEFT_TIMEOUT(SOON);
    EXPECT_EQ(weft_semaphore_acquire_many(&((struct scene *)arg)->semaphore, 3), -ETIMEDOUT);
    return 0;
}

static int want_two(void *arg) {
    return weft_semaphore_acquire_many(&((struct scene *)arg)->semaphore, 2);
}

MODEL_TEST(semaphore, a_large_request_that_gives_up_strands_no_small_one, 3) {
    struct scene scene = {0};
    model_begin();
    pthread_t others[] = {start_thread(want_three_soon, &scene), start_thread(want_two, &scene)};
    model_compute(SOON / 2);
    EXPECT_EQ(weft_semaphore_release_many(&scene.semaphore, 2), 0);
    for (int i = 0; i < 2; i++) model_join(others[i]);
}

static int borrow_to_the_end(void *subscriber) {
    const void *message;
    char last = 0;
    for (ssize_t size; (size = weft_subscriber_borrow(subscriber, &message)) != -EPIPE;) {
        if (size == -EOVERFLOW) continue;
        EXPECT(size == 1 && *(const char *)message > last);
        last = *(const char *)message;
    }
    weft_subscriber_free(subscriber);
    return last == 'b' ? 0 : -ENODATA;
}

MODEL_TEST(broadcast, a_borrowed_message_outlasts_its_room_and_the_last_user_frees, 2) {
    weft_broadcast *broadcast = weft_broadcast_new(1);
    weft_subscriber *subscribers[] = {weft_subscribe(broadcast), weft_subscribe(broadcast)};
    model_begin();
    pthread_t others[] = {start_thread(borrow_to_the_end, subscribers[0]),
                          start_thread(borrow_to_the_end, subscribers[1])};
    EXPECT_EQ(weft_broadcast_send(broadcast, "a", 1), 0);
    model_compute(SOON);
    EXPECT_EQ(weft_broadcast_send(broadcast, "b", 1), 0);
    weft_broadcast_free(broadcast);
    for (int i = 0; i < 2; i++) model_join(others[i]);
}

/* A value is a flag that its drop raises. */
static void drop_value(void *dropped) {
    ++*(int *)dropped;
}

static int view_twice(void *arg) {
    struct scene *scene = arg;
    WEFT_VIEW(first, scene->snapshot);
    EXPECT_EQ(*(int *)first.value, 0);
    EXPECT_EQ(weft_snapshot_wait(scene->snapshot, 1), 0);
    WEFT_VIEW(second, scene->snapshot);
    return second.version == 2 ? 0 : -ESTALE;
}

MODEL_TEST(snapshot, a_value_is_dropped_once_and_after_its_last_view, 2) {
    int dropped[2] = {0};
    struct scene scene = {.snapshot = weft_snapshot_new(&dropped[0], drop_value)};
    model_begin();
    pthread_t others[] = {start_thread(view_twice, &scene), start_thread(view_twice, &scene)};
    EXPECT_EQ(weft_snapshot_set(scene.snapshot, &dropped[1]), 0);
    for (int i = 0; i < 2; i++) model_join(others[i]);
    EXPECT_EQ(dropped[0], 1);
    EXPECT_EQ(dropped[1], 0);
}

static int open_counted(void **resource, void *scene) {
    EXPECT_EQ(++((struct scene *)scene)->count, 1);
    *resource = scene;
    return 0;
}

static void close_counted(void *resource, void *scene) {
    (void)resource;
    ((struct scene *)scene)->count--;
}

static int borrow_and_discard(void *arg) {
    struct scene *scene = arg;
    void *resource;
    int error = weft_pool_get(scene->pool, &resource);
    if (!error) weft_pool_discard(scene->pool, resource);
    return error;
}

static int borrow_and_discard_soon(void *arg) {
    WEFT_TIMEOUT(SOON);
    return unless_timed_out(borrow_and_discard(arg));
}

MODEL_TEST(resource_pool, no_slot_is_lost_to_a_deadline, 3) {
    struct scene scene = {0};
    scene.pool = weft_pool_new(&(weft_pool_options){open_counted, close_counted, &scene, 1});
    void *resource;
    EXPECT_EQ(weft_pool_get(scene.pool, &resource), 0);
    model_begin();
    pthread_t others[] = {start_thread(borrow_and_discard_soon, &scene),
                          start_thread(borrow_and_discard, &scene)};
    model_compute(SOON / 2);
    weft_pool_put(scene.pool, resource);
    for (int i = 0; i < 2; i++) model_join(others[i]);
    weft_pool_free(scene.pool);
    EXPECT_EQ(scene.count, 0);
}

static int put_or_see_the_end(void *queue) {
    int result = weft_queue_put(queue, NULL);
    return result == -EPIPE ? 0 : result;
}

MODEL_TEST(queue, it_may_be_freed_under_an_heir_that_was_overtaken, 3) {
    weft_queue *queue = weft_queue_new(0, 1);
    EXPECT_EQ(weft_queue_try_put(queue, NULL), 0);
    pthread_t heir = start_thread(put_or_see_the_end, queue);
    model_sleep(SOON);
    model_begin();
    EXPECT_EQ(weft_queue_try_get(queue, NULL), 0);
    WEFT_IGNORE(weft_queue_try_put(queue, NULL));
    weft_queue_free(queue);
    model_join(heir);
}

static int take_two_soon(void *arg) {
    struct scene *scene = arg;
    scene->limiter = weft_limiter_new(1, 20 * SOON, 2);
    EXPECT_EQ(weft_limiter_try_take(scene->limiter, 2), 0);
    meet(true);
    WEFT_TIMEOUT(SOON);
    return unless_timed_out(weft_limiter_take(scene->limiter, 2));
}

static int take_one(void *arg) {
    meet(false);
    return weft_limiter_take(((struct scene *)arg)->limiter, 1);
}

MODEL_TEST(limiter, each_waiter_has_a_dispenser_and_the_last_user_frees, 1) {
    struct scene *scene = calloc(1, sizeof *scene);
    run_pair(WEFT_BACKEND_EPOLL, take_two_soon, take_one, scene);
    weft_limiter_free(scene->limiter);
}
