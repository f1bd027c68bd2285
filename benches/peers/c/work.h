/* The unit of work of the shapes, and what their servers and clients agree on. */
#ifndef BENCHES_WORK_H
#define BENCHES_WORK_H

#include <stdint.h>

/* A request is a number of rounds, and its reply is `work(1, rounds)`. This one asks instead how
 * many rounds the server's computing tasks have done. */
#define ASK_PROGRESS UINT64_MAX
/* weft's servers also say how many nanoseconds of CPU they have used outside long requests. */
#define ASK_COST (UINT64_MAX - 1)
enum { LONG_REQUEST = 500000 };

/* A chain of dependent steps, which costs the same in any language. It never gives 0. */
static inline uint64_t work(uint64_t x, uint64_t rounds) {
    /* Hides the input, so that the compiler cannot lift a call out of its loop. */
    __asm__ volatile("" : "+r"(x));
    while (rounds--) {
        x *= 6364136223846793005u;
        x ^= x >> 29;
    }
    return x;
}

#endif
