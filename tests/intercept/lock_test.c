#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include "base/compiler.h"
#include "scene.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER;
static const struct timespec far = {.tv_sec = INT64_MAX / 4};
static bool neighbour_ran;

static void note_turn(void) {
    neighbour_ran = true;
}

/* Under virtual time, where a sleep is never over before it has parked. */
static bool sleep_parks(void) {
    neighbour_ran = false;
    weft_task *neighbour = spawn_intercepted(note_turn);
    CHECK_OK(usleep(200));
    bool parked = neighbour_ran;
    CHECK_OK(weft_join(neighbour));
    return parked;
}

static void check_blocks(void) {
    CHECK(!sleep_parks());
}

#define CHECK_BLOCKS_BETWEEN(lock, unlock)                                                         \
    do {                                                                                           \
        CHECK_OK(lock);                                                                            \
        check_blocks();                                                                            \
        CHECK_OK(unlock);                                                                          \
        CHECK(sleep_parks());                                                                      \
    } while (0)

VIRTUAL_INTERCEPTED_TEST(locks, a_wait_blocks_the_thread_while_any_kind_is_held) {
    CHECK_BLOCKS_BETWEEN(pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex));
    CHECK_BLOCKS_BETWEEN(pthread_mutex_trylock(&mutex), pthread_mutex_unlock(&mutex));
    CHECK_BLOCKS_BETWEEN(pthread_mutex_timedlock(&mutex, &far), pthread_mutex_unlock(&mutex));

    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    CHECK_BLOCKS_BETWEEN(pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock));
    CHECK_BLOCKS_BETWEEN(pthread_rwlock_wrlock(&rwlock), pthread_rwlock_unlock(&rwlock));
    CHECK_BLOCKS_BETWEEN(pthread_rwlock_tryrdlock(&rwlock), pthread_rwlock_unlock(&rwlock));
    CHECK_BLOCKS_BETWEEN(pthread_rwlock_trywrlock(&rwlock), pthread_rwlock_unlock(&rwlock));
    CHECK_BLOCKS_BETWEEN(pthread_rwlock_timedrdlock(&rwlock, &far), pthread_rwlock_unlock(&rwlock));
    CHECK_BLOCKS_BETWEEN(pthread_rwlock_timedwrlock(&rwlock, &far), pthread_rwlock_unlock(&rwlock));

    pthread_spinlock_t spin;
    CHECK_OK(pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE));
    CHECK_BLOCKS_BETWEEN(pthread_spin_lock(&spin), pthread_spin_unlock(&spin));
    CHECK_BLOCKS_BETWEEN(pthread_spin_trylock(&spin), pthread_spin_unlock(&spin));

    CHECK_BLOCKS_BETWEEN((flockfile(stdin), 0), (funlockfile(stdin), 0));
    CHECK_BLOCKS_BETWEEN(ftrylockfile(stdin), (funlockfile(stdin), 0));

    static pthread_once_t once = PTHREAD_ONCE_INIT;
    CHECK_OK(pthread_once(&once, check_blocks));
    CHECK(sleep_parks());
}

/* ThreadSanitizer knows none of these, and would report their unlocks. */
#if !WEFT__TSAN
VIRTUAL_INTERCEPTED_TEST(locks, so_it_does_for_the_newer_calls) {
    CHECK_BLOCKS_BETWEEN(pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &far),
                         pthread_mutex_unlock(&mutex));
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    CHECK_BLOCKS_BETWEEN(pthread_rwlock_clockrdlock(&rwlock, CLOCK_MONOTONIC, &far),
                         pthread_rwlock_unlock(&rwlock));
    CHECK_BLOCKS_BETWEEN(pthread_rwlock_clockwrlock(&rwlock, CLOCK_MONOTONIC, &far),
                         pthread_rwlock_unlock(&rwlock));
    mtx_t c11;
    CHECK_OK(mtx_init(&c11, mtx_timed));
    CHECK_BLOCKS_BETWEEN(mtx_lock(&c11), mtx_unlock(&c11));
    CHECK_BLOCKS_BETWEEN(mtx_trylock(&c11), mtx_unlock(&c11));
    CHECK_BLOCKS_BETWEEN(mtx_timedlock(&c11, &far), mtx_unlock(&c11));
    static once_flag once = ONCE_FLAG_INIT;
    call_once(&once, check_blocks);
    CHECK(sleep_parks());
}

static mtx_t c11_mutex;
static cnd_t c11_changed;
static bool c11_is_set;

static void set_c11(void) {
    CHECK_OK(mtx_lock(&c11_mutex));
    c11_is_set = true;
    CHECK_OK(cnd_signal(&c11_changed));
    CHECK_OK(cnd_broadcast(&c11_changed));
    CHECK_OK(mtx_unlock(&c11_mutex));
}

static int give_42(void *unused) {
    (void)unused;
    return 42;
}

SIDE_BY_SIDE(threads, c11s_waits_work_too) {
    CHECK(mtx_init(&c11_mutex, mtx_plain) == 0 && cnd_init(&c11_changed) == 0);
    c11_is_set = false;
    when_blocked(set_c11);
    CHECK_OK(mtx_lock(&c11_mutex));
    while (!c11_is_set) CHECK_OK(cnd_wait(&c11_changed, &c11_mutex));
    CHECK_OK(mtx_unlock(&c11_mutex));
    await_peer();
    CHECK_OK(mtx_lock(&c11_mutex));
    CHECK_EQ(cnd_timedwait(&c11_changed, &c11_mutex, &(struct timespec){0}), thrd_timedout);
    CHECK_OK(mtx_unlock(&c11_mutex));
#if !WEFT__ASAN /* which does not see such a thread start */
    thrd_t thread;
    int result = 0;
    CHECK_OK(thrd_create(&thread, give_42, NULL));
    CHECK_OK(thrd_join(thread, &result));
    CHECK_EQ(result, 42);
#else
    (void)give_42;
#endif
}
#endif

VIRTUAL_INTERCEPTED_TEST(locks, a_failed_try_holds_nothing_and_many_locks_all_count) {
    enum { COUNT = 40 };
    pthread_mutex_t many[COUNT];
    for (int i = 0; i < COUNT; i++) {
        CHECK_OK(pthread_mutex_init(&many[i], NULL));
        CHECK_OK(pthread_mutex_lock(&many[i]));
    }
    CHECK_EQ(pthread_mutex_trylock(&many[0]), EBUSY);
    for (int i = 0; i < COUNT - 1; i++) CHECK_OK(pthread_mutex_unlock(&many[i]));
    CHECK_BLOCKS_BETWEEN(0, pthread_mutex_unlock(&many[COUNT - 1]));
}

static int swap_locks(void *unused) {
    (void)unused;
    CHECK_OK(pthread_mutex_lock(&other));
    CHECK_BLOCKS_BETWEEN(pthread_mutex_unlock(&mutex), pthread_mutex_unlock(&other));
    return 0;
}

static int lock_and_intercept(void *unused) {
    CHECK_OK(pthread_mutex_lock(&mutex));
    return weft_intercept(swap_locks, unused);
}

Test(locks, one_that_was_taken_outside_does_not_stand_for_another) {
    run_virtual(lock_and_intercept, NULL);
}

static void read_under_a_lock(void) {
    CHECK_OK(pthread_mutex_lock(&mutex));
    CHECK_EQ(write(mine, "?", 1), 1);
    CHECK_FAILS(read(mine, (char[1]){0}, 1), ECANCELED);
    CHECK_OK(pthread_mutex_unlock(&mutex));
}

static void *cancel_when_asked(void *task) {
    CHECK_EQ(read(theirs, (char[1]){0}, 1), 1);
    weft_cancel(task);
    return NULL;
}

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void wait_under_a_second_lock(void) {
    CHECK(pthread_mutex_lock(&other) == 0 && pthread_mutex_lock(&mutex) == 0);
    CHECK_EQ(write(mine, "?", 1), 1);
    CHECK_EQ(pthread_cond_timedwait(&changed, &mutex, &far), ETIMEDOUT);
    CHECK(pthread_mutex_unlock(&mutex) == 0 && pthread_mutex_unlock(&other) == 0);
}

/* The mutex is free only once the wait has begun. */
static void *cancel_when_waiting(void *task) {
    CHECK_EQ(read(theirs, (char[1]){0}, 1), 1);
    CHECK_OK(pthread_mutex_lock(&mutex));
    weft_cancel(task);
    CHECK_OK(pthread_mutex_unlock(&mutex));
    return NULL;
}

static void run_beside_thread(void (*body)(void), void *(*act)(void *task)) {
    open_sockets(SOCK_STREAM);
    weft_task *task = weft_task_retain(spawn_intercepted(body));
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, act, task));
    CHECK_OK(weft_join(task));
    CHECK_OK(pthread_join(thread, NULL));
    weft_task_release(task);
    close_ends();
}

TASK_TEST(locks, a_cancel_ends_a_wait_that_blocks_the_thread) {
    run_beside_thread(read_under_a_lock, cancel_when_asked);
    run_beside_thread(wait_under_a_second_lock, cancel_when_waiting);
}

static void be_signalled_under_a_second_lock(void) {
    CHECK(pthread_mutex_lock(&other) == 0 && pthread_mutex_lock(&mutex) == 0);
    CHECK_EQ(write(mine, "?", 1), 1);
    CHECK_OK(pthread_cond_timedwait(&changed, &mutex, &far));
    CHECK(pthread_mutex_unlock(&mutex) == 0 && pthread_mutex_unlock(&other) == 0);
}

/* The mutex is held past the end of a slice, so the signal finds nobody in the C library. */
static void *signal_between_slices(void *unused) {
    CHECK_EQ(read(theirs, (char[1]){0}, 1), 1);
    CHECK_OK(pthread_mutex_lock(&mutex));
    CHECK_OK(usleep(30000));
    CHECK_OK(pthread_cond_signal(&changed));
    CHECK_OK(pthread_mutex_unlock(&mutex));
    return unused;
}

TASK_TEST(locks, looking_for_a_cancel_loses_no_signal) {
    run_beside_thread(be_signalled_under_a_second_lock, signal_between_slices);
}

/* A broadcast lets the condition be freed, so a wait that comes back to it is never safe. */
static void *broadcast_to_an_untouched_condition(void *unused) {
    static const unsigned char fresh[sizeof changed];
    unsigned char now[sizeof changed];
    CHECK_EQ(read(theirs, (char[1]){0}, 1), 1);
    CHECK_OK(pthread_mutex_lock(&mutex));
    memcpy(now, &changed, sizeof now);
    CHECK_OK(pthread_mutex_unlock(&mutex));
    CHECK_OK(pthread_cond_broadcast(&changed));
    CHECK_EQ(memcmp(now, fresh, sizeof now), 0);
    return unused;
}

TASK_TEST(locks, a_wait_in_slices_leaves_the_condition_alone) {
    run_beside_thread(be_signalled_under_a_second_lock, broadcast_to_an_untouched_condition);
}

/* A library's pool of one connection, guarded by a condition or by a semaphore. */
static sem_t permits;
static bool is_taken;
static int uses;

static void use_connection(void) {
    char byte = 0;
    CHECK_EQ(write(theirs, &byte, 1), 1);
    CHECK_OK(usleep(50));
    CHECK_EQ(read(mine, &byte, 1), 1);
    uses++;
}

static void give_back(void) {
    CHECK_OK(pthread_mutex_lock(&mutex));
    is_taken = false;
    CHECK_OK(pthread_cond_signal(&changed));
    CHECK_OK(pthread_mutex_unlock(&mutex));
}

static void take(void) {
    CHECK_OK(pthread_mutex_lock(&mutex));
    while (is_taken) CHECK_OK(pthread_cond_wait(&changed, &mutex));
    is_taken = true;
    CHECK_OK(pthread_mutex_unlock(&mutex));
}

static void use_by_condition(void) {
    take();
    use_connection();
    give_back();
}

static void use_by_semaphore(void) {
    CHECK_OK(sem_wait(&permits));
    use_connection();
    CHECK_OK(sem_post(&permits));
}

static void *call_on_thread(void *use) {
    for (int i = 0; i < 10; i++) ((void (*)(void))use)();
    return NULL;
}

static int join_thread(void *thread) {
    return -pthread_join(*(pthread_t *)thread, NULL);
}

static void share_pool(void (*use)(void)) {
    enum { TASKS = 40 };
    open_sockets(SOCK_STREAM);
    uses = 0;
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, call_on_thread, (void *)use));
    weft_task *tasks[TASKS];
    for (int i = 0; i < TASKS; i++) tasks[i] = spawn_intercepted(use);
    CHECK_OK(weft_intercept(join_thread, &thread));
    for (int i = 0; i < TASKS; i++) CHECK_OK(weft_join(tasks[i]));
    CHECK_EQ(uses, TASKS + 10);
    close_ends();
}

TASK_TEST(threads, tasks_and_a_thread_share_a_pool_of_one_through_a_condition) {
    share_pool(use_by_condition);
}

TASK_TEST(threads, tasks_and_a_thread_share_a_pool_of_one_through_a_semaphore) {
    CHECK_OK(sem_init(&permits, 0, 1));
    share_pool(use_by_semaphore);
}

static struct timespec in_a_millisecond(clockid_t clock) {
    struct timespec time;
    CHECK_OK(clock_gettime(clock, &time));
    time.tv_nsec += 1000000;
    return (struct timespec){time.tv_sec + time.tv_nsec / 1000000000, time.tv_nsec % 1000000000};
}

static void check_has_come(clockid_t clock, struct timespec time) {
    struct timespec now;
    CHECK_OK(clock_gettime(clock, &now));
    CHECK_GE(WEFT_SECONDS(now.tv_sec - time.tv_sec) + now.tv_nsec - time.tv_nsec, 0);
}

static void time_out_on(clockid_t clock, int sharing) {
    pthread_condattr_t attributes;
    pthread_cond_t condition;
    CHECK_OK(pthread_condattr_init(&attributes));
    CHECK_OK(pthread_condattr_setclock(&attributes, clock));
    CHECK_OK(pthread_condattr_setpshared(&attributes, sharing));
    CHECK_OK(pthread_cond_init(&condition, &attributes));
    CHECK_OK(pthread_mutex_lock(&mutex));
    struct timespec until = in_a_millisecond(clock);
    CHECK_EQ(pthread_cond_timedwait(&condition, &mutex, &until), ETIMEDOUT);
    check_has_come(clock, until);
    until = in_a_millisecond(clock);
    CHECK_EQ(pthread_cond_clockwait(&condition, &mutex, clock, &until), ETIMEDOUT);
    check_has_come(clock, until);
    CHECK_EQ(pthread_cond_timedwait(&condition, &mutex, &(struct timespec){0, -1}), EINVAL);
    CHECK_OK(pthread_mutex_unlock(&mutex));
    CHECK_OK(pthread_cond_destroy(&condition));
}

SIDE_BY_SIDE(threads, a_timed_wait_uses_the_conditions_clock) {
    time_out_on(CLOCK_REALTIME, PTHREAD_PROCESS_PRIVATE);
    time_out_on(CLOCK_MONOTONIC, PTHREAD_PROCESS_PRIVATE);
    time_out_on(CLOCK_MONOTONIC, PTHREAD_PROCESS_SHARED);
}

#if !WEFT__TSAN
SIDE_BY_SIDE(threads, another_processes_signal_ends_a_wait_on_a_shared_condition) {
    struct {
        pthread_mutex_t mutex;
        pthread_cond_t condition;
    } *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t for_mutex;
    pthread_condattr_t for_condition;
    CHECK(pthread_mutexattr_init(&for_mutex) == 0 && pthread_condattr_init(&for_condition) == 0);
    CHECK_OK(pthread_mutexattr_setpshared(&for_mutex, PTHREAD_PROCESS_SHARED));
    CHECK_OK(pthread_condattr_setpshared(&for_condition, PTHREAD_PROCESS_SHARED));
    CHECK_OK(pthread_mutex_init(&shared->mutex, &for_mutex));
    CHECK_OK(pthread_cond_init(&shared->condition, &for_condition));
    CHECK_OK(pthread_mutex_lock(&shared->mutex));
    pid_t child = fork();
    if (child == 0)
        _exit(pthread_mutex_lock(&shared->mutex) || pthread_cond_signal(&shared->condition) ||
              pthread_mutex_unlock(&shared->mutex));
    CHECK_OK(pthread_cond_timedwait(&shared->condition, &shared->mutex, &far));
    CHECK_OK(pthread_mutex_unlock(&shared->mutex));
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK_OK(munmap(shared, sizeof *shared));
}
#endif

static void post(void) {
    CHECK_OK(sem_post(&permits));
}

static void *wait_for_post(void *value) {
    CHECK_OK(sem_wait(&permits));
    return value;
}

SIDE_BY_SIDE(threads, timed_waits_for_a_semaphore_or_a_thread_end_either_way) {
    CHECK_OK(sem_init(&permits, 0, 0));
    struct timespec until = in_a_millisecond(CLOCK_REALTIME);
    CHECK_FAILS(sem_timedwait(&permits, &until), ETIMEDOUT);
    check_has_come(CLOCK_REALTIME, until);
    until = in_a_millisecond(CLOCK_MONOTONIC);
    CHECK_FAILS(sem_clockwait(&permits, CLOCK_MONOTONIC, &until), ETIMEDOUT);
    when_blocked(post);
    CHECK_OK(sem_timedwait(&permits, &far));

    pthread_t thread;
    void *value = NULL;
    CHECK_OK(pthread_create(&thread, NULL, wait_for_post, &value));
    until = in_a_millisecond(CLOCK_REALTIME);
    CHECK_EQ(pthread_timedjoin_np(thread, &value, &until), ETIMEDOUT);
    until = in_a_millisecond(CLOCK_MONOTONIC);
    CHECK_EQ(pthread_clockjoin_np(thread, &value, CLOCK_MONOTONIC, &until), ETIMEDOUT);
    when_blocked(post);
    CHECK_OK(pthread_join(thread, &value));
    CHECK(value == &value);
}

/* A wait that begins with no deadline in the past lets the next one be cut short again. */
static void start_afresh(void) {
    CHECK_FAILS(sem_timedwait(&permits, &(struct timespec){0}), ETIMEDOUT);
}

INTERCEPTED_TEST(threads, the_deadline_cuts_a_timed_wait_short_once_and_an_endless_one_never) {
    CHECK_OK(sem_init(&permits, 0, 0));
    for (int locked = 0; locked < 2; locked++) {
        if (locked) CHECK_OK(pthread_mutex_lock(&other));
        start_afresh();
        {
            WEFT_TIMEOUT(WEFT_MS(2));
            CHECK_FAILS(sem_timedwait(&permits, &far), ETIMEDOUT);
        }
        start_afresh();
        CHECK_OK(pthread_mutex_lock(&mutex));
        WEFT_TIMEOUT(WEFT_MS(2));
        CHECK_EQ(pthread_cond_timedwait(&changed, &mutex, &far), ETIMEDOUT);
        struct timespec until = in_a_millisecond(CLOCK_REALTIME);
        CHECK_EQ(pthread_cond_timedwait(&changed, &mutex, &until), ETIMEDOUT);
        check_has_come(CLOCK_REALTIME, until);
        CHECK_OK(pthread_mutex_unlock(&mutex));
    }
    CHECK_OK(pthread_mutex_unlock(&other));

    WEFT_TIMEOUT(0);
    take();
    when_blocked(give_back);
    take();
    when_blocked(post);
    CHECK_OK(sem_wait(&permits));
}

static void post_in_a_moment(void) {
    CHECK_OK(usleep(1000));
    post();
}

static void wait_for_permit(void) {
    CHECK_OK(sem_wait(&permits));
}

VIRTUAL_TEST(threads, a_wait_for_a_semaphore_lets_a_virtual_clock_go_on) {
    CHECK_OK(sem_init(&permits, 0, 0));
    weft_task *waiter = spawn_intercepted(wait_for_permit);
    CHECK_OK(weft_join(spawn_intercepted(post_in_a_moment)));
    CHECK_OK(weft_join(waiter));
}

static sem_t second_is_served;

static int queue_second(void *unused) {
    (void)unused;
    weft_task *second = spawn_intercepted(wait_for_permit);
    CHECK_OK(weft_sleep(WEFT_MS(1)));
    post();
    post();
    CHECK_OK(weft_join(second));
    return sem_post(&second_is_served);
}

static void *queue_second_in_own_runtime(void *unused) {
    CHECK_OK(weft_run_with(&(weft_config){.workers = 1}, queue_second, unused));
    return NULL;
}

INTERCEPTED_TEST(threads, a_semaphore_serves_a_task_behind_one_whose_thread_is_blocked) {
    CHECK(sem_init(&permits, 0, 0) == 0 && sem_init(&second_is_served, 0, 0) == 0);
    when_blocked(wait_for_permit);
    CHECK_OK(weft_sleep(WEFT_MS(1)));
    CHECK_OK(pthread_mutex_lock(&other));
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, queue_second_in_own_runtime, NULL));
    CHECK_OK(sem_wait(&second_is_served));
    CHECK_OK(pthread_mutex_unlock(&other));
    CHECK_OK(pthread_join(thread, NULL));
}

static void give_back_from_log(weft_log_level level, const char *message, void *unused) {
    (void)level, (void)message, (void)unused;
    give_back();
}

static void log_a_mistake(void) {
    CHECK_EQ(weft_mutex_unlock(&(weft_mutex){0}), -EPERM);
}

INTERCEPTED_TEST(threads, a_signal_from_the_log_hook_wakes_a_task) {
    weft_set_log_hook(give_back_from_log, NULL);
    take();
    when_blocked(log_a_mistake);
    take();
}
