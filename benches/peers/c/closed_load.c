/* Closed-loop client for the `serve` shapes, on loopback. All clients connect and ask at once, and
 * for SECONDS, which may be 0, each asks again when it has its reply.
 * Usage: closed-load PORT CONNECTIONS SECONDS ROUNDS
 *
 * Prints the p99 of the time to a client's first reply, which it awaits for 3 s, and the replies of
 * the best served client over those of the worst served. */
#define _GNU_SOURCE
#include "client.h"
#include "work.h"

#include <math.h>
#include <stdio.h>
#include <sys/epoll.h>

static int *fds, set, served;
static double *began, *waits, *replies, end;
static uint64_t rounds, right_answer;

static void ask(int client) {
    if (write(fds[client], &rounds, 8) != 8) err(1, "write");
}

static void take_replies(int timeout_ms) {
    struct epoll_event events[64];
    int ready = epoll_wait(set, events, 64, timeout_ms);
    for (int i = 0; i < ready; i++) {
        int client = events[i].data.fd;
        uint64_t answer;
        if (read(fds[client], &answer, 8) != 8 || answer != right_answer) errx(1, "a wrong reply");
        if (replies[client]++ == 0) waits[served++] = now() - began[client];
        if (now() < end) ask(client);
    }
}

int main(int argc, char **argv) {
    if (argc != 5) errx(2, "usage: closed-load PORT CONNECTIONS SECONDS ROUNDS");
    int count = atoi(argv[2]);
    rounds = atol(argv[4]);
    right_answer = work(1, rounds);
    set = epoll_create1(0);
    fds = calloc(count, sizeof *fds);
    began = calloc(count, sizeof *began);
    waits = calloc(count, sizeof *waits);
    replies = calloc(count, sizeof *replies);
    allow_all_descriptors();
    be_prompt();

    double start = now();
    end = start + atof(argv[3]) * 1e9;
    for (int i = 0; i < count; i++) {
        began[i] = now();
        fds[i] = connect_to(argv[1]);
        epoll_ctl(set, EPOLL_CTL_ADD, fds[i], &(struct epoll_event){EPOLLIN, {.fd = i}});
        ask(i);
        take_replies(0);
    }
    while (now() < end || (served < count && now() < start + 3e9)) take_replies(10);

    double total = 0;
    for (int i = 0; i < count; i++) {
        total += replies[i];
        if (!replies[i]) waits[served++] = now() - began[i];
    }
    double seconds = (now() - start) / 1e9;
    sort(waits, count);
    sort(replies, count);
    printf("closed %.0f first-p99-us %.2f most/least %.0f req/s\n", waits[count * 99 / 100] / 1e3,
           replies[count - 1] / fmax(replies[0], 1), total / seconds);
}
