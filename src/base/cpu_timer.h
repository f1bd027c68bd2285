/* Interrupting a thread that computes, and no other.
 *
 * A signal that finds a thread in a system call makes that fail with EINTR. But the kernel checks a
 * timer on a thread's own CPU clock as the thread returns to user space
 * (CONFIG_POSIX_CPU_TIMERS_TASK_WORK), so that signal is raised and handled between two system
 * calls.
 *
 * The signal is borrowed, and only if the program neither handles, ignores nor blocks it. Both
 * candidates do nothing by default, and gdb passes them on. So a late one is harmless, and putting
 * the default back discards one that is pending. */
#ifndef WEFT_BASE_CPU_TIMER_H
#define WEFT_BASE_CPU_TIMER_H

#include <signal.h>
#include <stdbool.h>
#include <time.h>

typedef void weft__signal_handler(int number, siginfo_t *info, void *context);

/* Returns the signal that `handler` now has, or 0 if none is free. */
int weft__signal_borrow(weft__signal_handler *handler, const sigset_t *blocked);
/* Unless the program has set a handler of its own meanwhile. */
void weft__signal_give_back(int number, weft__signal_handler *handler);

/* A timer, not yet set, that sends `thread` that signal with `value`. False if the host refuses. */
bool weft__cpu_timer_new(timer_t *timer, pid_t thread, int number, void *value);

#endif
