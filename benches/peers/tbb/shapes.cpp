// Recursive fork-join and parallel loops on oneTBB. Usage: shapes-tbb SHAPE WORKERS ROUNDS COUNT
#include "../c/leaves.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <err.h>
#include <string_view>
#include <tbb/parallel_for.h>
#include <tbb/parallel_invoke.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

static long fib(long n) {
    if (n < 2) return n;
    long x, y;
    tbb::parallel_invoke([&] { x = fib(n - 1); }, [&] { y = fib(n - 2); });
    return x + y;
}

static long skynet(long first, long size) {
    if (size == 1) return first;
    long sums[10], step = size / 10, sum = 0;
    tbb::task_group group;
    for (int i = 0; i < 9; i++) group.run([=, &sums] { sums[i] = skynet(first + i * step, step); });
    group.run_and_wait([&] { sums[9] = skynet(first + 9 * step, step); });
    for (long part : sums) sum += part;
    return sum;
}

static long queens(const board &placed) {
    board next[MOST_QUEENS];
    int moves = board_moves(placed, next);
    if (moves == 0) return placed.columns == placed.all;
    if (moves == 1) return queens(next[0]);
    long sums[MOST_QUEENS], sum = 0;
    tbb::task_group group;
    for (int i = 0; i < moves - 1; i++) group.run([&, i] { sums[i] = queens(next[i]); });
    group.run_and_wait([&] { sums[moves - 1] = queens(next[moves - 1]); });
    for (int i = 0; i < moves; i++) sum += sums[i];
    return sum;
}

static void multiply(const product &whole) {
    if (whole.size <= PRODUCT_LEAF) return product_leaf(whole);
    for (int half = 0; half < 2; half++) {
        auto part = [&](int i) { return [&, i] { multiply(product_part(whole, i, half)); }; };
        tbb::parallel_invoke(part(0), part(1), part(2), part(3));
    }
}

static void merge_sort(const span &whole) {
    if (whole.count <= SORT_LEAF) return span_sort(whole);
    tbb::parallel_invoke([&] { merge_sort(span_half(whole, 0)); },
                         [&] { merge_sort(span_half(whole, 1)); });
    span_merge(whole);
}

static void run_passes(const loop &body) {
    using range = tbb::blocked_range<size_t>;
    for (int pass = 0; pass < LOOP_PASSES; pass++)
        tbb::parallel_for(range(0, body.count),
                          [&](range part) { loop_range(&body, part.begin(), part.end()); });
}

int main(int argc, char **argv) {
    if (argc != 5) errx(2, "usage: shapes-tbb SHAPE WORKERS ROUNDS COUNT");
    std::string_view shape = argv[1];
    long n = atol(argv[3]), result;
    tbb::task_arena arena(atoi(argv[2]));
    auto time = [&](auto step) {
        arena.execute([] { fib(15); });
        auto start = std::chrono::steady_clock::now();
        arena.execute(step);
        printf("%s %ld ns\n", argv[1], (long)(std::chrono::steady_clock::now() - start).count());
    };
    if (shape == "fib") {
        time([&] { result = fib(n); });
        return !fib_check(n, result);
    }
    if (shape == "skynet") {
        time([&] { result = skynet(0, n); });
        return result != n * (n - 1) / 2;
    }
    if (shape == "queens") {
        time([&] { result = queens(board_empty(n)); });
        return !queens_check(n, result);
    }
    if (shape == "product") {
        product whole = product_new(n);
        time([&] { multiply(whole); });
        return !product_check_and_free(whole);
    }
    if (shape == "sort") {
        span whole = span_new(n);
        time([&] { merge_sort(whole); });
        return !span_check_and_free(whole);
    }
    if (shape == "for" || shape == "for-uneven") {
        loop body = loop_new(atol(argv[4]), n, shape == "for-uneven");
        time([&] { run_passes(body); });
        return !loop_check_and_free(body);
    }
    errx(2, "no shape named %s", argv[1]);
}
