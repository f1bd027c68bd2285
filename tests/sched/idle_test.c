/* Idle costs nothing: no wake-ups, and memory returns after a spike. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/system.h"
#include "sched/scheduler.h"
#include "support/run.h"

enum { SPIKE = 20000, WITH_STACKS = 2000 };

static void nap(int64_t duration) {
    nanosleep(&(struct timespec){0, duration}, NULL);
}

static long switches_of_weft_threads(void) {
    glob_t threads;
    CHECK_OK(glob("/proc/self/task/*/status", 0, NULL, &threads));
    long total = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char text[4096];
        if (weft__read_text(threads.gl_pathv[i], text, sizeof text) < 0 || !strstr(text, "\tweft-"))
            continue;
        total += strtol(strstr(text, "\nvoluntary_ctxt_switches:") + 26, NULL, 10);
    }
    globfree(&threads);
    return total;
}

static int sleep_an_hour(void *arg) {
    (void)arg;
    return weft_sleep(WEFT_SECONDS(3600));
}

Test(idle, threads_stop_waking) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = 4}));
    weft_detach(weft_runtime_spawn(runtime, sleep_an_hour, NULL));
    weft_detach(weft_runtime_spawn(runtime, wait_forever, NULL));
    /* A runtime with any periodic wake-up shorter than this window never gets out of the loop. */
    for (long before = -1, after; (after = switches_of_weft_threads()) != before; before = after)
        nap(WEFT_MS(500));
    CHECK_GE(switches_of_weft_threads(), 5);
    weft_runtime_free(runtime);
}

static int end_at_gate(void *arg, int result) {
    (void)arg;
    return result;
}

static int hold_record(void *arg) {
    return weft_then(weft_op_event(arg), end_at_gate, NULL);
}

static int hold_stack(void *arg) {
    return weft_event_wait(arg);
}

static int spike(void *arg) {
    weft_runtime *runtime = weft_runtime_current();
    WEFT_GROUP(group, 0);
    for (int i = 0; i < SPIKE; i++)
        CHECK_OK(weft_group_spawn(&group, i < WITH_STACKS ? hold_stack : hold_record, arg));
    CHECK_OK(weft_group_spawn_with(&group, &(weft_task_options){.stack_size = 1 << 20}, hold_stack,
                                   arg, NULL));
    while (weft__slab_items_taken(&runtime->stacks[0]) < WITH_STACKS) CHECK_OK(weft_yield());
    weft_event_set(arg);
    return weft_group_join(&group);
}

Test(idle, memory_returns_after_a_spike) {
    static weft_event gate;
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = 2}));
    CHECK_OK(weft_join(weft_runtime_spawn(runtime, spike, &gate)));
    while (weft__slab_items_taken(&runtime->stacks[0]) > 20 ||
           weft__slab_items_taken(&runtime->stacks[2]) ||
           weft__slab_items_taken(&runtime->records) > SPIKE / 2 ||
           weft__slab_items_taken(&runtime->extras) > SPIKE / 2)
        nap(WEFT_MS(20));
    weft_event_clear(&gate);
    CHECK_OK(weft_join(weft_runtime_spawn(runtime, spike, &gate)));
    weft_runtime_free(runtime);
}
