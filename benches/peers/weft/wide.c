/* Usage: wide-weft WORKLOAD WORKERS SCALE, or wide-weft hog WORKERS PORT */
#include "wide.h"

#include "host.h"

#include <err.h>
#include <stdio.h>
#include <unistd.h>

long scale;

static struct {
    void (*body)(long id, long operations);
    long operations;
} shared;

static int do_share(void *arg) {
    shared.body(number_of(arg), shared.operations);
    return 0;
}

double share(long count, long total, void (*body)(long id, long operations)) {
    shared.body = body;
    shared.operations = total / count;
    int64_t start = weft_now();
    sum_of(count, do_share);
    return per_operation(start, shared.operations * count);
}

int scratch_file(void) {
    char path[] = "scratchXXXXXX";
    int fd = mkstemp(path);
    if (fd < 0 || unlink(path) < 0) err(1, "%s", path);
    return fd;
}

static double start_stop(const weft_config *config) {
    int64_t start = weft_now();
    for (long i = 0; i < 200 * scale; i++) CHECK(weft_run_with(config, own_number, as_arg(i)) == i);
    return per_operation(start, 200 * scale);
}

static const struct workload *find(const char *name) {
    const struct workload *lists[] = {
        queue_workloads, sync_workloads,   sharing_workloads,
        task_workloads,  socket_workloads, os_workloads,
#ifdef WITH_TLS
        tls_workloads,
#endif
    };
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        for (const struct workload *workload = lists[i]; workload->name; workload++) {
            if (strcmp(workload->name, name) == 0) return workload;
        }
    }
    errx(2, "no workload named %s", name);
}

static double cost;

static int run(void *name) {
    cost = find(name)->run();
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 4)
        errx(2, "usage: wide-weft WORKLOAD WORKERS SCALE, or wide-weft hog WORKERS PORT");
    weft_config config = {.workers = (unsigned)parse_count(argv[2], 4096)};
    raise_descriptor_limit();
    if (strcmp(argv[1], "hog") == 0) {
        return (int)MUST(weft_run_with(&config, hog, as_arg(parse_count(argv[3], 65535))));
    }
    scale = parse_count(argv[3], 10);
    if (strcmp(argv[1], "start-stop") == 0) {
        cost = start_stop(&config);
    } else {
        MUST(weft_run_with(&config, run, argv[1]));
    }
    printf("%s %.1f ns/op\n", argv[1], cost);
    return 0;
}
