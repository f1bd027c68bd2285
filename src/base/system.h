/* What the library asks of the host, apart from I/O. */
#ifndef WEFT_BASE_SYSTEM_H
#define WEFT_BASE_SYSTEM_H

#include <pthread.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/atomic.h"

/* Sleeps while `*word` is `expected`, until woken or until the real time `deadline`, which may be
 * WEFT_FOREVER. It may return early. */
void weft__futex_wait(_Atomic uint32_t *word, uint32_t expected, int64_t deadline);
/* Wakes all that sleep on `word`, which may have been freed already. */
void weft__futex_wake(_Atomic uint32_t *word);

/* Whether weft__fence_all_threads works here. The first call may be slow. */
bool weft__fence_all_threads_works(void);
/* Interrupts each running thread of the process and makes it execute a full fence. False if
 * that is refused after all, as by a seccomp filter that came later. */
bool weft__fence_all_threads(void);

/* Starts a joinable thread. A `quiet` one has all signals blocked. 0 or a negative errno. */
int weft__thread_start(pthread_t *thread, bool quiet, void *(*body)(void *), void *arg);
/* Names the calling thread for ps and debuggers, in at most 15 bytes. */
WEFT__PRINTF(1) void weft__thread_name(const char *format, ...);
/* Whether a thread of this process is asleep in the kernel, rather than running or preempted. */
bool weft__thread_is_asleep(pid_t thread);

/* Private zeroed memory aligned to `alignment`, a power of two, or NULL. Free it with munmap. */
void *weft__map(size_t size, size_t alignment);
size_t weft__page_size(void);

/* Reads a small file as a string. Returns its length or a negative errno. */
ssize_t weft__read_text(const char *path, char *text, size_t size);

/* False if WEFT_KERNEL in the environment, such as "5.15", rules out the features of this Linux
 * version. A feature that is allowed must still be probed. */
bool weft__kernel_allows(unsigned major, unsigned minor);
/* The same, and the running kernel has that version too: for what no probe can show. */
bool weft__kernel_is_at_least(unsigned major, unsigned minor);

#endif
