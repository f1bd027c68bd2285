/* Durations from many threads, kept to within about 3%. All zero is empty. */
#ifndef BENCHES_HISTOGRAM_H
#define BENCHES_HISTOGRAM_H

#include <stdatomic.h>
#include <stdint.h>

enum {
    HISTOGRAM_STEP_BITS = 5, /* each power of two has 2^5 buckets */
    HISTOGRAM_BUCKETS = 36 << HISTOGRAM_STEP_BITS,
    HISTOGRAM_SHARDS = 128,
};

/* A shard for each core, so that measuring adds no contention of its own. */
struct histogram {
    struct histogram_shard {
        _Alignas(128) _Atomic uint64_t count;
        _Atomic int64_t max;
        _Atomic uint32_t buckets[HISTOGRAM_BUCKETS];
    } shards[HISTOGRAM_SHARDS];
};

void histogram_add(struct histogram *histogram, int64_t duration);
uint64_t histogram_count(struct histogram *histogram);

/* The duration that `percent` of the samples do not exceed: exact for 100, and 0 if it is empty. */
int64_t histogram_percentile(struct histogram *histogram, unsigned percent);

#endif
