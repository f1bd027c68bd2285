/* Repeatable random numbers: `struct rng rng = {seed};`. Any seed will do. One for each task. */
#ifndef WEFT_TESTS_RNG_H
#define WEFT_TESTS_RNG_H

#include <stdint.h>

struct rng {
    uint64_t state;
};

/* SplitMix64. */
static inline uint64_t rng_next(struct rng *rng) {
    uint64_t bits = rng->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* From 0 to `bound` - 1. */
static inline unsigned rng_below(struct rng *rng, unsigned bound) {
    return (unsigned)(rng_next(rng) % bound);
}

#endif
