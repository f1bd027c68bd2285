/* System calls. Each fails only in ways that its manual page allows. */
#include <fcntl.h>
#include <linux/futex.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "faults/inject.h"
#include "support/check.h"

enum { MOST_DESCRIPTORS = 256 };

static struct {
    pthread_mutex_t lock;
    struct epoll_event of[MOST_DESCRIPTORS][MOST_DESCRIPTORS]; /* by descriptor, then by set */
} watches; /* All zero is an unlocked mutex, and keeps the table out of the file. */

WRAP(int, epoll_ctl, int set, int how, int fd, struct epoll_event *event) {
    if (how == EPOLL_CTL_ADD && fails(NO_MEMORY, "epoll_ctl", ENOSPC)) return -1;
    CHECK(fd < MOST_DESCRIPTORS && set < MOST_DESCRIPTORS);
    pthread_mutex_lock(&watches.lock);
    int result = __real_epoll_ctl(set, how, fd, event);
    if (result == 0 && event->events & EPOLLET)
        watches.of[fd][set] = how == EPOLL_CTL_DEL ? (struct epoll_event){0} : *event;
    pthread_mutex_unlock(&watches.lock);
    return result;
}

/* What the kernel holds back, it announces with a new edge. */
static void announce_again(int fd) {
    pthread_mutex_lock(&watches.lock);
    for (int set = 0; set < MOST_DESCRIPTORS; set++)
        if (watches.of[fd][set].events)
            __real_epoll_ctl(set, EPOLL_CTL_MOD, fd, &watches.of[fd][set]);
    pthread_mutex_unlock(&watches.lock);
}

WRAP(int, fstat, int fd, struct stat *status) {
    return fails(NO_MEMORY, "fstat", ENOMEM) ? -1 : __real_fstat(fd, status);
}

static bool is_file(int fd) {
    return lseek(fd, 0, SEEK_CUR) >= 0;
}

static bool transfer_fails(int fd, const char *call) {
    if (fails(INTERRUPTION, call, EINTR) || fails(REFUSAL, call, EIO)) return true;
    if (is_file(fd) || !strikes(NOT_READY, call)) return false;
    announce_again(fd);
    errno = EAGAIN;
    return true;
}

static size_t shortened(int fd, size_t size, const char *call) {
    if (size < 2 || !strikes(SHORT_COUNT, call)) return size;
    announce_again(fd);
    return size > 64 ? size / 64 : 1;
}

#define WRAP_TRANSFER(type, name, arguments, ...)                                                  \
    WRAP(type, name, __VA_ARGS__) {                                                                \
        if (transfer_fails(fd, #name)) return -1;                                                  \
        size = shortened(fd, size, #name);                                                         \
        return __real_##name arguments;                                                            \
    }                                                                                              \
    END_WRAP

#define WRAP_PARTS(type, name, arguments, ...)                                                     \
    WRAP(type, name, __VA_ARGS__) {                                                                \
        if (transfer_fails(fd, #name)) return -1;                                                  \
        struct iovec first = {parts->iov_base, shortened(fd, parts->iov_len, #name)};              \
        if (first.iov_len < parts->iov_len) parts = &first, count = 1;                             \
        return __real_##name arguments;                                                            \
    }                                                                                              \
    END_WRAP

#define WRAP_WHOLE(type, name, arguments, ...)                                                     \
    WRAP(type, name, __VA_ARGS__) {                                                                \
        return transfer_fails(fd, #name) ? -1 : __real_##name arguments;                           \
    }                                                                                              \
    END_WRAP

#define WRAP_POLL(type, name, arguments, ...)                                                      \
    WRAP(type, name, __VA_ARGS__) {                                                                \
        if (fails(INTERRUPTION, #name, EINTR) || fails(NO_MEMORY, #name, ENOMEM)) return -1;       \
        return __real_##name arguments;                                                            \
    }                                                                                              \
    END_WRAP

/* For the calls that return their error. */
#define WRAP_STATUS(type, name, fault, status, arguments, ...)                                     \
    WRAP(type, name, __VA_ARGS__) {                                                                \
        return strikes(fault, #name) ? (status) : __real_##name arguments;                         \
    }                                                                                              \
    END_WRAP

typedef posix_spawn_file_actions_t actions;
typedef struct sockaddr address;

WRAP_TRANSFER(ssize_t, read, (fd, data, size), int fd, void *data, size_t size);
WRAP_TRANSFER(ssize_t, write, (fd, data, size), int fd, const void *data, size_t size);
WRAP_TRANSFER(ssize_t, recv, (fd, data, size, flags), int fd, void *data, size_t size, int flags);
WRAP_TRANSFER(ssize_t, send, (fd, data, size, flags), int fd, const void *data, size_t size,
              int flags);
WRAP_TRANSFER(ssize_t, pread, (fd, data, size, at), int fd, void *data, size_t size, off_t at);
WRAP_TRANSFER(ssize_t, pwrite, (fd, data, size, at), int fd, const void *data, size_t size,
              off_t at);
WRAP_TRANSFER(ssize_t, sendfile, (fd, from, at, size), int fd, int from, off_t *at, size_t size);
WRAP_PARTS(ssize_t, writev, (fd, parts, count), int fd, const struct iovec *parts, int count);
WRAP_PARTS(ssize_t, preadv2, (fd, parts, count, at, flags), int fd, const struct iovec *parts,
           int count, off_t at, int flags);
WRAP_PARTS(ssize_t, pwritev2, (fd, parts, count, at, flags), int fd, const struct iovec *parts,
           int count, off_t at, int flags);
WRAP_WHOLE(ssize_t, recvmsg, (fd, message, flags), int fd, struct msghdr *message, int flags);
WRAP_WHOLE(int, recvmmsg, (fd, all, count, flags, limit), int fd, struct mmsghdr *all,
           unsigned count, int flags, struct timespec *limit);
WRAP_WHOLE(int, sendmmsg, (fd, all, count, flags), int fd, struct mmsghdr *all, unsigned count,
           int flags);

WRAP_POLL(int, poll, (fds, count, limit), struct pollfd *fds, nfds_t count, int limit);
WRAP_POLL(int, ppoll, (fds, count, limit, mask), struct pollfd *fds, nfds_t count,
          const struct timespec *limit, const sigset_t *mask);
WRAP_CALL(int, epoll_wait, INTERRUPTION, EINTR, (set, events, room, limit), int set,
          struct epoll_event *events, int room, int limit);
WRAP_CALL(int, waitid, INTERRUPTION, EINTR, (type, id, child, flags), idtype_t type, id_t id,
          siginfo_t *child, int flags);

WRAP_CALL(int, socket, NO_DESCRIPTOR, EMFILE, (family, type, protocol), int family, int type,
          int protocol);
WRAP_CALL(int, eventfd, NO_DESCRIPTOR, EMFILE, (value, flags), unsigned value, int flags);
WRAP_CALL(int, epoll_create1, NO_DESCRIPTOR, EMFILE, (flags), int flags);
WRAP_CALL(int, pipe2, NO_DESCRIPTOR, EMFILE, (ends, flags), int *ends, int flags);

WRAP_CALL(int, bind, REFUSAL, EADDRINUSE, (fd, to, size), int fd, const address *to,
          socklen_t size);
WRAP_CALL(int, listen, REFUSAL, EADDRINUSE, (fd, backlog), int fd, int backlog);
WRAP_CALL(int, connect, REFUSAL, ENETUNREACH, (fd, to, size), int fd, const address *to,
          socklen_t size);
WRAP_CALL(int, shutdown, REFUSAL, ENOBUFS, (fd, how), int fd, int how);
WRAP_CALL(int, getsockname, REFUSAL, ENOBUFS, (fd, out, size), int fd, address *out,
          socklen_t *size);
WRAP_CALL(int, getpeername, REFUSAL, ENOBUFS, (fd, out, size), int fd, address *out,
          socklen_t *size);
WRAP_CALL(int, setsockopt, REFUSAL, ENOBUFS, (fd, level, name, value, size), int fd, int level,
          int name, const void *value, socklen_t size);
WRAP_CALL(int, getsockopt, REFUSAL, ENOBUFS, (fd, level, name, value, size), int fd, int level,
          int name, void *value, socklen_t *size);
WRAP_CALL(int, dup3, REFUSAL, EBUSY, (from, to, flags), int from, int to, int flags);
WRAP_CALL(int, fsync, REFUSAL, EIO, (fd), int fd);
WRAP_CALL(int, fdatasync, REFUSAL, EIO, (fd), int fd);
WRAP_CALL(int, lstat, NO_MEMORY, ENOMEM, (path, out), const char *path, struct stat *out);
WRAP_CALL(int, statx, REFUSAL, EIO, (at, path, flags, mask, out), int at, const char *path,
          int flags, unsigned mask, struct statx *out);
WRAP_CALL(int, renameat, REFUSAL, EIO, (at, from, to_at, to), int at, const char *from, int to_at,
          const char *to);
WRAP_CALL(int, unlinkat, REFUSAL, EIO, (at, path, flags), int at, const char *path, int flags);
WRAP_CALL(ssize_t, readlink, REFUSAL, EIO, (path, out, size), const char *path, char *out,
          size_t size);
WRAP_CALL(int, sched_getaffinity, REFUSAL, EPERM, (id, size, mask), pid_t id, size_t size,
          cpu_set_t *mask);

WRAP_STATUS(int, posix_spawnp, NO_MEMORY, EAGAIN, (id, name, plan, how, argv, environment),
            pid_t *id, const char *name, const actions *plan, const posix_spawnattr_t *how,
            char *const *argv, char *const *environment);
WRAP_STATUS(int, posix_spawn_file_actions_adddup2, NO_MEMORY, ENOMEM, (plan, from, to),
            actions *plan, int from, int to);
WRAP_STATUS(int, posix_spawn_file_actions_addopen, NO_MEMORY, ENOMEM, (plan, fd, path, flags, mode),
            actions *plan, int fd, const char *path, int flags, mode_t mode);
WRAP_STATUS(int, posix_spawn_file_actions_addchdir_np, NO_MEMORY, ENOMEM, (plan, path),
            actions *plan, const char *path);
WRAP_STATUS(int, posix_spawn_file_actions_addclosefrom_np, NO_MEMORY, ENOMEM, (plan, from),
            actions *plan, int from);
WRAP_STATUS(int, getaddrinfo, NO_MEMORY, EAI_MEMORY, (host, port, hints, out), const char *host,
            const char *port, const struct addrinfo *hints, struct addrinfo **out);

WRAP(ssize_t, sendmsg, int fd, const struct msghdr *message, int flags) {
    if (transfer_fails(fd, "sendmsg")) return -1;
    struct iovec first = *message->msg_iov;
    bool is_stream = message->msg_iovlen > 1; /* the library sends a datagram as one part */
    if (!is_stream ||
        (first.iov_len = shortened(fd, first.iov_len, "sendmsg")) == message->msg_iov->iov_len)
        return __real_sendmsg(fd, message, flags);
    return __real_sendmsg(fd, &(struct msghdr){.msg_iov = &first, .msg_iovlen = 1}, flags);
}

WRAP(int, accept4, int fd, address *peer, socklen_t *size, int flags) {
    if (fails(NO_DESCRIPTOR, "accept4", EMFILE) || fails(NO_MEMORY, "accept4", ENOBUFS) ||
        transfer_fails(fd, "accept4"))
        return -1;
    return __real_accept4(fd, peer, size, flags);
}

/* Linux closes the descriptor whatever it then reports. */
WRAP(int, close, int fd) {
    if (fd >= 0 && fd < MOST_DESCRIPTORS) {
        pthread_mutex_lock(&watches.lock);
        memset(watches.of[fd], 0, sizeof watches.of[fd]);
        pthread_mutex_unlock(&watches.lock);
    }
    CHECK_THAT(__real_close(fd) == 0, "descriptor %d was closed twice", fd);
    return fails(INTERRUPTION, "close", EINTR) || fails(REFUSAL, "close", EIO) ? -1 : 0;
}

WRAP(int, openat, int at, const char *path, int flags, mode_t mode) {
    if (fails(NO_DESCRIPTOR, "open", EMFILE) || fails(REFUSAL, "open", EACCES)) return -1;
    return __real_openat(at, path, flags, mode);
}

WRAP(int, open, const char *path, int flags, mode_t mode) {
    return __wrap_openat(AT_FDCWD, path, flags, mode);
}

WRAP(FILE *, fopen, const char *path, const char *mode) {
    if (fails(NO_DESCRIPTOR, "fopen", EMFILE) || fails(NO_MEMORY, "fopen", ENOMEM)) return NULL;
    return __real_fopen(path, mode);
}

WRAP(FILE *, fopencookie, void *cookie, const char *mode, cookie_io_functions_t calls) {
    return fails(NO_MEMORY, "fopencookie", ENOMEM) ? NULL : __real_fopencookie(cookie, mode, calls);
}

WRAP(int, fcntl, int fd, int command, long argument) {
    if (command == F_DUPFD_CLOEXEC && fails(NO_DESCRIPTOR, "fcntl", EMFILE)) return -1;
    return __real_fcntl(fd, command, argument);
}

static bool raw_call_fails(long number, long second) {
    switch (number) {
    case SYS_futex:
        return second == FUTEX_WAIT_BITSET_PRIVATE && fails(INTERRUPTION, "futex", EINTR);
    case SYS_epoll_pwait2:
        return fails(INTERRUPTION, "epoll_pwait2", EINTR) || fails(REFUSAL, "epoll_pwait2", EPERM);
    case SYS_pidfd_open:
        return fails(NO_DESCRIPTOR, "pidfd_open", EMFILE);
    case SYS_membarrier:
        return fails(NO_MEMORY, "membarrier", ENOMEM);
    case SYS_process_vm_readv:
    case SYS_sched_getattr:
    case SYS_sched_setattr:
        return fails(REFUSAL, "syscall", EPERM);
    default:
        return false;
    }
}

/* Like the real one, it passes six arguments on, however many were given. */
WRAP(long, syscall, long number, long a, long b, long c, long d, long e, long f) {
    return raw_call_fails(number, (int)b) ? -1 : __real_syscall(number, a, b, c, d, e, f);
}
