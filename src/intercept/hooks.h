/* A hook is this library's definition of a function of the C library. The dynamic linker gives it
 * to every caller in the process, and it passes on to the next definition what it leaves alone. */
#ifndef WEFT_INTERCEPT_HOOKS_H
#define WEFT_INTERCEPT_HOOKS_H

#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>
#include <weft/common.h>

// clang-format off
#define WEFT__HOOKS(X)                                                                             \
    X(read) X(readv) X(preadv2) X(preadv64v2) X(recv) X(recvfrom) X(recvmsg) X(recvmmsg)           \
    X(write) X(writev) X(pwritev2) X(pwritev64v2) X(send) X(sendto) X(sendmsg) X(sendmmsg)         \
    X(sendfile) X(sendfile64) X(connect) X(accept) X(accept4)                                      \
    X(close) X(dup2) X(dup3) X(close_range) X(closefrom) X(fclose) X(pclose) X(freopen)            \
    X(freopen64)                                                                                   \
    X(poll) X(ppoll) X(select) X(pselect) X(epoll_wait) X(epoll_pwait) X(epoll_pwait2)             \
    X(__read_chk) X(__recv_chk) X(__recvfrom_chk) X(__poll_chk) X(__ppoll_chk)                     \
    X(sleep) X(usleep) X(nanosleep) X(clock_nanosleep) X(thrd_sleep) X(getaddrinfo)                \
    X(pthread_cond_wait) X(pthread_cond_timedwait) X(pthread_cond_clockwait)                       \
    X(pthread_cond_signal) X(pthread_cond_broadcast)                                               \
    X(cnd_wait) X(cnd_timedwait) X(cnd_signal) X(cnd_broadcast)                                    \
    X(sem_wait) X(sem_timedwait) X(sem_clockwait)                                                  \
    X(pthread_join) X(pthread_timedjoin_np) X(pthread_clockjoin_np) X(thrd_join)                   \
    X(pthread_mutex_lock) X(pthread_mutex_trylock) X(pthread_mutex_timedlock)                      \
    X(pthread_mutex_clocklock) X(pthread_mutex_unlock)                                             \
    X(pthread_rwlock_rdlock) X(pthread_rwlock_tryrdlock) X(pthread_rwlock_timedrdlock)             \
    X(pthread_rwlock_clockrdlock) X(pthread_rwlock_wrlock) X(pthread_rwlock_trywrlock)             \
    X(pthread_rwlock_timedwrlock) X(pthread_rwlock_clockwrlock) X(pthread_rwlock_unlock)           \
    X(pthread_spin_lock) X(pthread_spin_trylock) X(pthread_spin_unlock)                            \
    X(mtx_lock) X(mtx_trylock) X(mtx_timedlock) X(mtx_unlock)                                      \
    X(flockfile) X(ftrylockfile) X(funlockfile) X(pthread_once) X(call_once)
// clang-format on

/* The C library declares these only for fortified programs, or only in later versions. */
// NOLINTBEGIN(readability-redundant-declaration,readability-inconsistent-declaration-parameter-name)
ssize_t __read_chk(int, void *, size_t, size_t);
ssize_t __recv_chk(int, void *, size_t, size_t, int);
ssize_t __recvfrom_chk(int, void *, size_t, size_t, int, __SOCKADDR_ARG, socklen_t *);
int __poll_chk(struct pollfd *, nfds_t, int, size_t);
int __ppoll_chk(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *, size_t);
int epoll_pwait2(int, struct epoll_event *, int, const struct timespec *, const sigset_t *);
// NOLINTEND(readability-redundant-declaration,readability-inconsistent-declaration-parameter-name)

#define WEFT__HOOK_INDEX(name) WEFT__HOOK_##name,
enum weft__hook { WEFT__HOOKS(WEFT__HOOK_INDEX) WEFT__HOOK_COUNT };

#define WEFT__DECLARE_HOOK(name) __typeof__(name) weft__hook_##name;
WEFT__HOOKS(WEFT__DECLARE_HOOK)

/* Begins the definition of a hook. It has a name of its own too, which nothing can take over. */
#define WEFT__HOOK(result, name, ...)                                                              \
    WEFT_API __typeof__(name) weft__export_##name __asm__(#name)                                   \
        __attribute__((alias("weft__hook_" #name)));                                               \
    result weft__hook_##name(__VA_ARGS__)

extern _Atomic(void *) weft__next_definitions[WEFT__HOOK_COUNT];
void *weft__find_next_definition(enum weft__hook hook);

static inline void *weft__next_definition(enum weft__hook hook) {
    /* Relaxed: it points to code, and every thread finds the same. */
    void *next = atomic_load_explicit(&weft__next_definitions[hook], memory_order_relaxed);
    return __builtin_expect(next != NULL, 1) ? next : weft__find_next_definition(hook);
}

/* The function that the hook stands in front of: WEFT__NEXT(read)(fd, buffer, size). */
#define WEFT__NEXT(name) ((__typeof__(&(name)))weft__next_definition(WEFT__HOOK_##name))

/* Stops the process with a message unless the program's calls reach the hooks. */
void weft__check_link_order(void);

#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#define WEFT__UNDER_TSAN
#endif
#endif
#ifdef __SANITIZE_THREAD__
#define WEFT__UNDER_TSAN
#endif

#endif
