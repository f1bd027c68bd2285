/* The I/O threads. Each group of workers has one, which runs its disk requests, rescues its stuck
 * workers, and with WEFT_IO_THREAD serves its sockets. The first group's is the scheduler's own,
 * whose poller is the runtime's. The others are made here. */
#ifndef WEFT_IO_THREADS_H
#define WEFT_IO_THREADS_H

#include "io/hub.h"

/* One thread completes an uncached read in about 2 us, so this many workers keep it busy if each
 * starts one every 30 us. */
enum { WEFT__WORKERS_PER_IO_THREAD = 16 };

/* Gives each further group a hub like the first, and a thread. Groups for which the host refuses
 * that share the threads that there are. */
void weft__io_threads_start(struct weft__hub *first);
/* Ends those threads and frees their records, but not their hubs. A second call does nothing. */
void weft__io_threads_stop(struct weft__hub *first);

/* The hub of the worker's I/O thread. */
struct weft__hub *weft__io_hub_of(const struct weft__worker *worker);

/* Any thread: puts a hub in its runtime's list, which keeps it until the runtime is freed. */
void weft__hub_list(struct weft__hub *first, struct weft__hub *hub);

/* The poller's `rescue`. */
void weft__io_rescue(struct weft__poller *poller, size_t room);

#endif
