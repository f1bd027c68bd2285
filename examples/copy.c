/* Copies a file, with several reads and writes under way at once.
 *
 *     copy FROM TO
 *
 * The copy is made under another name, synced and renamed, so TO is never seen half written. A
 * failure, or a signal to stop, leaves TO as it was. */
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft/weft.h>

enum { COPIERS = 4, CHUNK_SIZE = 1024 * 1024 };

struct job {
    const char *from_path, *to_path;
    weft_file *from, *to;
    _Atomic int64_t next_offset;
};

static int report(int error, const char *action, const char *path) {
    if (error < 0 && error != -ECANCELED)
        fprintf(stderr, "cannot %s %s: %s\n", action, path, strerror(-error));
    return error;
}

static int copy_chunks(void *arg) {
    struct job *job = arg;
    char *chunk = malloc(CHUNK_SIZE);
    if (!chunk) return -ENOMEM;
    ssize_t size;
    do {
        int64_t offset = atomic_fetch_add(&job->next_offset, CHUNK_SIZE);
        size = weft_file_read(job->from, chunk, CHUNK_SIZE, offset);
        if (size > 0) size = weft_file_write(job->to, chunk, (size_t)size, offset);
    } while (size == CHUNK_SIZE);
    free(chunk);
    return size < 0 ? (int)size : 0;
}

static int copy_contents(struct job *job) {
    WEFT_GROUP(copiers, 0);
    for (int i = 0; i < COPIERS; i++) {
        int error = weft_group_spawn(&copiers, copy_chunks, job);
        if (error) return error;
    }
    int error = weft_group_join(&copiers);
    return error ? error : weft_file_sync(job->to);
}

static int copy_through_draft(struct job *job, mode_t mode) {
    char draft[PATH_MAX];
    if (snprintf(draft, sizeof draft, "%s.%d.part", job->to_path, getpid()) >= (int)sizeof draft)
        return report(-ENAMETOOLONG, "write", job->to_path);
    int error = weft_file_open(&job->to, draft, O_WRONLY | O_CREAT | O_EXCL, mode);
    if (error) return report(error, "write", job->to_path);

    error = copy_contents(job);
    int close_error = weft_file_close(job->to);
    if (!error) error = close_error;
    if (!error) error = weft_rename(draft, job->to_path);
    if (error) {
        WEFT_SHIELD(); /* it must happen after a cancellation too */
        weft_unlink(draft);
    }
    return report(error, "copy", job->from_path);
}

static int copy_file(void *arg) {
    struct job *job = arg;
    struct stat status;
    if (weft_stat(job->to_path, &status) == 0 && !S_ISREG(status.st_mode)) {
        fprintf(stderr, "cannot replace %s: it is not a regular file\n", job->to_path);
        return -EEXIST;
    }
    int error = weft_file_open(&job->from, job->from_path, O_RDONLY, 0);
    if (!error) error = weft_file_stat(job->from, &status);
    if (report(error, "read", job->from_path) == 0)
        error = copy_through_draft(job, status.st_mode & ACCESSPERMS);
    weft_file_close(job->from);
    return error;
}

static int run(void *job) {
    weft_signals *signals;
    int error = weft_signals_open(&signals, (const int[]){SIGTERM, SIGINT}, 2);
    if (error) return report(error, "catch", "signals");
    weft_task *copying = weft_spawn(copy_file, job);
    weft_op ops[] = {weft_op_signal(signals), weft_op_done(copying)};
    if (weft_select(ops, 2) != 1) weft_cancel(copying);
    error = weft_join(copying);
    weft_signals_close(signals);
    return error;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: copy FROM TO\n", stderr);
        return 2;
    }
    struct job job = {.from_path = argv[1], .to_path = argv[2]};
    return weft_run(run, &job) == 0 ? 0 : 1;
}
