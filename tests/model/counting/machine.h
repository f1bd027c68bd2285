/* A simulated machine with a core for each thread, on which the library's own code is counted.
 * benches/scaling.md has the whole picture.
 *
 * It sits behind the same shim as the model checker, but follows one schedule and keeps no history,
 * so it can have hundreds of threads. Each has a clock of its own, which its steps advance, and the
 * one that is furthest behind runs. A process makes one run, and every run of it is the same. */
#ifndef WEFT_COUNTING_MACHINE_H
#define WEFT_COUNTING_MACHINE_H

#include <weft/weft.h>

/* In nanoseconds. They are of the right order for a server, and decide only who runs when. */
enum {
    ACCESS_COST = 1,
    LOCKED_COST = 5,
    CLOCK_COST = 20,
    TRANSFER_COST = 60,
    CALL_COST = 500, /* of a system call */
    FENCE_COST = 5000,
    WAKE_DELAY = 10000,
};

enum { MOST_THREADS = 704 };

struct thread {
    unsigned id;
    int64_t now;
    bool is_worker; /* It has done some of a workload's work. */
    bool is_client; /* It stands for other hosts: it is not counted, and its calls take no time. */

    const void *awaited; /* NULL unless it sleeps */
    int64_t slept_at, time_asleep;
    unsigned wakes_before; /* the longest chain of wakes, each after the last, that led here */

    void *(*body)(void *), *arg;
    void *sp, *top;
    char locals[1024];
};

/* threads.c */

extern struct thread threads[MOST_THREADS], *self;
/* The next thread that is woken gets its core so much later. */
extern int64_t next_wake_is_late_by;

_Noreturn void machine_run(void *(*body)(void *));
struct thread *machine_start(void *(*body)(void *), void *arg);
/* Lets time pass for the caller, and others run that are behind it. */
void machine_spend(int64_t duration);
void machine_sleep(const void *awaited, int64_t deadline);
void machine_wake(const void *awaited);

/* cache.c */

extern struct counts {
    bool are_taken;
    uint64_t transfers, lines_read, wakes, fences;
} counts;

/* The counts for each of `units`, and then the hottest lines and the busiest places in the code. */
void print_counts(double units);

/* host.c */

extern unsigned machine_cores;
/* Wakes those whose descriptors have become ready. */
void machine_poll(void);

/* Zeroed, at an address that is the same in each run. */
void *machine_map(size_t size);

/* `--wrap=name` sends the library's calls to the function that follows. */
#define WRAP(result, name, parameters)                                                             \
    result __real_##name parameters;                                                               \
    result __wrap_##name parameters;                                                               \
    result __wrap_##name parameters

#endif
