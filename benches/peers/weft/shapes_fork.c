/* Recursive fork-join, and parallel loops. A parent runs its last child itself. ROUNDS is the size
 * of the problem. */
#include "../c/leaves.h"
#include "shapes.h"

static int fib(void *arg) {
    long n = number_of(arg);
    if (n < 2) return (int)n;
    weft_task *child = weft_spawn(fib, as_arg(n - 1));
    int smaller = fib(as_arg(n - 2));
    return (int)MUST(weft_join(child)) + smaller;
}

/* The time of one call, after a small one that starts the workers. */
static double time_of(weft_fn *fn, void *arg, int *result) {
    fib(as_arg(15));
    int64_t start = weft_now();
    *result = fn(arg);
    return per_operation(start, 1);
}

static double run_fib(void) {
    CHECK(given.rounds <= 46);
    int result;
    double time = time_of(fib, as_arg(given.rounds), &result);
    CHECK(fib_check(given.rounds, result));
    return time;
}

/* Calls `fn` on each of `count` arguments of `size` bytes, and adds up the results. */
static inline int fork_join(weft_fn *fn, void *arguments, size_t size, int count) {
    weft_task *children[MOST_QUEENS];
    char *argument = arguments;
    for (int i = 0; i < count - 1; i++, argument += size) children[i] = weft_spawn(fn, argument);
    int sum = fn(argument);
    for (int i = 0; i < count - 1; i++) sum += (int)MUST(weft_join(children[i]));
    return sum;
}

struct subtree {
    long first, size, sum;
};

static int skynet(void *arg) {
    struct subtree *tree = arg, parts[10];
    if (tree->size == 1) {
        tree->sum = tree->first;
        return 0;
    }
    long step = tree->size / 10;
    for (int i = 0; i < 10; i++) parts[i] = (struct subtree){tree->first + i * step, step, 0};
    fork_join(skynet, parts, sizeof *parts, 10);
    for (int i = 0; i < 10; i++) tree->sum += parts[i].sum;
    return 0;
}

static double run_skynet(void) {
    long power = 1;
    while (power < given.rounds) power *= 10;
    CHECK(given.rounds == power);
    struct subtree root = {0, given.rounds, 0};
    double time = time_of(skynet, &root, &(int){0});
    CHECK(root.sum == given.rounds * (given.rounds - 1) / 2);
    return time;
}

static int queens(void *arg) {
    struct board *board = arg, next[MOST_QUEENS];
    int moves = board_moves(*board, next);
    if (moves == 0) return board->columns == board->all;
    return fork_join(queens, next, sizeof *next, moves);
}

static double run_queens(void) {
    struct board board = board_empty(given.rounds);
    int solutions;
    double time = time_of(queens, &board, &solutions);
    CHECK(queens_check(given.rounds, solutions));
    return time;
}

static int multiply(void *arg) {
    struct product *whole = arg, parts[4];
    if (whole->size <= PRODUCT_LEAF) {
        product_leaf(*whole);
        return 0;
    }
    for (int half = 0; half < 2; half++) {
        for (int i = 0; i < 4; i++) parts[i] = product_part(*whole, i, half);
        fork_join(multiply, parts, sizeof *parts, 4);
    }
    return 0;
}

static double run_product(void) {
    struct product whole = product_new((size_t)given.rounds);
    double time = time_of(multiply, &whole, &(int){0});
    CHECK(product_check_and_free(whole));
    return time;
}

static int merge_sort(void *arg) {
    struct span *whole = arg;
    if (whole->count <= SORT_LEAF) {
        span_sort(*whole);
        return 0;
    }
    struct span halves[] = {span_half(*whole, 0), span_half(*whole, 1)};
    fork_join(merge_sort, halves, sizeof *halves, 2);
    span_merge(*whole);
    return 0;
}

static double run_sort(void) {
    struct span whole = span_new((size_t)given.rounds);
    double time = time_of(merge_sort, &whole, &(int){0});
    CHECK(span_check_and_free(whole));
    return time;
}

static int run_range(size_t begin, size_t end, void *loop) {
    loop_range(loop, begin, end);
    return 0;
}

static int run_passes(void *arg) {
    struct loop *loop = arg;
    for (int pass = 0; pass < LOOP_PASSES; pass++)
        MUST(weft_parallel_for(loop->count, run_range, loop));
    return 0;
}

static double time_loop(bool uneven) {
    struct loop loop = loop_new((size_t)given.count, (size_t)given.rounds, uneven);
    double time = time_of(run_passes, &loop, &(int){0});
    CHECK(loop_check_and_free(loop));
    return time;
}

static double run_for(void) {
    return time_loop(false);
}

static double run_for_uneven(void) {
    return time_loop(true);
}

const struct shape fork_shapes[] = {
    {"fib", run_fib},
    {"skynet", run_skynet},
    {"queens", run_queens},
    {"product", run_product},
    {"sort", run_sort},
    {"for", run_for},
    {"for-uneven", run_for_uneven},
    {NULL, NULL},
};
