/* What a wait does first: it looks at the real clock, and it is enlisted before it gives way. */
#include <unistd.h>

#include "sched/policy.h"
#include "support/run.h"

enum { ARMS = 16 };
enum form { PLAIN, SELECT, STACKLESS, FORMS };

struct meeting {
    enum form form;
    int spent;
    weft_event about_to_wait;
    weft_queue *queue;
    int item;
};

static int return_result(void *arg, int result) {
    (void)arg;
    return result;
}

static int spend_and_get(void *arg) {
    struct meeting *meeting = arg;
    weft_event set = {0};
    weft_event_set(&set);
    for (int i = 0; i < meeting->spent; i++) CHECK_OK(weft_event_wait(&set));
    weft_event_set(&meeting->about_to_wait);
    if (meeting->form == PLAIN) return weft_queue_get(meeting->queue, &meeting->item);
    weft_op ops[ARMS];
    for (int i = 0; i < ARMS; i++) ops[i] = weft_op_get(meeting->queue, &meeting->item);
    if (meeting->form == STACKLESS) return weft_then(ops[0], return_result, NULL);
    int index = weft_select(ops, ARMS);
    return index < 0 ? index : ops[index].result;
}

/* A put that does not wait gets into a queue with no room only if a getter is enlisted. */
VIRTUAL_TEST(budget, a_wait_is_enlisted_before_it_gives_way) {
    for (enum form form = 0; form < FORMS; form++) {
        for (int spent = WEFT__BUDGET - 4; spent < WEFT__BUDGET + 4; spent++) {
            check_context("form %d, after %d waits", form, spent);
            struct meeting meeting = {form, spent,
                                      .queue = weft_queue_new(sizeof(int), WEFT_RENDEZVOUS)};
            weft_task *getter = weft_spawn(spend_and_get, &meeting);
            CHECK_OK(weft_event_wait(&meeting.about_to_wait));
            CHECK_OK(weft_queue_try_put(meeting.queue, &spent));
            weft_queue_free(meeting.queue);
            CHECK_OK(weft_join(getter));
            CHECK_EQ(meeting.item, spent);
        }
    }
}

/* Without weft_now, which would tell the worker the time. */
static void overrun_a_deadline(void) {
    usleep(400);
}

static int check_timed_out(void *arg, int result) {
    (void)arg;
    CHECK_EQ(result, -ETIMEDOUT);
    return 0;
}

static int overrun_and_go_on(void *queue) {
    static int item;
    WEFT_TIMEOUT(WEFT_US(100));
    overrun_a_deadline();
    return weft_then(weft_op_put(queue, &item), check_timed_out, NULL);
}

TASK_TEST(budget, a_deadline_that_passed_within_the_turn_fails_the_next_wait) {
    weft_queue *queue = weft_queue_new(sizeof(int), 8);
    weft_mutex mutex = {0};
    for (int kind = 0; kind < 4; kind++) {
        WEFT_TIMEOUT(WEFT_US(100));
        overrun_a_deadline();
        weft_op op = weft_op_put(queue, &kind);
        if (kind == 0) CHECK_EQ(weft_queue_put(queue, &kind), -ETIMEDOUT);
        if (kind == 1) CHECK_EQ(weft_mutex_lock(&mutex), -ETIMEDOUT);
        if (kind == 2) CHECK_EQ(weft_select(&op, 1), -ETIMEDOUT);
        if (kind == 3) CHECK_EQ(weft_yield(), -ETIMEDOUT);
    }
    CHECK_OK(weft_join(weft_spawn(overrun_and_go_on, queue)));
    weft_queue_free(queue);
}
