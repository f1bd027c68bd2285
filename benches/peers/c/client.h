/* What the load clients share. They connect to loopback only, and any failure ends them. */
#ifndef BENCHES_CLIENT_H
#define BENCHES_CLIENT_H

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static inline double clock_ns(clockid_t clock) {
    struct timespec t;
    if (clock_gettime(clock, &t)) err(1, "the server is gone");
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static inline double now(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

static inline void allow_all_descriptors(void) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

/* The connection ends with a reset, so that runs leave no ports in TIME_WAIT. */
static inline int connect_to(const char *port) {
    struct sockaddr_in server = {AF_INET, htons(atoi(port)), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&server, sizeof server)) err(1, "connect");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    return fd;
}

/* The client shares its cores with the server. With privilege, it does not have to wait for one. */
static inline void be_prompt(void) {
    if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1}))
        warnx("no privilege: the figures include my own delays");
    prctl(PR_SET_TIMERSLACK, 1);
}

static inline int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline void sort(double *samples, long count) {
    qsort(samples, count, sizeof *samples, ascending);
}

#endif
