/* The phases in which all tasks share one thing: a queue, and a mutex. */
#include "phase.h"

enum { ITEMS = 20 * SAMPLE_EVERY, QUEUE_CAPACITY = 1024, LOCKS = 10 * SAMPLE_EVERY };

struct item {
    uint64_t number;
    int64_t put_at; /* 0 unless it is timed */
};

struct exchange {
    weft_queue *queue;
    _Atomic uint64_t checksum;
};

static int produce(struct run *run, weft_queue *queue, size_t producer) {
    for (size_t i = 0; i < ITEMS; i++) {
        struct item item = {producer * ITEMS + i};
        if ((i + producer) % SAMPLE_EVERY == 0) item.put_at = weft_now();
        TRY(run, weft_queue_put(queue, &item));
    }
    return 0;
}

static int produce_or_consume(struct run *run, size_t id) {
    struct exchange *exchange = run->state;
    if (id % 2) return produce(run, exchange->queue, id / 2);
    uint64_t checksum = 0;
    for (size_t i = 0; i < ITEMS; i++) {
        struct item item;
        TRY(run, weft_queue_get(exchange->queue, &item));
        if (item.put_at) histogram_add(&run->latencies, weft_now() - item.put_at);
        checksum += scramble(item.number);
    }
    exchange->checksum += checksum;
    return 0;
}

int run_queue(struct run *run) {
    struct exchange exchange = {weft_queue_new(sizeof(struct item), QUEUE_CAPACITY)};
    if (!exchange.queue) return fail_call(run, "weft_queue_new", -ENOMEM);
    run->state = &exchange;
    size_t producers = (run->tasks + 1) / 2;
    int result = run_crowd(run, &(struct crowd){2 * producers, produce_or_consume, ITEMS / 2,
                                                ITEMS / 2 / SAMPLE_EVERY});
    size_t left = weft_queue_size(exchange.queue);
    weft_queue_free(exchange.queue);
    if (result < 0) return result;

    uint64_t checksum = 0;
    for (size_t number = 0; number < producers * ITEMS; number++) checksum += scramble(number);
    TRY(run, expect(run, "the count of items left over", left, 0));
    return expect(run, "the checksum of the items", exchange.checksum, checksum);
}

struct counter {
    weft_mutex mutex;
    uint64_t value;
};

/* An addition that spans a yield is lost if any other task gets in meanwhile. */
static int add_often(struct run *run, size_t id) {
    struct counter *counter = run->state;
    for (size_t i = 0; i < LOCKS; i++) {
        bool timed = (i + id) % SAMPLE_EVERY == 0;
        int64_t began = timed ? weft_now() : 0;
        TRY(run, weft_mutex_lock(&counter->mutex));
        uint64_t value = counter->value;
        if (timed) {
            histogram_add(&run->latencies, weft_now() - began);
            weft_yield();
        }
        counter->value = value + 1;
        TRY(run, weft_mutex_unlock(&counter->mutex));
    }
    return 0;
}

int run_mutex(struct run *run) {
    struct counter counter = {0};
    run->state = &counter;
    TRY(run, run_crowd(run, &(struct crowd){run->tasks, add_often, LOCKS, LOCKS / SAMPLE_EVERY}));
    return expect(run, "the counter", counter.value, run->tasks * LOCKS);
}
