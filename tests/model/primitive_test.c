/* The other primitives, between plain threads. A deadline stands for any other end of a wait. */
#include <stdlib.h>

#include "model/stage.h"

#define SOON WEFT_US(100)

struct scene {
    weft_semaphore semaphore;
    weft_barrier barrier;
    weft_mutex mutex;
    weft_cond cond;
    int count, places[3];
};

static int borrow_permit(void *arg) {
    struct scene *scene = arg;
    int error = weft_semaphore_acquire(&scene->semaphore);
    if (error) return error;
    scene->count++;
    return weft_semaphore_release(&scene->semaphore);
}

static int borrow_permit_soon(void *arg) {
    WEFT_TIMEOUT(SOON);
    int result = borrow_permit(arg);
    return result == -ETIMEDOUT ? 0 : result;
}

MODEL_TEST(semaphore, no_permit_is_lost_to_a_deadline, 3) {
    struct scene scene = {0};
    model_begin();
    pthread_t hasty = start_thread(borrow_permit_soon, &scene);
    pthread_t patient = start_thread(borrow_permit, &scene);
    model_compute(SOON / 2);
    EXPECT_EQ(weft_semaphore_release(&scene.semaphore), 0);
    model_join(hasty);
    model_join(patient);
    EXPECT_EQ(weft_semaphore_try_acquire(&scene.semaphore), 0);
    EXPECT_EQ(weft_semaphore_try_acquire(&scene.semaphore), -EAGAIN);
}

static int await_count(void *arg) {
    struct scene *scene = arg;
    int error = weft_mutex_lock(&scene->mutex);
    if (error) return error;
    while (!scene->count && !error) error = weft_cond_wait(&scene->cond, &scene->mutex);
    if (!error) weft_cond_notify(&scene->cond, 1); /* passes on what it has used up */
    EXPECT_EQ(weft_mutex_unlock(&scene->mutex), 0);
    return error;
}

static int await_count_soon(void *arg) {
    WEFT_TIMEOUT(SOON);
    int result = await_count(arg);
    return result == -ETIMEDOUT ? 0 : result;
}

MODEL_TEST(cond, no_notification_is_lost_to_a_deadline, 3) {
    struct scene scene = {0};
    model_begin();
    pthread_t hasty = start_thread(await_count_soon, &scene);
    pthread_t patient = start_thread(await_count, &scene);
    model_compute(SOON / 2);
    EXPECT_EQ(weft_mutex_lock(&scene.mutex), 0);
    scene.count = 1;
    EXPECT_EQ(weft_mutex_unlock(&scene.mutex), 0);
    weft_cond_notify(&scene.cond, 1);
    model_join(hasty);
    model_join(patient);
}

struct guarded {
    weft_mutex mutex;
    int users;
};

static int leave_and_free_if_last(void *arg) {
    struct guarded *guarded = arg;
    EXPECT_EQ(weft_mutex_lock(&guarded->mutex), 0);
    bool is_last = --guarded->users == 0;
    EXPECT_EQ(weft_mutex_unlock(&guarded->mutex), 0);
    if (is_last) free(guarded);
    return 0;
}

MODEL_TEST(mutex, excludes_with_and_without_waiters_and_may_be_freed_at_once, 3) {
    struct guarded *guarded = calloc(1, sizeof *guarded);
    guarded->users = 3;
    model_begin();
    pthread_t others[] = {start_thread(leave_and_free_if_last, guarded),
                          start_thread(leave_and_free_if_last, guarded)};
    leave_and_free_if_last(guarded);
    for (int i = 0; i < 2; i++) model_join(others[i]);
}

static int arrive_hastily(void *arg) {
    struct scene *scene = arg;
    WEFT_TIMEOUT(SOON);
    scene->places[0] = weft_barrier_wait(&scene->barrier);
    return 0;
}

MODEL_TEST(barrier, a_round_passes_for_all_or_for_none, 4) {
    struct scene scene = {0};
    weft_barrier_init(&scene.barrier, 2);
    model_begin();
    pthread_t other = start_thread(arrive_hastily, &scene);
    model_compute(SOON / 2);
    WEFT_TIMEOUT(SOON);
    int place = weft_barrier_wait(&scene.barrier);
    model_join(other);
    EXPECT_EQ(place + scene.places[0], place >= 0 ? 1 : 2 * -ETIMEDOUT);
}

static int count_slowly(void *count) {
    model_compute(SOON / 2);
    return ++*(int *)count;
}

static int block_hastily(void *unused) {
    (void)unused;
    int *count = calloc(1, sizeof *count);
    model_begin();
    WEFT_TIMEOUT(SOON);
    int result = weft_blocking(count_slowly, count);
    EXPECT_EQ(result, *count ? 1 : -ETIMEDOUT);
    free(count);
    return 0;
}

MODEL_TEST(blocking, a_job_is_awaited_or_never_begun, 2) {
    weft_runtime *runtime = start_runtime(1, WEFT_BACKEND_EPOLL);
    run_task(runtime, block_hastily, NULL);
    weft_runtime_free(runtime);
}
