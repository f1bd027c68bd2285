#include <unistd.h>

#include "faults/programs.h"

static int adopt(weft_stream **out, int fd) {
    if (fd < 0) return -errno;
    int error = weft_stream_from_fd(out, fd);
    if (error) close(fd);
    return error;
}

/* First of all, so that the close is the request for which a ring must make room. */
static int close_adopted_file(void) {
    weft_file *file;
    int fd = open("sample", O_RDONLY);
    if (fd < 0) return -errno;
    int error = weft_file_from_fd(&file, fd);
    if (error) close(fd);
    return error ? error : weft_file_close(file);
}

static int write_file(const char *path) {
    char middle[SAMPLE_SIZE / 2];
    struct stat status;
    weft_file *file;
    TRY(weft_file_open(&file, path, O_RDWR | O_CREAT | O_TRUNC, 0600));
    ssize_t result = weft_file_write(file, sample, SAMPLE_SIZE, 0);
    if (result >= 0) result = weft_file_stat(file, &status);
    if (result >= 0) CHECK_EQ(status.st_size, SAMPLE_SIZE);
    if (result >= 0) result = weft_file_read(file, middle, sizeof middle, 100);
    if (result >= 0) CHECK_EQ(result, sizeof middle);
    if (result >= 0) check_sample(middle, 100, sizeof middle);
    int error = weft_file_close(file);
    return result < 0 ? (int)result : error;
}

/* Of a file that has nothing to write, as a disk would set the pace of the whole sweep. */
static int sync_sample(void) {
    OWNED(file) file = NULL;
    TRY(weft_file_open(&file, "sample", O_RDONLY, 0));
    return weft_file_sync(file);
}

static int copy_as_streams(const char *from_path, const char *to_path) {
    OWNED(stream) from = NULL;
    OWNED(stream) to = NULL;
    TRY(adopt(&from, open(from_path, O_RDONLY)));
    TRY(adopt(&to, open(to_path, O_WRONLY | O_CREAT | O_TRUNC, 0600)));
    return weft_copy(to, from, SIZE_MAX, NULL);
}

int use_files(void *unused) {
    (void)unused;
    OWNED(text) text = NULL;
    TRY(close_adopted_file());
    unlink("first");
    unlink("second");
    unlink("third");
    TRY(write_file("first"));
    TRY(sync_sample());
    TRY(weft_rename("first", "second"));
    TRY(copy_as_streams("second", "third"));
    CHECK_EQ(TRY(weft_read_file(&text, "third", SIZE_MAX)), SAMPLE_SIZE);
    check_sample(text, 0, SAMPLE_SIZE);
    TRY(weft_replace_file("third", sample, SAMPLE_LINE, 0600));
    return weft_unlink("third");
}

static int run_cat(void) {
    weft_output output;
    int status =
        weft_process_run(&output, (const char *[]){"cat", NULL}, NULL, sample, SAMPLE_SIZE);
    if (output.out) check_sample(output.out, 0, output.out_size);
    if (status >= 0) CHECK(status == 0 && output.out_size == SAMPLE_SIZE);
    weft_output_free(&output);
    return status;
}

int use_processes(void *unused) {
    (void)unused;
    TRY(run_cat());
    const weft_process_options options = {.in = {WEFT_STDIO_PIPE},
                                          .out = {WEFT_STDIO_NULL},
                                          .err = {WEFT_STDIO_FD, STDERR_FILENO},
                                          .directory = "/",
                                          .own_group = true,
                                          .fds = (const int[]){STDERR_FILENO},
                                          .fd_count = 1};
    OWNED(process) process = NULL;
    TRY(weft_process_start(&process, (const char *[]){"cat", NULL}, &options));
    TRY(weft_process_kill(process, SIGTERM));
    CHECK_EQ(TRY(weft_process_wait(process)), WEFT_KILLED_BY + SIGTERM);
    return 0;
}

static int signal_and_write(void *stream) {
    kill(getpid(), SIGUSR1);
    TRY(weft_sleep(WEFT_US(50)));
    return (int)weft_write(stream, sample, SAMPLE_LINE);
}

int use_signals(void *unused) {
    (void)unused;
    OWNED(signals) signals = NULL;
    OWNED(stream) in = NULL;
    OWNED(stream) out = NULL;
    TRY(weft_signals_open(&signals, (int[]){SIGUSR1}, 1));
    int ends[2];
    if (pipe2(ends, 0) != 0) return -errno;
    int error = adopt(&in, ends[0]);
    TRY(adopt(&out, ends[1]));
    TRY(error);

    char line[SAMPLE_LINE + 1];
    WEFT_GROUP(group, 0);
    TRY(weft_group_spawn(&group, signal_and_write, out));
    CHECK_EQ(TRY(weft_signals_wait(signals)), SIGUSR1);
    CHECK_EQ(TRY(weft_poll(&(struct pollfd){ends[0], POLLIN}, 1)), 1);
    ssize_t count = TRY(weft_read_line(in, line, sizeof line));
    TRY(weft_group_join(&group));
    CHECK_EQ(count, SAMPLE_LINE);
    check_sample(line, 0, SAMPLE_LINE);
    return 0;
}
