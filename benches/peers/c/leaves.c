#include "leaves.h"

#include "work.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

/* Zeroed, and touched, so that no page fault is timed. */
static void *new_array(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory) err(1, "calloc");
    explicit_bzero(memory, count * size);
    return memory;
}

bool fib_check(long n, long result) {
    long current = 0, next = 1;
    for (long i = 0; i < n; i++) {
        next += current;
        current = next - current;
    }
    return result == current;
}

struct board board_empty(long size) {
    if (size < 1 || size > MOST_QUEENS) errx(2, "a board has 1 to %d rows", MOST_QUEENS);
    return (struct board){.all = (1u << size) - 1};
}

int board_moves(struct board board, struct board next[MOST_QUEENS]) {
    int count = 0;
    unsigned safe = board.all & ~(board.columns | board.rising | board.falling);
    for (; safe; safe &= safe - 1) {
        unsigned queen = safe & -safe;
        next[count++] = (struct board){board.all, board.columns | queen,
                                       (board.rising | queen) << 1, (board.falling | queen) >> 1};
    }
    return count;
}

static long count_solutions(struct board board) {
    struct board next[MOST_QUEENS];
    long solutions = board.columns == board.all;
    for (int i = board_moves(board, next); i-- > 0;) solutions += count_solutions(next[i]);
    return solutions;
}

bool queens_check(long size, long solutions) {
    return solutions == count_solutions(board_empty(size));
}

struct product product_new(size_t size) {
    if (!size || size & (size - 1)) errx(2, "a matrix's size is a power of two");
    float *c = new_array(3 * size * size, sizeof *c), *a = c + size * size, *b = a + size * size;
    /* Small whole numbers keep every sum exact. */
    for (size_t i = 0; i < size * size; i++) {
        a[i] = (float)(i % 7);
        b[i] = (float)(i % 5);
    }
    return (struct product){a, b, c, size, size};
}

struct product product_part(struct product whole, int quarter, int half) {
    size_t size = whole.size / 2, stride = whole.stride;
    size_t row = (size_t)(quarter / 2) * size, column = (size_t)(quarter % 2) * size;
    size_t inner = (size_t)half * size;
    return (struct product){whole.a + row * stride + inner, whole.b + inner * stride + column,
                            whole.c + row * stride + column, size, stride};
}

/* The speed of the loops depends by a tenth on where the linker puts them. This alignment gives the
 * whole file the same place within a page in each program. */
__attribute__((aligned(4096))) void product_leaf(struct product block) {
    for (size_t i = 0; i < block.size; i++) {
        for (size_t k = 0; k < block.size; k++) {
            float *c = block.c + i * block.stride, a = block.a[i * block.stride + k];
            const float *b = block.b + k * block.stride;
            for (size_t j = 0; j < block.size; j++) c[j] += a * b[j];
        }
    }
}

/* Each row's sum must be that row of a, times the sums of b's rows. */
bool product_check_and_free(struct product whole) {
    size_t size = whole.size;
    long *b_sums = new_array(size, sizeof *b_sums);
    for (size_t i = 0; i < size * size; i++) b_sums[i / size] += (long)whole.b[i];
    bool right = true;
    for (size_t row = 0; row < size * size; row += size) {
        long difference = 0;
        for (size_t k = 0; k < size; k++)
            difference += (long)whole.c[row + k] - (long)whole.a[row + k] * b_sums[k];
        right &= difference == 0;
    }
    free(b_sums);
    free(whole.c);
    return right;
}

/* The numbers below `count`, shuffled. */
struct span span_new(size_t count) {
    uint32_t *items = new_array(2 * count, sizeof *items);
    for (size_t i = 0; i < count; i++) {
        size_t other = work(i + 1, 3) % (i + 1);
        items[i] = items[other];
        items[other] = (uint32_t)i;
    }
    return (struct span){items, items + count, count};
}

struct span span_half(struct span whole, int half) {
    size_t middle = whole.count / 2;
    if (half == 0) return (struct span){whole.items, whole.scratch, middle};
    return (struct span){whole.items + middle, whole.scratch + middle, whole.count - middle};
}

void span_sort(struct span span) {
    if (span.count < 2) return;
    span_sort(span_half(span, 0));
    span_sort(span_half(span, 1));
    span_merge(span);
}

__attribute__((aligned(64))) void span_merge(struct span span) {
    size_t middle = span.count / 2, left = 0, right = middle, out = 0;
    memcpy(span.scratch, span.items, middle * sizeof *span.items);
    while (left < middle) {
        bool from_right = right < span.count && span.items[right] < span.scratch[left];
        span.items[out++] = from_right ? span.items[right++] : span.scratch[left++];
    }
}

bool span_check_and_free(struct span span) {
    bool right = true;
    for (size_t i = 0; i < span.count; i++) right &= span.items[i] == i;
    free(span.items);
    return right;
}

struct loop loop_new(size_t count, size_t rounds, bool uneven) {
    return (struct loop){new_array(count, sizeof(uint64_t)), count, rounds, uneven};
}

static uint64_t loop_item(const struct loop *loop, size_t i) {
    if (!loop->uneven) return work(i + 1, loop->rounds);
    double place = (double)i / (double)loop->count;
    return work(i + 1, (uint64_t)(4 * place * place * place * (double)loop->rounds));
}

__attribute__((aligned(64))) void loop_range(const struct loop *loop, size_t begin, size_t end) {
    for (size_t i = begin; i < end; i++) loop->results[i] += loop_item(loop, i);
}

bool loop_check_and_free(struct loop loop) {
    bool right = true;
    for (size_t i = 0; i < loop.count; i++)
        right &= loop.results[i] == LOOP_PASSES * loop_item(&loop, i);
    free(loop.results);
    return right;
}
