/* The serial parts of the fork-join shapes. weft and oneTBB link the same code, so that only the
 * forking differs. A check gives whether the result is right. */
#ifndef BENCHES_LEAVES_H
#define BENCHES_LEAVES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

bool fib_check(long n, long result);

/* Each mask has a bit for each square of the next row that a queen attacks in that way. */
enum { MOST_QUEENS = 14 };
struct board {
    unsigned all, columns, rising, falling;
};
struct board board_empty(long size);
/* Fills `next` with each way to place one more queen, and gives their number. */
int board_moves(struct board board, struct board next[MOST_QUEENS]);
bool queens_check(long size, long solutions);

/* c += a * b, on square blocks of matrices whose rows are `stride` long. */
enum { PRODUCT_LEAF = 32 };
struct product {
    const float *a, *b;
    float *c;
    size_t size, stride;
};
/* `size` is a power of two. */
struct product product_new(size_t size);
/* Each quarter of c is the sum of two products, `half` 0 and 1, which must not run at once. */
struct product product_part(struct product whole, int quarter, int half);
void product_leaf(struct product block);
bool product_check_and_free(struct product whole);

enum { SORT_LEAF = 512 };
struct span {
    uint32_t *items, *scratch;
    size_t count;
};
struct span span_new(size_t count);
struct span span_half(struct span whole, int half);
void span_sort(struct span span);
/* Merges its two sorted halves. */
void span_merge(struct span span);
bool span_check_and_free(struct span span);

/* The body of a parallel loop. An item takes `rounds` of work, or where they are uneven, from none
 * at the start to four times that at the end. */
struct loop {
    uint64_t *results;
    size_t count, rounds;
    bool uneven;
};
enum { LOOP_PASSES = 20 };
struct loop loop_new(size_t count, size_t rounds, bool uneven);
void loop_range(const struct loop *loop, size_t begin, size_t end);
/* After LOOP_PASSES passes. */
bool loop_check_and_free(struct loop loop);

#ifdef __cplusplus
}
#endif

#endif
