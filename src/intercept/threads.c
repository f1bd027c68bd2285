/* The hooks of the waits for a semaphore or a thread.
 *
 * Nothing can hook the end of a thread, or a post from another process, and a post from a signal
 * handler may not wake a task. So a thread of the blocking pool makes the real wait. The tasks that
 * wait for one semaphore queue in the lot, and only the first takes a thread. */
#include "lot.h"
#include "waits.h"

#ifdef WEFT__UNDER_TSAN
/* ThreadSanitizer knows only the calls on this clock, and would miss the order that they give. */
#define CLOCK CLOCK_REALTIME
#define SEM_WAIT(semaphore, until) WEFT__NEXT(sem_timedwait)(semaphore, until)
#define JOIN(thread, value, until) WEFT__NEXT(pthread_timedjoin_np)(thread, value, until)
#else
#define CLOCK CLOCK_MONOTONIC
#define SEM_WAIT(semaphore, until) WEFT__NEXT(sem_clockwait)(semaphore, CLOCK, until)
#define JOIN(thread, value, until) WEFT__NEXT(pthread_clockjoin_np)(thread, value, CLOCK, until)
#endif

struct awaited {
    sem_t *semaphore; /* NULL for a thread */
    pthread_t thread;
    void **value;
    int64_t span; /* of the next try */
};

/* 0, ETIMEDOUT if the span was too short, or another errno. */
static int try_for_span(void *arg) {
    struct awaited *awaited = arg;
    struct timespec until = weft__clock_after(CLOCK, awaited->span);
    if (!awaited->semaphore) return JOIN(awaited->thread, awaited->value, &until);
    if (SEM_WAIT(awaited->semaphore, &until) == 0) return 0;
    return errno == EINTR ? ETIMEDOUT : errno;
}

static int try_now(struct awaited *awaited) {
    if (awaited->semaphore) return sem_trywait(awaited->semaphore) == 0 ? 0 : ETIMEDOUT;
    int error = pthread_tryjoin_np(awaited->thread, awaited->value);
    return error == EBUSY ? ETIMEDOUT : error;
}

static int block(struct awaited *awaited) {
    int error = ETIMEDOUT;
    int64_t left = weft_time_left();
    while (error == ETIMEDOUT && left > 0 && weft_check() == 0) {
        awaited->span = weft__next_slice(left);
        error = try_for_span(awaited);
        left -= awaited->span;
    }
    return error;
}

/* Between slices the pool's thread is free for other jobs, which may be what is awaited. */
static int wait_on_pool(struct awaited *awaited) {
    for (;;) {
        int error = try_now(awaited);
        if (error != ETIMEDOUT) return error;
        awaited->span = weft__next_slice(weft_time_left());
        int64_t end = weft_now() + awaited->span;
        error = weft_blocking(try_for_span, awaited);
        if (error >= 0 && error != ETIMEDOUT) return error;
        /* This takes time only under a virtual clock, or if the pool could get no thread. */
        if (weft_sleep_until(end) != 0) return ETIMEDOUT;
    }
}

/* The first in the queue may be pinned to a thread that is blocked, and waits for this very task.
 * So the others look for themselves now and then. */
static int wait_for_turn(struct awaited *awaited, weft_event *turn) {
    for (;;) {
        weft_op ops[] = {weft_op_event(turn), weft_op_sleep(10 * WEFT__SLICE)};
        int index = weft_select(ops, 2);
        if (index == 0) return wait_on_pool(awaited);
        int error = try_now(awaited);
        if (error != ETIMEDOUT || index < 0) return error;
    }
}

static int queue_and_wait(struct awaited *awaited) {
    struct weft__lot_entry entry = {.key = (uintptr_t)awaited->semaphore};
    weft__lot_lock(entry.key);
    bool is_first = !weft__lot_first(entry.key);
    weft__lot_add(&entry);
    weft__lot_unlock(entry.key);

    int error = is_first ? wait_on_pool(awaited) : wait_for_turn(awaited, &entry.woken);

    weft__lot_lock(entry.key);
    weft__lot_remove(&entry);
    struct weft__lot_entry *first = weft__lot_first(entry.key);
    if (first) weft_event_set(&first->woken);
    weft__lot_unlock(entry.key);
    return error;
}

static int wait_until(struct weft__interception *self, struct awaited awaited, int64_t due) {
    int saved_errno = errno;
    int error = try_now(&awaited);
    if (error != ETIMEDOUT) return error;
    weft_scope outer = weft__limit_thread_wait(self, due);
    if (weft__locks_held(self)) {
        error = block(&awaited);
    } else {
        weft__interception_suspend(self);
        error = awaited.semaphore ? queue_and_wait(&awaited) : wait_on_pool(&awaited);
        weft__interception_resume(self);
    }
    weft__end_thread_wait(self, &outer, error == ETIMEDOUT);
    errno = saved_errno;
    return error;
}

static int take(struct weft__interception *self, sem_t *semaphore, int64_t due) {
    int error = wait_until(self, (struct awaited){.semaphore = semaphore}, due);
    return (int)weft__libc_result(-error, errno);
}

WEFT__HOOK(int, sem_wait, sem_t *semaphore) {
    struct weft__interception *self = weft__intercepting();
    return self ? take(self, semaphore, WEFT_FOREVER) : WEFT__NEXT(sem_wait)(semaphore);
}

WEFT__HOOK(int, sem_timedwait, sem_t *semaphore, const struct timespec *until) {
    struct weft__interception *self = weft__intercepting();
    if (!self || !weft__is_valid_time(until)) return WEFT__NEXT(sem_timedwait)(semaphore, until);
    return take(self, semaphore, weft__due_at(CLOCK_REALTIME, until));
}

WEFT__HOOK(int, sem_clockwait, sem_t *semaphore, clockid_t clock, const struct timespec *until) {
    struct weft__interception *self = weft__intercepting();
    if (!self || !weft__is_valid_limit(clock, until))
        return WEFT__NEXT(sem_clockwait)(semaphore, clock, until);
    return take(self, semaphore, weft__due_at(clock, until));
}

static int join(struct weft__interception *self, pthread_t thread, void **value, int64_t due) {
    if (pthread_equal(thread, pthread_self())) return EDEADLK;
    return wait_until(self, (struct awaited){.thread = thread, .value = value}, due);
}

WEFT__HOOK(int, pthread_join, pthread_t thread, void **value) {
    struct weft__interception *self = weft__intercepting();
    return self ? join(self, thread, value, WEFT_FOREVER) : WEFT__NEXT(pthread_join)(thread, value);
}

WEFT__HOOK(int, pthread_timedjoin_np, pthread_t thread, void **value,
           const struct timespec *until) {
    struct weft__interception *self = weft__intercepting();
    if (!self || !weft__is_valid_limit(CLOCK_REALTIME, until))
        return WEFT__NEXT(pthread_timedjoin_np)(thread, value, until);
    return join(self, thread, value, weft__due_at(CLOCK_REALTIME, until));
}

WEFT__HOOK(int, pthread_clockjoin_np, pthread_t thread, void **value, clockid_t clock,
           const struct timespec *until) {
    struct weft__interception *self = weft__intercepting();
    if (!self || !weft__is_valid_limit(clock, until))
        return WEFT__NEXT(pthread_clockjoin_np)(thread, value, clock, until);
    return join(self, thread, value, weft__due_at(clock, until));
}

WEFT__HOOK(int, thrd_join, thrd_t thread, int *result) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return WEFT__NEXT(thrd_join)(thread, result);
    void *value = NULL;
    if (join(self, thread, &value, WEFT_FOREVER) != 0) return thrd_error;
    if (result) *result = (int)(intptr_t)value;
    return thrd_success;
}
