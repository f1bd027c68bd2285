/* Stand-ins for what the library asks of the host. Sockets, eventfds and epoll sets are the real
 * kernel's, but no call waits there: a thread sleeps here until its descriptor is ready. */
#include <err.h>
#include <poll.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/spin.h"
#include "model/counting/machine.h"

enum { FIRST_CPU_CLOCK = 1000, FIRST_THREAD_ID = 1 << 24, HEAP_CHUNK = 64 * 1024 };

unsigned machine_cores;

/* Time. */

static int64_t cpu_time_of(const struct thread *thread) {
    return (thread->slept_at ? thread->slept_at : self->now) - thread->time_asleep;
}

WRAP(int, clock_gettime, (clockid_t clock, struct timespec *time)) {
    if (clock == CLOCK_THREAD_CPUTIME_ID) clock = FIRST_CPU_CLOCK + (clockid_t)self->id;
    bool is_cpu = clock >= FIRST_CPU_CLOCK;
    machine_spend(is_cpu ? CALL_COST : CLOCK_COST);
    *time = weft__timespec(is_cpu ? cpu_time_of(&threads[clock - FIRST_CPU_CLOCK]) : self->now);
    return 0;
}

WRAP(int, pthread_getcpuclockid, (pthread_t thread, clockid_t *clock)) {
    *clock = FIRST_CPU_CLOCK + (clockid_t)(thread - FIRST_THREAD_ID);
    return 0;
}

/* Threads. Their numbers are too high for any real one. */

WRAP(unsigned, weft__usable_cores, (void)) {
    return machine_cores;
}

WRAP(int, weft__thread_start, (pthread_t * thread, bool quiet, void *(*body)(void *), void *arg)) {
    (void)quiet;
    *thread = FIRST_THREAD_ID + machine_start(body, arg)->id;
    return 0;
}

WRAP(pthread_t, pthread_self, (void)) {
    return FIRST_THREAD_ID + self->id;
}

WRAP(pid_t, gettid, (void)) {
    return (pid_t)(FIRST_THREAD_ID + self->id);
}

WRAP(int, pthread_detach, (pthread_t thread)) {
    (void)thread;
    return 0;
}

WRAP(void, weft__thread_name, (const char *format, ...)) {
    (void)format;
}

WRAP(bool, weft__thread_is_asleep, (pid_t thread)) {
    return threads[thread - FIRST_THREAD_ID].awaited;
}

WRAP(void, weft__futex_wait, (_Atomic uint32_t *word, uint32_t expected, int64_t deadline)) {
    machine_spend(CALL_COST);
    if (*word == expected) machine_sleep((const void *)word, deadline);
}

WRAP(void, weft__futex_wake, (_Atomic uint32_t *word)) {
    machine_spend(CALL_COST);
    machine_wake((const void *)word);
}

WRAP(void, weft__backoff, (unsigned *rounds)) {
    machine_spend(40 << *rounds);
    if (*rounds < 6) ++*rounds;
}

WRAP(int, pthread_mutex_lock, (pthread_mutex_t * mutex)) {
    weft__spin_lock((weft__spin *)mutex);
    return 0;
}

WRAP(int, pthread_mutex_trylock, (pthread_mutex_t * mutex)) {
    return weft__spin_try_lock((weft__spin *)mutex) ? 0 : EBUSY;
}

WRAP(int, pthread_mutex_unlock, (pthread_mutex_t * mutex)) {
    weft__spin_unlock_as((weft__spin *)mutex, 0);
    return 0;
}

WRAP(bool, weft__fence_all_threads_works, (void)) {
    return true;
}

WRAP(bool, weft__fence_all_threads, (void)) {
    counts.fences += counts.are_taken;
    machine_spend(FENCE_COST);
    return true;
}

/* Memory. No address is used twice, and no line is in the heaps of two threads. */

WRAP(void *, mmap, (void *at, size_t size, int protection, int flags, int fd, off_t offset)) {
    static uintptr_t next = 1ULL << 36;
    if (!at) {
        at = (void *)next;
        next += (size + HEAP_CHUNK - 1) / HEAP_CHUNK * HEAP_CHUNK;
    }
    return __real_mmap(at, size, protection, flags, fd, offset);
}

void *machine_map(size_t size) {
    void *memory =
        __wrap_mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) err(1, "mmap");
    return memory;
}

/* A block's size stands before it. */
WRAP(void *, aligned_alloc, (size_t alignment, size_t size)) {
    static struct heap { uintptr_t next, end; } heaps[MOST_THREADS];
    struct heap *heap = &heaps[self ? self->id : 0];
    size_t most = sizeof size + alignment + size;
    if (heap->end - heap->next < most) {
        heap->next = (uintptr_t)machine_map(most + HEAP_CHUNK);
        heap->end = heap->next + most + HEAP_CHUNK;
    }
    size_t *block = (size_t *)((heap->next + sizeof size + alignment - 1) / alignment * alignment);
    heap->next = (uintptr_t)block + size;
    block[-1] = size;
    return block;
}

WRAP(void *, malloc, (size_t size)) {
    return __wrap_aligned_alloc(16, size);
}

WRAP(void *, calloc, (size_t count, size_t size)) {
    return __wrap_malloc(count * size);
}

WRAP(void *, realloc, (size_t * block, size_t size)) {
    void *moved = __wrap_malloc(size);
    return block ? memcpy(moved, block, WEFT__MIN(size, block[-1])) : moved;
}

WRAP(void, free, (void *block)) {
    (void)block;
}

/* Descriptors. */

/* It holds the descriptor that each sleeping thread waits for. */
static int sleepers(void) {
    static int set;
    if (!set) set = epoll_create1(0);
    return set;
}

WRAP(int, epoll_ctl, (int set, int how, int fd, struct epoll_event *event)) {
    machine_spend(CALL_COST);
    int result = __real_epoll_ctl(set, how, fd, event);
    machine_poll();
    return result;
}

WRAP(int, epoll_wait, (int set, struct epoll_event *events, int room, int timeout)) {
    if (timeout != 0) errx(1, "an epoll_wait that sleeps has no stand-in");
    machine_spend(CALL_COST);
    return __real_epoll_wait(set, events, room, 0);
}

void machine_poll(void) {
    int saved_errno = errno;
    for (struct epoll_event event; __real_epoll_wait(sleepers(), &event, 1, 0) == 1;)
        machine_wake(event.data.ptr);
    errno = saved_errno;
}

static int sleep_in_set(int set, struct epoll_event *events, int room, int64_t deadline) {
    int count = __wrap_epoll_wait(set, events, room, 0);
    while (count == 0 && self->now < deadline) {
        struct epoll_event watch = {EPOLLIN | EPOLLONESHOT, {.ptr = events}};
        if (__real_epoll_ctl(sleepers(), EPOLL_CTL_ADD, set, &watch)) err(1, "epoll_ctl");
        machine_sleep(events, deadline);
        __real_epoll_ctl(sleepers(), EPOLL_CTL_DEL, set, NULL);
        count = __real_epoll_wait(set, events, room, 0);
    }
    return count;
}

WRAP(long, syscall, (long number, ...)) {
    if (number != SYS_epoll_pwait2) {
        errno = ENOSYS;
        return -1;
    }
    va_list args;
    va_start(args, number);
    int set = va_arg(args, int);
    struct epoll_event *events = va_arg(args, struct epoll_event *);
    int room = va_arg(args, int);
    const struct timespec *limit = va_arg(args, const struct timespec *);
    va_end(args);
    int64_t span = limit ? WEFT_SECONDS(limit->tv_sec) + limit->tv_nsec : WEFT_FOREVER;
    return sleep_in_set(set, events, room, weft__time_add(self->now, span));
}

/* A call that takes time, and may make another's descriptor ready. */
#define SYSTEM_CALL(result, name, parameters, arguments)                                           \
    WRAP(result, name, parameters) {                                                               \
        machine_spend(CALL_COST);                                                                  \
        result outcome = __real_##name arguments;                                                  \
        machine_poll();                                                                            \
        return outcome;                                                                            \
    }

SYSTEM_CALL(int, eventfd_write, (int a, eventfd_t b), (a, b))
SYSTEM_CALL(int, accept4, (int a, struct sockaddr *b, socklen_t *c, int d), (a, b, c, d))
SYSTEM_CALL(ssize_t, recv, (int a, void *b, size_t c, int d), (a, b, c, d))
SYSTEM_CALL(ssize_t, send, (int a, const void *b, size_t c, int d), (a, b, c, d))
SYSTEM_CALL(int, close, (int a), (a))
