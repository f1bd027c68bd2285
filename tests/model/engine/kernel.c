/* A mock of as much of Linux as the hubs use: sockets, eventfds, epoll sets and rings.
 *
 * As with IORING_SETUP_DEFER_TASKRUN, a request runs only while its ring's thread asks for
 * completions, and then only a few at a time. Until then the ring says IORING_SQ_TASKRUN. The
 * kernel orders no memory for the threads that call it. */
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
enum { FIRST_FD = 1 << 20, MOST_FILES = 20, MOST_REQUESTS = 24, ENTRIES = 16, MOST_BYTES = 32 };
enum { RUN_AT_ONCE = 2 };

struct pipe {
    char bytes[MOST_BYTES];
    size_t size;
};

struct ring {
    unsigned sq_head, sq_tail, flags, cq_head, cq_tail;
    unsigned cq_end; /* beyond `cq_tail` if completions have overflowed */
    struct thread *thread;
    struct io_uring_buf_ring *offers;
    unsigned receives, offers_taken, offer_mask;
    struct io_uring_sqe sqes[ENTRIES];
    struct io_uring_cqe cqes[ENTRIES];
};

struct file {
    bool is_open;
    struct pipe in, out; /* an eventfd has a byte in `in` once it has been written */
    size_t room;
    bool ended;
    bool is_shut_down;
};

/* An entry of an epoll set, or a request in a ring. */
struct watch {
    struct file *owner; /* NULL if this is unused */
    struct file *file;
    uint32_t events;
    uint64_t data;
    bool edge; /* something has happened that it has not reported */
    bool in_ring, is_multishot, is_cancelled;
    struct io_uring_sqe sqe;
};

static struct file files[MOST_FILES];
static struct ring rings[MOST_FILES];
static struct watch watches[MOST_REQUESTS];
static int file_count;
static unsigned watch_count;
static bool is_cramped;

#define EACH_WATCH(each) for (struct watch *each = watches; each < watches + watch_count; each++)

void model_reset_kernel(void) {
    file_count = 0;
    watch_count = 0;
    is_cramped = false;
}

void model_cramp_rings(void) {
    is_cramped = true;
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

static bool is_ready(const struct watch *watch) {
    return watch->owner && watch->edge && readiness(watch->file) & watch->events;
}

/* A ring may poll a set, which is ready if one of its entries is. */
static bool is_due(const struct watch *watch) {
    if (watch->owner && watch->is_cancelled) return true;
    if (!watch->owner || !watch->edge) return false;
    EACH_WATCH(entry) if (entry->owner == watch->file && is_ready(entry)) return true;
    return is_ready(watch);
}

/* Wakes those who sleep on a set or a ring that has something for them. */
void model_enter_kernel(bool interrupts) {
    (void)interrupts;
    for (int i = 0; i < file_count; i++)
        rings[i].flags = rings[i].cq_end != rings[i].cq_tail ? IORING_SQ_CQ_OVERFLOW : 0;
    EACH_WATCH(watch) {
        if (!is_due(watch)) continue;
        if (watch->in_ring) ring_of(watch->owner)->flags |= IORING_SQ_TASKRUN;
        model_wake(watch->owner);
    }
}

static void flush_overflow(struct ring *ring) {
    unsigned room = is_cramped ? 1 : ENTRIES;
    while (ring->cq_tail != ring->cq_end && ring->cq_tail - ring->cq_head < room) ring->cq_tail++;
}

/* False if it has overflowed, which ends a multishot request. */
static bool post(struct file *owner, uint64_t data, int result, uint32_t flags) {
    struct ring *ring = ring_of(owner);
    if (ring->cq_end - ring->cq_head == ENTRIES) model_fail("completions pile up");
    struct io_uring_cqe *cqe = &ring->cqes[ring->cq_end++ % ENTRIES];
    flush_overflow(ring);
    bool fits = ring->cq_tail == ring->cq_end;
    *cqe = (struct io_uring_cqe){data, result, fits ? flags : flags & ~IORING_CQE_F_MORE};
    return fits;
}

static int receive(struct ring *ring, struct file *file, uint32_t *flags) {
    if (!file->in.size) return 0;
    if (is_cramped && ring->receives++ % 2) return -ENOBUFS;
    struct io_uring_buf *offer = &ring->offers->bufs[ring->offers_taken++ & ring->offer_mask];
    *flags = IORING_CQE_F_BUFFER | (uint32_t)offer->bid << IORING_CQE_BUFFER_SHIFT;
    return (int)take_bytes(&file->in, (void *)offer->addr, offer->len);
}

static void run(struct watch *watch) {
    struct file *file = watch->file;
    int result = (int)(readiness(file) & watch->events) | (watch->is_multishot ? EPOLLIN : 0);
    uint32_t flags = 0;
    if (watch->is_cancelled) {
        result = -ECANCELED;
    } else if (watch->sqe.opcode == IORING_OP_READ) {
        model_check_allocated((void *)watch->sqe.addr);
        result = (int)take_bytes(&file->in, (void *)watch->sqe.addr, watch->sqe.len);
    } else if (watch->sqe.opcode == IORING_OP_RECV) {
        result = receive(ring_of(watch->owner), file, &flags);
    }
    bool goes_on = watch->is_multishot && result > 0;
    if (!post(watch->owner, watch->data, result, flags | (goes_on ? IORING_CQE_F_MORE : 0)) ||
        !goes_on)
        watch->owner = NULL;
    watch->edge = false; /* so a receive misses an end that came with the last bytes */
}

static void run_some(struct file *owner) {
    flush_overflow(ring_of(owner));
    unsigned left = RUN_AT_ONCE;
    EACH_WATCH(watch) {
        if (watch->owner != owner || !is_due(watch) || !left) continue;
        run(watch);
        left--;
    }
    model_enter_kernel(false);
}

/* To the search, the whole kernel is one object. */
#define SYSTEM_CALL() (model_touch(files, true, __func__), model_enter_kernel(false))

static void mark_polls_of(const struct file *set) {
    EACH_WATCH(poll) poll->edge |= poll->file == set;
}

static void announce(struct file *file, uint32_t events) {
    EACH_WATCH(watch) {
        if (!watch->owner || watch->file != file || !(watch->events & events)) continue;
        watch->edge = true;
        if (!watch->in_ring) mark_polls_of(watch->owner);
    }
    model_enter_kernel(false);
}

int close(int fd) {
    SYSTEM_CALL();
    struct file *file = file_of(fd);
    EACH_WATCH(watch) {
        if (!watch->owner) continue;
        if (watch->file == file && file->room && !(watch->in_ring && file->is_shut_down))
            model_fail("a socket is closed while it is watched, and its peer is not told");
        if (watch->owner == file || (watch->file == file && !file->room)) watch->owner = NULL;
    }
    file->is_open = false;
    return 0;
}

int shutdown(int fd, int how) {
    (void)how;
    SYSTEM_CALL();
    file_of(fd)->is_shut_down = true;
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

int poll(struct pollfd *fds, nfds_t count, int timeout) {
    if (count != 1 || timeout) model_fail("a poll that the mock does not know");
    SYSTEM_CALL();
    uint32_t ready = readiness(file_of(fds->fd));
    fds->revents = (short)(fds->events & (short)ready);
    return fds->revents != 0;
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
    announce(&files[fd - FIRST_FD], EPOLLIN | EPOLLRDHUP);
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
    mark_polls_of(new.owner);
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
    out->enter_ring_fd = out->ring_fd;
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

int io_uring_register(unsigned fd, unsigned opcode, const void *arg, unsigned count) {
    (void)fd, (void)opcode, (void)arg, (void)count;
    return 0;
}

int io_uring_register_ring_fd(struct io_uring *ring) {
    (void)ring;
    return 1;
}

/* No mock thread is a worker twice, so none finds a ring of its own. */
void *pthread_getspecific(pthread_key_t key) {
    (void)key;
    return NULL;
}

int pthread_setspecific(pthread_key_t key, const void *value) {
    (void)key, (void)value;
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
        watch->is_cancelled = true;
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
        bool is_multishot =
            polls ? sqe->len & IORING_POLL_ADD_MULTI : sqe->ioprio & IORING_RECV_MULTISHOT;
        if (sqe->opcode == IORING_OP_ASYNC_CANCEL)
            post(owner, sqe->user_data, cancel(owner, sqe->addr), 0);
        else if (!polls && sqe->opcode != IORING_OP_RECV && sqe->opcode != IORING_OP_READ)
            model_fail("the mock kernel has no operation %d", sqe->opcode);
        else
            add_watch((struct watch){owner, file_of(sqe->fd), polls ? sqe->poll32_events : POLLIN,
                                     sqe->user_data, .edge = true, .in_ring = true,
                                     .is_multishot = is_multishot, .sqe = *sqe});
    }
    model_enter_kernel(false);
    return count;
}

int io_uring_enter2(unsigned fd, unsigned count, unsigned wanted, unsigned flags, sigset_t *arg,
                    size_t size) {
    (void)count, (void)size;
    SYSTEM_CALL();
    struct file *owner = &files[fd - FIRST_FD]; /* a registered ring has no open descriptor */
    struct ring *ring = ring_of(owner);
    if (ring->thread && ring->thread != model_self) model_fail("a second thread enters a ring");
    ring->thread = model_self;
    const struct __kernel_timespec *limit = (void *)((struct io_uring_getevents_arg *)arg)->ts;
    int64_t deadline = limit ? deadline_after(limit->tv_sec, limit->tv_nsec) : WEFT_FOREVER;
    int submitted = submit(owner);
    if (!(flags & IORING_ENTER_GETEVENTS)) return submitted;
    do run_some(owner);
    while (ring->cq_tail - ring->cq_head < wanted && model_wait(ASLEEP, owner, deadline));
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
