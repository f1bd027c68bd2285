/* Runs the clients and the server, and watches the process's memory and descriptors. */
#include <getopt.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/system.h"
#include "soak/soak.h"
#include "support/census.h"

enum {
    SAMPLES = 20,
    SPARE_DESCRIPTORS = 200,
    /* Stacks and buffers take minutes to reach their largest sizes. */
    SECONDS_TO_JUDGE_MEMORY = 300,
    PERCENT_OF_GROWTH = 5
};

struct tally tally;

static struct { long seconds, connections, pause_ms, seed; } settings = {600, 9000, 4000, 1};

static double resident_mib(void) {
    char text[128];
    CHECK_GE(weft__read_text("/proc/self/statm", text, sizeof text), 1);
    return strtod(strchr(text, ' '), NULL) * getpagesize() / (1 << 20);
}

static double processor_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static unsigned long long connections_ended(void) {
    unsigned long long sum = 0;
    for (int i = 0; i < ENDINGS; i++) sum += tally.endings[i];
    return sum;
}

static int print_sample(void *resident) {
    *(double *)resident = resident_mib();
    printf("%12.1f %9.1f %12d %12llu %11llu %8.1f\n", *(double *)resident,
           (double)mallinfo2().uordblks / (1 << 20), count_descriptors(), connections_ended(),
           tally.exchanges, processor_seconds());
    return 0;
}

static double mean(const double values[], size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += values[i];
    return sum / (double)count;
}

static void watch(void) {
    double resident[SAMPLES];
    int64_t start = weft_now();
    puts("seconds resident MiB  heap MiB  descriptors  connections   exchanges    CPU s");
    for (int i = 0; i < SAMPLES; i++) {
        CHECK_OK(weft_sleep_until(start + WEFT_SECONDS(settings.seconds) / SAMPLES * (i + 1)));
        printf("%7.1f ", (double)(weft_now() - start) / 1e9);
        CHECK_OK(weft_blocking(print_sample, &resident[i]));
    }
    enum { QUARTER = SAMPLES / 4 };
    double growth = mean(resident + 3 * QUARTER, QUARTER) / mean(resident + QUARTER, QUARTER) - 1;
    printf("resident memory, last quarter against second: %+.1f%%\n", 100 * growth);
    CHECK(settings.seconds < SECONDS_TO_JUDGE_MEMORY || 100 * growth < PERCENT_OF_GROWTH);
}

static int serve(void *listener) {
    return weft_serve(listener, serve_client, NULL, WEFT_FOREVER);
}

static int soak(void *clients) {
    weft_listener *listener;
    weft_event stop = {0};
    char address[WEFT_ADDRESS_SIZE];
    CHECK_OK(weft_listen(&listener, "127.0.0.1:0"));
    CHECK_GE(weft_listener_address(listener, address, sizeof address), 0);
    weft_task *server = weft_spawn(serve, listener);

    struct rng seeds = {(uint64_t)settings.seed};
    WEFT_GROUP(group, 0);
    for (long i = 0; i < settings.connections; i++) {
        struct client *client = (struct client *)clients + i;
        *client = (struct client){address, WEFT_MS(settings.pause_ms), &stop, {rng_next(&seeds)}};
        CHECK_OK(weft_group_spawn(&group, run_client, client));
    }
    watch();
    weft_event_set(&stop);
    CHECK_OK(weft_group_join(&group));
    weft_cancel(server);
    CHECK_OK(weft_join(server));
    return weft_listener_close(listener);
}

static void read_settings(int argc, char **argv) {
    static const struct option options[] = {{"seconds", required_argument},
                                            {"connections", required_argument},
                                            {"pause-ms", required_argument},
                                            {"seed", required_argument},
                                            {0}};
    long *values[] = {&settings.seconds, &settings.connections, &settings.pause_ms, &settings.seed};
    for (int index, found;
         (found = getopt_long(argc, argv, "", options, &index)) != -1 || optind < argc;) {
        char *end = NULL;
        if (found == 0) *values[index] = strtol(optarg, &end, 10);
        if (end && !*end && *values[index] > 0 && *values[index] <= 1000000) continue;
        fputs("usage: soak [--seconds N] [--connections N] [--pause-ms N] [--seed N]\n"
              "Each N is from 1 to 1000000.\n",
              stderr);
        exit(2);
    }
}

static void allow_descriptors(rlim_t count) {
    struct rlimit limit;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
    CHECK_THAT(limit.rlim_max >= count, "this needs %lu descriptors, and the hard limit is %lu",
               count, limit.rlim_max);
    limit.rlim_cur = limit.rlim_max;
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &limit));
}

int main(int argc, char **argv) {
    read_settings(argc, argv);
    allow_descriptors((rlim_t)(2 * settings.connections + SPARE_DESCRIPTORS));
    setvbuf(stdout, NULL, _IOLBF, 0);
    int descriptors = count_descriptors();
    struct client *clients = calloc((size_t)settings.connections, sizeof *clients);
    CHECK(clients);
    CHECK_OK(weft_run(soak, clients));
    free(clients);
    CHECK_EQ(count_descriptors(), descriptors);

    printf("%llu bytes checked, %llu waits timed out, %llu stalls\n", tally.bytes, tally.timeouts,
           tally.stalls);
    printf("connections: %llu clean; by the client, %llu reset, %llu cancelled, %llu timed out; "
           "by the server, %llu reset, %llu timed out\n",
           tally.endings[CLEAN], tally.endings[CLIENT_RESETS], tally.endings[CLIENT_IS_CANCELLED],
           tally.endings[CLIENT_TIMES_OUT], tally.endings[SERVER_RESETS],
           tally.endings[SERVER_TIMES_OUT]);
    return 0;
}
