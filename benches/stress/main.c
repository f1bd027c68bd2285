/* weft-stress: runs each phase as a task, while this thread draws the progress and the results. */
#include "host.h"
#include "options.h"
#include "report.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int run_phase(void *arg) {
    struct run *run = arg;
    return run->phase->run(run);
}

static bool ends_within(weft_task *task, int64_t duration) {
    WEFT_TIMEOUT(duration);
    return weft_wait(&task, 1, WEFT_ALL_COMPLETED) != -ETIMEDOUT;
}

static void watch_phase(weft_runtime *runtime, struct run *run) {
    weft_task *task = weft_runtime_spawn(runtime, run_phase, run);
    do draw_progress(run);
    while (!ends_within(task, WEFT_MS(50)));
    erase_progress();
    int result = weft_join(task);
    if (result < 0) fail(run, "%s", strerror(-result));
}

static void run_phases(const struct options *options, struct report *report) {
    static struct run runs[PHASE_COUNT];
    int64_t began = weft_now();
    for (int i = 0; i < PHASE_COUNT; i++) {
        if (!options->chosen[i]) continue;
        struct run *run = report->runs[report->run_count++] = &runs[i];
        run->phase = &phases[i];
        run->tasks = options->tasks;
        watch_phase(report->runtime, run);
        if (!options->json) print_phase(run);
        if (*run->note) warnx("%s: %s", run->phase->name, run->note);
        if (run->failed) warnx("%s: %s", run->phase->name, run->failure);
        report->failures += run->failed;
        /* The next phase would only meet the same limit. */
        if (run->failed && !run->began && run->size) break;
    }
    report->duration = weft_now() - began;
    report->peak_memory = peak_resident_bytes();
    weft_metrics_get(report->runtime, &report->metrics);
}

static void log_above_progress(weft_log_level level, const char *message, void *arg) {
    (void)level;
    (void)arg;
    erase_progress();
    dprintf(STDERR_FILENO, "weft: %s\n", message);
}

/* A path that cannot be written is refused now, and not after the whole run. */
static void check_writable(const char *path) {
    FILE *file = fopen(path, "ae");
    if (!file) err(2, "--trace: %s", path);
    fclose(file);
}

int main(int argc, char **argv) {
    struct options options = parse_options(argc, argv);
    if (options.trace) check_writable(options.trace);
    raise_descriptor_limit();
    weft_set_log_hook(log_above_progress, NULL);

    struct report report = {.tasks = options.tasks};
    uname(&report.host);
    int result = weft_runtime_start(&report.runtime, &options.config);
    if (result < 0) errx(1, "the runtime did not start: %s", strerror(-result));
    if (options.trace) result = weft_trace_start(report.runtime, 0);
    if (result < 0) errx(1, "the trace did not start: %s", strerror(-result));
    weft_metrics_get(report.runtime, &report.metrics);

    if (!options.json) print_heading(&report);
    run_phases(&options, &report);
    (options.json ? print_json : print_summary)(&report);
    if (fflush(stdout) != 0 || ferror(stdout)) errx(1, "the report could not be written");

    if (options.trace) result = weft_trace_stop(report.runtime, options.trace);
    if (result < 0) warnx("%s: %s", options.trace, strerror(-result));
    weft_runtime_free(report.runtime);
    return report.failures || result < 0;
}
