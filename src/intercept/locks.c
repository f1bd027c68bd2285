/* The hooks of the locks. They only keep count. A task that holds a lock never parks, so waiting
 * for one means waiting for another thread, as it always did. */
#include "locks.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>

/* EOWNERDEAD hands over a robust mutex too. */
static inline int note_if_taken(const volatile void *lock, int result) {
    if (result == 0 || result == EOWNERDEAD) weft__note_locked(lock);
    return result;
}

// NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type
#define LOCK(name, type)                                                                           \
    WEFT__HOOK(int, name, type *lock) {                                                            \
        if (!weft__interceptions_here) return WEFT__NEXT(name)(lock);                              \
        return note_if_taken(lock, WEFT__NEXT(name)(lock));                                        \
    }
#define TIMED_LOCK(name, type)                                                                     \
    WEFT__HOOK(int, name, type *lock, const struct timespec *until) {                              \
        return note_if_taken(lock, WEFT__NEXT(name)(lock, until));                                 \
    }
#define CLOCK_LOCK(name, type)                                                                     \
    WEFT__HOOK(int, name, type *lock, clockid_t clock, const struct timespec *until) {             \
        return note_if_taken(lock, WEFT__NEXT(name)(lock, clock, until));                          \
    }
#define UNLOCK(name, type)                                                                         \
    WEFT__HOOK(int, name, type *lock) {                                                            \
        weft__note_unlocked(lock);                                                                 \
        return WEFT__NEXT(name)(lock);                                                             \
    }
// NOLINTEND(bugprone-macro-parentheses)

LOCK(pthread_mutex_lock, pthread_mutex_t)
LOCK(pthread_mutex_trylock, pthread_mutex_t)
TIMED_LOCK(pthread_mutex_timedlock, pthread_mutex_t)
CLOCK_LOCK(pthread_mutex_clocklock, pthread_mutex_t)
UNLOCK(pthread_mutex_unlock, pthread_mutex_t)

LOCK(pthread_rwlock_rdlock, pthread_rwlock_t)
LOCK(pthread_rwlock_tryrdlock, pthread_rwlock_t)
TIMED_LOCK(pthread_rwlock_timedrdlock, pthread_rwlock_t)
CLOCK_LOCK(pthread_rwlock_clockrdlock, pthread_rwlock_t)
LOCK(pthread_rwlock_wrlock, pthread_rwlock_t)
LOCK(pthread_rwlock_trywrlock, pthread_rwlock_t)
TIMED_LOCK(pthread_rwlock_timedwrlock, pthread_rwlock_t)
CLOCK_LOCK(pthread_rwlock_clockwrlock, pthread_rwlock_t)
UNLOCK(pthread_rwlock_unlock, pthread_rwlock_t)

LOCK(pthread_spin_lock, pthread_spinlock_t)
LOCK(pthread_spin_trylock, pthread_spinlock_t)
UNLOCK(pthread_spin_unlock, pthread_spinlock_t)

_Static_assert(thrd_success == 0, "C11's locks report success as the others do");
LOCK(mtx_lock, mtx_t)
LOCK(mtx_trylock, mtx_t)
TIMED_LOCK(mtx_timedlock, mtx_t)
UNLOCK(mtx_unlock, mtx_t)

LOCK(ftrylockfile, FILE)

WEFT__HOOK(void, flockfile, FILE *file) {
    WEFT__NEXT(flockfile)(file);
    weft__note_locked(file);
}

WEFT__HOOK(void, funlockfile, FILE *file) {
    weft__note_unlocked(file);
    WEFT__NEXT(funlockfile)(file);
}

static void end_once(const void *const *once) {
    weft__note_unlocked(*once);
}

/* The initialiser of a std::call_once may throw. */
#define HOLD_TO_END_OF_BLOCK(once)                                                                 \
    weft__note_locked(once);                                                                       \
    __attribute__((cleanup(end_once), unused)) const void *const held = (once)

WEFT__HOOK(int, pthread_once, pthread_once_t *once, void (*initialise)(void)) {
    if (!weft__interceptions_here) return WEFT__NEXT(pthread_once)(once, initialise);
    HOLD_TO_END_OF_BLOCK(once);
    return WEFT__NEXT(pthread_once)(once, initialise);
}

WEFT__HOOK(void, call_once, once_flag *once, void (*initialise)(void)) {
    HOLD_TO_END_OF_BLOCK(once);
    WEFT__NEXT(call_once)(once, initialise);
}

/* The guards of C++ statics. */

#ifdef WEFT__UNDER_TSAN
/* ThreadSanitizer's own cannot be overridden, so the build has the linker wrap them. */
#define GUARD_HOOK(name) __wrap___cxa_guard_##name
WEFT_API __attribute__((weak)) int __real___cxa_guard_acquire(atomic_int *guard);
WEFT_API __attribute__((weak)) void __real___cxa_guard_release(atomic_int *guard);
WEFT_API __attribute__((weak)) void __real___cxa_guard_abort(atomic_int *guard);

static bool take_guard(atomic_int *guard) {
    return __real___cxa_guard_acquire(guard);
}

static void give_guard(atomic_int *guard, bool is_done) {
    (is_done ? __real___cxa_guard_release : __real___cxa_guard_abort)(guard);
}
#else
/* These hooks have nothing to pass on to if the C++ runtime is linked statically or loaded later,
 * so they do the work. The C++ ABI fixes the first byte, and the others are as in libstdc++. */
#define GUARD_HOOK(name) __cxa_guard_##name
enum { DONE = 1, TAKEN = 1 << 8, AWAITED = 1 << 16 };

static bool take_guard(atomic_int *guard) {
    for (;;) {
        int state = 0;
        if (atomic_compare_exchange_strong(guard, &state, TAKEN)) return true;
        if (state & DONE) return false;
        if (atomic_compare_exchange_strong(guard, &state, state | AWAITED))
            syscall(SYS_futex, guard, FUTEX_WAIT, state | AWAITED, NULL);
    }
}

static void give_guard(atomic_int *guard, bool is_done) {
    if (atomic_exchange(guard, is_done ? DONE : 0) & AWAITED)
        syscall(SYS_futex, guard, FUTEX_WAKE, INT_MAX);
}
#endif

WEFT_API int GUARD_HOOK(acquire)(atomic_int *guard);
WEFT_API void GUARD_HOOK(release)(atomic_int *guard);
WEFT_API void GUARD_HOOK(abort)(atomic_int *guard);

int GUARD_HOOK(acquire)(atomic_int *guard) {
    bool is_taken = take_guard(guard);
    if (is_taken) weft__note_locked(guard);
    return is_taken;
}

void GUARD_HOOK(release)(atomic_int *guard) {
    weft__note_unlocked(guard);
    give_guard(guard, true);
}

void GUARD_HOOK(abort)(atomic_int *guard) {
    weft__note_unlocked(guard);
    give_guard(guard, false);
}
