/* The metrics in Prometheus's text format. The set of series is fixed for the life of a runtime. */
#include <inttypes.h>
#include <string.h>

#include "base/compiler.h"
#include "inspect/metrics.h"
#include "inspect/text.h"

enum { NANO = 9, MICRO = 6 };

/* A family with one series for each worker or pool, read from a 64-bit field. */
struct family {
    const char *name, *help;
    size_t offset;
    unsigned places;
};

#define OF_WORKER(field) offsetof(weft_worker_metrics, field)
static const struct family worker_families[] = {
    {"worker_tasks_spawned_total", "Tasks that the worker's tasks spawned.", OF_WORKER(spawned)},
    {"worker_tasks_started_total", "Tasks that first ran on the worker.", OF_WORKER(started)},
    {"worker_tasks_ended_total", "Tasks that ended on the worker.", OF_WORKER(ended)},
    {"worker_tasks_stolen_total", "Tasks taken from other workers.", OF_WORKER(stolen)},
    {"worker_turns_total", "Times that the worker started or resumed a task.", OF_WORKER(turns)},
    {"worker_stalls_total", "Times that a task held the worker for over 100 ms.",
     OF_WORKER(stalls)},
    {"worker_busy_seconds_total", "Time for which it was not idle.", OF_WORKER(busy_time), NANO},
    {"worker_urgent_seconds_total", "Time in turns of urgent tasks.", OF_WORKER(urgent_time), NANO},
    {"worker_background_seconds_total", "Time in turns of background tasks.",
     OF_WORKER(background_time), NANO},
    {"worker_queued_tasks", "Ready tasks in the worker's queue.", OF_WORKER(queued)},
    {"worker_timers", "Sleeps and deadlines armed on the worker.", OF_WORKER(timers)},
};

#define OF_POOL(field) offsetof(weft_pool_metrics, field)
static const struct family pool_families[] = {
    {"pool_threads", "Threads for calls that block.", OF_POOL(threads)},
    {"pool_running_jobs", "Calls that run on those threads.", OF_POOL(running)},
    {"pool_queued_jobs", "Calls that wait for a thread.", OF_POOL(queued)},
    {"pool_jobs_completed_total", "Calls that have returned.", OF_POOL(completed)},
};

static void put_header_as(FILE *out, const char *name, const char *help, const char *type) {
    fprintf(out, "# HELP weft_%s %s\n# TYPE weft_%s %s\n", name, help, name, type);
}

static void put_header(FILE *out, const char *name, const char *help) {
    put_header_as(out, name, help, strstr(name, "_total") ? "counter" : "gauge");
}

static void put_single(FILE *out, const char *name, const char *help, uint64_t value) {
    put_header(out, name, help);
    fprintf(out, "weft_%s %" PRIu64 "\n", name, value);
}

static void put_series(FILE *out, const struct family *family, const char *label, const char *value,
                       const void *metrics) {
    uint64_t number;
    memcpy(&number, (const char *)metrics + family->offset, sizeof number);
    fprintf(out, "weft_%s{%s=\"%s\"} ", family->name, label, value);
    weft__put_decimal(out, number, family->places);
    fputc('\n', out);
}

static void put_workers(FILE *out, weft_runtime *runtime, const weft_metrics *all) {
    for (size_t i = 0; i < WEFT__COUNT_OF(worker_families); i++) {
        const struct family *family = &worker_families[i];
        put_header(out, family->name, family->help);
        for (unsigned slot = 0; slot <= all->workers; slot++) {
            char name[16] = "spare";
            bool spares = slot == all->workers;
            if (!spares) snprintf(name, sizeof name, "%u", slot);
            weft_worker_metrics sum =
                weft__metrics_of_slots(runtime, slot, spares ? all->slots : slot + 1);
            put_series(out, family, "worker", name, &sum);
        }
    }
}

static void put_pools(FILE *out, const weft_metrics *all) {
    for (size_t i = 0; i < WEFT__COUNT_OF(pool_families); i++) {
        const struct family *family = &pool_families[i];
        put_header(out, family->name, family->help);
        put_series(out, family, "pool", "blocking", &all->blocking);
        put_series(out, family, "pool", "files", &all->files);
        put_series(out, family, "pool", "names", &all->names);
    }
}

static void put_delays(FILE *out, const weft_worker_metrics *total) {
    const char *name = "scheduling_delay_seconds";
    put_header_as(out, name, "From a task's wake to its turn; a sample.", "histogram");
    uint64_t count = 0;
    for (unsigned i = 0; i < WEFT_DELAY_BUCKETS; i++) {
        count += total->delays[i];
        fprintf(out, "weft_%s_bucket{le=\"", name);
        if (i < WEFT_DELAY_BUCKETS - 1)
            weft__put_decimal(out, UINT64_C(1) << i, MICRO);
        else
            fputs("+Inf", out);
        fprintf(out, "\"} %" PRIu64 "\n", count);
    }
    fprintf(out, "weft_%s_sum ", name);
    weft__put_decimal(out, (uint64_t)total->delay_sum, NANO);
    fprintf(out, "\nweft_%s_count %" PRIu64 "\n", name, count);
}

static void put_io(FILE *out, const weft_metrics *all) {
    put_single(out, "io_submitted_total", "Requests and waits handed to the kernel.",
               all->io_submitted);
    put_header(out, "io_completed_total", "Completions, by the thread that reaped them.");
    fprintf(out,
            "weft_io_completed_total{by=\"worker\"} %" PRIu64 "\n"
            "weft_io_completed_total{by=\"io_thread\"} %" PRIu64 "\n",
            all->io_completed - all->io_completed_by_io_thread, all->io_completed_by_io_thread);
}

static const char *name_of(weft_backend backend) {
    return backend == WEFT_BACKEND_URING ? "uring" : "epoll";
}

static int put_metrics(FILE *out, void *runtime) {
    weft_metrics all;
    weft_metrics_get(runtime, &all);
    put_header(out, "info", "How the runtime serves I/O.");
    fprintf(out, "weft_info{backend=\"%s\",io=\"%s\",sockets=\"%s\"} 1\n", name_of(all.backend),
            all.io == WEFT_IO_THREAD ? "thread" : "auto", name_of(all.socket_backend));
    put_single(out, "workers", "Workers, not counting spares.", all.workers);
    put_single(out, "spares", "Threads that stand in for blocked or stuck workers.", all.spares);
    put_single(out, "background_threads", "Threads for background tasks.", all.background_threads);
    put_single(out, "tasks_alive", "Tasks that are spawned and have not ended.", all.tasks_alive);
    put_single(out, "tasks_spawned_total", "Tasks spawned by any thread.", all.tasks_spawned);
    put_single(out, "inbox_tasks", "Ready tasks that no worker has taken yet.", all.inbox);
    put_single(out, "stacks", "Stacks that hold memory, in use or kept for reuse.", all.stacks);
    put_single(out, "stack_bytes", "The sizes of those stacks, resident or not.", all.stack_bytes);
    put_io(out, &all);
    put_workers(out, runtime, &all);
    put_pools(out, &all);
    put_delays(out, &all.total);
    return 0;
}

ssize_t weft_metrics_text(weft_runtime *runtime, char **text) {
    return weft__render(text, put_metrics, runtime);
}
