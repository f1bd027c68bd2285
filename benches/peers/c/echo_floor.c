/* The least an echo server can cost: one thread, one ring, no tasks. Usage: echo-floor PORT */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <liburing.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { BUFFERS = 16384, BUFFER_SIZE = 4096 + 64, BATCH = 64 };
enum step { ACCEPTED, RECEIVED, SENT };
typedef union {
    __u64 bits;
    struct {
        int fd;
        __u16 buffer, step;
    };
} tag;

static struct io_uring ring;
static struct io_uring_buf_ring *pool;
static char buffers[BUFFERS][BUFFER_SIZE];

static struct io_uring_sqe *next_sqe(tag next) {
    struct io_uring_sqe *sqe;
    while (!(sqe = io_uring_get_sqe(&ring))) io_uring_submit(&ring);
    sqe->user_data = next.bits;
    return sqe;
}

static void offer(int buffer) {
    io_uring_buf_ring_add(pool, buffers[buffer], BUFFER_SIZE, buffer, BUFFERS - 1, 0);
    io_uring_buf_ring_advance(pool, 1);
}

static void receive(int fd) {
    struct io_uring_sqe *sqe = next_sqe((tag){.fd = fd, .step = RECEIVED});
    io_uring_prep_recv(sqe, fd, NULL, BUFFER_SIZE, 0);
    sqe->flags |= IOSQE_BUFFER_SELECT;
    sqe->buf_group = 0;
    sqe->ioprio |= IORING_RECVSEND_POLL_FIRST;
}

static void advance(tag done, int result, unsigned flags) {
    __u16 buffer = flags >> IORING_CQE_BUFFER_SHIFT;
    if (done.step == ACCEPTED) {
        if (result >= 0) receive(result);
    } else if (done.step == SENT) {
        offer(done.buffer);
        receive(done.fd);
    } else if (result > 0) {
        io_uring_prep_send(next_sqe((tag){.fd = done.fd, .buffer = buffer, .step = SENT}), done.fd,
                           buffers[buffer], result, MSG_WAITALL);
    } else {
        close(done.fd);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) errx(2, "usage: echo-floor PORT");
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}, {0}};
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 4096))
        err(1, "listen");

    struct io_uring_params params = {.flags = IORING_SETUP_SINGLE_ISSUER |
                                              IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_CQSIZE,
                                     .cq_entries = 32768};
    pool = aligned_alloc(4096, BUFFERS * sizeof(struct io_uring_buf));
    io_uring_buf_ring_init(pool);
    struct io_uring_buf_reg registration = {.ring_addr = (__u64)pool, .ring_entries = BUFFERS};
    if (io_uring_queue_init_params(256, &ring, &params) ||
        io_uring_register_buf_ring(&ring, &registration, 0))
        errx(1, "io_uring is not available");
    for (int i = 0; i < BUFFERS; i++) offer(i);

    io_uring_prep_multishot_accept(next_sqe((tag){.step = ACCEPTED}), listener, NULL, NULL, 0);
    for (struct io_uring_cqe *cqe;;) {
        io_uring_submit_and_wait(&ring, 1);
        for (int i = 0; i < BATCH && io_uring_peek_cqe(&ring, &cqe) == 0; i++) {
            struct io_uring_cqe copy = {
                .user_data = cqe->user_data, .res = cqe->res, .flags = cqe->flags};
            io_uring_cqe_seen(&ring, cqe);
            advance((tag){copy.user_data}, copy.res, copy.flags);
        }
    }
}
