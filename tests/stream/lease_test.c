/* Calls that a stream's buffers can answer, made often enough for a worker to lease the stream. */
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

#include "stream/stream.h"
#include "support/seccomp.h"
#include "support/streams.h"

enum { TASKS = 3, RECORDS = 4000, RECORD_SIZE = 8 };

struct shared {
    struct link link;
    atomic_int writers, readers;
    atomic_char seen[TASKS][RECORDS];
};

/* Else it would depend on the machine's speed which path the next calls take. */
static void take_bias(void) {
    struct weft__worker *worker = weft__this_worker();
    if (worker->runtime->can_bias) weft__biased_review(&worker->tenant->lock, 1000, 0);
}

static int write_records(void *arg) {
    struct shared *shared = arg;
    int writer = shared->writers++;
    for (int i = 0; i < RECORDS; i++) {
        char record[32];
        snprintf(record, sizeof record, "%d%06d\n", writer, i);
        if (i % 100 == 0) take_bias();
        CHECK_EQ(weft_write_buffered(shared->link.near, record, RECORD_SIZE), RECORD_SIZE);
    }
    return weft_flush(shared->link.near);
}

static int read_records(void *arg) {
    struct shared *shared = arg;
    bool by_line = shared->readers++ % 2;
    long last[TASKS] = {-1, -1, -1};
    for (int i = 0; i < RECORDS; i++) {
        char record[RECORD_SIZE + 1] = "";
        if (i % 100 == 0) take_bias();
        CHECK_EQ(by_line ? weft_read_line(shared->link.far, record, sizeof record)
                         : weft_read_exact(shared->link.far, record, RECORD_SIZE),
                 RECORD_SIZE);
        int writer = record[0] - '0';
        long number = strtol(record + 1, NULL, 10);
        CHECK(writer >= 0 && writer < TASKS && number > last[writer] && number < RECORDS);
        CHECK_EQ(shared->seen[writer][last[writer] = number]++, 0);
    }
    return 0;
}

DUPLEX_TEST(lease, tasks_that_share_a_stream_get_each_record_once_and_in_order) {
    struct shared *shared = calloc(1, sizeof *shared);
    shared->link = link;
    WEFT_GROUP(tasks, 0);
    for (int i = 0; i < 2 * TASKS; i++)
        CHECK_OK(weft_group_spawn(&tasks, i % 2 ? read_records : write_records, shared));
    CHECK_OK(weft_group_join(&tasks));
    link_close(link);
    free(shared);
}

struct standoff {
    weft_stream *stream;
    atomic_bool is_leased;
};

static int write_into_a_visit(void *arg) {
    struct standoff *standoff = arg;
    struct weft__worker *worker = weft__this_worker();
    for (int i = 0; i < 300; i++) CHECK_EQ(weft_write_buffered(standoff->stream, "x", 1), 1);
    take_bias();
    standoff->is_leased = true;
    while (worker->tenant->lock.mode == WEFT__BIASED) continue;
    for (;;) {
        worker->budget = WEFT__BUDGET; /* a tick would answer the visitor too */
        ssize_t result = weft_write(standoff->stream, "", 0);
        if (result) return (int)result;
    }
}

Test(lease, a_tenant_answers_a_visitor_that_cannot_fence_it) {
    weft_runtime *runtime;
    CHECK_OK(weft_runtime_start(&runtime, &(weft_config){.workers = 1}));
    refuse(SYS_membarrier, EPERM);
    struct link link = link_open(LINK_UNIX);
    struct standoff standoff = {link.near};
    weft_task *tenant = weft_runtime_spawn(runtime, write_into_a_visit, &standoff);
    while (!standoff.is_leased) sched_yield();
    weft_abort(link.near);
    CHECK_EQ(weft_join(tenant), -ECONNABORTED);
    weft_runtime_free(runtime);
    link_close(link);
}

static int refuse_as_tenant(void *unused) {
    (void)unused;
    struct link link = link_open(LINK_UNIX);
    char text[16];
    for (int i = 0; i < 300; i++) CHECK_EQ(weft_write_buffered(link.near, "line\n", 5), 5);
    CHECK_OK(weft_flush(link.near));
    for (int i = 0; i < 250; i++) CHECK_EQ(weft_read_line(link.far, text, sizeof text), 5);
    CHECK(link.near->source.lease.tenant && link.far->source.lease.tenant);
    take_bias();
    CHECK_EQ(weft_read_until(link.far, text, sizeof text, "", 0), -EINVAL);
    CHECK_EQ(weft_read_line(link.far, text, 5), -EMSGSIZE);
    CHECK_EQ(weft_read_line(link.far, text, 0), -EMSGSIZE);
    CHECK_EQ(weft_read(link.far, text, 0), 0);
    {
        WEFT_TIMEOUT(0);
        CHECK_EQ(weft_read_line(link.far, text, sizeof text), -ETIMEDOUT);
    }
    CHECK_EQ(weft_read_line(link.far, text, 6), 5);
    CHECK_STR(text, "line\n");
    CHECK_OK(weft_shutdown(link.near));
    CHECK_EQ(weft_write_buffered(link.near, "x", 1), -EPIPE);
    weft_abort(link.far);
    CHECK_EQ(weft_read_line(link.far, text, sizeof text), -ECONNABORTED);
    link_close(link);
    return 0;
}

Test(lease, a_tenant_is_refused_as_anyone_would_be) {
    run_on(1, refuse_as_tenant, NULL);
}
