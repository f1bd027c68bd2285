#include "os/request.h"

#include <weft/runtime.h>
#include <weft/task.h>
#include <weft/time.h>

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "blocking/blocking.h"
#include "io/io.h"
#include "wait/wait.h"

static ssize_t system_call_for(const struct io_uring_sqe *sqe) {
    void *address = (void *)(uintptr_t)sqe->addr;
    void *second_address = (void *)(uintptr_t)sqe->addr2;
    switch (sqe->opcode) {
    case IORING_OP_OPENAT:
        return openat(sqe->fd, address, (int)sqe->open_flags, (mode_t)sqe->len);
    case IORING_OP_READ:
        return pread(sqe->fd, address, sqe->len, (off_t)sqe->off);
    case IORING_OP_WRITE:
        return pwrite(sqe->fd, address, sqe->len, (off_t)sqe->off);
    case IORING_OP_FSYNC:
        return sqe->fsync_flags & IORING_FSYNC_DATASYNC ? fdatasync(sqe->fd) : fsync(sqe->fd);
    case IORING_OP_STATX:
        return statx(sqe->fd, address, (int)sqe->statx_flags, sqe->len, second_address);
    case IORING_OP_RENAMEAT:
        return renameat(sqe->fd, address, (int)sqe->len, second_address);
    case IORING_OP_UNLINKAT:
        return unlinkat(sqe->fd, address, (int)sqe->unlink_flags);
    case IORING_OP_CLOSE:
        return close(sqe->fd);
    default:
        errno = ENOSYS;
        return -1;
    }
}

static int run_here(void *sqe) {
    ssize_t result = system_call_for(sqe);
    return result < 0 ? -errno : (int)result;
}

static int request(struct io_uring_sqe *sqe, bool on_ring, const char *call) {
    int result;
    do {
        result = on_ring ? weft__io_request(sqe, call) : WEFT__NOT_REQUESTED;
        if (result == WEFT__NOT_REQUESTED)
            result = weft__blocking(WEFT__LANE_FILES, call, run_here, sqe);
    } while (result == -EINTR);
    return result;
}

static bool is_all_on_rings(const char *call) {
    return weft__io_is_all_on_rings(weft__worker_runtime(weft__task_worker(call)));
}

int weft__file_request(struct io_uring_sqe *sqe, const char *call) {
    sqe->flags |= IOSQE_ASYNC;
    return request(sqe, is_all_on_rings(call), call);
}

int weft__ring_request(struct io_uring_sqe *sqe, bool cannot_block, const char *call) {
    if (!cannot_block) sqe->flags |= IOSQE_ASYNC;
    return request(sqe, true, call);
}

int weft__ring_probe_nowait(const struct io_uring_sqe *transfer, const char *call) {
    struct io_uring_sqe empty = *transfer;
    empty.len = 0;
    empty.rw_flags = RWF_NOWAIT;
    return weft__io_request(&empty, call);
}

/* Prepares a look at what `opening` would open. False if that can be no FIFO. */
static bool prepare_look(struct io_uring_sqe *look, struct statx *found,
                         const struct io_uring_sqe *opening) {
    int flags = AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC;
    if (opening->open_flags & O_NOFOLLOW) flags |= AT_SYMLINK_NOFOLLOW;
    io_uring_prep_statx(look, opening->fd, (const char *)(uintptr_t)opening->addr, flags,
                        STATX_TYPE, found);
    unsigned making = O_CREAT | O_EXCL;
    return (opening->open_flags & making) != making && !(opening->open_flags & O_DIRECTORY);
}

static int open_here(void *opening) {
    struct io_uring_sqe look = {0};
    struct statx found = {0};
    if (prepare_look(&look, &found, opening)) run_here(&look);
    return S_ISFIFO(found.stx_mode) ? -ESPIPE : run_here(opening);
}

int weft__file_request_open(struct io_uring_sqe *opening, const char *call) {
    if (!is_all_on_rings(call)) {
        int result;
        do result = weft__blocking(WEFT__LANE_FILES, call, open_here, opening);
        while (result == -EINTR);
        return result;
    }
    struct io_uring_sqe look = {0};
    struct statx found = {0};
    if (prepare_look(&look, &found, opening)) weft__file_request(&look, call);
    return S_ISFIFO(found.stx_mode) ? -ESPIPE : weft__file_request(opening, call);
}

int weft__file_request_close(int fd, const char *call) {
    struct io_uring_sqe sqe = {0};
    io_uring_prep_close(&sqe, fd);
    sqe.flags |= IOSQE_ASYNC;
    WEFT_SHIELD();
    bool on_ring = weft_self() && weft__io_is_all_on_rings(weft_runtime_current());
    int result = on_ring ? weft__io_request(&sqe, call) : WEFT__NOT_REQUESTED;
    if (result == WEFT__NOT_REQUESTED)
        result = weft__blocking_shielded(WEFT__LANE_FILES, call, run_here, &sqe);
    return result == -EINTR ? 0 : result; /* Linux has closed it all the same */
}
