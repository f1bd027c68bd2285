/* Servers whose requests say how many rounds to work, beside tasks that compute for ever. */
#include "shapes.h"

#include <err.h>
#include <stdatomic.h>
#include <time.h>

/* Progress is noted within a slice too, since a runtime may interrupt one. */
enum { ROUNDS_PER_NOTE = 100000 };

/* One for each computing task, and two cache lines long, so that none shares a line. */
static struct progress {
    _Atomic uint64_t rounds;
    char padding[120];
} * progress;

static weft_event asked;
static weft_queue *jobs;
static bool fans_out;
static weft_task_options computers;
/* If set, each request calls it, and each computing task when it notes its progress. */
static void (*after_work)(void);
static _Atomic uint64_t cpu_of_long_requests;

static void compute_slice(struct progress *own) {
    for (uint64_t left = (uint64_t)given.rounds; left > 0;) {
        uint64_t rounds = left < ROUNDS_PER_NOTE ? left : ROUNDS_PER_NOTE;
        CHECK(work(1, rounds) != 0);
        uint64_t before = atomic_load_explicit(&own->rounds, memory_order_relaxed);
        atomic_store_explicit(&own->rounds, before + rounds, memory_order_relaxed);
        left -= rounds;
        if (after_work) after_work();
    }
}

static uint64_t cpu_time(clockid_t clock) {
    struct timespec time;
    CHECK(clock_gettime(clock, &time) == 0);
    return (uint64_t)(WEFT_SECONDS(time.tv_sec) + time.tv_nsec);
}

static uint64_t answer_long(uint64_t request) {
    uint64_t start = cpu_time(CLOCK_THREAD_CPUTIME_ID), result = work(1, request);
    CHECK(result != 0);
    cpu_of_long_requests += cpu_time(CLOCK_THREAD_CPUTIME_ID) - start;
    return result;
}

static uint64_t answer(uint64_t request) {
    if (request == ASK_COST) return cpu_time(CLOCK_PROCESS_CPUTIME_ID) - cpu_of_long_requests;
    if (request == ASK_PROGRESS) {
        weft_event_set(&asked);
        uint64_t sum = 0;
        for (long i = 0; i < given.count; i++) sum += progress[i].rounds;
        return sum;
    }
    if (after_work) after_work();
    if (fans_out) MUST(each(given.count, work_once, as_arg((long)request)));
    return request >= LONG_REQUEST ? answer_long(request) : work(1, request);
}

static int handle(weft_stream *peer, void *arg) {
    (void)arg;
    for (uint64_t message; weft_read_exact(peer, &message, sizeof message) > 0;) {
        message = answer(message);
        if (weft_write(peer, &message, sizeof message) < 0) break;
    }
    return 0;
}

static void start_server(struct server *server, weft_handler *handler) {
    if (given.last < 1 || given.last > 65535) errx(2, "a server needs a port");
    progress = allocate(given.count + 1, sizeof *progress);
    server_start(server, given.last, handler);
}

/* Runs COUNT tasks of `computer`, which may be NULL, until the process is ended. */
static double compute_beside(struct server *server, weft_fn *computer) {
    for (long i = 0; computer && i < given.count; i++)
        weft_detach(weft_spawn_with(&computers, computer, &progress[i]));
    errx(1, "the server ended: %s", strerror(-weft_join(server->task)));
}

static double serve_beside(weft_fn *computer) {
    struct server server;
    start_server(&server, handle);
    return compute_beside(&server, computer);
}

static int compute_and_yield(void *own) {
    do compute_slice(own);
    while (weft_yield() == 0);
    return 0;
}

static double run_serve(void) {
    return serve_beside(compute_and_yield);
}

static int compute_and_sleep(void *own) {
    do compute_slice(own);
    while (weft_sleep(WEFT_MS(1)) == 0);
    return 0;
}

static double run_serve_sleep(void) {
    return serve_beside(compute_and_sleep);
}

static int supply_jobs(void *arg) {
    (void)arg;
    while (weft_queue_put(jobs, &(long){1}) == 0) continue;
    return 0;
}

static int compute_jobs(void *own) {
    for (long job; weft_queue_get(jobs, &job) == 0;) compute_slice(own);
    return 0;
}

static double run_serve_queue(void) {
    jobs = new_queue(sizeof(long), 1);
    weft_detach(weft_spawn(supply_jobs, NULL));
    return serve_beside(compute_jobs);
}

static double run_serve_fanout(void) {
    fans_out = true;
    return serve_beside(NULL);
}

static int compute_once(void *own) {
    compute_slice(own);
    return 0;
}

/* The client asks for the progress just before its load begins. */
static double run_serve_fresh(void) {
    struct server server;
    start_server(&server, handle);
    MUST(weft_event_wait(&asked));
    return compute_beside(&server, compute_once);
}

static double run_serve_background(void) {
    computers.priority = WEFT_PRIORITY_BACKGROUND;
    return serve_beside(compute_and_yield);
}

/* Passes a block through the queue, and frees the one that comes out, which is often another's. */
static void trade_block(void) {
    void *block = allocate(1, 2000);
    MUST(weft_queue_put(jobs, &block));
    MUST(weft_queue_get(jobs, &block));
    free(block);
}

static double run_serve_background_shared(void) {
    jobs = new_queue(sizeof(void *), WEFT_UNBOUNDED);
    MUST(weft_queue_put(jobs, &(void *){NULL}));
    after_work = trade_block;
    return run_serve_background();
}

/* Health checks come to the next port. Their handlers inherit the class of its listener's task. */
static double run_serve_urgent(void) {
    struct server server, health;
    weft_priority usual = weft_set_priority(WEFT_PRIORITY_URGENT);
    server_start(&health, given.last + 1, handle);
    weft_set_priority(usual);
    start_server(&server, handle);
    return compute_beside(&server, NULL);
}

const struct shape serve_shapes[] = {
    {"serve", run_serve},
    {"serve-sleep", run_serve_sleep},
    {"serve-queue", run_serve_queue},
    {"serve-fanout", run_serve_fanout},
    {"serve-fresh", run_serve_fresh},
    {"serve-background", run_serve_background},
    {"serve-background-shared", run_serve_background_shared},
    {"serve-urgent", run_serve_urgent},
    {NULL, NULL},
};
