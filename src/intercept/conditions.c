/* The hooks of condition variables.
 *
 * A task joins the lot before it unlocks the mutex, so whoever changes the condition under that
 * mutex finds it there. A signal wakes the first such task, and goes on to the C library for the
 * threads. Waking one of each is allowed, since any wait may end for no reason. So it also wakes
 * the first task that blocks its thread, which may be the thread that the parked one needs. */
#include <string.h>

#include "locks.h"
#include "lot.h"
#include "waits.h"

/* No call tells a condition's attributes, and where glibc keeps them has changed even within one
 * release of Debian. So each is found as the bits that it sets in a new condition. */
enum { WORDS = sizeof(pthread_cond_t) / sizeof(unsigned) };
static unsigned shared_bits[WORDS], monotonic_bits[WORDS];

static void find_bits(unsigned bits[WORDS], int sharing, clockid_t clock) {
    pthread_condattr_t attributes;
    pthread_cond_t condition;
    pthread_condattr_init(&attributes);
    pthread_condattr_setpshared(&attributes, sharing);
    pthread_condattr_setclock(&attributes, clock);
    pthread_cond_init(&condition, &attributes);
    memcpy(bits, &condition, sizeof condition);
    pthread_cond_destroy(&condition);
    pthread_condattr_destroy(&attributes);
}

static void find_all_bits(void) {
    find_bits(shared_bits, PTHREAD_PROCESS_SHARED, CLOCK_REALTIME);
    find_bits(monotonic_bits, PTHREAD_PROCESS_PRIVATE, CLOCK_MONOTONIC);
}

static bool has_attribute(pthread_cond_t *condition, const unsigned bits[WORDS]) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    WEFT__NEXT(pthread_once)(&once, find_all_bits);
    /* Relaxed: other threads change the rest of the word, but never these bits. */
    const atomic_uint *words = (const void *)condition;
    for (size_t i = 0; i < WORDS; i++)
        if (bits[i] && atomic_load_explicit(&words[i], memory_order_relaxed) & bits[i]) return true;
    return false;
}

struct waiter {
    struct weft__lot_entry entry;
    /* A task that blocks its thread waits on this. The program's condition may be freed as soon as
     * it is broadcast, even between two slices of the wait. */
    pthread_cond_t own;
};

static uintptr_t key_of(const void *condition, bool parks) {
    return (uintptr_t)condition + !parks;
}

static void wake_under(uintptr_t key, bool all) {
    if (!weft__lot_may_hold(key) || !weft__lot_lock(key)) return;
    do {
        struct weft__lot_entry *entry = weft__lot_first(key);
        if (!entry) break;
        weft__lot_remove(entry);
        weft_event_set(&entry->woken);
        WEFT__NEXT(pthread_cond_signal)(&((struct waiter *)entry)->own);
    } while (all);
    weft__lot_unlock(key);
}

/* Even inside a call of weft's own: the log hook may be feeding an intercepted task. */
static void wake(const void *condition, bool all) {
    wake_under(key_of(condition, true), all);
    wake_under(key_of(condition, false), all);
}

/* This and `block` give ETIMEDOUT for a wait that only the lot can tell the outcome of. */
static int park(struct weft__interception *self, pthread_mutex_t *mutex, weft_event *woken) {
    int error = WEFT__NEXT(pthread_mutex_unlock)(mutex);
    if (error) return error;
    weft__interception_suspend(self);
    weft_event_wait(woken);
    weft__interception_resume(self);
    error = WEFT__NEXT(pthread_mutex_lock)(mutex);
    return error ? error : ETIMEDOUT;
}

static int block_for(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t span) {
    if (span == WEFT_FOREVER) return WEFT__NEXT(pthread_cond_wait)(condition, mutex);
    struct timespec until = weft__clock_after(CLOCK_MONOTONIC, span);
    return WEFT__NEXT(pthread_cond_clockwait)(condition, mutex, CLOCK_MONOTONIC, &until);
}

/* It looks for a cancel between slices. The C library forgets a signal that comes just then, but
 * the lot does not. */
static int block(pthread_cond_t *condition, pthread_mutex_t *mutex, weft_event *woken) {
    int error;
    int64_t left = weft_time_left();
    do {
        int64_t span = weft_check() ? 0 : weft__next_slice(left);
        error = block_for(condition, mutex, span);
        left -= span;
    } while (error == ETIMEDOUT && left > 0 && weft_check() == 0 && !weft_event_is_set(woken));
    return error;
}

static int wait_in_lot(struct weft__interception *self, pthread_cond_t *condition,
                       pthread_mutex_t *mutex, bool may_park) {
    struct waiter waiter = {{.key = key_of(condition, may_park)}, PTHREAD_COND_INITIALIZER};
    struct weft__lot_entry *entry = &waiter.entry;
    weft__lot_lock(entry->key);
    weft__lot_add(entry);
    weft__lot_unlock(entry->key);
    int error =
        may_park ? park(self, mutex, &entry->woken) : block(&waiter.own, mutex, &entry->woken);
    /* A signal that raced with the time limit was given to this task, and so must count. */
    weft__lot_lock(entry->key);
    bool was_woken = !entry->next;
    if (!was_woken) weft__lot_remove(entry);
    weft__lot_unlock(entry->key);
    pthread_cond_destroy(&waiter.own);
    return error == ETIMEDOUT && was_woken ? 0 : error;
}

static int wait_until(struct weft__interception *self, pthread_cond_t *condition,
                      pthread_mutex_t *mutex, int64_t due) {
    unsigned given_up = weft__find_lock(self, mutex) >= 0;
    bool may_park = weft__locks_held(self) == given_up;
    /* Another process's signal would not reach the lot, and a cancel ends no wait without limit. */
    bool is_plain = has_attribute(condition, shared_bits) || (!may_park && due == WEFT_FOREVER);
    weft_scope outer = weft__limit_thread_wait(self, due);
    int error = is_plain ? block_for(condition, mutex, weft_check() ? 0 : weft_time_left())
                         : wait_in_lot(self, condition, mutex, may_park);
    weft__end_thread_wait(self, &outer, error == ETIMEDOUT);
    return error;
}

WEFT__HOOK(int, pthread_cond_wait, pthread_cond_t *condition, pthread_mutex_t *mutex) {
    struct weft__interception *self = weft__intercepting();
    if (!self) return WEFT__NEXT(pthread_cond_wait)(condition, mutex);
    return wait_until(self, condition, mutex, WEFT_FOREVER);
}

WEFT__HOOK(int, pthread_cond_timedwait, pthread_cond_t *condition, pthread_mutex_t *mutex,
           const struct timespec *until) {
    struct weft__interception *self = weft__intercepting();
    if (!self || !weft__is_valid_time(until))
        return WEFT__NEXT(pthread_cond_timedwait)(condition, mutex, until);
    clockid_t clock = has_attribute(condition, monotonic_bits) ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    return wait_until(self, condition, mutex, weft__due_at(clock, until));
}

WEFT__HOOK(int, pthread_cond_clockwait, pthread_cond_t *condition, pthread_mutex_t *mutex,
           clockid_t clock, const struct timespec *until) {
    struct weft__interception *self = weft__intercepting();
    if (!self || !weft__is_valid_limit(clock, until))
        return WEFT__NEXT(pthread_cond_clockwait)(condition, mutex, clock, until);
    return wait_until(self, condition, mutex, weft__due_at(clock, until));
}

WEFT__HOOK(int, pthread_cond_signal, pthread_cond_t *condition) {
    int result = WEFT__NEXT(pthread_cond_signal)(condition);
    wake(condition, false);
    return result;
}

WEFT__HOOK(int, pthread_cond_broadcast, pthread_cond_t *condition) {
    int result = WEFT__NEXT(pthread_cond_broadcast)(condition);
    wake(condition, true);
    return result;
}

/* In glibc, C11's conditions and mutexes are the pthread ones under other names. */

static int c11_result(int error) {
    if (error == ETIMEDOUT) return thrd_timedout;
    return error ? thrd_error : thrd_success;
}

WEFT__HOOK(int, cnd_wait, cnd_t *condition, mtx_t *mutex) {
    if (!weft__intercepting()) return WEFT__NEXT(cnd_wait)(condition, mutex);
    return c11_result(weft__hook_pthread_cond_wait((void *)condition, (void *)mutex));
}

WEFT__HOOK(int, cnd_timedwait, cnd_t *condition, mtx_t *mutex, const struct timespec *until) {
    if (!weft__intercepting()) return WEFT__NEXT(cnd_timedwait)(condition, mutex, until);
    return c11_result(weft__hook_pthread_cond_timedwait((void *)condition, (void *)mutex, until));
}

WEFT__HOOK(int, cnd_signal, cnd_t *condition) {
    int result = WEFT__NEXT(cnd_signal)(condition);
    wake(condition, false);
    return result;
}

WEFT__HOOK(int, cnd_broadcast, cnd_t *condition) {
    int result = WEFT__NEXT(cnd_broadcast)(condition);
    wake(condition, true);
    return result;
}
