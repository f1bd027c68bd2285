/* Usage: shapes-weft SHAPE WORKERS ROUNDS COUNT [PORT | TOTAL_ROUNDS] */
#include "shapes.h"

#include "host.h"

#include <err.h>
#include <limits.h>
#include <stdio.h>

struct arguments given;

int each(long count, weft_fn *body, void *arg) {
    WEFT_GROUP(children, 0);
    for (long i = 0; i < count; i++) MUST(weft_group_spawn(&children, body, arg));
    return weft_group_join(&children);
}

int work_once(void *rounds) {
    CHECK(work(1, (uint64_t)number_of(rounds)) != 0);
    return 0;
}

static int ascending(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

double median_time(int repeats, int64_t pause, void (*step)(void)) {
    int64_t *times = allocate(repeats, sizeof *times);
    for (int i = 0; i < repeats; i++) {
        MUST(weft_sleep(pause));
        int64_t start = weft_now();
        step();
        times[i] = weft_now() - start;
    }
    qsort(times, (size_t)repeats, sizeof *times, ascending);
    int64_t median = times[repeats / 2];
    free(times);
    return (double)median;
}

static int run(void *arg) {
    const struct shape *shape = arg;
    printf("%s %.0f ns\n", shape->name, shape->run());
    return 0;
}

static long parse_size(const char *text) {
    return strcmp(text, "0") == 0 ? 0 : parse_count(text, LONG_MAX);
}

int main(int argc, char **argv) {
    if (argc != 5 && argc != 6)
        errx(2, "usage: shapes-weft SHAPE WORKERS ROUNDS COUNT [PORT | TOTAL_ROUNDS]");
    weft_config config = {.workers = (unsigned)parse_count(argv[2], 4096)};
    given.rounds = parse_size(argv[3]);
    given.count = parse_size(argv[4]);
    if (argc == 6) given.last = parse_size(argv[5]);
    raise_descriptor_limit();
    const struct shape *lists[] = {flow_shapes, serve_shapes, mixed_shapes, fork_shapes,
                                   inversion_shapes};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        for (const struct shape *shape = lists[i]; shape->name; shape++) {
            if (strcmp(argv[1], shape->name) != 0) continue;
            return (int)MUST(weft_run_with(&config, run, (void *)shape));
        }
    }
    errx(2, "no shape named %s", argv[1]);
}
