/* tools.py reads a trace as JSON. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "helpers.h"
#include "support/run.h"

static char *stop_and_read(weft_runtime *runtime) {
    int fd = memfd_create("trace", MFD_CLOEXEC);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    CHECK_OK(weft_trace_stop(runtime, path));
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    char *text = calloc(size + 1, 1);
    CHECK_EQ(pread(fd, text, size, 0), size);
    close(fd);
    return text;
}

static int yield_times(void *count) {
    for (intptr_t i = 0; i < (intptr_t)count; i++) weft_yield();
    return 0;
}

static void run_named(const char *name, intptr_t yields) {
    CHECK_OK(weft_join(
        weft_spawn_with(&(weft_task_options){.name = name}, yield_times, (void *)yields)));
}

VIRTUAL_TEST(trace, holds_each_turn_between_start_and_stop) {
    weft_runtime *runtime = weft_runtime_current();
    run_named("early", 0);
    CHECK_OK(weft_trace_start(runtime, 0));
    run_named("thrice", 2);
    CHECK_OK(weft_join(weft_spawn(yield_times, NULL)));
    char *text = stop_and_read(runtime);
    CHECK_EQ(count_of(text, "early"), 0);
    CHECK_EQ(count_of(text, "\"cat\":\"task\",\"name\":\"thrice\""), 3);
    CHECK_EQ(count_of(text, "\"cat\":\"task\",\"name\":\"yield_times\""), 1);
    CHECK_EQ(count_of(text, "\"cat\":\"task\",\"name\":\"main\""), 3);
    CHECK_EQ(count_of(text, "\"cat\":\"wake\""), 4);
    CHECK_EQ(count_of(text, "\"ph\":\"s\""), 4);
    CHECK_EQ(count_of(text, "\"ph\":\"f\""), 4);
    free(text);
}

VIRTUAL_TEST(trace, keeps_only_the_latest_events) {
    CHECK_OK(weft_trace_start(weft_runtime_current(), 50));
    run_named("old", 0);
    run_named("new", 1000);
    char *text = stop_and_read(weft_runtime_current());
    CHECK_EQ(count_of(text, "\"old\""), 0);
    CHECK_GE(count_of(text, "\"new\""), 20);
    CHECK_LE(count_of(text, "\"ph\":\"X\""), 50);
    free(text);
}

VIRTUAL_TEST(trace, cuts_a_long_name_between_characters) {
    CHECK_OK(weft_trace_start(weft_runtime_current(), 0));
    run_named("thirty-three bytes, and a letter \xe2\x82\xac", 0);
    char *text = stop_and_read(weft_runtime_current());
    CHECK_CONTAINS(text, "\"thirty-three bytes, and a letter \"");
    free(text);
}

VIRTUAL_TEST(trace, refuses_misuse_and_survives_a_failed_write) {
    weft_runtime *runtime = weft_runtime_current();
    CHECK_EQ(weft_trace_stop(runtime, NULL), -EINVAL);
    CHECK_EQ(weft_trace_start(runtime, SIZE_MAX), -EINVAL);
    CHECK_OK(weft_trace_start(runtime, 0));
    CHECK_EQ(weft_trace_start(runtime, 0), -EALREADY);
    run_named("kept", 0);
    CHECK_EQ(weft_trace_stop(runtime, "/dev/null/trace.json"), -ENOTDIR);
    run_named("late", 0);
    CHECK_EQ(weft_trace_stop(runtime, "/dev/full"), -ENOSPC);
    char *text = stop_and_read(runtime);
    CHECK_CONTAINS(text, "kept");
    CHECK_EQ(count_of(text, "late"), 0);
    free(text);
    CHECK_OK(weft_trace_start(runtime, 0)); /* the runtime frees this one */
}

static int spawn_until_cancelled(void *unused) {
    (void)unused;
    while (!weft_check()) weft_join(weft_spawn(yield_times, (void *)3));
    return 0;
}

Test(trace, starts_and_stops_beside_busy_workers) {
    weft_runtime *runtime = start_runtime(4);
    weft_task *tasks[4];
    for (size_t i = 0; i < 4; i++)
        tasks[i] = weft_runtime_spawn(runtime, spawn_until_cancelled, NULL);
    for (size_t round = 1; round <= 20; round++) {
        CHECK_OK(weft_trace_start(runtime, 10 * round));
        CHECK_OK(weft_join(weft_runtime_spawn(runtime, yield_times, NULL)));
        char *text = stop_and_read(runtime);
        CHECK_CONTAINS(text, "\"ph\":\"X\"");
        free(text);
    }
    for (size_t i = 0; i < 4; i++) weft_cancel(tasks[i]);
    CHECK_OK(weft_gather(tasks, 4, NULL, 0));
    weft_runtime_free(runtime);
}
