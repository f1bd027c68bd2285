/* A saturated runtime, in which a normal task now and then uses what COUNT background tasks use all
 * the time, with ROUNDS of work in between. The last argument is how many uses it times. */
#include "shapes.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>

#include "histogram.h"

enum { BUSY_TASKS = 16, BUSY_ROUNDS = 15000, BLOCKS = 64 };
#define PERIOD WEFT_US(200)

static void (*use)(void);
static struct histogram uses, lateness;
static _Atomic int64_t busy_turns;

static int keep_busy(void *unused) {
    (void)unused;
    do {
        CHECK(work(1, BUSY_ROUNDS) != 0);
        busy_turns++;
    } while (weft_yield() == 0);
    return 0;
}

static int keep_using(void *unused) {
    (void)unused;
    while (weft_check() == 0) {
        WEFT_SHIELD();
        use();
        CHECK(work(1, (uint64_t)given.rounds) != 0);
    }
    return 0;
}

/* It shares nothing, and so shows what the others pay. */
static int stand_by(void *unused) {
    (void)unused;
    for (int64_t due; weft_sleep_until(due = weft_now() + PERIOD) == 0;)
        histogram_add(&lateness, weft_now() - due);
    return 0;
}

static double time_uses(void (*step)(void)) {
    use = step;
    WEFT_GROUP(others, 0);
    weft_task_options background = {.priority = WEFT_PRIORITY_BACKGROUND};
    for (long i = 0; i < given.count; i++)
        MUST(weft_group_spawn_with(&others, &background, keep_using, NULL, NULL));
    for (int i = 0; i < BUSY_TASKS; i++) MUST(weft_group_spawn(&others, keep_busy, NULL));
    MUST(weft_group_spawn(&others, stand_by, NULL));
    int64_t began = weft_now();
    for (long i = 0; i < given.last; i++) {
        MUST(weft_sleep(PERIOD));
        int64_t start = weft_now();
        use();
        histogram_add(&uses, weft_now() - start);
    }
    fprintf(stderr, "%lld p99-ns %lld bystander-p99-ns %.0f turns/s\n",
            (long long)histogram_percentile(&uses, 99),
            (long long)histogram_percentile(&lateness, 99),
            (double)WEFT_SECONDS(busy_turns) / (double)(weft_now() - began));
    return (double)histogram_percentile(&uses, 100);
}

static weft_queue *queue;

static void put_and_get(void) {
    long item = 0;
    MUST(weft_queue_put(queue, &item));
    MUST(weft_queue_get(queue, &item));
}

static double run_share_queue(void) {
    queue = new_queue(sizeof(long), WEFT_UNBOUNDED);
    double longest = time_uses(put_and_get);
    weft_queue_free(queue);
    return longest;
}

static weft_stream *sink;

static void write_word(void) {
    MUST(weft_write(sink, &(long){0}, sizeof(long)));
}

static double run_share_stream(void) {
    MUST(weft_stream_from_fd(&sink, (int)MUST(open("/dev/null", O_WRONLY | O_CLOEXEC))));
    double longest = time_uses(write_word);
    MUST(weft_close(sink));
    return longest;
}

static _Atomic(void *) blocks[BLOCKS];

/* Blocks are too large for malloc's caches, and mostly go back to another thread's arena. */
static void swap_block(void) {
    static _Atomic size_t turns;
    size_t turn = turns++;
    void *block = malloc(2000 + turn * 977 % 30000);
    CHECK(block != NULL);
    free(atomic_exchange(&blocks[turn % BLOCKS], block));
}

static double run_share_malloc(void) {
    return time_uses(swap_block);
}

const struct shape inversion_shapes[] = {
    {"share-queue", run_share_queue},
    {"share-stream", run_share_stream},
    {"share-malloc", run_share_malloc},
    {NULL, NULL},
};
