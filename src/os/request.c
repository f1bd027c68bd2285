#include "os/request.h"

#include <weft/runtime.h>
#include <weft/task.h>
#include <weft/time.h>

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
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

int weft__file_request(struct io_uring_sqe *sqe, const char *call) {
    return request(sqe, weft__io_is_all_on_rings(weft__task_worker(call)->runtime), call);
}

int weft__ring_request(struct io_uring_sqe *sqe, const char *call) {
    return request(sqe, true, call);
}

int weft__file_request_close(int fd, const char *call) {
    struct io_uring_sqe sqe = {0};
    io_uring_prep_close(&sqe, fd);
    WEFT_SHIELD();
    bool on_ring = weft_self() && weft__io_is_all_on_rings(weft_runtime_current());
    int result = on_ring ? weft__io_request(&sqe, call) : WEFT__NOT_REQUESTED;
    if (result == WEFT__NOT_REQUESTED)
        result = weft__blocking_shielded(WEFT__LANE_FILES, call, run_here, &sqe);
    return result == -EINTR ? 0 : result; /* Linux has closed it all the same */
}
