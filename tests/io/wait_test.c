/* The layer's two services: sources and requests. */
#include <liburing.h>
#include <sys/eventfd.h>

#include "io/io.h"
#include "support/logs.h"
#include "support/streams.h"

static bool has_ring(void) {
    weft_metrics metrics;
    weft_metrics_get(weft_runtime_current(), &metrics);
    return metrics.backend == WEFT_BACKEND_URING;
}

static int take_one(struct weft__source *source, void *unused) {
    (void)unused;
    return eventfd_read(source->fd, &(eventfd_t){0}) ? -errno : 0;
}

static int wait_for_one(void *source) {
    static const struct weft__source_op taking = WEFT__SOURCE_OP("test", WEFT__IN, take_one);
    return weft__source_wait(&taking, source, NULL);
}

TASK_TEST(source, one_event_serves_as_many_waiters_as_it_can) {
    enum { WAITERS = 20 };
    struct weft__source source;
    weft__source_init(&source, eventfd(0, EFD_NONBLOCK | EFD_SEMAPHORE));
    weft_task *tasks[WAITERS];
    for (int i = 0; i < WAITERS; i++) tasks[i] = weft_spawn(wait_for_one, &source);
    CHECK_OK(weft_sleep(WEFT_US(300)));
    CHECK_OK(eventfd_write(source.fd, WAITERS));
    CHECK_OK(weft_gather(tasks, WAITERS, NULL, 0));
    weft__source_close(&source);
    close(source.fd);
}

VIRTUAL_TEST(source, a_cancelled_waiter_passes_the_event_on_and_a_close_ends_the_rest) {
    struct weft__source source;
    weft__source_init(&source, eventfd(0, EFD_NONBLOCK | EFD_SEMAPHORE));
    weft_task *tasks[3];
    for (int i = 0; i < 3; i++) tasks[i] = weft_spawn(wait_for_one, &source);
    settle();
    CHECK_OK(eventfd_write(source.fd, 1));
    weft_cancel(tasks[0]);
    CHECK_EQ(weft_join(tasks[0]), -ECANCELED);
    CHECK_OK(weft_join(tasks[1]));
    weft__source_close(&source);
    CHECK_EQ(weft_join(tasks[2]), -EBADF);
    close(source.fd);
}

static int deadlock_beside_a_watch(void *unused) {
    (void)unused;
    struct link link = link_open(LINK_UNIX);
    hear_nothing(link.far);
    weft_event never = {0};
    int result = weft_event_wait(&never);
    link_close(link);
    return result;
}

Test(source, a_watch_that_nobody_waits_for_hides_no_deadlock) {
    logs_capture();
    CHECK_EQ(weft_run_with(&(weft_config){.virtual_time = true}, deadlock_beside_a_watch, NULL),
             -EDEADLK);
}

TASK_TEST(request, one_that_is_cut_short_took_nothing) {
    int fds[2];
    char byte;
    CHECK_OK(pipe(fds));
    struct io_uring_sqe sqe = {0};
    io_uring_prep_read(&sqe, fds[0], &byte, 1, 0);
    bool has_requests = has_ring();
    if (!has_requests) CHECK_EQ(weft__io_request(&sqe, "test"), WEFT__NOT_REQUESTED);
    for (int i = 0; has_requests && i < 100; i++) {
        byte = (char)-1;
        if (i % 2) CHECK_EQ(write(fds[1], &(char){(char)i}, 1), 1);
        int result;
        do {
            WEFT_TIMEOUT(WEFT_US(i + 1));
            result = weft__io_request(&sqe, "test");
        } while (i % 2 && result == -ETIMEDOUT);
        CHECK_EQ(result, i % 2 ? 1 : -ETIMEDOUT);
        CHECK_EQ(byte, i % 2 ? i : (char)-1);
    }
    close(fds[0]);
    close(fds[1]);
}
