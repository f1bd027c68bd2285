#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/compiler.h"
#include "scratch.h"
#include "support/rng.h"
#include "support/run.h"
#include "support/seccomp.h"

enum { KIB = 1024, MIB = 1024 * 1024 };

TestSuite(files, .init = enter_scratch, .fini = leave_scratch);

static weft_file *open_file(const char *path, int flags) {
    weft_file *file;
    CHECK_OK(weft_file_open(&file, path, flags, 0640));
    return file;
}

static weft_file *new_file(const char *path) {
    return open_file(path, O_RDWR | O_CREAT | O_TRUNC);
}

static void check_contents(const char *path, const char *expected, size_t size) {
    char *data;
    CHECK_EQ(weft_read_file(&data, path, SIZE_MAX), size);
    CHECK(memcmp(data, expected, size) == 0);
    CHECK_EQ(data[size], '\0');
    free(data);
}

TASK_TEST(files, write_sync_rename_read_unlink) {
    weft_file *file = new_file("draft");
    CHECK_EQ(weft_file_write(file, "world", 5, 6), 5);
    CHECK_EQ(weft_file_write(file, "hello ", 6, 0), 6);
    CHECK_EQ(weft_file_write(file, "", 0, 100), 0);
    CHECK_OK(weft_file_sync(file));
    CHECK_OK(weft_rename("draft", "final"));

    char text[16] = "";
    CHECK_EQ(weft_file_read(file, text, sizeof text, 3), 8);
    CHECK_STR(text, "lo world");
    CHECK_EQ(weft_file_read(file, text, sizeof text, 11), 0);
    CHECK_EQ(weft_file_read(file, text, 0, 0), 0);
    CHECK_EQ(fcntl(weft_file_fd(file), F_GETFD), FD_CLOEXEC);
    CHECK_EQ(fcntl(weft_file_fd(file), F_GETFL) & O_NONBLOCK, 0);
    CHECK_OK(weft_file_close(file));

    check_contents("final", "hello world", 11);
    weft_file *directory = open_file(".", O_RDONLY | O_DIRECTORY);
    CHECK_OK(weft_file_sync(directory));
    CHECK_OK(weft_file_close(directory));
    CHECK_OK(weft_unlink("final"));
    CHECK_EQ(access("final", F_OK), -1);
    CHECK_EQ(access("draft", F_OK), -1);
}

static void check_status(const struct stat *actual, const char *path) {
    struct stat expected;
    CHECK_OK(stat(path, &expected));
#define CHECK_FIELD(field) CHECK_EQ(actual->field, expected.field)
    CHECK_FIELD(st_dev), CHECK_FIELD(st_ino), CHECK_FIELD(st_mode), CHECK_FIELD(st_nlink);
    CHECK_FIELD(st_uid), CHECK_FIELD(st_gid), CHECK_FIELD(st_rdev), CHECK_FIELD(st_size);
    CHECK_FIELD(st_blksize), CHECK_FIELD(st_blocks);
    CHECK_FIELD(st_atim.tv_sec), CHECK_FIELD(st_mtim.tv_sec), CHECK_FIELD(st_mtim.tv_nsec);
    CHECK_FIELD(st_ctim.tv_nsec);
}

TASK_TEST(files, status_is_what_stat_gives) {
    umask(022);
    weft_file *file = new_file("data");
    const int64_t far = INT64_C(5) << 30;
    CHECK_EQ(weft_file_write(file, "x", 1, far), 1);
    CHECK_OK(weft_file_sync(file));
    CHECK_OK(futimens(weft_file_fd(file), (struct timespec[]){{1000, 1}, {2000, 2}}));
    struct stat status;
    CHECK_OK(weft_file_stat(file, &status));
    CHECK_EQ(status.st_size, far + 1);
    CHECK_EQ(status.st_mode, S_IFREG | 0640);
    check_status(&status, "data");
    CHECK_OK(weft_stat("/dev/null", &status));
    check_status(&status, "/dev/null");

    char byte;
    CHECK_EQ(weft_file_read(file, &byte, 1, far), 1);
    CHECK_EQ(byte, 'x');
    CHECK_OK(weft_file_close(file));
}

TASK_TEST(files, errors_are_the_kernels) {
    weft_file *file;
    struct stat status;
    char *data, byte;
    CHECK_EQ(weft_file_open(&file, "missing", O_RDONLY, 0), -ENOENT);
    CHECK_OK(weft_file_close(file));
    CHECK_EQ(weft_stat("missing", &status), -ENOENT);
    CHECK_EQ(weft_rename("missing", "other"), -ENOENT);
    CHECK_EQ(weft_unlink("missing"), -ENOENT);
    CHECK_EQ(weft_read_file(&data, "missing", 1), -ENOENT);
    CHECK_EQ(weft_read_file(&data, "", 1), -ENOENT);
    CHECK_EQ(weft_read_file(&data, ".", SIZE_MAX), -EISDIR);
    CHECK(!data);
    CHECK_EQ(weft_file_from_fd(&file, -1), -EBADF);

    file = open_file("data", O_WRONLY | O_CREAT);
    CHECK_EQ(weft_file_read(file, &byte, 1, 0), -EBADF);
    CHECK_EQ(weft_file_read(file, &byte, 1, -1), -EINVAL);
    CHECK_EQ(weft_file_write(file, "x", 1, -1), -EINVAL);
    CHECK_EQ(weft_file_write(file, "xy", 2, INT64_MAX - 1), -EINVAL);
    CHECK_OK(weft_file_close(file));
    CHECK_EQ(weft_file_open(&file, "data", O_WRONLY | O_CREAT | O_EXCL, 0600), -EEXIST);

    file = open_file("/dev/full", O_WRONLY);
    CHECK_EQ(weft_file_write(file, "x", 1, 0), -ENOSPC);
    CHECK_OK(weft_file_close(file));
}

TASK_TEST(files, the_hosts_limits_give_errors) {
    weft_file *file = new_file("data"), *other;
    struct rlimit earlier;
    CHECK_OK(getrlimit(RLIMIT_FSIZE, &earlier));
    CHECK_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, earlier.rlim_max}));
    ssize_t result = weft_file_write(file, "too long", 8, 0); /* SIGXFSZ would end the process */
    CHECK_OK(setrlimit(RLIMIT_FSIZE, &earlier));
    CHECK_EQ(result, -EFBIG);

    leave_descriptors(0);
    CHECK_EQ(weft_file_open(&other, "data", O_RDONLY, 0), -EMFILE);
    restore_descriptors();
    CHECK_OK(weft_file_close(file));
}

static void check_random_reads(weft_file *file) {
    enum { SIZE = MIB + 123 };
    char *data = random_bytes(SIZE, 1), *buffer = malloc(SIZE);
    CHECK_EQ(weft_file_write(file, data, SIZE, 0), SIZE);
    CHECK_OK(weft_file_sync_data(file));
    struct rng rng = {2};
    for (int i = 0; i < 200; i++) {
        if (i % 20 == 0) CHECK_OK(posix_fadvise(weft_file_fd(file), 0, 0, POSIX_FADV_DONTNEED));
        size_t offset = rng_below(&rng, SIZE), size = rng_below(&rng, i % 10 < 9 ? 20 * KIB : SIZE);
        size_t expected = size < SIZE - offset ? size : SIZE - offset;
        CHECK_EQ(weft_file_read(file, buffer, size, (int64_t)offset), expected);
        CHECK(memcmp(buffer, data + offset, expected) == 0);
    }
    free(data);
    free(buffer);
    CHECK_OK(weft_file_close(file));
}

TASK_TEST(files, reads_are_whole_however_much_is_cached) {
    weft_file *file = new_file("data");
    CHECK_OK(posix_fadvise(weft_file_fd(file), 0, 0, POSIX_FADV_RANDOM));
    check_random_reads(file);
}

TASK_TEST(files, in_memory_are_read_too) {
    weft_file *file;
    CHECK_OK(weft_file_from_fd(&file, memfd_create("data", MFD_CLOEXEC)));
    check_random_reads(file);
}

TASK_TEST(files, appends_ignore_the_offset) {
    put_file("log", "one ", 4);
    weft_file *file = open_file("log", O_WRONLY | O_APPEND);
    CHECK_EQ(weft_file_write(file, "two", 3, 0), 3);
    CHECK_OK(weft_file_close(file));
    check_contents("log", "one two", 7);
}

struct block {
    weft_file *file;
    int index;
};

static int write_and_read_block(void *arg) {
    const struct block *block = arg;
    int64_t offset = block->index * (int64_t)sizeof(int);
    int found;
    CHECK_EQ(weft_file_write(block->file, &block->index, sizeof(int), offset), sizeof(int));
    CHECK_EQ(weft_file_read(block->file, &found, sizeof found, offset), sizeof found);
    CHECK_EQ(found, block->index);
    return 0;
}

TASK_TEST(files, many_requests_at_once_each_finish_once) {
    enum { COUNT = WEFT__TSAN ? 300 : 5000 };
    static struct block blocks[COUNT];
    static int expected[COUNT];
    weft_file *file = new_file("data");
    WEFT_GROUP(writers, 0);
    for (int i = 0; i < COUNT; i++) {
        blocks[i] = (struct block){file, expected[i] = i};
        CHECK_OK(weft_group_spawn(&writers, write_and_read_block, &blocks[i]));
    }
    CHECK_OK(weft_group_join(&writers));
    CHECK_OK(weft_file_close(file));
    check_contents("data", (const char *)expected, sizeof expected);
}

static void check_all_fail_with(weft_file *file, int error) {
    weft_file *other;
    struct stat status;
    char *data, byte;
    CHECK_EQ(weft_file_open(&other, "data", O_WRONLY | O_TRUNC, 0), error);
    CHECK_EQ(weft_file_read(file, &byte, 1, 0), error);
    CHECK_EQ(weft_file_write(file, "lost", 4, 0), error);
    CHECK_EQ(weft_file_sync(file), error);
    CHECK_EQ(weft_file_stat(file, &status), error);
    CHECK_EQ(weft_rename("data", "other"), error);
    CHECK_EQ(weft_unlink("data"), error);
    CHECK_EQ(weft_read_file(&data, "data", 4), error);
}

static int call_late_and_cancelled(void *file) {
    {
        WEFT_TIMEOUT(0);
        check_all_fail_with(file, -ETIMEDOUT);
    }
    weft_cancel(weft_self());
    check_all_fail_with(file, -ECANCELED);
    return weft_file_close(file);
}

TASK_TEST(files, a_late_or_cancelled_call_does_nothing_but_a_close_closes) {
    put_file("data", "kept", 4);
    int descriptors = count_handles();
    CHECK_OK(weft_join(weft_spawn(call_late_and_cancelled, open_file("data", O_RDWR))));
    CHECK_EQ(count_handles(), descriptors);
    check_contents("data", "kept", 4);
}

/* A timeout about as long as a call takes, on any machine: it grows after a call that timed out,
 * and shrinks after one that did not. */
struct race {
    int64_t timeout;
    int wins, losses;
};

static bool has_won(struct race *race, ssize_t result) {
    bool won = result != -ETIMEDOUT;
    if (won) CHECK_GE(result, 0);
    *(won ? &race->wins : &race->losses) += 1;
    race->timeout = won ? race->timeout / 2 : race->timeout + race->timeout / 2 + 100;
    return won;
}

static bool goes_on(const struct race *race, int rounds) {
    return race->wins + race->losses < rounds || race->wins == 0;
}

TASK_TEST(files, an_open_that_times_out_makes_and_leaks_nothing) {
    int descriptors = count_handles();
    for (struct race race = {0}; goes_on(&race, 1700);) {
        WEFT_TIMEOUT(race.timeout);
        weft_file *file;
        int result = weft_file_open(&file, "data", O_WRONLY | O_CREAT | O_EXCL, 0600);
        CHECK_EQ(unlink("data") == 0, has_won(&race, result));
        CHECK_OK(weft_file_close(file));
    }
    CHECK_EQ(count_handles(), descriptors);
}

TASK_TEST(files, a_write_that_times_out_writes_nothing) {
    enum { SIZE = 64 * KIB };
    char *data = random_bytes(SIZE, 3);
    weft_file *file = new_file("data");
    for (struct race race = {0}; goes_on(&race, 200);) {
        WEFT_TIMEOUT(race.timeout);
        bool won = has_won(&race, weft_file_write(file, data, SIZE, 0));
        CHECK_EQ(lseek(weft_file_fd(file), 0, SEEK_END), won ? SIZE : 0);
        CHECK_OK(ftruncate(weft_file_fd(file), 0));
    }
    CHECK_OK(weft_file_close(file));
    free(data);
}

TASK_TEST(files, a_whole_read_that_times_out_leaks_nothing) {
    enum { SIZE = 40 * KIB };
    char *data = random_bytes(SIZE, 4), *found;
    put_file("data", data, SIZE);
    int descriptors = count_handles();
    for (struct race race = {0}; goes_on(&race, 200); free(found)) {
        WEFT_TIMEOUT(race.timeout);
        ssize_t size = weft_read_file(&found, "data", SIZE);
        CHECK(has_won(&race, size) ? size == SIZE && memcmp(found, data, SIZE) == 0 : !found);
    }
    CHECK_EQ(count_handles(), descriptors);
    free(data);
}

static int write_greeting(void *file) {
    return (int)weft_file_write(file, "hello", 5, 0);
}

VIRTUAL_TEST(files, a_close_waits_for_calls_under_way) {
    for (int round = 0; round < 50; round++) {
        weft_file *file = open_file("data", O_WRONLY | O_CREAT);
        weft_task *writers[4];
        for (int i = 0; i < 4; i++) writers[i] = weft_spawn(write_greeting, file);
        CHECK_OK(weft_yield());
        CHECK_OK(weft_file_close(file));
        for (int i = 0; i < 4; i++) CHECK_EQ(weft_join(writers[i]), 5);
    }
}

Test(files, can_be_adopted_and_closed_outside_tasks) {
    int fd = open("data", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    weft_file *file;
    CHECK_OK(weft_file_from_fd(&file, fd));
    CHECK_EQ(weft_run(write_greeting, file), 5);
    CHECK_OK(weft_file_close(file));
    CHECK_EQ(fcntl(fd, F_GETFD), -1);
}

TASK_TEST(files, whole_reads_at_every_boundary) {
    const size_t sizes[] = {0, 1, 16 * KIB - 1, 16 * KIB, 16 * KIB + 1, 32 * KIB, MIB + 1};
    char *data = random_bytes(MIB + 1, 5), *found;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        check_context("size %zu", sizes[i]);
        put_file("data", data, sizes[i]);
        check_contents("data", data, sizes[i]);
        CHECK_EQ(weft_read_file(&found, "data", sizes[i]), sizes[i]);
        free(found);
        if (sizes[i] > 0) CHECK_EQ(weft_read_file(&found, "data", sizes[i] - 1), -EFBIG);
    }
    free(data);
}

TASK_TEST(files, whole_reads_do_not_trust_the_size) {
    char *found;
    CHECK_GE(weft_read_file(&found, "/proc/self/smaps", SIZE_MAX), 16 * KIB);
    CHECK_CONTAINS(found, "[stack]");
    free(found);
    CHECK_EQ(weft_read_file(&found, "/dev/zero", MIB), -EFBIG);
    check_contents("/dev/null", "", 0);

    put_file("huge", "x", 1);
    CHECK_OK(truncate("huge", INT64_C(1) << 40));
    CHECK_EQ(weft_read_file(&found, "huge", (size_t)1 << 39), -EFBIG);
}

TASK_TEST(files, a_fifo_is_refused_at_once_and_keeps_its_bytes) {
    CHECK_OK(mkfifo("fifo", 0600));
    int descriptors = count_handles();
    /* Any open would let a writer that waits in its own go on, and write in vain. */
    int opens = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    CHECK_GE(inotify_add_watch(opens, "fifo", IN_OPEN), 0);
    weft_file *file;
    char *found;
    CHECK_EQ(weft_file_open(&file, "fifo", O_RDONLY, 0), -ESPIPE);
    CHECK_EQ(weft_file_open(&file, "fifo", O_WRONLY | O_CREAT, 0), -ESPIPE);
    CHECK_EQ(weft_file_open(&file, "fifo", O_WRONLY | O_CREAT | O_EXCL, 0), -EEXIST);
    CHECK_EQ(weft_read_file(&found, "fifo", 2), -ESPIPE);
    CHECK_EQ(read(opens, (char[64]){0}, 64), -1);
    close(opens);

    int both_ends = open("fifo", O_RDWR | O_NONBLOCK);
    CHECK_EQ(write(both_ends, "kept", 4), 4);
    CHECK_EQ(weft_read_file(&found, "fifo", 2), -ESPIPE);
    CHECK_EQ(read(both_ends, (char[8]){0}, 8), 4);
    close(both_ends);
    CHECK_EQ(count_handles(), descriptors);
    CHECK_OK(weft_unlink("fifo"));
}

static int read_whole_data(void *unused) {
    (void)unused;
    check_contents("data", "whole", 5);
    weft_file *file = open_file("data", O_RDONLY);
    CHECK_EQ(weft_file_read(file, (char[8]){0}, 8, 1), 4);
    return weft_file_close(file);
}

Test(files, are_whole_on_a_kernel_whose_quick_reads_end_too_soon) {
    put_file("data", "whole", 5);
    setenv("WEFT_KERNEL", "5.10", 1);
    unsetenv("WEFT_BACKEND");
    refuse(SYS_preadv2, 0);
    run_on(1, read_whole_data, NULL);
}

static int open_for_writing(void *path) {
    return weft_file_close(open_file(path, O_WRONLY));
}

TASK_TEST(files, an_open_waits_for_a_lease_to_be_given_up) {
    put_file("data", "x", 1);
    weft_signals *breaking;
    CHECK_OK(weft_signals_open(&breaking, (const int[]){SIGIO}, 1));
    int holder = open("data", O_RDONLY | O_CLOEXEC);
    if (fcntl(holder, F_SETLEASE, F_RDLCK) == 0) { /* not every file system has leases */
        char path[] = "data";
        weft_task *opener = weft_spawn(open_for_writing, path);
        CHECK_EQ(weft_signals_wait(breaking), SIGIO);
        weft_metrics metrics;
        weft_metrics_get(weft_runtime_current(), &metrics);
        if (metrics.backend == WEFT_BACKEND_URING) { /* which can break the wait off */
            WEFT_TIMEOUT(WEFT_MS(10));
            weft_file *file;
            CHECK_EQ(weft_file_open(&file, path, O_WRONLY, 0), -ETIMEDOUT);
        }
        CHECK(!weft_task_done(opener));
        CHECK_OK(fcntl(holder, F_SETLEASE, F_UNLCK));
        CHECK_OK(weft_join(opener));
    }
    close(holder);
    weft_signals_close(breaking);
}

VIRTUAL_TEST(files, take_no_virtual_time) {
    int64_t start = weft_now();
    WEFT_TIMEOUT(1);
    weft_file *file = new_file("data");
    CHECK_EQ(write_greeting(file), 5);
    CHECK_OK(weft_file_sync(file));
    CHECK_OK(weft_file_close(file));
    check_contents("data", "hello", 5);
    CHECK_EQ(weft_now(), start);
}
