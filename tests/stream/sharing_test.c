/* Several tasks on one stream. */
#include <stdatomic.h>
#include <stdio.h>

#include "stream/stream.h"
#include "support/streams.h"

enum { TASKS = 3, RECORDS = 4000, RECORD_SIZE = 8 };

struct shared {
    struct link link;
    atomic_int writers, readers;
    atomic_char seen[TASKS][RECORDS];
};

static int write_records(void *arg) {
    struct shared *shared = arg;
    int writer = shared->writers++;
    for (int i = 0; i < RECORDS; i++) {
        char record[32];
        snprintf(record, sizeof record, "%d%06d\n", writer, i);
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

DUPLEX_TEST(sharing, tasks_that_share_a_stream_get_each_record_once_and_in_order) {
    struct shared *shared = calloc(1, sizeof *shared);
    shared->link = link;
    WEFT_GROUP(tasks, 0);
    for (int i = 0; i < 2 * TASKS; i++)
        CHECK_OK(weft_group_spawn(&tasks, i % 2 ? read_records : write_records, shared));
    CHECK_OK(weft_group_join(&tasks));
    link_close(link);
    free(shared);
}

static int hear_answer(void *stream) {
    hear(stream, "answer");
    return 0;
}

static int copy_all(void *streams) {
    return weft_copy(((weft_stream **)streams)[0], ((weft_stream **)streams)[1], SIZE_MAX, NULL);
}

VIRTUAL_TEST(sharing, a_reader_that_has_parked_sends_what_another_task_buffers) {
    for (enum link_kind kind = LINK_TCP; kind < LINK_PIPE; kind++) {
        struct link link = link_open(link_announce(kind));
        weft_task *reader = weft_spawn(hear_answer, link.near);
        settle();
        CHECK_EQ(weft_write_buffered(link.near, "question", 8), 8);
        WEFT_TIMEOUT(WEFT_SECONDS(1));
        hear(link.far, "question");
        say(link.far, "answer");
        CHECK_OK(weft_join(reader));
        link_close(link);
    }
}

VIRTUAL_TEST(sharing, a_copy_from_a_silent_source_sends_what_is_buffered) {
    for (enum link_kind kind = LINK_TCP; kind < LINK_KINDS; kind++) {
        struct link to = link_open(link_announce(kind));
        struct link from = link_open(kind);
        CHECK_EQ(weft_write_buffered(to.near, "before", 6), 6);
        weft_task *copier = weft_spawn(copy_all, (weft_stream *[]){to.near, from.far});
        WEFT_TIMEOUT(WEFT_SECONDS(1));
        hear(to.far, "before");
        settle();
        CHECK_EQ(weft_write_buffered(to.near, "meanwhile", 9), 9);
        hear(to.far, "meanwhile");
        weft_cancel(copier);
        CHECK_EQ(weft_join(copier), -ECANCELED);
        link_close(to);
        link_close(from);
    }
}

enum { CONTENDERS = 50 /* more than there can be threads to stand in for tasks that spin */ };

struct contest {
    weft_stream *stream;
    atomic_bool is_held;
    atomic_int begun;
};

/* Keeps the stream locked until every contender has begun, which takes the one other worker. */
static ssize_t hold_the_lock(void *state, weft_layer *layer, const void *data, size_t size) {
    struct contest *contest = state;
    contest->is_held = true;
    while (contest->begun < CONTENDERS) continue;
    return weft_layer_write(layer, data, size);
}

static ssize_t read_nothing(void *state, weft_layer *layer, void *buffer, size_t size) {
    (void)state;
    return weft_layer_read(layer, buffer, size);
}

static int contend(void *arg) {
    struct contest *contest = arg;
    while (!contest->is_held) CHECK_OK(weft_yield());
    contest->begun++;
    say(contest->stream, "x");
    return 0;
}

static int write_beside_contenders(void *unused) {
    (void)unused;
    static const weft_layer_calls calls = {.read = read_nothing, .write = hold_the_lock};
    struct link link = link_open(LINK_UNIX);
    struct contest contest = {link.near};
    CHECK_OK(weft_stream_push(link.near, &calls, &contest));
    WEFT_GROUP(contenders, 0);
    for (int i = 0; i < CONTENDERS; i++) CHECK_OK(weft_group_spawn(&contenders, contend, &contest));
    say(link.near, "first");
    CHECK_OK(weft_group_join(&contenders));
    hear(link.far, "first");
    for (int i = 0; i < CONTENDERS; i++) hear(link.far, "x");
    link_close(link);
    return 0;
}

Test(sharing, tasks_park_while_another_is_inside_a_layer) {
    run_on(2, write_beside_contenders, NULL);
}

static int say_x(void *stream) {
    say(stream, "x");
    return 0;
}

/* The pinned task's worker may be busy for long, so the other must not wait to be woken by it. */
VIRTUAL_TEST(sharing, a_pinned_task_strands_nobody_at_a_streams_lock) {
    weft_stream *near, *far;
    CHECK_OK(weft_stream_pair(&near, &far));
    weft__stream_lock(near);
    weft__source_hold_lock_long(&near->source);
    weft_task *pinned = weft_spawn_with(&(weft_task_options){.pinned = true}, say_x, near);
    weft_task *other = weft_spawn(say_x, near);
    settle();
    weft__stream_unlock(near);
    CHECK_EQ(weft__worker_ready_count(weft__task_worker(__func__)), 2);
    CHECK_OK(weft_join(pinned));
    CHECK_OK(weft_join(other));
    hear(far, "xx");
    CHECK_OK(weft_close(near));
    CHECK_OK(weft_close(far));
}
