/* weft-stress: runs each phase as a task, while this thread draws the progress and the results. */
#include "host.h"
#include "options.h"
#include "report.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static weft_runtime *start_runtime(const weft_config *config) {
    weft_runtime *runtime;
    int result = weft_runtime_start(&runtime, config);
    if (result < 0) errx(1, "the runtime did not start: %s", strerror(-result));
    return runtime;
}

static void add_to_slot(struct slot *slot, const weft_worker_metrics *worker) {
    slot->started += worker->started;
    slot->stolen += worker->stolen;
    slot->turns += worker->turns;
}

/* Adds the runtime's counts to the report, and frees it. */
static void end_runtime(weft_runtime *runtime, struct report *report) {
    weft_metrics metrics;
    weft_metrics_get(runtime, &metrics);
    report->io_completed += metrics.io_completed;
    report->io_completed_by_io_thread += metrics.io_completed_by_io_thread;
    while (report->slot_count < metrics.slots) {
        report->slots = reallocarray(report->slots, report->slot_count + 1, sizeof *report->slots);
        if (!report->slots) err(1, "reallocarray");
        report->slots[report->slot_count++] = (struct slot){0};
    }
    for (unsigned slot = 0; slot < metrics.slots; slot++) {
        weft_worker_metrics worker;
        weft_metrics_get_worker(runtime, slot, &worker);
        add_to_slot(&report->slots[slot], &worker);
        add_to_slot(&report->total, &worker);
    }
    weft_runtime_free(runtime);
}

/* Runs the chosen phases from `next` on, and gives the first that needs another runtime, or
 * PHASE_COUNT if the run is over. */
static int run_phases(weft_runtime *runtime, int next, const struct options *options,
                      struct report *report) {
    static struct run runs[PHASE_COUNT];
    for (int i = next; i < PHASE_COUNT; i++) {
        if (!options->chosen[i]) continue;
        if (phases[i].on_io_thread && options->config.io != WEFT_IO_THREAD) return i;
        struct run *run = report->runs[report->run_count++] = &runs[i];
        run->phase = &phases[i];
        run->tasks = options->tasks;
        watch_phase(runtime, run);
        if (!options->json) print_phase(run);
        if (*run->note) warnx("%s: %s", run->phase->name, run->note);
        if (run->failed) warnx("%s: %s", run->phase->name, run->failure);
        report->failures += run->failed;
        /* The next phase would only meet the same limit. */
        if (run->failed && !run->began && run->size) break;
    }
    return PHASE_COUNT;
}

static bool needs_only_io_thread(const struct options *options) {
    for (int i = 0; i < PHASE_COUNT; i++) {
        if (options->chosen[i] && !phases[i].on_io_thread) return false;
    }
    return true;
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
    if (needs_only_io_thread(&options)) options.config.io = WEFT_IO_THREAD;
    weft_runtime *runtime = start_runtime(&options.config);
    int traced = options.trace ? weft_trace_start(runtime, 0) : 0;
    if (traced < 0) errx(1, "the trace did not start: %s", strerror(-traced));
    weft_metrics_get(runtime, &report.settings);
    options.config.io = report.settings.io;

    if (!options.json) print_heading(&report);
    int64_t began = weft_now();
    int next = run_phases(runtime, 0, &options, &report);
    if (options.trace) traced = weft_trace_stop(runtime, options.trace);
    if (traced < 0) warnx("%s: %s", options.trace, strerror(-traced));
    end_runtime(runtime, &report);
    if (next < PHASE_COUNT) {
        options.config.io = WEFT_IO_THREAD;
        runtime = start_runtime(&options.config);
        run_phases(runtime, next, &options, &report);
        end_runtime(runtime, &report);
    }
    report.duration = weft_now() - began;
    report.peak_memory = peak_resident_bytes();

    (options.json ? print_json : print_summary)(&report);
    free(report.slots);
    if (fflush(stdout) != 0 || ferror(stdout)) errx(1, "the report could not be written");
    return report.failures || traced < 0;
}
