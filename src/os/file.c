/* Files. A read of cached data takes less time than waking another thread, so the worker tries it
 * first, in a way that cannot wait for the disk. All else is a request. */
#include <weft/file.h>

#include <weft/time.h>

#include <stdlib.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/system.h"
#include "os/collection.h"
#include "os/launches.h"
#include "os/request.h"
#include "stream/linger.h"
#include "wait/users.h"
#include "wait/wait.h"

enum {
    MOST_ON_WORKER = 256 * 1024, /* a longer copy would hold up the worker's other tasks */
    MOST_PER_REQUEST = 1 << 30,
};

/* Whether a transfer can be tried without the risk of waiting. The first one shows it. */
enum file_kind { UNKNOWN, HONOURS_NOWAIT, IN_MEMORY, MAY_BLOCK };

struct weft_file {
    int fd;
    bool is_direct;
    _Atomic bool is_shared; /* the program has had the descriptor, and may have locked the file */
    _Atomic int kind;
    struct weft__users users; /* the owner, and the calls under way */
};

static weft_file *hold(weft_file *file) {
    weft__users_add(&file->users);
    return file;
}

static void release(weft_file *const *file) {
    weft__users_drop(&(*file)->users);
}

#define HOLD_IN_THIS_BLOCK(file)                                                                   \
    __attribute__((cleanup(release), unused)) weft_file *const held = hold(file)

/* With O_NONBLOCK, the open of a device never waits for its other end. */
static int open_descriptor(const char *path, int flags, mode_t mode, const char *call) {
    struct io_uring_sqe sqe = {0};
    io_uring_prep_openat(&sqe, AT_FDCWD, path, flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, mode);
    int fd;
    do fd = weft__file_request_open(&sqe, call);
    while (weft__linger_give_way(fd));
    if (fd == -EWOULDBLOCK) {
        /* Another process has a lease on the file, and has now been asked to give it up. */
        sqe.open_flags &= ~(unsigned)O_NONBLOCK;
        fd = weft__ring_request(&sqe, false, call);
    }
    return fd < 0 ? fd : weft__fd_new(fd);
}

static int adopt(weft_file *file, int fd) {
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0) return -errno;
    if (lseek(fd, 0, SEEK_CUR) < 0 && errno == ESPIPE) return -ESPIPE;
    /* Older kernels fail a ring's read of uncached data if the file has this flag. */
    if ((flags & O_NONBLOCK) && fcntl(fd, F_SETFL, flags & ~O_NONBLOCK) < 0) return -errno;
    *file = (weft_file){.fd = fd, .is_direct = flags & O_DIRECT, .users = WEFT__ONLY_OWNER};
    return 0;
}

static int open_into(weft_file *file, const char *path, int flags, mode_t mode) {
    int fd = open_descriptor(path, flags, mode, "weft_file_open");
    if (fd < 0) return fd;
    int error = adopt(file, fd);
    if (error) weft__file_request_close(fd, "weft_file_open");
    return error;
}

static int hand_out(weft_file **out, weft_file *file, int error) {
    *out = error ? NULL : file;
    if (error) free(file);
    return error;
}

int weft_file_open(weft_file **out, const char *path, int flags, mode_t mode) {
    weft_file *file = malloc(sizeof *file); /* first, since the open may make or empty the file */
    return hand_out(out, file, file ? open_into(file, path, flags, mode) : -ENOMEM);
}

int weft_file_from_fd(weft_file **out, int fd) {
    weft_file *file = malloc(sizeof *file);
    int error = file ? adopt(file, fd) : -ENOMEM;
    if (!error) weft__poke(&file->is_shared, true);
    return hand_out(out, file, error);
}

int weft_file_fd(const weft_file *file) {
    if (!weft__peek(&file->is_shared)) weft__poke(&((weft_file *)file)->is_shared, true);
    return file->fd;
}

int weft_file_close(weft_file *file) {
    if (!file) return 0;
    struct weft__latch unused = {0};
    file->users.closer = &unused;
    weft__users_await(&file->users, __func__);
    int fd = file->fd;
    bool is_shared = weft__peek(&file->is_shared);
    free(file);
    int error = weft__file_request_close(fd, __func__);
    if (is_shared) weft__launches_await(__func__);
    return error;
}

/* On Linux 5.9 and 5.10, a read with RWF_NOWAIT can give 0 before the end of the file. */
static bool can_trust_quick_end(void) {
    static _Atomic bool is_known_good;
    if (!weft__peek(&is_known_good) && weft__kernel_is_at_least(5, 11))
        weft__poke(&is_known_good, true);
    return weft__peek(&is_known_good);
}

/* The count, or -1 to leave the read, and the report of any error, to a request. */
static ssize_t read_quickly(weft_file *file, void *buffer, size_t size, int64_t offset) {
    int kind = weft__peek(&file->kind);
    if (kind == UNKNOWN || kind == HONOURS_NOWAIT) {
        ssize_t count = preadv2(file->fd, &(struct iovec){buffer, size}, 1, offset, RWF_NOWAIT);
        if (count >= 0 || errno == EAGAIN) {
            /* A read of nothing succeeds on any file. */
            if (kind == UNKNOWN && size > 0) weft__poke(&file->kind, HONOURS_NOWAIT);
            return count != 0 || can_trust_quick_end() ? count : -1;
        }
        if (errno != EOPNOTSUPP) return -1;
        /* Only files that live in memory have seals. */
        kind = fcntl(file->fd, F_GET_SEALS) >= 0 ? IN_MEMORY : MAY_BLOCK;
        weft__poke(&file->kind, kind);
    }
    return kind == IN_MEMORY ? pread(file->fd, buffer, size, offset) : -1;
}

static int transfer_on_ring(weft_file *file, struct io_uring_sqe *sqe, const char *call) {
    if (weft__peek(&file->kind) == UNKNOWN) {
        int answer = weft__ring_probe_nowait(sqe, call);
        if (answer == 0) weft__poke(&file->kind, HONOURS_NOWAIT);
        if (answer == -EOPNOTSUPP) weft__poke(&file->kind, MAY_BLOCK);
    }
    return weft__ring_request(sqe, weft__peek(&file->kind) == HONOURS_NOWAIT, call);
}

static ssize_t read_some(weft_file *file, void *buffer, size_t size, int64_t offset,
                         const char *call) {
    /* A direct read waits for the disk in spite of RWF_NOWAIT. */
    if (size <= MOST_ON_WORKER && !file->is_direct) {
        int error = weft__wait_begin(call, WEFT__SYSTEM_CALL_COST);
        if (error) return error;
        ssize_t count = read_quickly(file, buffer, size, offset);
        if (count >= 0) return count;
    }
    struct io_uring_sqe sqe = {0};
    io_uring_prep_read(&sqe, file->fd, buffer, (unsigned)WEFT__MIN(size, MOST_PER_REQUEST),
                       (uint64_t)offset);
    bool is_long_copy =
        size > MOST_ON_WORKER && !file->is_direct && weft__peek(&file->kind) != MAY_BLOCK;
    return is_long_copy ? weft__file_request(&sqe, call) : transfer_on_ring(file, &sqe, call);
}

static bool is_range(int64_t offset, size_t size) {
    return offset >= 0 && size <= (size_t)(INT64_MAX - offset);
}

ssize_t weft_file_read(weft_file *file, void *buffer, size_t size, int64_t offset) {
    weft__task_worker(__func__);
    if (!is_range(offset, size)) return -EINVAL;
    HOLD_IN_THIS_BLOCK(file);
    size_t done = 0;
    ssize_t count;
    do {
        count =
            read_some(file, (char *)buffer + done, size - done, offset + (int64_t)done, __func__);
        if (count < 0) return count;
        done += (size_t)count;
    } while (count > 0 && done < size);
    return (ssize_t)done;
}

static int write_some(weft_file *file, const char *data, size_t size, int64_t offset) {
    struct io_uring_sqe sqe = {0};
    io_uring_prep_write(&sqe, file->fd, data, (unsigned)WEFT__MIN(size, MOST_PER_REQUEST),
                        (uint64_t)offset);
    static const char call[] = "weft_file_write";
    int count =
        file->is_direct ? transfer_on_ring(file, &sqe, call) : weft__file_request(&sqe, call);
    return count == 0 && size > 0 ? -EIO : count;
}

ssize_t weft_file_write(weft_file *file, const void *data, size_t size, int64_t offset) {
    if (!is_range(offset, size)) return -EINVAL;
    HOLD_IN_THIS_BLOCK(file);
    int count = write_some(file, data, size, offset);
    WEFT_SHIELD(); /* the file has changed, so it is too late to be cancelled */
    for (size_t done = 0; count >= 0;) {
        done += (size_t)count;
        if (done == size) return (ssize_t)size;
        count = write_some(file, (const char *)data + done, size - done, offset + (int64_t)done);
    }
    return count;
}

static int sync_file(weft_file *file, unsigned flags, const char *call) {
    HOLD_IN_THIS_BLOCK(file);
    struct io_uring_sqe sqe = {0};
    io_uring_prep_fsync(&sqe, file->fd, flags);
    return weft__file_request(&sqe, call);
}

int weft_file_sync(weft_file *file) {
    return sync_file(file, 0, __func__);
}

int weft_file_sync_data(weft_file *file) {
    return sync_file(file, IORING_FSYNC_DATASYNC, __func__);
}

static struct timespec timespec_of(struct statx_timestamp time) {
    return (struct timespec){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec};
}

static int stat_at(int fd, const char *path, int flags, struct stat *status, const char *call) {
    struct statx found = {0};
    struct io_uring_sqe sqe = {0};
    io_uring_prep_statx(&sqe, fd, path, flags | AT_NO_AUTOMOUNT, STATX_BASIC_STATS, &found);
    int error = weft__file_request(&sqe, call);
    if (error) return error;
    *status = (struct stat){
        .st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
        .st_ino = found.stx_ino,
        .st_mode = found.stx_mode,
        .st_nlink = found.stx_nlink,
        .st_uid = found.stx_uid,
        .st_gid = found.stx_gid,
        .st_rdev = makedev(found.stx_rdev_major, found.stx_rdev_minor),
        .st_size = (off_t)found.stx_size,
        .st_blksize = (blksize_t)found.stx_blksize,
        .st_blocks = (blkcnt_t)found.stx_blocks,
        .st_atim = timespec_of(found.stx_atime),
        .st_mtim = timespec_of(found.stx_mtime),
        .st_ctim = timespec_of(found.stx_ctime),
    };
    return 0;
}

int weft_file_stat(weft_file *file, struct stat *status) {
    HOLD_IN_THIS_BLOCK(file);
    return stat_at(file->fd, "", AT_EMPTY_PATH, status, __func__);
}

int weft_stat(const char *path, struct stat *status) {
    return stat_at(AT_FDCWD, path, 0, status, __func__);
}

int weft_rename(const char *from, const char *to) {
    struct io_uring_sqe sqe = {0};
    io_uring_prep_renameat(&sqe, AT_FDCWD, from, AT_FDCWD, to, 0);
    return weft__file_request(&sqe, __func__);
}

int weft_unlink(const char *path) {
    struct io_uring_sqe sqe = {0};
    io_uring_prep_unlinkat(&sqe, AT_FDCWD, path, 0);
    return weft__file_request(&sqe, __func__);
}

static int read_to_end(weft_file *file, struct weft__collection *bytes, const char *call) {
    int fd = file->fd;
    int error = adopt(file, fd);
    if (error) return error;

    /* Most files fit in the first room, and need no request for their size. */
    struct stat status = {0};
    for (bool asked = false;;) {
        if (!asked && bytes->size > 0 && bytes->size == bytes->capacity) {
            asked = true;
            error = stat_at(fd, "", AT_EMPTY_PATH, &status, call);
            if (error) return error;
            /* The size that a file with no blocks claims may be made up, as in /proc and /sys. */
            if ((size_t)status.st_size > bytes->limit && status.st_blocks > 0) return -EFBIG;
        }
        if (!weft__collection_make_room(bytes, (size_t)status.st_size)) return -ENOMEM;
        char *room = bytes->data + bytes->size;
        size_t size = bytes->capacity - bytes->size;
        ssize_t count = read_some(file, room, size, (int64_t)bytes->size, call);
        if (count <= 0) return (int)count;
        if (!weft__collection_add(bytes, (size_t)count)) return -EFBIG;
    }
}

ssize_t weft_read_file(char **out, const char *path, size_t limit) {
    *out = NULL;
    int fd = open_descriptor(path, O_RDONLY, 0, __func__);
    if (fd < 0) return fd;
    struct weft__collection bytes = {.limit = limit};
    weft_file file = {.fd = fd};
    int error = read_to_end(&file, &bytes, __func__);
    /* A small file that a worker can read closes quickly: no server is told, little is freed. */
    int kind = weft__peek(&file.kind);
    if (!error && bytes.size <= MOST_ON_WORKER && (kind == HONOURS_NOWAIT || kind == IN_MEMORY))
        close(fd);
    else
        weft__file_request_close(fd, __func__);
    if (error) {
        free(bytes.data);
        return error;
    }
    *out = weft__collection_finish(&bytes);
    return (ssize_t)bytes.size;
}
