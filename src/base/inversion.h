/* Priority inversion. Beside a busy thread, one with a high nice value can be off its core for a
 * quarter of a second, perhaps with a lock, and without privilege it cannot be raised. But it runs
 * at once on a core that nobody else wants. So while any such thread is awake, an ordinary one that
 * waits for another thread does so in two stages:
 *
 * 1. It sleeps, which frees its own core. Nice threads pause at their next tick, where they hold
 *    nothing: else they would often have the lock again before the waiter tries.
 * 2. If that is not enough, all workers pause for a moment too, which frees the holder's core.
 *
 * This needs to know neither the lock nor its holder. So it costs a lock nothing, and serves for
 * the C library's too. It is for the whole process, since runtimes may share primitives. */
#ifndef WEFT_BASE_INVERSION_H
#define WEFT_BASE_INVERSION_H

#include <stdint.h>

#include "base/atomic.h"

enum weft__stage { WEFT__NICE_THREADS_PAUSE, WEFT__WORKERS_PAUSE };

/* Gives the calling thread that nice value for good. */
void weft__become_nice(int nice);
/* For any thread, around a sleep in which it holds nothing, and at its end. */
void weft__nice_thread_rests(bool rests);

/* For a nice thread that may hold anything, even in a signal's handler: sleeps until the real time
 * `deadline`, or until a pause is asked for. True if that has happened after the time `since`. */
bool weft__nice_thread_dozes(int64_t since, int64_t deadline);

/* For a thread that waits, or that watches one that does: asks for the pauses up to `stage`. False
 * if the caller is nice itself, or no nice thread is awake. */
bool weft__ask_for_pause(enum weft__stage stage);
/* When the pause of that stage was last asked for, in real time, or 0. */
int64_t weft__pause_asked_at(enum weft__stage stage);

#endif
