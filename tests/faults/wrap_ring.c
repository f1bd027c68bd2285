/* io_uring: its system calls, and the requests that they submit, which are changed on their way. */
#include <liburing.h>
#include <stdlib.h>

#include "faults/inject.h"
#include "support/check.h"

enum { MOST_DESCRIPTORS = 256, NO_SUCH_GROUP = 77, NOP_GIVES_LEN = 1 /* since Linux 6.10 */ };

enum { FEATURE_NO_IOWAIT = 1 << 17, ENTER_NO_IOWAIT = 1 << 7 };

static struct io_uring *rings[MOST_DESCRIPTORS]; /* by descriptor */
static _Thread_local struct io_uring *registered;
static bool can_choose_results;

static void end_with(struct io_uring_sqe *sqe, int error) {
    *sqe = (struct io_uring_sqe){.opcode = IORING_OP_NOP,
                                 .rw_flags = NOP_GIVES_LEN,
                                 .len = (unsigned)-error,
                                 .user_data = sqe->user_data};
}

bool probe_ring(void) {
    struct io_uring ring;
    struct io_uring_cqe *cqe;
    if (io_uring_queue_init(1, &ring, 0) != 0) return false;
    end_with(io_uring_get_sqe(&ring), EDOM);
    can_choose_results =
        io_uring_submit(&ring) == 1 && io_uring_wait_cqe(&ring, &cqe) == 0 && cqe->res == -EDOM;
    io_uring_queue_exit(&ring);
    return true;
}

static int error_for(const struct io_uring_sqe *sqe) {
    switch (sqe->opcode) {
    case IORING_OP_NOP:
    case IORING_OP_CLOSE: /* The kernel never refuses these two. */
    case IORING_OP_ASYNC_CANCEL:
        return 0;
    case IORING_OP_POLL_ADD:
        return strikes(NO_MEMORY, "a ring's poll") ? ENOMEM : 0;
    case IORING_OP_RECV:
        if (strikes(NOT_READY, "a ring's receive")) return EAGAIN;
        if (strikes(NO_MEMORY, "a ring's receive")) return ENOMEM;
        break;
    case IORING_OP_OPENAT:
        if (strikes(NO_DESCRIPTOR, "a ring's open")) return EMFILE;
        break;
    default:
        break;
    }
    if (strikes(INTERRUPTION, "a ring's request")) return EINTR;
    return strikes(REFUSAL, "a ring's request") ? EIO : 0;
}

static void tamper(struct io_uring_sqe *sqe) {
    bool receives = sqe->opcode == IORING_OP_RECV;
    bool moves_bytes = sqe->opcode == IORING_OP_READ || sqe->opcode == IORING_OP_WRITE;
    if (moves_bytes && sqe->len > 1 && strikes(SHORT_COUNT, "a ring's request")) sqe->len /= 2;
    /* Its limit, where the kernel has one: it then ends after each completion. */
    if (receives && sqe->file_index && strikes(SHORT_COUNT, "a ring's receive"))
        sqe->file_index = 1;
    if (receives && strikes(NO_BUFFER, "a ring's receive")) sqe->buf_group = NO_SUCH_GROUP;
    int error = can_choose_results ? error_for(sqe) : 0;
    if (error) end_with(sqe, error);
}

/* 0, or the error of a system call that submits the requests up to `tail`. */
static int submit_up_to(const struct io_uring *ring, unsigned tail, const char *call) {
    if (tail == *ring->sq.khead) return 0;
    if (strikes(FULL_RING, call)) return -EBUSY;
    if (strikes(NO_MEMORY, call)) return -EAGAIN;
    for (unsigned at = *ring->sq.khead; at != tail; at++)
        tamper(&ring->sq.sqes[at & *ring->sq.kring_mask]);
    return 0;
}

WRAP(int, io_uring_enter2, unsigned fd, unsigned count, unsigned least, unsigned flags,
     sigset_t *arg, size_t size) {
    const struct io_uring *ring = flags & IORING_ENTER_REGISTERED_RING ? registered : rings[fd];
    /* Else the kernel counts an idle thread as waiting for a disk. */
    if (ring->features & FEATURE_NO_IOWAIT && least && !getenv("WEFT_KERNEL"))
        CHECK(flags & ENTER_NO_IOWAIT);
    if (strikes(INTERRUPTION, "io_uring_enter2")) return -EINTR;
    int error = submit_up_to(ring, *ring->sq.khead + count, "io_uring_enter2");
    return error ? error : __real_io_uring_enter2(fd, count, least, flags, arg, size);
}

WRAP(int, io_uring_queue_init_params, unsigned entries, struct io_uring *ring,
     struct io_uring_params *params) {
    if (strikes(NO_MEMORY, "io_uring_setup")) return -ENOMEM;
    if (strikes(NO_DESCRIPTOR, "io_uring_setup")) return -EMFILE;
    if (strikes(REFUSAL, "io_uring_setup")) return -EINVAL;
    if (current_plan() && current_plan()->small_ring) entries = params->cq_entries = 2;
    int error = __real_io_uring_queue_init_params(entries, ring, params);
    if (error) return error;
    CHECK(ring->ring_fd < MOST_DESCRIPTORS);
    rings[ring->ring_fd] = ring;
    return 0;
}

WRAP(int, io_uring_register_ring_fd, struct io_uring *ring) {
    if (strikes(NO_MEMORY, "io_uring_register_ring_fd")) return -ENOMEM;
    registered = ring;
    return __real_io_uring_register_ring_fd(ring);
}

WRAP(int, io_uring_get_events, struct io_uring *ring) {
    return strikes(REFUSAL, "io_uring_get_events") ? -EPERM : __real_io_uring_get_events(ring);
}

WRAP(int, io_uring_ring_dontfork, struct io_uring *ring) {
    if (strikes(NO_MEMORY, "io_uring_ring_dontfork")) return -ENOMEM;
    return __real_io_uring_ring_dontfork(ring);
}

WRAP(int, io_uring_register_buf_ring, struct io_uring *ring, struct io_uring_buf_reg *buffers,
     unsigned flags) {
    if (strikes(NO_MEMORY, "io_uring_register_buf_ring")) return -ENOMEM;
    return __real_io_uring_register_buf_ring(ring, buffers, flags);
}
