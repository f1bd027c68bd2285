#include "histogram.h"

#include <sched.h>

enum { STEPS = 1 << HISTOGRAM_STEP_BITS };

static unsigned bucket_of(uint64_t duration) {
    if (duration < STEPS) return (unsigned)duration;
    unsigned shift = 63 - HISTOGRAM_STEP_BITS - (unsigned)__builtin_clzll(duration);
    unsigned bucket = shift * STEPS + (unsigned)(duration >> shift);
    return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

static int64_t top_of(unsigned bucket) {
    if (bucket < STEPS) return bucket;
    if (bucket == HISTOGRAM_BUCKETS - 1) return INT64_MAX;
    return ((int64_t)(STEPS + bucket % STEPS + 1) << (bucket / STEPS - 1)) - 1;
}

void histogram_add(struct histogram *histogram, int64_t duration) {
    struct histogram_shard *shard = &histogram->shards[(unsigned)sched_getcpu() % HISTOGRAM_SHARDS];
    shard->buckets[bucket_of(duration > 0 ? (uint64_t)duration : 0)]++;
    shard->count++;
    int64_t max = shard->max;
    while (duration > max && !atomic_compare_exchange_weak(&shard->max, &max, duration)) {
    }
}

uint64_t histogram_count(struct histogram *histogram) {
    uint64_t count = 0;
    for (int i = 0; i < HISTOGRAM_SHARDS; i++) count += histogram->shards[i].count;
    return count;
}

int64_t histogram_percentile(struct histogram *histogram, unsigned percent) {
    struct histogram_shard *used[HISTOGRAM_SHARDS];
    int used_count = 0;
    int64_t max = 0;
    for (int i = 0; i < HISTOGRAM_SHARDS; i++) {
        struct histogram_shard *shard = &histogram->shards[i];
        if (shard->count) used[used_count++] = shard;
        if (shard->max > max) max = shard->max;
    }
    uint64_t rank = (histogram_count(histogram) * percent + 99) / 100, seen = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
        for (int i = 0; i < used_count; i++) seen += used[i]->buckets[bucket];
        if (seen >= rank) return top_of(bucket) < max ? top_of(bucket) : max;
    }
    return max;
}
