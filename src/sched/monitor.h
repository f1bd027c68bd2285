#ifndef WEFT_SCHED_MONITOR_H
#define WEFT_SCHED_MONITOR_H

/* The body of the I/O thread; `arg` is the runtime. */
void *weft__monitor_thread(void *arg);

#endif
