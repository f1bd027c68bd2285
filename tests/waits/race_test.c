/* Cancellation and timeouts racing completion: a failed wait took nothing. */
#include <stdatomic.h>

#include "base/compiler.h"
#include "support/emulator.h"
#include "support/rng.h"
#include "support/run.h"

enum { ITEMS = WEFT__TSAN || WEFT__ASAN || EMULATED ? 4000 : 100000, SIDES = 3 };

struct pipeline {
    weft_queue *queues[2];
    bool selects;
    int items;
    atomic_int next;
    atomic_uint seeds;
    atomic_char arrivals[ITEMS];
};

static int64_t an_instant(struct rng *rng) {
    return rng_below(rng, 2) ? rng_below(rng, 500) : rng_below(rng, 20000);
}

/* It grows with the tries, or a slow machine would be past the deadline before each of them. */
static int64_t patience(struct rng *rng, unsigned tries) {
    return an_instant(rng) << WEFT__MIN(tries / 4, 10U);
}

/* Retries until one of the two ops takes effect, and returns its result. */
static int persist(weft_op first, weft_op second, struct rng *rng) {
    for (unsigned tries = 0;; tries++) {
        weft_op ops[] = {first, second, weft_op_sleep(patience(rng, tries))};
        WEFT_TIMEOUT(patience(rng, tries));
        int winner = weft_select(ops, 3);
        if (winner == 0 || winner == 1) return ops[winner].result;
        CHECK(winner == 2 || winner == -ETIMEDOUT);
    }
}

static int put(struct pipeline *pipeline, int item, struct rng *rng) {
    weft_queue **queues = pipeline->queues;
    if (pipeline->selects)
        return persist(weft_op_put(queues[0], &item), weft_op_put(queues[1], &item), rng);
    for (unsigned tries = 0;; tries++) {
        WEFT_TIMEOUT(patience(rng, tries));
        int result = weft_queue_put(queues[0], &item);
        if (result != -ETIMEDOUT) return result;
    }
}

static int get(struct pipeline *pipeline, int *item, struct rng *rng) {
    weft_queue **queues = pipeline->queues;
    if (pipeline->selects)
        return persist(weft_op_get(queues[0], item), weft_op_get(queues[1], item), rng);
    for (unsigned tries = 0;; tries++) {
        WEFT_TIMEOUT(patience(rng, tries));
        int result = weft_queue_get(queues[0], item);
        if (result != -ETIMEDOUT) return result;
    }
}

static int produce(void *arg) {
    struct pipeline *pipeline = arg;
    struct rng rng = {pipeline->seeds++};
    for (int item; (item = pipeline->next++) < pipeline->items;) {
        CHECK_OK(put(pipeline, item, &rng));
        if (rng_below(&rng, 1024) == 0) CHECK_OK(weft_sleep(an_instant(&rng)));
    }
    return 0;
}

static int consume(void *arg) {
    struct pipeline *pipeline = arg;
    struct rng rng = {pipeline->seeds++};
    int result;
    for (int item; (result = get(pipeline, &item, &rng)) == 0;) {
        pipeline->arrivals[item]++;
        if (rng_below(&rng, 1024) == 0) CHECK_OK(weft_sleep(an_instant(&rng)));
    }
    CHECK_EQ(result, -EPIPE);
    return 0;
}

static void check_each_arrives_once(size_t capacity, bool selects, int items) {
    struct pipeline *pipeline = calloc(1, sizeof *pipeline);
    pipeline->selects = selects;
    pipeline->items = items;
    for (int i = 0; i < 2; i++) pipeline->queues[i] = weft_queue_new(sizeof(int), capacity);

    WEFT_GROUP(consumers, 0);
    WEFT_GROUP(producers, 0);
    for (int i = 0; i < SIDES; i++) {
        CHECK_OK(weft_group_spawn(&consumers, consume, pipeline));
        CHECK_OK(weft_group_spawn(&producers, produce, pipeline));
    }
    CHECK_OK(weft_group_join(&producers));
    /* A select that finds one queue closed must leave nothing behind in the other. */
    while (weft_queue_size(pipeline->queues[0]) || weft_queue_size(pipeline->queues[1]))
        CHECK_OK(weft_yield());
    for (int i = 0; i < 2; i++) weft_queue_close(pipeline->queues[i]);
    CHECK_OK(weft_group_join(&consumers));

    for (int i = 0; i < items; i++) CHECK_EQ(pipeline->arrivals[i], 1);
    for (int i = 0; i < 2; i++) weft_queue_free(pipeline->queues[i]);
    free(pipeline);
}

TASK_TEST(race, timed_puts_and_gets_lose_no_item) {
    check_each_arrives_once(4, false, ITEMS);
    check_each_arrives_once(WEFT_UNBOUNDED, false, ITEMS / 5);
    check_each_arrives_once(WEFT_RENDEZVOUS, false, ITEMS / 5);
}

TASK_TEST(race, selects_over_two_queues_and_a_sleep_lose_no_item) {
    check_each_arrives_once(1, true, ITEMS / 5);
    check_each_arrives_once(WEFT_RENDEZVOUS, true, ITEMS / 5);
}

/* A mutex, or a semaphore with one permit. */
struct token {
    bool is_mutex;
    weft_mutex mutex;
    weft_semaphore semaphore;
};

static int take(struct token *token) {
    return token->is_mutex ? weft_mutex_lock(&token->mutex)
                           : weft_semaphore_acquire(&token->semaphore);
}

static int try_take(struct token *token) {
    return token->is_mutex ? weft_mutex_try_lock(&token->mutex)
                           : weft_semaphore_try_acquire(&token->semaphore);
}

static int give(struct token *token) {
    return token->is_mutex ? weft_mutex_unlock(&token->mutex)
                           : weft_semaphore_release(&token->semaphore);
}

static int borrow(void *token) {
    int error = take(token);
    return error ? error : give(token);
}

static int release_and_cancel(void *rounds) {
    for (int round = 0; round < *(int *)rounds; round++) {
        struct token token = {.is_mutex = round % 2};
        weft_semaphore_init(&token.semaphore, 1, 1);
        CHECK_OK(take(&token));
        weft_task *cancelled = weft_spawn(borrow, &token);
        weft_task *next = weft_spawn(borrow, &token);
        CHECK_OK(weft_yield());
        bool cancel_first = round % 4 < 2;
        if (cancel_first) weft_cancel(cancelled);
        CHECK_OK(give(&token));
        weft_cancel(cancelled);

        CHECK_OK(weft_join(next));
        int result = weft_join(cancelled);
        CHECK(result == -ECANCELED || result == 0);
        CHECK_OK(try_take(&token));
        CHECK_EQ(try_take(&token), -EAGAIN);
        CHECK_OK(give(&token));
    }
    return 0;
}

Test(race, a_cancelled_waiter_passes_the_lock_or_permit_on) {
    run_on_each(release_and_cancel, &(int){2000});
    for (uint64_t seed = 1; seed <= 5; seed++) run_shuffled(seed, release_and_cancel, &(int){40});
}

struct mailbox {
    weft_mutex mutex;
    weft_cond filled;
    int waiting, letters;
};

static int await_letter(void *arg) {
    struct mailbox *mailbox = arg;
    CHECK_OK(weft_mutex_lock(&mailbox->mutex));
    mailbox->waiting++;
    int result = weft_cond_wait(&mailbox->filled, &mailbox->mutex);
    mailbox->letters += result == 0;
    CHECK_OK(weft_mutex_unlock(&mailbox->mutex));
    return result;
}

static int cancel(void *task) {
    weft_cancel(task);
    return 0;
}

static weft_task *start_waiter(struct mailbox *mailbox, int place) {
    weft_task *waiter = weft_spawn(await_letter, mailbox);
    for (int waiting = 0; waiting < place;) {
        CHECK_OK(weft_yield());
        CHECK_OK(weft_mutex_lock(&mailbox->mutex));
        waiting = mailbox->waiting;
        CHECK_OK(weft_mutex_unlock(&mailbox->mutex));
    }
    return waiter;
}

TASK_TEST(race, one_notification_reaches_one_waiter_though_a_cancel_races) {
    for (int round = 0; round < 500; round++) {
        struct mailbox mailbox = {0};
        weft_task *first = start_waiter(&mailbox, 1);
        weft_task *second = start_waiter(&mailbox, 2);
        weft_task *canceller = weft_spawn(cancel, first);
        CHECK_OK(weft_mutex_lock(&mailbox.mutex));
        if (round % 2) CHECK_OK(weft_yield());
        weft_cond_notify(&mailbox.filled, 1);
        CHECK_OK(weft_mutex_unlock(&mailbox.mutex));
        CHECK_OK(weft_join(canceller));
        if (weft_join(first) == 0) weft_cancel(second);
        weft_join(second);
        CHECK_EQ(mailbox.letters, 1);
    }
}
