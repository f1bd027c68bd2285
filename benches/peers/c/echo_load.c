/* Closed-loop echo client on loopback. Checks every byte and reports what the server spent.
 * Usage: echo-load PORT CONNECTIONS BYTES SECONDS SERVER_PID [WARM_UP_SECONDS] */
#define _GNU_SOURCE
#include "client.h"

#include <liburing.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    int fd;
    size_t got;
    double sent_at;
    long rounds;
    char *out, *in;
} conn;
enum { MAX_SAMPLES = 1 << 23 };

static struct io_uring ring;
static size_t bytes;

static struct io_uring_sqe *next_sqe(void) {
    struct io_uring_sqe *sqe;
    while (!(sqe = io_uring_get_sqe(&ring))) io_uring_submit(&ring);
    return sqe;
}

static void expect_reply(conn *c) {
    struct io_uring_sqe *sqe = next_sqe();
    io_uring_prep_recv(sqe, c->fd, c->in + c->got, bytes - c->got, 0);
    sqe->ioprio |= IORING_RECVSEND_POLL_FIRST;
    io_uring_sqe_set_data(sqe, c);
}

static void ask(conn *c, double now) {
    memset(c->out, (int)(c->fd + c->rounds++), bytes);
    c->got = 0;
    c->sent_at = now;
    struct io_uring_sqe *sqe = next_sqe();
    io_uring_prep_send(sqe, c->fd, c->out, bytes, MSG_WAITALL | MSG_NOSIGNAL);
    sqe->flags |= IOSQE_CQE_SKIP_SUCCESS;
    io_uring_sqe_set_data(sqe, NULL);
    expect_reply(c);
}

static long resident_kib(const char *pid) {
    char path[64];
    long size, pages;
    snprintf(path, sizeof path, "/proc/%s/statm", pid);
    FILE *file = fopen(path, "r");
    if (!file || fscanf(file, "%ld %ld", &size, &pages) != 2) err(1, "%s", path);
    fclose(file);
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

int main(int argc, char **argv) {
    if (argc != 6 && argc != 7)
        errx(2, "usage: echo-load PORT CONNECTIONS BYTES SECONDS SERVER_PID [WARM_UP_SECONDS]");
    int count = atoi(argv[2]);
    bytes = (size_t)atol(argv[3]);
    clockid_t server_clock;
    if (clock_getcpuclockid(atoi(argv[5]), &server_clock)) errx(1, "no process %s", argv[5]);
    allow_all_descriptors();
    struct io_uring_params params = {.flags = IORING_SETUP_SINGLE_ISSUER |
                                              IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_CQSIZE,
                                     .cq_entries = 32768};
    if (io_uring_queue_init_params(256, &ring, &params)) errx(1, "io_uring is not available");

    conn *conns = calloc(count, sizeof *conns);
    for (conn *c = conns; c < conns + count; c++)
        *c = (conn){.fd = connect_to(argv[1]), .out = malloc(bytes), .in = malloc(bytes)};

    double *samples = malloc(MAX_SAMPLES * sizeof *samples);
    double now = clock_ns(CLOCK_MONOTONIC), warm_up = (argc == 7 ? atof(argv[6]) : 0.5) * 1e9;
    /* The warm-up counts from when all have had a reply, or else from a second on. */
    double start = now + 1e9 + warm_up, span = atof(argv[4]) * 1e9;
    int starved = count;
    double cpu_at_start = -1;
    long replies = 0;
    for (int i = 0; i < count; i++) ask(&conns[i], now);
    while (now < start + span) {
        struct io_uring_cqe *cqe;
        io_uring_submit_and_wait_timeout(&ring, &cqe, 1, &(struct __kernel_timespec){0, 100000000},
                                         NULL);
        now = clock_ns(CLOCK_MONOTONIC);
        if (now >= start && cpu_at_start < 0) cpu_at_start = clock_ns(server_clock);
        for (int batch = 0; batch < 64 && io_uring_peek_cqe(&ring, &cqe) == 0; batch++) {
            conn *c = io_uring_cqe_get_data(cqe);
            int result = cqe->res;
            io_uring_cqe_seen(&ring, cqe);
            if (!c || result <= 0) errx(1, "a connection broke (%d)", result);
            if ((c->got += (size_t)result) < bytes) {
                expect_reply(c);
                continue;
            }
            if (memcmp(c->in, c->out, bytes)) errx(1, "a reply differs from its request");
            if (c->rounds == 1 && --starved == 0 && now + warm_up < start) start = now + warm_up;
            if (now >= start) samples[replies++ % MAX_SAMPLES] = now - c->sent_at;
            ask(c, now);
        }
    }
    double cpu = clock_ns(server_clock) - cpu_at_start;
    long requests = 0; /* with those of the warm-up */
    for (int i = 0; i < count; i++) requests += conns[i].rounds;
    if (!replies) errx(1, "the server never replied");
    long kept = replies < MAX_SAMPLES ? replies : MAX_SAMPLES;
    sort(samples, kept);
    printf("echo %.0f server-ns/req %.0f req/s %.0f p50-us %.0f p99-us %ld rss-KiB %d starved"
           " %ld requests\n",
           cpu / replies, replies / ((now - start) / 1e9), samples[kept / 2] / 1e3,
           samples[kept * 99 / 100] / 1e3, resident_kib(argv[5]), starved, requests);
}
