/* When a ring is torn down, the kernel interrupts every thread that made or used it, some 15 ms
 * later, and a call such as epoll_wait then fails with EINTR. No thread of the user's may meet
 * that. So a ring for another thread is made on a thread that ends at once, and a worker's ring
 * lasts as long as its thread: the caller of weft_run keeps its own, for the next run. */
#include "io/uring.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/system.h"
#include "io/event.h"

enum { SUBMISSIONS = 128, COMPLETIONS = 1024, FIRST_BUFFERS = 32, MOST_BUFFERS = 256 };

/* What one receive may take before it has to be armed again. It bounds what a single burst can put
 * into a stream that nobody reads. Before Linux 6.17, only the number of buffers does. */
enum { RECEIVE_LIMIT = 64 * 1024 };

/* Linux 6.15 can keep an idle ring out of the iowait figure. Older headers lack the names. */
enum { FEATURE_NO_IOWAIT = 1 << 17, ENTER_NO_IOWAIT = 1 << 7 };

enum {
    DEFERRING = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SUBMIT_ALL
};

#define BUFFER_RING_SIZE (MOST_BUFFERS * sizeof(struct io_uring_buf))
#define BUFFERS_SIZE (BUFFER_RING_SIZE + (size_t)MOST_BUFFERS * WEFT__RECEIVE_SIZE)

static char *buffer_at(struct weft__uring *uring, size_t id) {
    return (char *)uring->buffer_ring + BUFFER_RING_SIZE + id * WEFT__RECEIVE_SIZE;
}

static void offer(struct weft__uring *uring, size_t id) {
    io_uring_buf_ring_add(uring->buffer_ring, buffer_at(uring, id), WEFT__RECEIVE_SIZE,
                          (unsigned short)id, MOST_BUFFERS - 1, 0);
    io_uring_buf_ring_advance(uring->buffer_ring, 1);
}

static void offer_more(struct weft__uring *uring) {
    unsigned count = WEFT__MIN(WEFT__MAX(2 * uring->buffer_count, FIRST_BUFFERS), MOST_BUFFERS);
    while (uring->buffer_count < count) offer(uring, uring->buffer_count++);
    uring->ran_out = false;
}

static int provide_buffers(struct weft__uring *uring) {
    uring->buffer_ring = weft__map(BUFFERS_SIZE, 0);
    if (!uring->buffer_ring) return -ENOMEM;
    madvise(uring->buffer_ring, BUFFERS_SIZE, MADV_NOHUGEPAGE);
    madvise(uring->buffer_ring, BUFFERS_SIZE, MADV_DONTFORK);
    struct io_uring_buf_reg offers = {.ring_addr = (uintptr_t)uring->buffer_ring,
                                      .ring_entries = MOST_BUFFERS};
    int error = io_uring_register_buf_ring(&uring->ring, &offers, 0);
    if (!error) offer_more(uring);
    return error;
}

void weft__uring_close(struct weft__uring *uring) {
    io_uring_queue_exit(&uring->ring);
    if (uring->buffer_ring) munmap(uring->buffer_ring, BUFFERS_SIZE);
    free(uring);
}

/* A seccomp filter may allow the set-up and yet refuse the rest. */
static int check_usable(struct weft__uring *uring) {
    enum { NEEDED = IORING_FEAT_NODROP | IORING_FEAT_EXT_ARG | IORING_FEAT_RSRC_TAGS };
    if ((uring->ring.features & NEEDED) != NEEDED) return -ENOSYS;
    int result = io_uring_get_events(&uring->ring);
    return uring->is_disabled && result == -EBADFD ? 0 : result;
}

static int set_up(struct weft__uring **out, unsigned flags) {
    if (flags && !weft__kernel_allows(6, 1)) return -EINVAL;
    struct weft__uring *uring = calloc(1, sizeof *uring);
    if (!uring) return -ENOMEM;
    struct io_uring_params params = {.flags = flags | IORING_SETUP_CQSIZE,
                                     .cq_entries = COMPLETIONS};
    int error = io_uring_queue_init_params(SUBMISSIONS, &uring->ring, &params);
    if (error) {
        free(uring);
        return error;
    }
    uring->is_disabled = flags & IORING_SETUP_R_DISABLED;
    uring->can_limit = weft__kernel_allows(6, 17);
    if (uring->ring.features & FEATURE_NO_IOWAIT && weft__kernel_allows(6, 15))
        uring->enter_flags = ENTER_NO_IOWAIT;

    int fd = weft__fd_new(uring->ring.ring_fd);
    uring->ring.ring_fd = uring->ring.enter_ring_fd = WEFT__MAX(fd, -1);
    error = fd < 0 ? fd : check_usable(uring);
    if (!error) error = io_uring_ring_dontfork(&uring->ring);
    if (!error && flags) error = provide_buffers(uring);
    if (error)
        weft__uring_close(uring);
    else
        *out = uring;
    return error;
}

struct opening {
    struct weft__uring **out;
    bool may_be_old;
    int error;
};

static void *open_here(void *arg) {
    struct opening *opening = arg;
    opening->error = set_up(opening->out, DEFERRING | IORING_SETUP_R_DISABLED);
    if (opening->error == -EINVAL && opening->may_be_old) opening->error = set_up(opening->out, 0);
    return NULL;
}

int weft__uring_open(struct weft__uring **out, bool may_be_old) {
    struct opening opening = {out, may_be_old};
    pthread_t thread;
    int error = weft__thread_start(&thread, true, open_here, &opening);
    if (error) return error;
    pthread_join(thread, NULL);
    return opening.error;
}

static pthread_key_t own_uring;
static int key_error;

static void close_own(void *arg) {
    struct weft__uring *uring = arg;
    if (uring->thread == gettid())
        weft__uring_close(uring);
    else
        free(uring); /* The process has forked, and the mappings stayed with the parent. */
}

static void make_key(void) {
    key_error = -pthread_key_create(&own_uring, close_own);
}

/* The thread's own table of rings takes the place of the descriptor, so that neither the user's
 * close nor a forked child can get at it. */
static int give_up_descriptor(struct weft__uring *uring) {
    int result = io_uring_register_ring_fd(&uring->ring);
    if (result < 0) return result;
    close(uring->ring.ring_fd);
    uring->ring.ring_fd = -1;
    uring->enter_flags |= IORING_ENTER_REGISTERED_RING;
    uring->thread = gettid();
    return 0;
}

int weft__uring_of_thread(struct weft__uring **out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    if (key_error) return key_error;
    struct weft__uring *uring = pthread_getspecific(own_uring);
    if (uring && uring->thread == gettid()) {
        *out = uring;
        return 0;
    }
    if (uring) close_own(uring);
    pthread_setspecific(own_uring, NULL);

    int error = set_up(&uring, DEFERRING);
    if (error) return error;
    error = give_up_descriptor(uring);
    if (!error) error = -pthread_setspecific(own_uring, uring);
    if (error)
        weft__uring_close(uring);
    else
        *out = uring;
    return error;
}

/* After any other error, completions are lost or will never come, and streams would have gaps. */
static void check_failure(int error) {
    if (error == -ETIME || error == -EINTR || error == -EAGAIN || error == -EBUSY ||
        error == -ENOMEM)
        return;
    weft__log(WEFT_LOG_FATAL,
              "io_uring_enter failed: %s. Was its descriptor closed, or a seccomp filter set after "
              "the start? WEFT_BACKEND=epoll needs no ring",
              weft__error_text(error));
    abort();
}

/* liburing 2.3 has no call that enters with flags of the caller's choice. */
static void enter(struct weft__uring *uring, unsigned flags, int64_t timeout) {
    struct io_uring *ring = &uring->ring;
    if (WEFT__UNLIKELY(uring->is_disabled))
        uring->is_disabled =
            io_uring_register((unsigned)ring->ring_fd, IORING_REGISTER_ENABLE_RINGS, NULL, 0) < 0;
    ring->sq.sqe_head = ring->sq.sqe_tail;
    IO_URING_WRITE_ONCE(*ring->sq.ktail, ring->sq.sqe_tail);
    struct timespec span = weft__timespec(timeout);
    struct __kernel_timespec limit = {span.tv_sec, span.tv_nsec};
    struct io_uring_getevents_arg arg = {0};
    if (timeout > 0 && timeout != INT64_MAX) arg.ts = (uintptr_t)&limit;
    int result = io_uring_enter2((unsigned)ring->enter_ring_fd, io_uring_sq_ready(ring),
                                 timeout > 0, flags | uring->enter_flags | IORING_ENTER_EXT_ARG,
                                 (sigset_t *)&arg, sizeof arg);
    if (WEFT__UNLIKELY(result < 0)) check_failure(result);
}

bool weft__uring_submit(struct weft__uring *uring) {
    enter(uring, 0, 0);
    return !io_uring_sq_ready(&uring->ring);
}

void weft__uring_enter(struct weft__uring *uring, int64_t timeout) {
    if (WEFT__UNLIKELY(uring->ran_out)) offer_more(uring);
    enter(uring, IORING_ENTER_GETEVENTS, timeout);
}

void weft__uring_prepare_receive(struct weft__uring *uring, struct io_uring_sqe *sqe, int fd) {
    io_uring_prep_recv_multishot(sqe, fd, NULL, 0, 0);
    sqe->flags = IOSQE_BUFFER_SELECT;
    sqe->buf_group = 0;
    sqe->ioprio |= IORING_RECVSEND_POLL_FIRST;             /* a read has just found nothing */
    if (uring->can_limit) sqe->file_index = RECEIVE_LIMIT; /* `optlen`, in newer headers */
}

const void *weft__uring_bytes(struct weft__uring *uring, const struct io_uring_cqe *cqe) {
    if (!(cqe->flags & IORING_CQE_F_BUFFER)) return NULL;
    return buffer_at(uring, cqe->flags >> IORING_CQE_BUFFER_SHIFT);
}

void weft__uring_recycle(struct weft__uring *uring, const void *bytes) {
    offer(uring, (size_t)((const char *)bytes - buffer_at(uring, 0)) / WEFT__RECEIVE_SIZE);
}
