/* The report for people. */
#include "report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A short string that can be returned by value. */
struct text {
    char chars[32];
};

static bool is_terminal(int fd) {
    const char *term = getenv("TERM");
    return isatty(fd) && !(term && strcmp(term, "dumb") == 0);
}

static const char *style(const char *code) {
    const char *plain = getenv("NO_COLOR");
    return is_terminal(STDOUT_FILENO) && !(plain && *plain) ? code : "";
}

#define BOLD style("\033[1m")
#define DIM style("\033[2m")
#define GREEN style("\033[32m")
#define RED style("\033[31m")
#define PLAIN style("\033[0m")

static struct text with_commas(uint64_t number) {
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, number);
    struct text text = {""};
    for (int i = 0, length = 0; i < count; i++) {
        if (i && (count - i) % 3 == 0) text.chars[length++] = ',';
        text.chars[length++] = digits[i];
    }
    return text;
}

/* Three digits, and the unit that suits them; each unit is 1,000 of the one before. */
static struct text scaled(double value, const char *const units[4]) {
    int unit = 0;
    for (; unit < 3 && value >= 999.5; unit++) value /= 1000;
    int decimals = unit == 0 ? 0 : (value < 99.95) + (value < 9.995);
    struct text text;
    snprintf(text.chars, sizeof text.chars, "%.*f %s", decimals, value, units[unit]);
    return text;
}

static struct text as_time(int64_t nanoseconds) {
    return scaled((double)nanoseconds, (const char *[]){"ns", "us", "ms", "s"});
}

static struct text as_rate(double per_second) {
    return scaled(per_second, (const char *[]){" ", "k", "M", "G"});
}

static const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

void print_heading(const struct report *report) {
    const weft_metrics *metrics = &report->settings;
    printf("%sweft %s: %s task%s on %u worker%s%s\n", BOLD, weft_version_string(),
           with_commas(report->tasks).chars, plural(report->tasks), metrics->workers,
           plural(metrics->workers), PLAIN);
    printf("backend %s, sockets on %s%s, kernel %s on %s\n\n", backend_name(metrics->backend),
           backend_name(metrics->socket_backend),
           metrics->io == WEFT_IO_THREAD ? " through the I/O thread" : "", report->host.release,
           report->host.machine);
    printf("%s%-10s %-5s %9s %8s  %-20s %8s %8s %8s  %s%s\n", DIM, "phase", "check", "alive",
           "time", "operations a second", "p50", "p99", "max", "of", PLAIN);
    fflush(stdout);
}

void print_phase(struct run *run) {
    printf("%s%-10s%s ", BOLD, run->phase->name, PLAIN);
    if (run->failed) {
        printf("%sFAILED%s\n", RED, PLAIN);
    } else {
        printf("%s%-5s%s %9s %8s  %s%7s%s %-12s", GREEN, "ok", PLAIN, with_commas(run->alive).chars,
               as_time(run->duration).chars, BOLD, as_rate(operations_per_second(run)).chars, PLAIN,
               run->phase->operation);
        const unsigned percents[] = {50, 99, 100};
        for (int i = 0; i < 3; i++) {
            printf(" %8s", as_time(histogram_percentile(&run->latencies, percents[i])).chars);
        }
        printf("  %s%s%s\n", DIM, run->phase->latency, PLAIN);
    }
    fflush(stdout);
}

static struct text bar(double fraction, char empty) {
    enum { WIDTH = 30 };
    struct text text = {""};
    for (int i = 0; i < WIDTH; i++)
        text.chars[i] = (char)(i + 0.5 < fraction * WIDTH ? '#' : empty);
    return text;
}

static double share(uint64_t part, uint64_t whole) {
    return whole ? (double)part / (double)whole : 0;
}

static void print_workers(const struct report *report) {
    printf("\n%s%-10s %12s %12s %12s  %s%s\n", DIM, "worker", "tasks run", "stolen", "turns",
           "share of turns", PLAIN);
    for (unsigned slot = 0; slot < report->slot_count; slot++) {
        struct slot worker = report->slots[slot];
        double turns = share(worker.turns, report->total.turns);
        printf("%-5u%5s %12s %12s %12s  %s %3.0f%%\n", slot,
               slot < report->settings.workers ? "" : "spare", with_commas(worker.started).chars,
               with_commas(worker.stolen).chars, with_commas(worker.turns).chars,
               bar(turns, '.').chars, 100 * turns);
    }
}

static void print_completions(const struct report *report) {
    bool has_heading = false;
    for (int i = 0; i < report->run_count; i++) {
        const struct run *run = report->runs[i];
        struct completions done = run->completions;
        if (done.by_workers + done.by_io_thread + done.by_pool == 0) continue;
        if (!has_heading) {
            printf("\n%s%-10s %12s %12s %12s  %s%s\n", DIM, "I/O of", "workers", "I/O thread",
                   "file pool", "completed it", PLAIN);
        }
        has_heading = true;
        printf("%-10s %12s %12s %12s%s\n", run->phase->name, with_commas(done.by_workers).chars,
               with_commas(done.by_io_thread).chars, with_commas(done.by_pool).chars,
               run->uncached ? "  uncached" : "");
    }
}

void print_summary(const struct report *report) {
    print_workers(report);
    print_completions(report);
    printf("\n%sI/O%s          %s completions, %s of them by the I/O thread\n", DIM, PLAIN,
           with_commas(report->io_completed).chars,
           with_commas(report->io_completed_by_io_thread).chars);
    printf("%speak memory%s  %.1f MiB\n\n", DIM, PLAIN, (double)report->peak_memory / (1 << 20));
    if (report->failures) {
        printf("%s%sFAILED:%s %d of %d phase%s did not pass\n", BOLD, RED, PLAIN, report->failures,
               report->run_count, plural((uint64_t)report->run_count));
    } else {
        printf("%s%sok:%s %d phase%s passed every check in %s\n", BOLD, GREEN, PLAIN,
               report->run_count, plural((uint64_t)report->run_count),
               as_time(report->duration).chars);
    }
}

void draw_progress(struct run *run) {
    if (!is_terminal(STDERR_FILENO)) return;
    size_t size = run->size, arrived = run->arrived;
    double done = share(histogram_count(&run->latencies), run->samples);
    const char *stage = arrived < size ? "gathering" : "running";
    if (!size) stage = "setting up";
    fprintf(stderr, "\r%-10s [%s] %3.0f%%  %s, %s alive\033[K", run->phase->name,
            bar(done, ' ').chars, 100 * done, stage, with_commas(arrived).chars);
}

void erase_progress(void) {
    if (is_terminal(STDERR_FILENO)) fputs("\r\033[K", stderr);
}
