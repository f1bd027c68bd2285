/* The wide workloads; ../README.md describes them. Each returns nanoseconds per operation. */
#ifndef BENCHES_WIDE_H
#define BENCHES_WIDE_H

#include "peer.h"

/* Multiplies what a workload holds at once: its tasks, items or connections. */
extern long scale;

struct workload {
    const char *name;
    double (*run)(void);
};

/* Each list ends with an empty entry. */
extern const struct workload queue_workloads[], sync_workloads[], sharing_workloads[],
    task_workloads[], socket_workloads[], os_workloads[], tls_workloads[];

/* Divides `total` operations among `count` tasks, and gives the time for one. */
double share(long count, long total, void (*body)(long id, long operations));

static inline uint64_t xorshift(uint64_t x) {
    x ^= x << 13;
    x ^= x >> 7;
    return x ^ x << 17;
}

/* What is done to each end of a new connection. */
struct transport {
    int (*server)(weft_stream *stream), (*client)(weft_stream *stream);
};

double churn_over(const struct transport *via, long connections);
double bulk_over(const struct transport *via, long chunks);

/* An empty file in the current directory, with no name. */
int scratch_file(void);

/* Serves one-byte commands, some of which block their worker. */
int hog(void *port);

#endif
