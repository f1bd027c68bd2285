/* A phase runs a crowd of tasks. Each waits at a gate, on its own stack, until all are there, so
 * they are all alive at once. The clock runs from the gate's opening to the end of the last. */
#ifndef STRESS_PHASE_H
#define STRESS_PHASE_H

#include "histogram.h"

#include <weft/weft.h>

struct run;

struct phase {
    const char *name;
    const char *summary;   /* for --help */
    const char *operation; /* what is counted */
    const char *latency;   /* what is timed */
    int (*run)(struct run *run);
    bool on_io_thread; /* It needs a runtime with WEFT_IO_THREAD. Such phases come last. */
};

enum { PHASE_COUNT = 9 };
extern const struct phase phases[PHASE_COUNT];

/* The body of task number `id` of a crowd. */
typedef int member_fn(struct run *run, size_t id);

struct crowd {
    size_t size;
    member_fn *member;
    size_t operations, samples; /* by each member */
    /* May be NULL. What the phase's own task does while the members work. */
    int (*direct)(struct run *run, weft_group *members);
};

/* Who completed I/O. The pool is that for file calls. */
struct completions {
    uint64_t by_workers, by_io_thread, by_pool;
};

/* One run of one phase. */
struct run {
    struct histogram latencies;
    const struct phase *phase;
    size_t tasks; /* as asked for */
    void *state;  /* the phase's own */

    /* For the progress bar, which another thread draws. */
    atomic_size_t size, arrived, samples;

    member_fn *member;
    weft_event all_arrived, gate;
    size_t alive; /* at the opening of the gate, by the runtime's count */
    int64_t began, duration;
    size_t operations;
    size_t pairs;                            /* of sockets */
    bool uncached;                           /* its file */
    struct completions earlier, completions; /* before the phase, and in it */
    char note[160];

    atomic_bool failed;
    char failure[256]; /* the first one */
};

/* The task that runs a phase. Its argument is the run. */
int run_phase(void *arg);

/* Waits until the caller is the only task. A closed connection lingers in a task of the library's
 * until its last bytes are acknowledged. */
int await_closes(void);

/* The completions since the phase began. */
struct completions completions_in(const struct run *run);

/* Fails unless the host has memory for so many tasks, which each need `extra` beside a stack. */
int check_memory(struct run *run, size_t tasks, size_t extra);

/* Returns 0 once all members have returned 0. */
int run_crowd(struct run *run, const struct crowd *crowd);

/* Records a failure, and returns an error that ends the crowd. */
__attribute__((format(printf, 2, 3))) int fail(struct run *run, const char *format, ...);

/* Returns from the caller if `call` fails. A cancellation only follows from another's failure. */
#define TRY(run, call)                                                                             \
    do {                                                                                           \
        ssize_t result_ = (call);                                                                  \
        if (result_ < 0) return fail_call(run, #call, (int)result_);                               \
    } while (0)
int fail_call(struct run *run, const char *call, int error);

/* Returns 0 if they are equal, or else fails. */
int expect(struct run *run, const char *what, uint64_t found, uint64_t expected);

/* Spreads a number over 64 bits, so that errors do not cancel out in a sum. */
static inline uint64_t scramble(uint64_t number) {
    number = (number + 1) * 0x9e3779b97f4a7c15;
    return number ^ number >> 29;
}

/* Reading the clock costs more than the quickest operations, so they time one in this many. */
enum { SAMPLE_EVERY = 16 };

/* Connects `count` pairs over loopback: entries 2i and 2i + 1. The caller closes them, also after
 * a failure. */
int connect_pairs(struct run *run, weft_stream *streams[], size_t count);

int run_spawn(struct run *run);
int run_yield(struct run *run);
int run_sleep(struct run *run);
int run_queue(struct run *run);
int run_mutex(struct run *run);
int run_tcp(struct run *run);
int run_cancel(struct run *run);
int run_file(struct run *run);

#endif
