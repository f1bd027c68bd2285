/* What is marked "Any thread", from threads that are not workers. Criterion's test is one. */
#include <pthread.h>

#include "support/run.h"

enum { ROUNDS = 500, THREADS = 2, TASKS = 2, PARTIES = THREADS + TASKS };

static weft_runtime *runtime;

static void start_runtime(void) {
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = 2}));
}

static void free_runtime(void) {
    weft_runtime_free(runtime);
}

TestSuite(plain_thread, .init = start_runtime, .fini = free_runtime);

struct shared {
    weft_fn *body;
    weft_mutex mutex;
    weft_cond changed;
    weft_semaphore semaphore;
    weft_barrier barrier;
    weft_event event;
    weft_queue *queue;
    int count;
};

static void *run_body(void *arg) {
    CHECK_OK(((struct shared *)arg)->body(arg));
    return NULL;
}

/* Runs `body` on plain threads and in tasks, all at once. */
static void run_mixed(struct shared *shared, weft_fn *body) {
    shared->body = body;
    pthread_t threads[THREADS];
    weft_task *tasks[TASKS];
    for (int i = 0; i < THREADS; i++) CHECK_OK(pthread_create(&threads[i], NULL, run_body, shared));
    for (int i = 0; i < TASKS; i++) tasks[i] = weft_runtime_spawn(runtime, body, shared);
    CHECK_OK(weft_gather(tasks, TASKS, NULL, 0));
    for (int i = 0; i < THREADS; i++) CHECK_OK(pthread_join(threads[i], NULL));
}

static int count_in_step(void *arg) {
    struct shared *shared = arg;
    for (int round = 1; round <= ROUNDS; round++) {
        CHECK_OK(weft_mutex_lock(&shared->mutex));
        shared->count++;
        weft_cond_notify_all(&shared->changed);
        while (shared->count < round * PARTIES)
            CHECK_OK(weft_cond_wait(&shared->changed, &shared->mutex));
        CHECK_OK(weft_mutex_unlock(&shared->mutex));
    }
    return 0;
}

Test(plain_thread, shares_a_mutex_and_a_condition_with_tasks) {
    struct shared shared = {0};
    run_mixed(&shared, count_in_step);
    CHECK_EQ(shared.count, ROUNDS * PARTIES);
}

static int count_and_meet(void *arg) {
    struct shared *shared = arg;
    CHECK_OK(weft_event_wait(&shared->event));
    for (int round = 1; round <= ROUNDS; round++) {
        CHECK_OK(weft_semaphore_acquire(&shared->semaphore));
        CHECK_EQ(shared->count++ / PARTIES, round - 1);
        CHECK_OK(weft_semaphore_release(&shared->semaphore));
        CHECK_GE(weft_barrier_wait(&shared->barrier), 0);
    }
    return 0;
}

static int set_event(void *event, int result) {
    weft_event_set(event);
    return result;
}

Test(plain_thread, shares_an_event_a_semaphore_and_a_barrier_with_tasks) {
    struct shared shared = {0};
    weft_semaphore_init(&shared.semaphore, 1, 1);
    weft_barrier_init(&shared.barrier, PARTIES);
    weft_task *starter = weft_call_later(runtime, WEFT_MS(2), set_event, &shared.event);
    run_mixed(&shared, count_and_meet);
    CHECK_OK(weft_join(starter));
    CHECK_EQ(shared.count, ROUNDS * PARTIES);
}

static int put_rounds(void *arg) {
    for (int i = 1; i <= ROUNDS; i++) CHECK_OK(weft_queue_put(((struct shared *)arg)->queue, &i));
    return weft_queue_join(((struct shared *)arg)->queue);
}

static void *sum_items(void *arg) {
    struct shared *shared = arg;
    for (int item; weft_queue_get(shared->queue, &item) == 0;) {
        shared->count += item;
        CHECK_OK(weft_queue_task_done(shared->queue));
    }
    return NULL;
}

Test(plain_thread, shares_queues_with_tasks) {
    const size_t capacities[] = {2, WEFT_RENDEZVOUS, WEFT_UNBOUNDED};
    for (int i = 0; i < 3; i++) {
        struct shared shared = {.queue = weft_queue_new(sizeof(int), capacities[i])};
        pthread_t consumer;
        CHECK_OK(pthread_create(&consumer, NULL, sum_items, &shared));
        run_mixed(&shared, put_rounds);
        CHECK_EQ(shared.count, PARTIES * ROUNDS * (ROUNDS + 1) / 2);
        weft_queue_close(shared.queue);
        CHECK_OK(pthread_join(consumer, NULL));
        weft_queue_free(shared.queue);
    }
}

#define CHECK_TIMES_OUT(wait)                                                                      \
    do {                                                                                           \
        int64_t start = weft_now();                                                                \
        WEFT_TIMEOUT(WEFT_MS(1));                                                                  \
        CHECK_EQ(wait, -ETIMEDOUT);                                                                \
        CHECK_GE(weft_now() - start, WEFT_MS(1));                                                  \
        CHECK_EQ(weft_check(), -ETIMEDOUT);                                                        \
    } while (0)

Test(plain_thread, every_wait_obeys_a_timeout) {
    struct shared shared = {.queue = weft_queue_new(sizeof(int), 1)};
    weft_future *future = weft_future_new(NULL);
    weft_task *task = weft_runtime_spawn(runtime, wait_forever, NULL);
    weft_barrier_init(&shared.barrier, 2);

    CHECK_TIMES_OUT(weft_event_wait(&shared.event));
    CHECK_TIMES_OUT(weft_semaphore_acquire(&shared.semaphore));
    CHECK_TIMES_OUT(weft_barrier_wait(&shared.barrier));
    CHECK_TIMES_OUT(weft_future_wait(future, NULL));
    CHECK_TIMES_OUT(weft_queue_get(shared.queue, &shared.count));
    CHECK_OK(weft_queue_put(shared.queue, &shared.count));
    CHECK_TIMES_OUT(weft_queue_put(shared.queue, &shared.count));
    CHECK_TIMES_OUT(weft_queue_join(shared.queue));
    CHECK_OK(weft_mutex_lock(&shared.mutex));
    CHECK_TIMES_OUT(weft_cond_wait(&shared.changed, &shared.mutex));
    CHECK_OK(weft_mutex_unlock(&shared.mutex));
    CHECK_TIMES_OUT(weft_wait(&task, 1, WEFT_FIRST_COMPLETED));
    CHECK_TIMES_OUT(weft_join(task));
    CHECK_OK(weft_check());

    weft_future_release(future);
    weft_queue_free(shared.queue);
}

Test(plain_thread, handles_tasks) {
    CHECK(!weft_self() && !weft_runtime_current() && !weft_local_get(&(weft_local){0}));
    weft_task *task = weft_runtime_spawn(runtime, wait_forever, NULL);
    CHECK(weft_task_retain(task) == task);
    CHECK(!weft_task_done(task) && !weft_task_cancelled(task));
    CHECK_EQ(weft_task_result(task), -EINPROGRESS);
    CHECK_STR(weft_task_name(task), "");
    weft_detach(task);
    weft_cancel(task);
    CHECK_EQ(weft_wait(&task, 1, WEFT_ALL_COMPLETED), 0);
    CHECK(weft_task_done(task) && weft_task_cancelled(task));
    CHECK_EQ(weft_task_result(task), -ECANCELED);
    weft_task_release(task);
}

struct lent_group {
    weft_future *offer; /* its value is the group */
    weft_event returned;
};

static int lend_group(void *arg) {
    struct lent_group *loan = arg;
    WEFT_GROUP(group, 0);
    CHECK_OK(weft_future_resolve(loan->offer, 0, &group));
    CHECK_OK(weft_event_wait(&loan->returned));
    return weft_group_join(&group);
}

Test(plain_thread, spawns_into_and_cancels_a_group) {
    struct lent_group loan = {.offer = weft_future_new(NULL)};
    weft_task *owner = weft_runtime_spawn(runtime, lend_group, &loan);
    void *group;
    CHECK_OK(weft_future_wait(loan.offer, &group));
    weft_task *child;
    CHECK_OK(weft_group_spawn(group, wait_forever, NULL));
    CHECK_OK(weft_group_spawn_with(group, &(weft_task_options){.name = "guest"}, wait_forever, NULL,
                                   &child));
    weft_group_cancel(group);
    weft_event_set(&loan.returned);
    CHECK_OK(weft_join(owner));
    CHECK_STR(weft_task_name(child), "guest");
    CHECK_EQ(weft_task_result(child), -ECANCELED);
    weft_task_release(child);
    weft_future_release(loan.offer);
}
