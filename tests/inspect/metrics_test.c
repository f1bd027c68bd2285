
#include <sys/socket.h>
#include <unistd.h>

#include "helpers.h"
#include "support/run.h"

static weft_metrics snapshot(void) {
    weft_metrics metrics;
    weft_metrics_get(weft_runtime_current(), &metrics);
    return metrics;
}

static int sleep_a_second(void *unused) {
    (void)unused;
    return weft_sleep(WEFT_SECONDS(1));
}

VIRTUAL_TEST(metrics, follow_tasks_through_their_lives) {
    weft_task *tasks[5];
    for (size_t i = 0; i < 5; i++) tasks[i] = weft_spawn(sleep_a_second, NULL);
    weft_metrics seen = snapshot();
    CHECK_EQ(seen.workers, 1);
    CHECK_EQ(seen.tasks_alive, 6);
    CHECK_EQ(seen.tasks_spawned, 6);
    CHECK_EQ(seen.total.spawned, 5);
    CHECK_EQ(seen.total.queued, 5);
    CHECK_EQ(seen.total.started, 1);

    settle();
    seen = snapshot();
    CHECK_EQ(seen.total.queued, 0);
    CHECK_EQ(seen.total.started, 6);
    CHECK_EQ(seen.total.timers, 5);
    CHECK_EQ(seen.stacks, 6);
    CHECK_EQ(seen.stack_bytes, 6 * 256 * 1024);

    CHECK_OK(weft_gather(tasks, 5, NULL, 0));
    seen = snapshot();
    CHECK_EQ(seen.tasks_alive, 1);
    CHECK_EQ(seen.total.ended, 5);
    CHECK_EQ(seen.total.timers, 0);
    CHECK_GE(seen.total.turns, 12);
    CHECK_GE(seen.total.busy_time, 1);
}

static int see_own_job(void *runtime) {
    weft_metrics seen;
    weft_metrics_get(runtime, &seen);
    return (int)seen.blocking.running;
}

TASK_TEST(metrics, count_the_blocking_pool) {
    CHECK_EQ(snapshot().blocking.threads, 0);
    CHECK_EQ(weft_blocking(see_own_job, weft_runtime_current()), 1);
    CHECK_EQ(snapshot().blocking.threads, 1);
    CHECK_EQ(snapshot().files.threads, 0);
}

static int read_a_byte(void *stream) {
    return (int)weft_read(stream, &(char){0}, 1);
}

TASK_TEST(metrics, count_io_and_who_completed_it) {
    int ends[2];
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    weft_stream *stream;
    CHECK_OK(weft_stream_from_fd(&stream, ends[0]));
    weft_task *reader = weft_spawn(read_a_byte, stream);
    free(dump_showing(weft_runtime_current(), "waiting in weft_read"));
    CHECK_EQ(write(ends[1], "", 1), 1);
    CHECK_EQ(weft_join(reader), 1);

    weft_metrics seen = snapshot();
    CHECK_GE(seen.io_submitted, 1);
    CHECK_GE(seen.io_completed, 1);
    CHECK_LE(seen.io_completed_by_io_thread, seen.io_completed);
    if (seen.io == WEFT_IO_THREAD) CHECK_EQ(seen.io_completed_by_io_thread, seen.io_completed);
    weft_close(stream);
    close(ends[1]);
}

static int set_flag(void *flag) {
    atomic_store((atomic_bool *)flag, true);
    return 0;
}

static int be_robbed(void *unused) {
    (void)unused;
    atomic_bool ran = false;
    weft_task *child = weft_spawn(set_flag, &ran);
    while (!atomic_load(&ran)) continue;
    CHECK_OK(weft_join(child));

    weft_metrics seen = snapshot();
    uint64_t stolen = 0;
    weft_worker_metrics worker;
    for (unsigned i = 0; i < seen.slots; i++) {
        CHECK_OK(weft_metrics_get_worker(weft_runtime_current(), i, &worker));
        CHECK_LE(worker.started, 1);
        stolen += worker.stolen;
    }
    CHECK_GE(stolen, 1);
    CHECK_EQ(weft_metrics_get_worker(weft_runtime_current(), 1000, &worker), -EINVAL);
    return 0;
}

Test(metrics, count_steals_for_each_worker) {
    run_on(2, be_robbed, NULL);
}

static int yield_often(void *unused) {
    (void)unused;
    for (int i = 0; i < 500; i++) weft_yield();
    return 0;
}

static unsigned long long value_of(const char *text, const char *series) {
    const char *line = strstr(text, series);
    CHECK_THAT(line, "no %s in:\n%s", series, text);
    return strtoull(line + strlen(series), NULL, 10);
}

VIRTUAL_TEST(metrics, text_agrees_with_the_snapshot) {
    weft_task *tasks[] = {weft_spawn(yield_often, NULL), weft_spawn(yield_often, NULL)};
    CHECK_OK(weft_gather(tasks, 2, NULL, 0));
    weft_metrics seen = snapshot();
    char *text;
    ssize_t length = weft_metrics_text(weft_runtime_current(), &text);
    CHECK_EQ(length, strlen(text));
    CHECK_CONTAINS(text,
                   seen.backend == WEFT_BACKEND_URING ? "backend=\"uring\"" : "backend=\"epoll\"");
    CHECK_CONTAINS(text, "# TYPE weft_tasks_alive gauge\nweft_tasks_alive 1\n");
    CHECK_CONTAINS(text, "# TYPE weft_tasks_spawned_total counter\nweft_tasks_spawned_total 3\n");
    CHECK_EQ(value_of(text, "weft_worker_turns_total{worker=\"0\"} "), seen.total.turns);
    CHECK_EQ(value_of(text, "weft_worker_turns_total{worker=\"spare\"} "), 0);

    uint64_t samples = 0;
    for (size_t i = 0; i < WEFT_DELAY_BUCKETS; i++) {
        samples += seen.total.delays[i];
        if (i == 10) CHECK_EQ(value_of(text, "_bucket{le=\"0.001024\"} "), samples);
    }
    CHECK_GE(samples, 1);
    CHECK_EQ(value_of(text, "_bucket{le=\"+Inf\"} "), samples);
    CHECK_EQ(value_of(text, "\nweft_scheduling_delay_seconds_count "), samples);
    free(text);
}
