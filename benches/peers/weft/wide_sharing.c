#include "wide.h"

enum { LARGE = 4096 };

static weft_rwlock rwlock;
static long pair[2];
static long write_every;

static void read_and_write(long id, long turns) {
    for (long i = 0; i < turns; i++) {
        if (write_every && (id + i) % write_every == 0) {
            MUST(weft_rwlock_write(&rwlock));
            pair[0]++;
            pair[1]++;
        } else {
            MUST(weft_rwlock_read(&rwlock));
            CHECK(pair[0] == pair[1]);
        }
        MUST(weft_rwlock_unlock(&rwlock));
    }
}

static double rwlock_read(void) {
    return share(100 * scale, 2000000, read_and_write);
}

static double rwlock_mixed(void) {
    write_every = 10;
    double cost = share(100 * scale, 2000000, read_and_write);
    CHECK(pair[0] == 2000000 / write_every);
    return cost;
}

static weft_snapshot *settings;

static long *pair_new(long number) {
    long *value = malloc(sizeof pair);
    CHECK(value);
    value[0] = value[1] = number;
    return value;
}

static void read_and_replace(long id, long turns) {
    for (long i = 0; i < turns; i++) {
        if (id == 0 && i % 100 == 0) MUST(weft_snapshot_set(settings, pair_new(i)));
        WEFT_VIEW(view, settings);
        CHECK(((long *)view.value)[0] == ((long *)view.value)[1]);
    }
}

static double snapshot(void) {
    CHECK(settings = weft_snapshot_new(pair_new(0), free));
    return share(100 * scale, 5000000, read_and_replace);
}

static int follow(void *subscriber) {
    long count = 0;
    for (const void *message; weft_subscriber_borrow(subscriber, &message) > 0; count++)
        CHECK(*(const long *)message == count);
    weft_subscriber_free(subscriber);
    return (int)count;
}

/* Gives the time for one message to reach one subscriber. */
static double publish(size_t size) {
    long subscribers = 100 * scale;
    long messages = 1000000 / subscribers;
    int64_t start = weft_now();
    weft_broadcast *broadcast = weft_broadcast_new((size_t)messages * size);
    weft_task **tasks = calloc((size_t)subscribers, sizeof(weft_task *));
    CHECK(broadcast && tasks);
    for (long i = 0; i < subscribers; i++) tasks[i] = weft_spawn(follow, weft_subscribe(broadcast));
    long message[LARGE / sizeof(long)] = {0};
    for (; message[0] < messages; message[0]++) {
        MUST(weft_broadcast_send(broadcast, message, size));
        if (message[0] % 16 == 0) MUST(weft_yield());
    }
    weft_broadcast_free(broadcast);
    for (long i = 0; i < subscribers; i++) CHECK(weft_join(tasks[i]) == messages);
    free((void *)tasks);
    return per_operation(start, subscribers * messages);
}

static double publish_small(void) {
    return publish(sizeof(long));
}

static double publish_large(void) {
    return publish(LARGE);
}

const struct workload sharing_workloads[] = {
    {"rwlock-read", rwlock_read}, {"rwlock-mixed", rwlock_mixed},   {"snapshot", snapshot},
    {"publish", publish_small},   {"publish-large", publish_large}, {NULL, NULL},
};
