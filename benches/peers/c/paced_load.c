/* Open-loop client for the `serve` shapes, on loopback. Requests leave at random times whether or
 * not earlier ones were answered, and latency counts from the time at which each was due.
 *
 * Prints the latency of the short requests; one that is unanswered at the end counts as its wait so
 * far. Then it prints how many cores' worth of work the server's computing tasks did meanwhile, and
 * how many it used itself. */
#define _GNU_SOURCE
#include "client.h"
#include "work.h"

#include <math.h>
#include <stdio.h>
#include <sys/epoll.h>

typedef struct {
    int fd, is_long;
    double due; /* 0 while it is free */
} conn;

static const char usage[] =
    "usage: paced-load [OPTION]... PORT CONNECTIONS PER_SECOND SECONDS ROUNDS [LONG_ROUNDS "
    "ONE_IN]\n"
    "  -i COUNT    also open so many connections that stay silent\n"
    "  -w SECONDS  wait so long between connecting and the load (default: 0.3)\n"
    "  -c          print the server's CPU per request, and not the cores (weft only)";

/* Gives NAN if the server takes over 1 s to answer. */
static double ask(int fd, uint64_t message) {
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){1, 0}, sizeof(struct timeval));
    if (write(fd, &message, 8) != 8) err(1, "write");
    return read(fd, &message, 8) == 8 ? (double)message : NAN;
}

static double ns_per_round(void) {
    double times[9];
    for (int i = 0; i < 9; i++) {
        double start = now();
        if (!work(1, 200000)) errx(1, "a wrong result");
        times[i] = (now() - start) / 200000;
    }
    sort(times, 9);
    return times[4];
}

int main(int argc, char **argv) {
    int idle = 0;
    double warm_up = 0.3;
    uint64_t question = ASK_PROGRESS;
    for (int option; (option = getopt(argc, argv, "i:w:c")) != -1;) {
        if (option == 'i') idle = atoi(optarg);
        if (option == 'w') warm_up = atof(optarg);
        if (option == 'c') question = ASK_COST;
        if (option == '?') errx(2, usage);
    }
    argc -= optind - 1;
    argv += optind - 1;
    if (argc != 6 && argc != 8) errx(2, usage);
    int count = atoi(argv[2]), one_in = argc == 8 ? atoi(argv[7]) : 0, set = epoll_create1(0);
    double rate = atof(argv[3]), seconds = atof(argv[4]);
    uint64_t rounds[2] = {atol(argv[5]), one_in ? atol(argv[6]) : 0};
    uint64_t answers[2] = {work(1, rounds[0]), work(1, rounds[1])};
    allow_all_descriptors();

    int asker = connect_to(argv[1]);
    for (int i = 0; i < idle; i++) connect_to(argv[1]);
    conn *conns = calloc(count, sizeof *conns);
    for (conn *c = conns; c < conns + count; c++) {
        c->fd = connect_to(argv[1]);
        epoll_ctl(set, EPOLL_CTL_ADD, c->fd, &(struct epoll_event){EPOLLIN, {c}});
    }
    usleep(warm_up * 1e6);
    be_prompt();
    double round_ns = ns_per_round(), done = ask(asker, question);
    double start = now(), own_cpu = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

    long total = (long)(rate * seconds), sent = 0, answered = 0, kept = 0;
    double *samples = calloc(total, sizeof *samples), due = now(), end = due + (seconds + 1) * 1e9;
    for (int next = 0; answered < total && now() < end;) {
        for (; sent < total && sent - answered < count && due <= now(); sent++) {
            while (conns[next].due) next = (next + 1) % count;
            conn *c = &conns[next];
            next = (next + 1) % count;
            *c = (conn){c->fd, one_in && lrand48() % one_in == 0, due};
            if (write(c->fd, &rounds[c->is_long], 8) != 8) err(1, "write");
            due -= log(1 - drand48()) * 1e9 / rate;
        }
        double wait = fmax((sent < total && sent - answered < count ? due : end) - now(), 0);
        struct epoll_event events[64];
        int ready =
            epoll_pwait2(set, events, 64, &(struct timespec){wait / 1e9, fmod(wait, 1e9)}, NULL);
        for (int i = 0; i < ready; i++, answered++) {
            conn *c = events[i].data.ptr;
            uint64_t answer;
            if (read(c->fd, &answer, 8) != 8 || !c->due || answer != answers[c->is_long])
                errx(1, "a wrong reply");
            if (!c->is_long) samples[kept++] = now() - c->due;
            c->due = 0;
        }
    }
    if (!isnan(done)) done = ask(asker, question) - done;
    own_cpu = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - own_cpu;
    double elapsed = now() - start;
    for (conn *c = conns; c < conns + count; c++)
        if (c->due && !c->is_long) samples[kept++] = end - c->due;
    sort(samples, kept);
    printf("paced %.0f p99-us %.0f p50-us %ld unanswered %.3f ns/round",
           samples[kept * 99 / 100] / 1e3, samples[kept / 2] / 1e3, total - answered, round_ns);
    if (isnan(done))
        putchar('\n');
    else if (question == ASK_COST)
        printf(" %.0f server-ns/req\n", done / answered);
    else
        printf(" %.3f compute-cores %.3f client-cores\n", done * round_ns / elapsed,
               own_cpu / elapsed);
}
