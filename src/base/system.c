#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/affinity.h"
#include "base/clock.h"
#include "base/inversion.h"
#include "base/spin.h"
#include "base/valgrind.h"

enum {
    PAUSE_ROUNDS = 7,
    FIRST_STAGE_ROUNDS = PAUSE_ROUNDS + 4, /* enough sleeps for each nice thread to have a tick */
    YIELD_ROUNDS = 64,
    BACKOFF_SLEEP_NS = 50000
};

static void pause_processor(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

void weft__backoff(unsigned *rounds) {
    unsigned round = *rounds;
    if (round < YIELD_ROUNDS) *rounds = round + 1;
    if (round < PAUSE_ROUNDS) {
        for (unsigned i = 0; i < 2U << round; i++) pause_processor();
        return;
    }
    /* A yield could give a nice thread a whole time slice, where a sleep's end interrupts it. */
    bool may_be_inverted = weft__ask_for_pause(round < FIRST_STAGE_ROUNDS ? WEFT__NICE_THREADS_PAUSE
                                                                          : WEFT__WORKERS_PAUSE);
    if (round < YIELD_ROUNDS && !may_be_inverted)
        sched_yield();
    else
        clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){0, BACKOFF_SLEEP_NS}, NULL);
}

void weft__futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t deadline) {
    int saved_errno = errno;
    struct timespec until = weft__timespec(deadline);
    weft__nice_thread_rests(true);
    syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected,
            deadline == INT64_MAX ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY);
    weft__nice_thread_rests(false);
    errno = saved_errno;
}

void weft__futex_wake(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

bool weft__fence_all_threads_works(void) {
    return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

bool weft__fence_all_threads(void) {
    for (unsigned rounds = 0;; weft__backoff(&rounds)) {
        if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0) return true;
        if (errno != ENOMEM) return false;
    }
}

int weft__thread_start(pthread_t *thread, bool quiet, void *(*body)(void *), void *arg) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    const struct weft__cores *cores = weft__cores_before_pin();
    if (cores) pthread_attr_setaffinity_np(&attributes, sizeof *cores, cores->sets);
    sigset_t extra;
    sigset_t saved;
    (quiet ? sigfillset : sigemptyset)(&extra);
    pthread_sigmask(SIG_BLOCK, &extra, &saved);
    int error = pthread_create(thread, &attributes, body, arg);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return -error;
}

void weft__thread_name(const char *format, ...) {
    char name[16];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(name, sizeof name, format, args);
    va_end(args);
    prctl(PR_SET_NAME, name);
}

bool weft__thread_is_asleep(pid_t thread) {
    char path[64];
    char stat[128];
    (void)snprintf(path, sizeof path, "/proc/self/task/%d/stat", (int)thread);
    /* With no descriptor to spare, or no /proc, a needless rescue is the cheaper mistake. */
    if (weft__read_text(path, stat, sizeof stat) < 0) return true;
    const char *name_end = strrchr(stat, ')');
    return name_end && name_end[1] && (name_end[2] == 'S' || name_end[2] == 'D');
}

size_t weft__page_size(void) {
    return (size_t)getpagesize();
}

static char *map_anywhere(size_t size) {
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

void *weft__map(size_t size, size_t alignment) {
    /* The usual place is just below the last one, and so is aligned if that was. */
    char *start = map_anywhere(size);
    if (!start || alignment <= 1 || !((uintptr_t)start & (alignment - 1))) return start;
    munmap(start, size);
    size_t slack = alignment;
    if (!(start = map_anywhere(size + slack))) return NULL;
    /* Mappings are placed downwards, so keeping the top end lets neighbours merge into one. */
    size_t before = slack - ((uintptr_t)start & (alignment - 1));
    munmap(start, before);
    if (before != slack) munmap(start + before + size, slack - before);
    return start + before;
}

ssize_t weft__read_text(const char *path, char *text, size_t size) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return -errno;
    ssize_t length = read(fd, text, size - 1);
    if (length < 0)
        length = -errno;
    else
        text[length] = '\0';
    close(fd);
    return length;
}

/* A text that is no version, such as "auto", rules nothing out. */
static bool is_at_least(const char *version, unsigned major, unsigned minor) {
    char *rest;
    unsigned long its_major = strtoul(version, &rest, 10);
    if (*rest != '.') return true;
    return major < its_major || (major == its_major && minor <= strtoul(rest + 1, NULL, 10));
}

bool weft__kernel_allows(unsigned major, unsigned minor) {
    /* Valgrind lags the kernel: it warns of newer calls, and crashes on a guard that is a mark. */
    const char *limit = RUNNING_ON_VALGRIND ? "5.10" : getenv("WEFT_KERNEL");
    return !limit || is_at_least(limit, major, minor);
}

bool weft__kernel_is_at_least(unsigned major, unsigned minor) {
    struct utsname host;
    return weft__kernel_allows(major, minor) && uname(&host) == 0 &&
           is_at_least(host.release, major, minor);
}
