/* Keeps weft's own calls to the C library from being intercepted.
 *
 * The build puts this header in front of each of the library's sources. It makes the compiler call
 * weft__own_read where the source says `read`, and so on. Those wrappers set the mark that
 * weft_is_own_call reads. The `abi` test fails if the library names a function that weft::intercept
 * replaces and that is missing here. Locks need no wrapper, since their stand-ins only count. */
#ifndef WEFT_BASE_OWN_CALLS_H
#define WEFT_BASE_OWN_CALLS_H

/* For each: its result, its name, its parameters, and their names. */
// clang-format off
#define WEFT__OWN_CALLS(X)                                                                         \
    X(ssize_t, read, (int a, void *b, size_t c), (a, b, c))                                        \
    X(ssize_t, readv, (int a, const struct iovec *b, int c), (a, b, c))                            \
    X(ssize_t, preadv2, (int a, const struct iovec *b, int c, off_t d, int e), (a, b, c, d, e))    \
    X(ssize_t, recv, (int a, void *b, size_t c, int d), (a, b, c, d))                              \
    X(ssize_t, recvfrom, (int a, void *b, size_t c, int d, __SOCKADDR_ARG e, socklen_t *f),        \
      (a, b, c, d, e, f))                                                                          \
    X(ssize_t, recvmsg, (int a, struct msghdr *b, int c), (a, b, c))                               \
    X(int, recvmmsg, (int a, struct mmsghdr *b, unsigned c, int d, struct timespec *e),            \
      (a, b, c, d, e))                                                                             \
    X(ssize_t, write, (int a, const void *b, size_t c), (a, b, c))                                 \
    X(ssize_t, writev, (int a, const struct iovec *b, int c), (a, b, c))                           \
    X(ssize_t, pwritev2, (int a, const struct iovec *b, int c, off_t d, int e), (a, b, c, d, e))   \
    X(ssize_t, send, (int a, const void *b, size_t c, int d), (a, b, c, d))                        \
    X(ssize_t, sendto,                                                                             \
      (int a, const void *b, size_t c, int d, __CONST_SOCKADDR_ARG e, socklen_t f),                \
      (a, b, c, d, e, f))                                                                          \
    X(ssize_t, sendmsg, (int a, const struct msghdr *b, int c), (a, b, c))                         \
    X(int, sendmmsg, (int a, struct mmsghdr *b, unsigned c, int d), (a, b, c, d))                  \
    X(ssize_t, sendfile, (int a, int b, off_t *c, size_t d), (a, b, c, d))                         \
    X(int, connect, (int a, __CONST_SOCKADDR_ARG b, socklen_t c), (a, b, c))                       \
    X(int, accept, (int a, __SOCKADDR_ARG b, socklen_t *c), (a, b, c))                             \
    X(int, accept4, (int a, __SOCKADDR_ARG b, socklen_t *c, int d), (a, b, c, d))                  \
    X(int, close, (int a), (a))                                                                    \
    X(int, dup2, (int a, int b), (a, b))                                                           \
    X(int, dup3, (int a, int b, int c), (a, b, c))                                                 \
    X(int, poll, (struct pollfd *a, nfds_t b, int c), (a, b, c))                                   \
    X(int, ppoll, (struct pollfd *a, nfds_t b, const struct timespec *c, const sigset_t *d),       \
      (a, b, c, d))                                                                                \
    X(int, epoll_wait, (int a, struct epoll_event *b, int c, int d), (a, b, c, d))                 \
    X(int, usleep, (useconds_t a), (a))                                                            \
    X(int, nanosleep, (const struct timespec *a, struct timespec *b), (a, b))                      \
    X(int, clock_nanosleep, (clockid_t a, int b, const struct timespec *c, struct timespec *d),    \
      (a, b, c, d))                                                                                \
    X(int, getaddrinfo,                                                                            \
      (const char *a, const char *b, const struct addrinfo *c, struct addrinfo **d), (a, b, c, d)) \
    X(int, pthread_join, (pthread_t a, void **b), (a, b))                                          \
    X(int, pthread_cond_wait, (pthread_cond_t *a, pthread_mutex_t *b), (a, b))                     \
    X(int, pthread_cond_timedwait,                                                                 \
      (pthread_cond_t *a, pthread_mutex_t *b, const struct timespec *c), (a, b, c))                \
    X(int, pthread_cond_clockwait,                                                                 \
      (pthread_cond_t *a, pthread_mutex_t *b, clockid_t c, const struct timespec *d),              \
      (a, b, c, d))                                                                                \
    X(int, pthread_cond_signal, (pthread_cond_t *a), (a))                                          \
    X(int, pthread_cond_broadcast, (pthread_cond_t *a), (a))                                       \
    X(int, sem_wait, (sem_t *a), (a))
// clang-format on

/* They nest, and the caller must not park in between. */
void weft__own_call_begin(void);
void weft__own_call_end(void);

#if defined(WEFT__RENAMES_OWN_CALLS) && !defined(WEFT__DEFINES_OWN_CALLS)
#define WEFT__PRAGMA(text) _Pragma(#text)
#define WEFT__RENAME(result, name, parameters, arguments)                                          \
    WEFT__PRAGMA(redefine_extname name weft__own_##name)
WEFT__OWN_CALLS(WEFT__RENAME)

/* The fortified headers turn these five into inline functions that name their symbols outright. */
#if defined(_FORTIFY_SOURCE) && _FORTIFY_SOURCE > 0
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
__typeof__(read) weft__own_read;
__typeof__(recv) weft__own_recv;
__typeof__(recvfrom) weft__own_recvfrom;
__typeof__(poll) weft__own_poll;
__typeof__(ppoll) weft__own_ppoll;
#define read weft__own_read
#define recv weft__own_recv
#define recvfrom weft__own_recvfrom
#define poll weft__own_poll
#define ppoll weft__own_ppoll
#endif
#endif

#endif
