/* Hosts that refuse io_uring, or are short of something. */
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/compiler.h"
#include "stream/stream.h"
#include "support/census.h"
#include "support/logs.h"
#include "support/seccomp.h"
#include "support/streams.h"

static int converse(void *unused) {
    (void)unused;
    struct link link = link_open(LINK_TCP);
    weft_task *peer = weft_spawn(echo_task, link.far);
    hear_nothing(link.near);
    say(link.near, "hello");
    hear(link.near, "hello");
    CHECK_OK(weft_shutdown(link.near));
    CHECK_OK(weft_join(peer));
    link_close(link);
    return 0;
}

static int converse_on_epoll(void *unused) {
    CHECK_EQ(weft_runtime_current()->config.backend, WEFT_BACKEND_EPOLL);
    return converse(unused);
}

static void check_refusal(unsigned call, int error) {
    unsetenv("WEFT_BACKEND");
    refuse(call, error);
    logs_capture();
    int before = count_descriptors();
    run_on_each(converse_on_epoll, NULL);
    CHECK_EQ(logs_errors(), 0);
    CHECK_EQ(weft_run_with(&(weft_config){.backend = WEFT_BACKEND_URING}, converse, NULL), -error);
    CHECK_LOGGED("io_uring", "seccomp");
    CHECK_EQ(count_descriptors(), before);
}

Test(limits, epoll_serves_where_io_uring_is_forbidden) {
    check_refusal(SYS_io_uring_setup, EPERM);
}

Test(limits, epoll_serves_where_io_uring_is_missing) {
    check_refusal(SYS_io_uring_setup, ENOSYS);
}

Test(limits, epoll_serves_where_a_ring_can_be_made_but_not_entered) {
    check_refusal(SYS_io_uring_enter, EPERM);
}

Test(limits, epoll_does_without_its_newest_call) {
    refuse(SYS_epoll_pwait2, EPERM);
    CHECK_OK(weft_run_with(&(weft_config){.backend = WEFT_BACKEND_EPOLL}, converse_on_epoll, NULL));
}

Test(limits, epoll_serves_where_a_ring_can_have_no_buffers) {
    unsetenv("WEFT_BACKEND");
    refuse(SYS_io_uring_register, ENOMEM);
    run_on_each(converse_on_epoll, NULL);
}

static int converse_in_a_crowd(void *unused) {
    WEFT_GROUP(crowd, 0);
    for (int i = 0; i < 64; i++) CHECK_OK(weft_group_spawn(&crowd, converse, unused));
    return weft_group_join(&crowd);
}

static void drop_capabilities(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    CHECK_OK(syscall(SYS_capset, &header, none));
}

Test(limits, many_workers_do_without_rings_under_a_small_memlock_limit) {
    drop_capabilities();
    CHECK_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 * 1024, 64 * 1024}));
    unsetenv("WEFT_BACKEND");
    int before = count_descriptors();
    run_on(32, converse_in_a_crowd, NULL);
    CHECK_EQ(count_descriptors(), before);
}

static int use_link(void *link) {
    hear_nothing(((struct link *)link)->far);
    say(((struct link *)link)->near, "x");
    hear(((struct link *)link)->far, "x");
    return 0;
}

Test(limits, a_start_without_descriptors_names_the_limit_and_leaks_nothing) {
    struct link link = link_open(LINK_UNIX);
    run_on(2, use_link, &link); /* sanitizers open files of their own at first */
    int before = count_descriptors();
    struct rlimit usual;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &usual));
    int free_numbers[5];
    for (int i = 0; i < 5; i++) free_numbers[i] = dup(STDERR_FILENO);
    for (int i = 0; i < 5; i++) close(free_numbers[i]);

    const char *backend = getenv("WEFT_BACKEND");
    int needed = backend && strcmp(backend, "uring") == 0 ? 4 : 3;
    for (int spare = 0; spare < 5; spare++) {
        check_context("%d descriptors to spare", spare);
        logs_capture();
        CHECK_OK(setrlimit(RLIMIT_NOFILE,
                           &(struct rlimit){(rlim_t)free_numbers[spare], usual.rlim_max}));
        int result = weft_run_with(&(weft_config){.workers = 2}, use_link, &link);
        CHECK_OK(setrlimit(RLIMIT_NOFILE, &usual));
        CHECK_EQ(result, spare < needed ? -EMFILE : 0);
        CHECK_EQ(LOGS_COUNT("RLIMIT_NOFILE"), spare < needed);
        CHECK_EQ(count_descriptors(), before);
    }
    link_close(link);
}

struct ear {
    weft_stream *stream;
    uint32_t heard;
};

static int listen_once(void *arg, int error) {
    struct ear *ear = arg;
    if (error) return error;
    return weft_try_read(ear->stream, &ear->heard, sizeof ear->heard) == sizeof ear->heard ? 0
                                                                                           : -EIO;
}

static int begin_to_listen(void *ear) {
    return weft_then(weft_op_readable(((struct ear *)ear)->stream), listen_once, ear);
}

/* On one worker nothing is completed until all have been written to: more than a ring's queues or
 * its buffers hold. */
static int complete_thousands_at_once(void *arg) {
    size_t count = *(size_t *)arg;
    struct ear *ears = calloc(count, sizeof *ears);
    weft_stream **mouths = calloc(count, sizeof(void *));
    weft_listener *listener = listen_on_loopback();
    WEFT_GROUP(listeners, 0);
    for (size_t i = 0; i < count; i++) {
        mouths[i] = connect_to(listener);
        CHECK_OK(weft_accept(listener, &ears[i].stream));
        CHECK_OK(weft_group_spawn(&listeners, begin_to_listen, &ears[i]));
    }
    CHECK_OK(weft_yield());
    CHECK_OK(weft_sleep(WEFT_US(100)));
    for (uint32_t i = 0; i < count; i++)
        CHECK_EQ(write(mouths[i]->source.fd, &i, sizeof i), sizeof i);
    CHECK_OK(weft_group_join(&listeners));
    for (size_t i = 0; i < count; i++) {
        CHECK_EQ(ears[i].heard, i);
        CHECK_EQ(weft_try_read(ears[i].stream, (char[1]){0}, 1), -EAGAIN);
        weft_abort(mouths[i]); /* so that no port is left waiting */
        weft_close(mouths[i]);
        weft_close(ears[i].stream);
    }
    weft_listener_close(listener);
    free(ears);
    free(mouths);
    return 0;
}

Test(limits, thousands_of_reads_that_complete_at_once_each_finish_once) {
    struct rlimit files;
    CHECK_OK(getrlimit(RLIMIT_NOFILE, &files));
    files.rlim_cur = files.rlim_max;
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &files));
    size_t count = WEFT__MIN(1500, (files.rlim_max - 100) / 2);
    logs_capture(); /* it holds its worker on purpose */
    run_on(1, complete_thousands_at_once, &count);
    run_on(4, complete_thousands_at_once, &count);
}
