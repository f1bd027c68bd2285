/* One kind of task beside another: how long does the one that needs little have to wait? */
#include "shapes.h"

#include <stdatomic.h>
#include <unistd.h>

enum { CHILDREN = 1000, REPEATS = 5 };
#define PAUSE WEFT_MS(20)
#define DURATION WEFT_MS(500)

static atomic_bool stop;
static int64_t end;

/* The median time of `step`, while COUNT tasks run `neighbour` until they are stopped. */
static double time_beside(weft_fn *neighbour, void *arg, void (*step)(void)) {
    WEFT_GROUP(neighbours, 0);
    for (long i = 0; i < given.count; i++) MUST(weft_group_spawn(&neighbours, neighbour, arg));
    double time = median_time(REPEATS, PAUSE, step);
    stop = true;
    MUST(weft_group_join(&neighbours));
    return time;
}

static int talk(void *server) {
    weft_stream *stream = server_connect(server);
    for (char message[64] = {0}; !stop;) {
        MUST(weft_write(stream, message, sizeof message));
        CHECK(weft_read_exact(stream, message, sizeof message) == sizeof message);
    }
    return weft_close(stream);
}

static int sleep_10_ms(void *arg) {
    (void)arg;
    return weft_sleep(WEFT_MS(10));
}

static void fan_out_sleeps(void) {
    MUST(each(CHILDREN, sleep_10_ms, NULL));
}

static double run_sleeps_beside_sockets(void) {
    struct server server;
    server_start(&server, 0, echo_with_stack);
    double time = time_beside(talk, &server, fan_out_sleeps);
    server_stop(&server);
    return time;
}

static int work_and_yield(void *rounds) {
    while (!stop) {
        work_once(rounds);
        MUST(weft_yield());
    }
    return 0;
}

static void fan_out_nothing(void) {
    MUST(each(CHILDREN, own_number, NULL));
}

static double run_fanout_beside_yielders(void) {
    return time_beside(work_and_yield, as_arg(given.rounds), fan_out_nothing);
}

static int check_and_work(void *rounds) {
    int error = weft_check();
    return error ? error : work_once(rounds);
}

static void time_out_children(void) {
    WEFT_TIMEOUT(WEFT_MS(20));
    int result = each(given.count, check_and_work, as_arg(given.rounds));
    CHECK(result == 0 || result == -ETIMEDOUT);
}

static double run_timeout_over_children(void) {
    return median_time(REPEATS, WEFT_MS(1), time_out_children);
}

/* Gives the longest time between two ticks, in microseconds. */
static int tick(void *arg) {
    (void)arg;
    int64_t longest = 0;
    while (!stop) {
        int64_t before = weft_now();
        MUST(weft_sleep(WEFT_MS(1)));
        int64_t gap = weft_now() - before;
        if (gap > longest) longest = gap;
    }
    return (int)(longest / 1000);
}

static double run_ticker_beside_children(void) {
    weft_task *ticker = weft_spawn(tick, NULL);
    MUST(weft_sleep(PAUSE));
    MUST(each(given.count, check_and_work, as_arg(given.rounds)));
    stop = true;
    return (double)MUST(weft_join(ticker)) * 1000;
}

static weft_mutex mutex;
static int64_t longest_wait;

static int lock_and_sleep(void *arg) {
    (void)arg;
    for (int64_t before = weft_now(); before < end; before = weft_now()) {
        MUST(weft_mutex_lock(&mutex));
        int64_t wait = weft_now() - before;
        if (wait > longest_wait) longest_wait = wait;
        MUST(weft_sleep(WEFT_MS(1)));
        weft_mutex_unlock(&mutex);
    }
    return 0;
}

static double run_lock_and_sleep(void) {
    end = weft_now() + DURATION;
    MUST(each(given.count, lock_and_sleep, NULL));
    return (double)longest_wait;
}

static atomic_long calls, lateness;

static int block_and_sleep(void *arg) {
    (void)arg;
    while (weft_now() < end) {
        usleep(800);
        int64_t before = weft_now();
        MUST(weft_sleep(WEFT_MS(1)));
        lateness += weft_now() - before - WEFT_MS(1);
        calls++;
    }
    return 0;
}

static double run_short_blocks(void) {
    int64_t start = weft_now();
    end = start + DURATION;
    MUST(each(given.count, block_and_sleep, NULL));
    return per_operation(start, calls);
}

static double run_timers_beside_blocks(void) {
    run_short_blocks();
    return (double)lateness / (double)calls;
}

const struct shape mixed_shapes[] = {
    {"sleeps-beside-sockets", run_sleeps_beside_sockets},
    {"fanout-beside-yielders", run_fanout_beside_yielders},
    {"timeout-over-children", run_timeout_over_children},
    {"ticker-beside-children", run_ticker_beside_children},
    {"lock-and-sleep", run_lock_and_sleep},
    {"short-blocks", run_short_blocks},
    {"timers-beside-blocks", run_timers_beside_blocks},
    {NULL, NULL},
};
