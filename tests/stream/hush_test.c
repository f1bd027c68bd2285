/* No write that the library makes may raise a signal that ends the process. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/child.h"
#include "support/run.h"

static void check_survives(weft_fn *fn) {
    struct child_outcome outcome = run_in_child(fn, NULL);
    CHECK_THAT(!outcome.signal && !outcome.exit_code, "signal %d, exit code %d: %s", outcome.signal,
               outcome.exit_code, outcome.output);
}

static void limit_files_to(rlim_t size) {
    signal(SIGXFSZ, SIG_DFL);
    CHECK_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, size}));
}

static int write_past_the_limit(void *unused) {
    (void)unused;
    weft_stream *stream;
    CHECK_OK(weft_stream_from_fd(&stream, memfd_create("file", 0)));
    limit_files_to(4);
    CHECK_EQ(weft_write(stream, "too long", 8), -EFBIG);
    return weft_close(stream);
}

static int run_writer(void *unused) {
    return weft_run(write_past_the_limit, unused);
}

Test(hush, a_file_stream_past_the_size_limit_gives_an_error) {
    check_survives(run_writer);
}

static int log_to_a_broken_pipe(void *unused) {
    (void)unused;
    int ends[2];
    signal(SIGPIPE, SIG_DFL);
    CHECK_OK(pipe(ends));
    CHECK_OK(close(ends[0]));
    CHECK_EQ(dup2(ends[1], STDERR_FILENO), STDERR_FILENO);
    return weft_mutex_unlock(&(weft_mutex){0}) != -EPERM;
}

Test(hush, a_log_line_that_nobody_reads_is_dropped) {
    check_survives(log_to_a_broken_pipe);
}

static int trace_past_the_limit(void *unused) {
    (void)unused;
    weft_runtime *runtime;
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", memfd_create("trace", 0));
    CHECK_OK(weft_runtime_start(&runtime, NULL));
    CHECK_OK(weft_trace_start(runtime, 16));
    limit_files_to(4);
    CHECK_EQ(weft_trace_stop(runtime, path), -EFBIG);
    weft_runtime_free(runtime);
    return 0;
}

Test(hush, a_trace_past_the_size_limit_gives_an_error) {
    check_survives(trace_past_the_limit);
}
