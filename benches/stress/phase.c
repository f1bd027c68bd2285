#include "phase.h"

#include "host.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const struct phase phases[PHASE_COUNT] = {
    {"spawn", "each task spawns and joins children, and checks their results", "tasks",
     "spawn to join", run_spawn},
    {"yield", "each task yields, and checks that it comes back as itself", "yields",
     "until the next turn", run_yield},
    {"sleep", "each task sleeps, and checks that no sleep is short", "sleeps", "lateness",
     run_sleep},
    {"queue", "half put numbered items in one queue, and half get and sum them", "items",
     "put to get", run_queue},
    {"mutex", "all add to one counter under one mutex, and yield while holding it", "locks",
     "wait for the lock", run_mutex},
    {"tcp", "pairs of tasks echo over loopback TCP, and check every byte", "round trips",
     "round trip", run_tcp},
    {"cancel", "all are cancelled in eight kinds of wait, which must take nothing", "cancels",
     "cancel to wake", run_cancel},
    {"tcp-thread", "tcp again, with all I/O on the I/O thread", "round trips", "round trip",
     run_tcp, true},
    {"file", "each task writes and reads back a block in $TMPDIR, on the I/O thread's ring",
     "blocks", "write and read back", run_file, true},
};

struct completions completions_in(const struct run *run) {
    weft_metrics now;
    weft_metrics_get(weft_runtime_current(), &now);
    return (struct completions){
        .by_workers = now.io_completed - now.io_completed_by_io_thread - run->earlier.by_workers,
        .by_io_thread = now.io_completed_by_io_thread - run->earlier.by_io_thread,
        .by_pool = now.files.completed - run->earlier.by_pool,
    };
}

int await_closes(void) {
    for (;;) {
        weft_metrics metrics;
        weft_metrics_get(weft_runtime_current(), &metrics);
        if (metrics.tasks_alive <= 1) return 0;
        int error = weft_sleep(WEFT_MS(1));
        if (error) return error;
    }
}

int run_phase(void *arg) {
    struct run *run = arg;
    run->earlier = completions_in(run);
    int result = run->phase->run(run);
    TRY(run, await_closes());
    run->completions = completions_in(run);
    if (result < 0 || !run->phase->on_io_thread) return result;
    return expect(run, "the count of completions by workers", run->completions.by_workers, 0);
}

int fail(struct run *run, const char *format, ...) {
    if (!atomic_exchange(&run->failed, true)) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(run->failure, sizeof run->failure, format, arguments);
        va_end(arguments);
    }
    return -EPROTO;
}

int fail_call(struct run *run, const char *call, int error) {
    if (error == -ECANCELED) return error;
    return fail(run, "%.*s: %s", (int)strcspn(call, "("), call, strerror(-error));
}

int expect(struct run *run, const char *what, uint64_t found, uint64_t expected) {
    if (found == expected) return 0;
    return fail(run, "%s is %" PRIu64 ", and should be %" PRIu64, what, found, expected);
}

static int enter(void *arg) {
    struct run *run = arg;
    size_t id = run->arrived++;
    if (id + 1 == run->size) weft_event_set(&run->all_arrived);
    TRY(run, weft_event_wait(&run->gate));
    return run->member(run, id);
}

static int gather_crowd(struct run *run, weft_group *members) {
    weft_task_options options = {.name = run->phase->name};
    for (size_t i = 1; i <= run->size; i++) {
        int result = weft_group_spawn_with(members, &options, enter, run, NULL);
        if (result == 0 && i % 1024 == 0) result = weft_yield();
        if (result < 0) return result;
    }
    return weft_event_wait(&run->all_arrived);
}

/* The kernel would kill the process, or another, without a word. Stacks that the runtime holds from
 * an earlier phase are used again. */
int check_memory(struct run *run, size_t tasks, size_t extra) {
    enum { MIB = 1024 * 1024, RECORD_AND_PAGE_TABLES = 1536 };
    size_t needed = tasks * ((size_t)sysconf(_SC_PAGESIZE) + RECORD_AND_PAGE_TABLES + extra);
    size_t available = available_bytes() + resident_bytes();
    if (needed <= available) return 0;
    return fail(run, "%zu tasks need %zu MiB, and this host has %zu; lower --tasks", tasks,
                needed / MIB, available / MIB);
}

int run_crowd(struct run *run, const struct crowd *crowd) {
    run->size = crowd->size;
    run->samples = crowd->size * crowd->samples;
    run->member = crowd->member;
    TRY(run, check_memory(run, crowd->size, 0));

    WEFT_GROUP(members, 0);
    if (gather_crowd(run, &members) < 0) {
        size_t arrived = run->arrived;
        weft_group_cancel(&members);
        weft_group_join(&members);
        return fail(run,
                    "this host gave stacks to only %zu of %zu tasks; lower --tasks, or raise "
                    "vm.max_map_count or the limit on memory",
                    arrived, crowd->size);
    }

    weft_metrics metrics;
    weft_metrics_get(weft_runtime_current(), &metrics);
    run->alive = metrics.tasks_alive - 1; /* All but this one. */
    int result = expect(run, "the count of live tasks", run->alive, crowd->size);

    run->began = weft_now();
    weft_event_set(&run->gate);
    if (result == 0 && crowd->direct) result = crowd->direct(run, &members);
    if (result < 0) weft_group_cancel(&members);
    int joined = weft_group_join(&members);
    run->duration = weft_now() - run->began;
    if (joined < 0 || result < 0) {
        return fail(run, "a task failed: %s", strerror(joined < 0 ? -joined : -result));
    }
    run->operations = crowd->size * crowd->operations;
    return expect(run, "the count of timings", histogram_count(&run->latencies), run->samples);
}
