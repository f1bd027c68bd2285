/* The report for programs. */
#include "report.h"

#include <inttypes.h>
#include <stdio.h>

static void print_string(const char *key, const char *text) {
    printf("\"%s\": \"", key);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\') {
            printf("\\u%04x", *c);
        } else {
            putchar(*c);
        }
    }
    putchar('"');
}

static void print_run(struct run *run) {
    printf("\n    {\"name\": \"%s\", \"ok\": %s, ", run->phase->name,
           run->failed ? "false" : "true");
    if (run->failed) {
        print_string("error", run->failure);
        putchar('}');
        return;
    }
    if (*run->note) {
        print_string("note", run->note);
        printf(", ");
    }
    if (run->pairs) printf("\"pairs\": %zu, ", run->pairs);
    if (run->uncached) printf("\"uncached\": true, ");
    struct completions done = run->completions;
    printf("\"io_completions\": %" PRIu64 ", \"io_thread_completions\": %" PRIu64
           ", \"pool_completions\": %" PRIu64 ", ",
           done.by_workers + done.by_io_thread, done.by_io_thread, done.by_pool);
    printf("\"alive\": %zu, \"operations\": %zu, \"seconds\": %.9f, \"ops_per_second\": %.0f, "
           "\"p50_ns\": %" PRId64 ", \"p99_ns\": %" PRId64 ", \"max_ns\": %" PRId64 "}",
           run->alive, run->operations, (double)run->duration / 1e9, operations_per_second(run),
           histogram_percentile(&run->latencies, 50), histogram_percentile(&run->latencies, 99),
           histogram_percentile(&run->latencies, 100));
}

void print_json(const struct report *report) {
    const weft_metrics *metrics = &report->settings;
    printf("{\n  \"ok\": %s,\n", report->failures ? "false" : "true");
    printf("  \"version\": \"%s\",\n", weft_version_string());
    printf("  \"tasks\": %zu,\n", report->tasks);
    printf("  \"workers\": %u,\n", metrics->workers);
    printf("  \"backend\": \"%s\",\n", backend_name(metrics->backend));
    printf("  \"socket_backend\": \"%s\",\n", backend_name(metrics->socket_backend));
    printf("  \"io\": \"%s\",\n  ", metrics->io == WEFT_IO_THREAD ? "thread" : "auto");
    print_string("kernel", report->host.release);
    printf(",\n  \"seconds\": %.6f,\n", (double)report->duration / 1e9);
    printf("  \"peak_memory_bytes\": %zu,\n", report->peak_memory);
    printf("  \"steals\": %" PRIu64 ",\n", report->total.stolen);
    printf("  \"io_completions\": %" PRIu64 ",\n", report->io_completed);
    printf("  \"io_thread_completions\": %" PRIu64 ",\n", report->io_completed_by_io_thread);
    printf("  \"per_worker\": [");
    for (unsigned slot = 0; slot < report->slot_count; slot++) {
        struct slot worker = report->slots[slot];
        printf("%s\n    {\"spare\": %s, \"tasks_run\": %" PRIu64 ", \"stolen\": %" PRIu64
               ", \"turns\": %" PRIu64 "}",
               slot ? "," : "", slot < metrics->workers ? "false" : "true", worker.started,
               worker.stolen, worker.turns);
    }
    printf("\n  ],\n  \"phases\": [");
    for (int i = 0; i < report->run_count; i++) {
        if (i) putchar(',');
        print_run(report->runs[i]);
    }
    printf("\n  ]\n}\n");
}
