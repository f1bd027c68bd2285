/* A mock of as much of Linux as the two backends use: sockets, eventfds, epoll sets and rings.
 *
 * As with IORING_SETUP_COOP_TASKRUN, a request is finished only by the thread that submitted it: at
 * once if that sleeps, and otherwise when it next enters the kernel. Until then the ring says
 * IORING_SQ_TASKRUN. The kernel orders no memory for the threads that call it. */
#include <liburing.h>
#include <poll.h>
#include <stdarg.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "model/engine/engine.h"

/* The numbers are none of the real process's, so a call that is not mocked gets EBADF. */
enum { FIRST_FD = 1 << 20, MOST_FILES = 12, MOST_REQUESTS = 16, ENTRIES = 16, MOST_BYTES = 32 };

struct pipe {
    char bytes[MOST_BYTES];
    size_t size;
};

struct ring {
    unsigned sq_head, sq_tail, flags, cq_head, cq_tail;
    struct io_uring_buf_ring *offers;
    unsigned offers_taken, offer_mask;
    struct io_uring_sqe sqes[ENTRIES];
    struct io_uring_cqe cqes[ENTRIES];
};

struct file {
    bool is_open;
    struct pipe in, out; /* an eventfd has a byte in `in` once it has been written */
    size_t room;
    bool ended;
};

/* An entry of an epoll set, or a request in a ring. */
struct watch {
    struct file *owner; /* NULL if this is unused */
    struct file *file;
    uint32_t events;
    uint64_t data;
    bool edge; /* something has happened that it has not reported */
    bool in_ring, is_multishot;
    struct io_uring_sqe sqe;
    struct thread *submitter;
};

static struct file files[MOST_FILES];
static struct ring rings[MOST_FILES];
static struct watch watches[MOST_REQUESTS];
static int file_count;
static unsigned watch_count;

#define EACH_WATCH(watch)                                                                          \
    for (struct watch *watch = watches; watch < watches + watch_count; watch++)

void model_reset_kernel(void) {
    file_count = 0;
    watch_count = 0;
}

static int open_file(void) {
    if (file_count == MOST_FILES) model_fail("too many descriptors");
    files[file_count] = (struct file){.is_open = true};
    memset(&rings[file_count], 0, offsetof(struct ring, sqes));
    return FIRST_FD + file_count++;
}

static struct file *file_of(int fd) {
    if (fd < FIRST_FD || fd >= FIRST_FD + file_count || !files[fd - FIRST_FD].is_open)
        model_fail("a use of a descriptor that is not open");
    return &files[fd - FIRST_FD];
}

static struct ring *ring_of(const struct file *file) {
    return &rings[file - files];
}

static uint32_t readiness(const struct file *file) {
    return (file->in.size ? EPOLLIN : 0) | (file->ended ? EPOLLIN | EPOLLRDHUP : 0) |
           (file->out.size < file->room ? EPOLLOUT : 0);
}

static size_t take_bytes(struct pipe *pipe, void *buffer, size_t size) {
    size = WEFT__MIN(size, pipe->size);
    __builtin_memcpy(buffer, pipe->bytes, size);
    memmove(pipe->bytes, pipe->bytes + size, pipe->size -= size);
    return size;
}

static void add_watch(struct watch new) {
    struct watch *place = watches;
    while (place < watches + watch_count && place->owner) place++;
    if (place == watches + MOST_REQUESTS) model_fail("too many watches");
    watch_count += place == watches + watch_count;
    *place = new;
}

static void post(struct file *owner, uint64_t data, int result, uint32_t flags) {
    struct ring *ring = ring_of(owner);
    if (ring->cq_tail - ring->cq_head == ENTRIES) model_fail("completions pile up");
    ring->cqes[ring->cq_tail++ % ENTRIES] = (struct io_uring_cqe){data, result, flags};
    model_wake(owner);
}

static void finish(struct watch *watch) {
    struct ring *ring = ring_of(watch->owner);
    struct file *file = watch->file;
    int result = (int)(readiness(file) & watch->events);
    uint32_t flags = watch->is_multishot ? IORING_CQE_F_MORE : 0;
    if (watch->sqe.opcode == IORING_OP_READ) {
        model_check_allocated((void *)watch->sqe.addr);
        result = (int)take_bytes(&file->in, (void *)watch->sqe.addr, watch->sqe.len);
    } else if (watch->sqe.opcode == IORING_OP_RECV && !file->in.size) {
        result = 0;
    } else if (watch->sqe.opcode == IORING_OP_RECV) {
        struct io_uring_buf *offer = &ring->offers->bufs[ring->offers_taken++ & ring->offer_mask];
        result = (int)take_bytes(&file->in, (void *)offer->addr, offer->len);
        flags = IORING_CQE_F_BUFFER | (uint32_t)offer->bid << IORING_CQE_BUFFER_SHIFT;
    }
    post(watch->owner, watch->data, result, flags);
    watch->edge = false;
    if (!watch->is_multishot) watch->owner = NULL;
}

static bool is_due(const struct watch *watch) {
    return watch->owner && watch->edge && readiness(watch->file) & watch->events;
}

void model_enter_kernel(bool interrupts) {
    for (int i = 0; i < file_count; i++) rings[i].flags = 0;
    EACH_WATCH(watch) {
        if (!is_due(watch)) continue;
        if (!watch->in_ring)
            model_wake(watch->owner);
        else if (interrupts || watch->submitter == model_self || watch->submitter->state >= ASLEEP)
            finish(watch);
        else
            ring_of(watch->owner)->flags = IORING_SQ_TASKRUN;
    }
}

/* To the search, the whole kernel is one object. */
#define SYSTEM_CALL() (model_touch(files, true, __func__), model_enter_kernel(false))

static void announce(struct file *file, uint32_t events) {
    EACH_WATCH(watch) watch->edge |= watch->file == file && watch->events & events;
    model_enter_kernel(false);
}

int close(int fd) {
    SYSTEM_CALL();
    struct file *file = file_of(fd);
    EACH_WATCH(watch) {
        if (watch->owner && watch->file == file && file->room)
            model_fail("a socket is closed while it is watched");
        if (watch->owner == file || watch->file == file) watch->owner = NULL;
    }
    file->is_open = false;
    return 0;
}

/* Sockets and eventfds. */

int model_socket(size_t room) {
    int fd = open_file();
    file_of(fd)->room = room;
    return fd;
}

static int fail_with(int error) {
    errno = error;
    return -1;
}

ssize_t recv(int fd, void *buffer, size_t size, int flags) {
    (void)flags;
    SYSTEM_CALL();
    struct file *file = file_of(fd);
    if (!(readiness(file) & EPOLLIN)) return fail_with(EAGAIN);
    model_access(buffer, WEFT__MIN(size, file->in.size), true, SITE);
    return (ssize_t)take_bytes(&file->in, buffer, size);
}

ssize_t send(int fd, const void *data, size_t size, int flags) {
    (void)flags;
    SYSTEM_CALL();
    struct file *file = file_of(fd);
    size = WEFT__MIN(size, file->room - file->out.size);
    if (!size) return fail_with(EAGAIN);
    memcpy(file->out.bytes + file->out.size, data, size);
    file->out.size += size;
    model_wake(&file->out);
    return (ssize_t)size;
}

/* A peer may outlast the descriptor. */
void model_peer_write(int fd, const char *text) {
    SYSTEM_CALL();
    struct pipe *in = &files[fd - FIRST_FD].in;
    while (*text) in->bytes[in->size++] = *text++;
    announce(&files[fd - FIRST_FD], EPOLLIN);
}

void model_peer_shut_down(int fd) {
    SYSTEM_CALL();
    files[fd - FIRST_FD].ended = true;
    announce(&files[fd - FIRST_FD], EPOLLIN);
}

void model_peer_read(int fd, char *buffer, size_t size) {
    struct file *file = &files[fd - FIRST_FD];
    for (size_t count = 0; count < size;) {
        SYSTEM_CALL();
        while (!file->out.size) model_wait(ASLEEP, &file->out, WEFT_FOREVER);
        count += take_bytes(&file->out, buffer + count, size - count);
        announce(file, EPOLLOUT);
    }
}

int eventfd(unsigned count, int flags) {
    (void)count, (void)flags;
    return open_file();
}

int eventfd_write(int fd, eventfd_t value) {
    (void)value;
    SYSTEM_CALL();
    file_of(fd)->in.size = 1;
    announce(file_of(fd), EPOLLIN);
    return 0;
}

static int64_t deadline_after(int64_t seconds, int64_t nanoseconds) {
    return model_now + WEFT_SECONDS(seconds) + nanoseconds;
}

/* epoll, edge-triggered. */

int epoll_create1(int flags) {
    (void)flags;
    return open_file();
}

int epoll_ctl(int set, int how, int fd, struct epoll_event *event) {
    SYSTEM_CALL();
    struct watch new = {file_of(set), file_of(fd), event->events, event->data.u64, .edge = true};
    bool existed = false;
    EACH_WATCH(watch) {
        if (watch->owner != new.owner || watch->file != new.file) continue;
        watch->owner = NULL;
        existed = true;
    }
    if (existed == (how == EPOLL_CTL_ADD)) model_fail("epoll_ctl is refused");
    if (how != EPOLL_CTL_DEL) add_watch(new);
    model_enter_kernel(false);
    return 0;
}

static int fetch(struct file *set, struct epoll_event *events, int64_t deadline) {
    int count = 0;
    do {
        EACH_WATCH(watch) {
            if (watch->owner != set) continue;
            if (is_due(watch))
                events[count++] = (struct epoll_event){readiness(watch->file) & watch->events,
                                                       {.u64 = watch->data}};
            watch->edge = false;
        }
    } while (!count && deadline > model_now && model_wait(ASLEEP, set, deadline));
    return count;
}

int epoll_wait(int set, struct epoll_event *events, int room, int timeout) {
    (void)room;
    SYSTEM_CALL();
    return fetch(file_of(set), events, model_now + WEFT_MS(timeout));
}

long syscall(long number, ...) {
    if (number != SYS_epoll_pwait2) return fail_with(ENOSYS);
    SYSTEM_CALL();
    va_list args;
    va_start(args, number);
    struct file *set = file_of(va_arg(args, int));
    struct epoll_event *events = va_arg(args, struct epoll_event *);
    (void)va_arg(args, int);
    const struct timespec *limit = va_arg(args, const struct timespec *);
    va_end(args);
    return fetch(set, events, limit ? deadline_after(limit->tv_sec, limit->tv_nsec) : WEFT_FOREVER);
}

/* io_uring: the calls of liburing that are not inline. */

int io_uring_queue_init_params(unsigned entries, struct io_uring *out,
                               struct io_uring_params *params) {
    (void)entries;
    *out = (struct io_uring){.ring_fd = open_file(), .flags = params->flags, .features = ~0U};
    struct ring *ring = ring_of(file_of(out->ring_fd));
    out->sq = (struct io_uring_sq){.khead = &ring->sq_head,
                                   .ktail = &ring->sq_tail,
                                   .kflags = &ring->flags,
                                   .sqes = ring->sqes,
                                   .ring_mask = ENTRIES - 1,
                                   .ring_entries = ENTRIES};
    out->cq = (struct io_uring_cq){.khead = &ring->cq_head,
                                   .ktail = &ring->cq_tail,
                                   .cqes = ring->cqes,
                                   .ring_mask = ENTRIES - 1,
                                   .ring_entries = ENTRIES};
    return 0;
}

void io_uring_queue_exit(struct io_uring *ring) {
    close(ring->ring_fd);
}

int io_uring_ring_dontfork(struct io_uring *ring) {
    (void)ring;
    return 0;
}

int io_uring_get_events(struct io_uring *ring) {
    (void)ring;
    SYSTEM_CALL();
    return 0;
}

int io_uring_register_buf_ring(struct io_uring *uring, struct io_uring_buf_reg *offers,
                               unsigned flags) {
    (void)flags;
    struct ring *ring = ring_of(file_of(uring->ring_fd));
    ring->offers = (struct io_uring_buf_ring *)offers->ring_addr;
    ring->offers->tail = 0;
    ring->offer_mask = offers->ring_entries - 1;
    return 0;
}

static int cancel(struct file *owner, uint64_t data) {
    EACH_WATCH(watch) {
        if (watch->owner != owner || watch->data != data) continue;
        if (is_due(watch)) return -ENOENT; /* it is on its way to its submitter */
        watch->owner = NULL;
        post(owner, data, -ECANCELED, 0);
        return 0;
    }
    return -ENOENT;
}

static int submit(struct file *owner) {
    struct ring *ring = ring_of(owner);
    int count = 0;
    for (; ring->sq_head != ring->sq_tail; count++) {
        const struct io_uring_sqe *sqe = &ring->sqes[ring->sq_head++ % ENTRIES];
        bool polls = sqe->opcode == IORING_OP_POLL_ADD;
        if (sqe->opcode == IORING_OP_ASYNC_CANCEL)
            post(owner, sqe->user_data, cancel(owner, sqe->addr), 0);
        else if (!polls && sqe->opcode != IORING_OP_RECV && sqe->opcode != IORING_OP_READ)
            model_fail("the mock kernel has no operation %d", sqe->opcode);
        else
            add_watch((struct watch){owner, file_of(sqe->fd), polls ? sqe->poll32_events : POLLIN,
                                     sqe->user_data, .edge = true, .in_ring = true,
                                     .is_multishot = polls && sqe->len & IORING_POLL_ADD_MULTI,
                                     .sqe = *sqe, .submitter = model_self});
        model_enter_kernel(false);
    }
    return count;
}

int io_uring_submit(struct io_uring *uring) {
    struct ring *ring = ring_of(file_of(uring->ring_fd));
    model_access(&uring->sq.sqe_tail, sizeof uring->sq.sqe_tail, false, SITE);
    ring->sq_tail = uring->sq.sqe_head = uring->sq.sqe_tail;
    if (ring->sq_head == ring->sq_tail && !ring->flags) return 0;
    SYSTEM_CALL();
    return submit(file_of(uring->ring_fd));
}

int io_uring_enter2(unsigned fd, unsigned count, unsigned wanted, unsigned flags, sigset_t *arg,
                    size_t size) {
    (void)count, (void)flags, (void)size;
    SYSTEM_CALL();
    struct file *owner = file_of((int)fd);
    const struct ring *ring = ring_of(owner);
    const struct __kernel_timespec *limit = (void *)((struct io_uring_getevents_arg *)arg)->ts;
    int64_t deadline = limit ? deadline_after(limit->tv_sec, limit->tv_nsec) : WEFT_FOREVER;
    int submitted = submit(owner);
    while (ring->cq_tail - ring->cq_head < wanted && model_wait(ASLEEP, owner, deadline)) continue;
    return submitted;
}

/* liburing's own atomic steps, on the rings. */

uint32_t __tsan_atomic32_load(const volatile uint32_t *at, int order);
uint32_t __tsan_atomic32_load(const volatile uint32_t *at, int order) {
    (void)order;
    model_touch(files, false, "looks at a ring");
    return *at;
}

void __tsan_atomic32_store(volatile uint32_t *at, uint32_t value, int order);
void __tsan_atomic32_store(volatile uint32_t *at, uint32_t value, int order) {
    (void)order;
    *at = value;
}

/* A buffer is offered, and the kernel may write to it at once. */
void __tsan_atomic16_store(volatile uint16_t *tail, uint16_t value, int order);
void __tsan_atomic16_store(volatile uint16_t *tail, uint16_t value, int order) {
    (void)order;
    for (struct ring *ring = rings; ring < rings + file_count; ring++)
        if (ring->offers && tail == &ring->offers->tail)
            for (uint16_t i = *tail; i != value; i++)
                memset((void *)ring->offers->bufs[i & ring->offer_mask].addr, '?', MOST_BYTES);
    *tail = value;
}
