/* The phase of a temporary file: each task writes a block of its own, and reads it back. */
#include "phase.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { BLOCK_SIZE = 4096, BLOCK_WORDS = BLOCK_SIZE / 8, PASSES = 2, MIB = 1024 * 1024 };

struct blocks {
    weft_file *file;
    uint64_t *buffers; /* a block for each task, aligned for uncached I/O */
};

static uint64_t word_of(size_t id, size_t pass, size_t place) {
    return scramble((id * PASSES + pass) * BLOCK_WORDS + place);
}

/* Each pass writes other bytes, so a write that is lost or late shows. */
static int write_and_read_back(struct run *run, size_t id) {
    struct blocks *blocks = run->state;
    uint64_t *block = blocks->buffers + id * BLOCK_WORDS;
    int64_t offset = (int64_t)(id * BLOCK_SIZE);
    for (size_t pass = 0; pass < PASSES; pass++) {
        for (size_t i = 0; i < BLOCK_WORDS; i++) block[i] = word_of(id, pass, i);
        int64_t began = weft_now();
        TRY(run, weft_file_write(blocks->file, block, BLOCK_SIZE, offset));
        memset(block, 0, BLOCK_SIZE);
        TRY(run, weft_file_read(blocks->file, block, BLOCK_SIZE, offset));
        histogram_add(&run->latencies, weft_now() - began);
        for (size_t i = 0; i < BLOCK_WORDS; i++) {
            if (block[i] != word_of(id, pass, i))
                return fail(run, "block %zu differs from what was written", id);
        }
    }
    return 0;
}

/* /tmp is often in memory, so /var/tmp comes first. */
static const char *temporary_directory(void) {
    const char *chosen = getenv("TMPDIR");
    if (chosen && *chosen) return chosen;
    return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

static int reserve(int fd, size_t size) {
    struct statvfs disk;
    /* A failed fallocate would fill the disk first. Some file systems give no size at all. */
    if (fstatvfs(fd, &disk) == 0 && disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < size)
        return -ENOSPC;
    return -posix_fallocate(fd, 0, (off_t)size);
}

/* The file has no name, so nothing is left however the process ends. */
static int make_file(struct run *run, weft_file **file) {
    const char *directory = temporary_directory();
    size_t size = run->tasks * BLOCK_SIZE;
    char *path;
    if (asprintf(&path, "%s/weft-stress.XXXXXX", directory) < 0)
        return fail_call(run, "asprintf", -ENOMEM);
    int fd = mkostemp(path, O_CLOEXEC);
    int error = fd < 0 || unlink(path) < 0 ? -errno : reserve(fd, size);
    free(path);
    if (!error) {
        run->uncached = fcntl(fd, F_SETFL, O_DIRECT) == 0;
        error = weft_file_from_fd(file, fd);
    }
    if (error) {
        if (fd >= 0) close(fd);
        return fail(run, "no file of %zu MiB in %.100s: %s; set TMPDIR, or lower --tasks",
                    (size + MIB - 1) / MIB, directory, strerror(-error));
    }
    if (!run->uncached) {
        snprintf(run->note, sizeof run->note,
                 "%.80s allows no uncached I/O, so reads come from the cache", directory);
    }
    return 0;
}

/* A worker reads cached blocks itself, and without io_uring a pool makes the requests. */
static int check_requests(struct run *run) {
    weft_metrics metrics;
    weft_metrics_get(weft_runtime_current(), &metrics);
    struct completions done = completions_in(run);
    uint64_t requests = run->uncached ? run->operations : run->operations / 2;
    bool has_ring = metrics.backend == WEFT_BACKEND_URING;
    if ((has_ring ? done.by_io_thread : done.by_pool) >= requests) return 0;
    return fail(run, "some requests did not go through %s", has_ring ? "the ring" : "the pool");
}

int run_file(struct run *run) {
    struct crowd crowd = {run->tasks, write_and_read_back, 2 * PASSES, PASSES};
    TRY(run, check_memory(run, run->tasks, BLOCK_SIZE));
    struct blocks blocks = {.buffers = aligned_alloc(BLOCK_SIZE, run->tasks * BLOCK_SIZE)};
    if (!blocks.buffers) return fail_call(run, "aligned_alloc", -ENOMEM);
    run->state = &blocks;
    int result = make_file(run, &blocks.file);
    if (result == 0) result = run_crowd(run, &crowd);
    if (result == 0) result = check_requests(run);
    free(blocks.buffers);
    TRY(run, weft_file_close(blocks.file));
    return result;
}
