#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "base/compiler.h"
#include "blocking/blocking.h"
#include "net/address.h"
#include "net/resolver.h"
#include "support/run.h"

static void check_resolves(const char *text, const char *expected) {
    weft_address found[WEFT_MOST_ADDRESSES];
    int count = weft_resolve(text, found, WEFT_MOST_ADDRESSES);
    CHECK_GE(count, 1);
    char all[1024] = "";
    for (int i = 0, at = 0; i < count; i++) {
        if (i) all[at++] = ' ';
        at += weft_address_format(&found[i], all + at, sizeof all - (size_t)at);
    }
    CHECK_CONTAINS(all, expected);
}

TASK_TEST(resolve, localhost_is_found_by_the_system) {
    check_resolves(" LocalHost:80\r\n", "127.0.0.1:80");
}

Test(resolve, it_works_outside_tasks) {
    check_resolves("localhost:1", "127.0.0.1:1");
}

static int resolve_on_the_stack(void *unused) {
    (void)unused;
    struct addrinfo *list;
    CHECK_OK(getaddrinfo("localhost", "80", NULL, &list));
    freeaddrinfo(list);
    return 0;
}

Test(resolve, getaddrinfo_fits_a_default_stack) {
    run_on(1, resolve_on_the_stack, NULL);
}

TASK_TEST(resolve, families_take_turns_without_repeats) {
    resolver_answer("::1 ::2 ::1 ::3 127.0.0.1 127.0.0.2");
    check_resolves("mock.test:7", "[::1]:7 127.0.0.1:7 [::2]:7 127.0.0.2:7 [::3]:7");
    resolver_answer("127.0.0.1 127.0.0.2 ::1");
    check_resolves("mock.test:7", "127.0.0.1:7 [::1]:7 127.0.0.2:7");
}

TASK_TEST(resolve, many_of_one_family_crowd_none_out) {
    resolver_answer(
        "::1 ::2 ::3 ::4 ::5 ::6 ::7 ::8 ::9 ::a ::b ::c ::d ::e ::f ::10 ::11 127.0.0.1");
    weft_address found[32];
    CHECK_EQ(weft_resolve("mock.test:7", found, 32), WEFT_MOST_ADDRESSES);
    CHECK_EQ(found[1].any.sa_family, AF_INET);
    CHECK_EQ(weft_resolve("mock.test:7", found, 2), 2);
    CHECK_EQ(weft_resolve("mock.test:7", found, 0), -EINVAL);
}

TASK_TEST(resolve, failures_become_errnos) {
    static const int cases[][3] = {{EAI_NONAME, ENOENT, -ENXIO},  {EAI_NODATA, 0, -ENXIO},
                                   {EAI_AGAIN, 0, -EAGAIN},       {EAI_FAIL, 0, -EIO},
                                   {EAI_MEMORY, 0, -ENOMEM},      {EAI_SYSTEM, 0, -EIO},
                                   {EAI_SYSTEM, EACCES, -EACCES}, {EAI_NONAME, EMFILE, -EMFILE}};
    for (size_t i = 0; i < WEFT__COUNT_OF(cases); i++) {
        resolver_fail(cases[i][0], cases[i][1]);
        CHECK_EQ(weft_resolve("mock.test:1", &(weft_address){0}, 1), cases[i][2]);
    }
}

static int get_stuck(void *unused) {
    (void)unused;
    return weft_resolve("stuck.test:1", &(weft_address){0}, 1);
}

static int answer(void *unused) {
    (void)unused;
    return 42;
}

static int crowd_the_lane(void *unused) {
    (void)unused;
    unsigned threads = weft__blocking_counts(weft_runtime_current(), WEFT__LANE_NAMES).most_threads;
    WEFT_GROUP(stuck, 0);
    for (unsigned i = 0; i < threads + 8; i++) CHECK_OK(weft_group_spawn(&stuck, get_stuck, NULL));
    for (unsigned i = 0; i < threads; i++) resolver_await_stuck();

    CHECK_EQ(weft_blocking(answer, NULL), 42);
    weft_file *file;
    CHECK_OK(weft_file_open(&file, "/dev/zero", O_RDONLY, 0));
    CHECK_EQ(weft_file_read(file, (char[1]){0}, 1, 0), 1);
    CHECK_OK(weft_file_close(file));
    weft_listener *listener;
    weft_stream *stream;
    char address[WEFT_ADDRESS_SIZE];
    CHECK_OK(weft_listen(&listener, "127.0.0.1:0"));
    weft_listener_address(listener, address, sizeof address);
    CHECK_OK(weft_connect(&stream, address));
    weft_close(stream);
    weft_listener_close(listener);
    {
        WEFT_TIMEOUT(WEFT_MS(1));
        CHECK_EQ(weft_connect(&stream, "stuck.test:1"), -ETIMEDOUT);
    }

    weft_group_cancel(&stuck);
    CHECK_OK(weft_group_join(&stuck));
    /* The abandoned ones end, and the lane serves again. */
    for (unsigned i = 0; i < threads; i++) resolver_release();
    check_resolves("localhost:1", "127.0.0.1:1");
    return 0;
}

Test(resolve, stuck_look_ups_starve_nothing) {
    run_on(2, crowd_the_lane, NULL);
}

/* The look-ups are still stuck as the runtimes stop, and as the process exits. */
TASK_TEST(resolve, a_stuck_look_up_holds_up_no_exit) {
    weft_task *task = weft_spawn(get_stuck, NULL);
    resolver_await_stuck();
    WEFT_TIMEOUT(WEFT_MS(1));
    CHECK_EQ(weft_join(task), -ETIMEDOUT);
}

static void check_order(const char *text, bool ipv6_only, const char *expected) {
    struct weft__addresses list;
    CHECK_OK(weft__address_resolve(text, true, &list));
    weft__addresses_prefer_ipv4(&list, ipv6_only);
    char found[256] = "";
    for (size_t i = 0, at = 0; i < list.count; i++) {
        at += (size_t)weft_address_format(&list.at[i], found + at, sizeof found - at);
        found[at++] = ' ';
    }
    CHECK_STR(found, expected);
}

Test(resolve, a_single_socket_prefers_ipv4_unless_a_wildcard_serves_both) {
    resolver_answer("::1 127.0.0.1 ::2 127.0.0.2");
    check_order("mock.test:1", false, "127.0.0.1:1 127.0.0.2:1 [::1]:1 [::2]:1 ");
    check_order(":1", false, "[::]:1 0.0.0.0:1 ");
    check_order(":1", true, "[::]:1 ");
}
