#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.h"
#include "sched/scheduler.h"
#include "support/child.h"
#include "support/logs.h"
#include "support/run.h"

static volatile bool go_deeper = true;
static FILE *unbuffered;

// NOLINTBEGIN(misc-no-recursion): overflow is the point
static WEFT__NOINLINE int recurse_in_small_frames(void *arg) {
    volatile int depth = go_deeper ? recurse_in_small_frames(arg) : 0;
    return depth + 1;
}

static WEFT__NOINLINE int recurse_in_large_frames(void *arg) {
    volatile char frame[32 * 1024];
    frame[0] = 1;
    return (go_deeper ? recurse_in_large_frames(arg) : 0) + frame[0];
}

static WEFT__NOINLINE int recurse_with_printing(void *arg) {
    (void)fprintf(unbuffered, "%s %Lf\n", "deeper", 1e300L);
    volatile int depth = go_deeper ? recurse_with_printing(arg) : 0;
    return depth + 1;
}

static WEFT__NOINLINE int recurse_with_switching(void *arg) {
    weft_detach(weft_spawn(wait_forever, NULL));
    weft_yield();
    volatile char frame[512];
    frame[0] = 1;
    return (go_deeper ? recurse_with_switching(arg) : 0) + frame[0];
}
// NOLINTEND(misc-no-recursion)

static void check_overflows(void) {
    unbuffered = fopen("/dev/null", "w");
    CHECK_OK(setvbuf(unbuffered, NULL, _IONBF, 0));
    weft_fn *bodies[] = {recurse_in_small_frames, recurse_in_large_frames, recurse_with_printing,
                         recurse_with_switching};
    for (size_t i = 0; i < WEFT__COUNT_OF(bodies); i++) {
        check_context("body %zu", i);
        struct child_outcome outcome = run_in_child(run_as_culprit, &bodies[i]);
        CHECK_CONTAINS(outcome.output, "stack overflow in task \"culprit\": it used all 256 KiB");
        CHECK_EQ(outcome.signal, SIGSEGV);
    }
    CHECK_OK(fclose(unbuffered));
}

Test(stack, overflow_names_the_task) {
    check_overflows();
}

Test(stack, overflow_names_the_task_with_the_guards_of_old_kernels) {
    setenv("WEFT_KERNEL", "5.15", 1);
    check_overflows();
}

TASK_TEST(stack, the_c_library_fits_on_a_default_one) {
    struct addrinfo *found;
    CHECK_OK(getaddrinfo("localhost", "80", NULL, &found));
    freeaddrinfo(found);
    char text[5000];
    CHECK_GE(snprintf(text, sizeof text, "%Lf", 1e4000L), 4000);
}

static int use_megabytes(void *arg) {
    (void)arg;
    volatile char frame[3 << 20];
    for (size_t i = 0; i < sizeof frame; i += 1024) frame[i] = 1;
    CHECK_OK(weft_yield());
    return frame[0];
}

static int use_megabytes_next(void *arg, int result) {
    return result ? result : use_megabytes(arg);
}

static int use_megabytes_later(void *arg) {
    return weft_then(weft_op_sleep(WEFT_US(10)), use_megabytes_next, arg);
}

TASK_TEST(stack, a_task_gets_the_size_that_it_asks_for_at_every_step) {
    weft_task_options large = {.stack_size = (3 << 20) + 65536};
    weft_task *tasks[] = {weft_spawn_with(&large, use_megabytes, NULL),
                          weft_spawn_with(&large, use_megabytes_later, NULL),
                          weft_spawn_with(&large, use_megabytes, NULL)};
    for (int i = 0; i < 3; i++) CHECK_EQ(weft_join(tasks[i]), 1);
}

/* A sanitizer's own mappings and memory for each stack would run out first. */
#if !WEFT__ASAN && !WEFT__TSAN && !defined(WEFT_TEST_EMULATOR)
enum { PAST_THE_LIMIT = 27000, CROWD = 2000 };

struct crowd {
    weft_event gate;
    int64_t gate_opens;
    int started, unrun;
};

static void check_own_guard(void) {
    CHECK_EQ(syscall(SYS_faccessat, -1, weft_self()->stack->base - 1, F_OK), -1);
    CHECK_EQ(errno, EFAULT);
}

static int sleep_guarded(void *transient) {
    check_own_guard();
    *(_Atomic int *)transient += weft_self()->stack->guard == WEFT__GUARD_TRANSIENT;
    int result = weft_sleep(WEFT_SECONDS(4));
    check_own_guard();
    return result;
}

/* Takes all but `left` of the mappings that the host allows. False if those are too many. */
static bool use_up_mappings(size_t left) {
    enum { MOST = 100000 };
    size_t page = (size_t)getpagesize();
    char *pages = weft__map(MOST * page, 1);
    size_t at = 1;
    while (at < MOST && mprotect(pages + at * page, page, PROT_NONE) == 0) at += 2;
    if (at >= MOST) return false;
    CHECK_OK(munmap(pages + (at - left) * page, (MOST - at + left) * page));
    return true;
}

static int run_guarded_crowd(void *count) {
    _Atomic int transient = 0;
    WEFT_GROUP(group, 0);
    for (int i = 0; i < *(int *)count; i++)
        CHECK_OK(weft_group_spawn(&group, sleep_guarded, &transient));
    int64_t began = weft_now();
    CHECK_OK(weft_group_join(&group));
    CHECK_EQ(weft_now() - began, WEFT_SECONDS(4)); /* so none waited for a stack */
    *(int *)count = transient;
    return 0;
}

Test(stack, tasks_past_the_limit_on_mappings_all_run_and_are_guarded) {
    setenv("WEFT_KERNEL", "6.8", 1);
    int count = PAST_THE_LIMIT;
    run_virtual(run_guarded_crowd, &count);
    CHECK_LE(count, PAST_THE_LIMIT / 10); /* the others pay nothing */
}

Test(stack, so_they_are_when_the_program_has_taken_most_mappings) {
    setenv("WEFT_KERNEL", "6.8", 1);
    if (!use_up_mappings(1000)) cr_skip_test("this host allows too many mappings");
    int count = CROWD;
    run_virtual(run_guarded_crowd, &count);
    CHECK_GE(count, CROWD / 2);
}

static int overflow_after_a_switch(void *unused) {
    CHECK_EQ(weft_self()->stack->guard, WEFT__GUARD_TRANSIENT);
    return recurse_with_switching(unused);
}

static int overflow_behind_crowd(void *unused) {
    for (int i = 0; i < CROWD; i++) weft_detach(weft_spawn(wait_forever, NULL));
    CHECK_OK(weft_yield());
    return weft_join(
        weft_spawn_with(&(weft_task_options){.name = "last"}, overflow_after_a_switch, unused));
}

Test(stack, overflow_names_a_task_past_the_limit_on_mappings) {
    setenv("WEFT_KERNEL", "6.8", 1);
    if (!use_up_mappings(1000)) cr_skip_test("this host allows too many mappings");
    struct child_outcome outcome =
        run_in_child(run_as_culprit, &(weft_fn *){overflow_behind_crowd});
    CHECK_CONTAINS(outcome.output, "stack overflow in task \"last\"");
}

/* Leaves room for about a tenth of the crowd's stacks. Call it once the runtime has started. */
static void limit_address_space(void) {
    char pages[128];
    CHECK_GE(weft__read_text("/proc/self/statm", pages, sizeof pages), 1);
    rlim_t limit = strtoul(pages, NULL, 10) * (rlim_t)getpagesize() + (60 << 20);
    CHECK_OK(setrlimit(RLIMIT_AS, &(struct rlimit){limit, RLIM_INFINITY}));
}

static int wait_in_crowd(void *arg) {
    struct crowd *crowd = arg;
    crowd->started++;
    return weft_event_wait(&crowd->gate);
}

static int gather_crowd(void *arg) {
    struct crowd *crowd = arg;
    weft_task **tasks = calloc(CROWD, sizeof(void *));
    limit_address_space();
    for (int i = 0; i < CROWD; i++) tasks[i] = weft_spawn(wait_in_crowd, crowd);
    CHECK_OK(weft_sleep(crowd->gate_opens));
    weft_event_set(&crowd->gate);
    for (int i = 0; i < CROWD; i++) {
        int result = weft_join(tasks[i]);
        CHECK(result == 0 || result == -ENOMEM);
        crowd->unrun += result == -ENOMEM;
    }
    free(tasks);
    CHECK_EQ(crowd->started + crowd->unrun, CROWD);
    return 0;
}

Test(stack, a_crowd_runs_or_ends_unrun_with_one_log_line) {
    logs_capture();
    struct crowd crowd = {.gate_opens = WEFT_SECONDS(60)};
    run_virtual(gather_crowd, &crowd);
    CHECK_GE(crowd.unrun, 1);
    CHECK_EQ(LOGS_COUNT("address space"), 1);
}

static int detach_crowd(void *arg) {
    struct crowd *crowd = arg;
    limit_address_space();
    for (int i = 0; i < CROWD; i++) weft_detach(weft_spawn(wait_in_crowd, crowd));
    return weft_sleep(crowd->gate_opens);
}

Test(stack, detached_tasks_that_end_unrun_add_no_lines) {
    logs_capture();
    static struct crowd crowd = {.gate_opens = WEFT_SECONDS(60)};
    run_virtual(detach_crowd, &crowd);
    CHECK_EQ(logs_errors(), 1);
}

static void count_loss(weft_transport *transport, int error, void *losses) {
    (void)transport;
    CHECK_OK(error);
    ++*(int *)losses;
}

static int connect_behind_crowd(void *arg) {
    static const weft_protocol protocol = {.lost = count_loss};
    struct crowd *crowd = arg;
    int fds[2];
    weft_stream *stream;
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    CHECK_OK(weft_stream_from_fd(&stream, fds[0]));
    CHECK_OK(shutdown(fds[1], SHUT_WR));
    int losses = 0;
    limit_address_space();
    for (int i = 0; i < CROWD; i++) weft_detach(weft_spawn(wait_in_crowd, crowd));
    weft_task *connection = weft_protocol_spawn(stream, &protocol, &losses);
    CHECK_OK(weft_sleep(crowd->gate_opens));
    weft_event_set(&crowd->gate);
    CHECK_OK(weft_join(connection));
    CHECK_EQ(losses, 1);
    CHECK_EQ(recv(fds[1], &(char){0}, 1, MSG_DONTWAIT), 0);
    return close(fds[1]);
}

Test(stack, a_protocol_outwaits_a_shortage_and_closes_its_stream) {
    logs_capture();
    static struct crowd crowd = {.gate_opens = WEFT_SECONDS(60)};
    run_virtual(connect_behind_crowd, &crowd);
}

static int nap(void *unused) {
    (void)unused;
    return weft_sleep(WEFT_MS(10));
}

static int nap_behind_a_giant(void *unused) {
    limit_address_space();
    weft_task *giant = weft_spawn_with(&(weft_task_options){.stack_size = 1 << 30}, nap, unused);
    int64_t began = weft_now();
    WEFT_GROUP(group, 0);
    for (int i = 0; i < CROWD; i++) CHECK_OK(weft_group_spawn(&group, nap, unused));
    CHECK_OK(weft_group_join(&group));
    CHECK_LE(weft_now() - began, WEFT_SECONDS(1));
    CHECK_EQ(weft_join(giant), -ENOMEM);
    return 0;
}

Test(stack, a_size_that_cannot_be_had_holds_up_no_other) {
    logs_capture();
    run_virtual(nap_behind_a_giant, NULL);
}

Test(stack, a_task_that_finds_none_runs_when_one_comes_free) {
    struct crowd crowd = {.gate_opens = WEFT_SECONDS(1)};
    run_virtual(gather_crowd, &crowd);
    CHECK_EQ(crowd.started, CROWD);
}
#endif
