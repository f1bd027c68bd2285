#include <stdatomic.h>
#include <string.h>

#include "support/rng.h"
#include "support/run.h"

enum { CAPACITY = 2000, LARGEST = 600, STEPS = 6000, READERS = 4 };

/* The plain way: every size is remembered, and a message is its number over and over. */
struct model {
    size_t sizes[STEPS], first, end, used;
    weft_subscriber *subscribers[READERS];
    size_t next[READERS];
};

static void send_in_both(weft_broadcast *broadcast, struct model *model, size_t size) {
    char bytes[LARGEST];
    CHECK_OK(weft_broadcast_send(broadcast, memset(bytes, (int)model->end, size), size));
    model->used += model->sizes[model->end++] = size;
    while (model->used > CAPACITY) model->used -= model->sizes[model->first++];
}

static void receive_in_both(struct model *model, unsigned reader, bool borrows) {
    char buffer[LARGEST];
    const void *bytes = buffer;
    weft_subscriber *subscriber = model->subscribers[reader];
    ssize_t size = borrows ? weft_subscriber_try_borrow(subscriber, &bytes)
                           : weft_subscriber_try_receive(subscriber, buffer, sizeof buffer);
    size_t *next = &model->next[reader];
    if (*next < model->first) {
        CHECK_EQ(size, -EOVERFLOW);
        *next = model->first;
    } else if (*next == model->end) {
        CHECK_EQ(size, -EAGAIN);
    } else {
        CHECK_EQ(size, model->sizes[*next]);
        for (ssize_t i = 0; i < size; i++) CHECK_EQ(((const char *)bytes)[i], (char)*next);
        ++*next;
    }
}

Test(broadcast, matches_its_model) {
    static struct model model;
    weft_broadcast *broadcast = weft_broadcast_new(CAPACITY);
    struct rng rng = {1};
    for (int step = 0; step < STEPS; step++) {
        unsigned reader = rng_below(&rng, READERS);
        unsigned action = rng_below(&rng, 100);
        if (action < (step / 500 % 2 ? 8U : 30U)) {
            send_in_both(broadcast, &model, 1 + rng_below(&rng, LARGEST));
        } else if (!model.subscribers[reader] || action == 99) {
            weft_subscriber_free(model.subscribers[reader]);
            model.subscribers[reader] = weft_subscribe(broadcast);
            model.next[reader] = model.end;
        } else {
            receive_in_both(&model, reader, action % 2);
        }
    }
    CHECK_EQ(weft_broadcast_subscribers(broadcast), READERS);
    weft_broadcast_free(broadcast);
    for (int i = 0; i < READERS; i++) weft_subscriber_free(model.subscribers[i]);
}

Test(broadcast, sizes_at_the_limits_and_the_end) {
    weft_broadcast *broadcast = weft_broadcast_new(4);
    weft_subscriber *subscriber = weft_subscribe(broadcast);
    char buffer[4];
    CHECK_EQ(weft_broadcast_send(broadcast, "large", 5), -EMSGSIZE);
    CHECK_OK(weft_broadcast_send(broadcast, NULL, 0));
    CHECK_OK(weft_broadcast_send(broadcast, "ab", 3));
    weft_broadcast_close(broadcast);
    CHECK_EQ(weft_broadcast_send(broadcast, "", 1), -EPIPE);
    weft_broadcast_free(broadcast);
    CHECK_EQ(weft_subscriber_receive(subscriber, NULL, 0), 0);
    CHECK_EQ(weft_subscriber_receive(subscriber, buffer, 2), -EMSGSIZE);
    CHECK_EQ(weft_subscriber_receive(subscriber, buffer, 3), 3);
    CHECK_STR(buffer, "ab");
    CHECK_EQ(weft_subscriber_receive(subscriber, buffer, 3), -EPIPE);
    weft_subscriber_free(subscriber);
}

Test(broadcast, a_message_is_stored_once_and_a_borrowed_one_outlasts_its_room) {
    weft_broadcast *broadcast = weft_broadcast_new(4);
    weft_subscriber *subscribers[] = {weft_subscribe(broadcast), weft_subscribe(broadcast)};
    const void *messages[2];
    CHECK_OK(weft_broadcast_send(broadcast, "one", 4));
    for (int i = 0; i < 2; i++) CHECK_EQ(weft_subscriber_borrow(subscribers[i], &messages[i]), 4);
    CHECK(messages[0] == messages[1]);
    weft_subscriber_free(subscribers[0]);
    for (int i = 0; i < 3; i++) CHECK_OK(weft_broadcast_send(broadcast, "two", 4));
    CHECK_STR(messages[1], "one");
    weft_subscriber_free(subscribers[1]);
    weft_broadcast_free(broadcast);
}

enum { SENDERS = 3, MESSAGES = 1000 };

static atomic_int senders;

static int send_numbers(void *broadcast) {
    int first = senders++ % SENDERS * MESSAGES;
    for (int number = first; number < first + MESSAGES; number++) {
        CHECK_OK(weft_broadcast_send(broadcast, &number, sizeof number));
        if (number % 16 == 0) CHECK_OK(weft_yield());
    }
    return 0;
}

static int receive_numbers(void *subscriber) {
    int counts[SENDERS] = {0};
    int number;
    while (weft_subscriber_receive(subscriber, &number, sizeof number) == sizeof number)
        CHECK_EQ(number % MESSAGES, counts[number / MESSAGES]++);
    for (int i = 0; i < SENDERS; i++) CHECK_EQ(counts[i], MESSAGES);
    weft_subscriber_free(subscriber);
    return 0;
}

TASK_TEST(broadcast, each_subscriber_gets_all_of_many_senders_in_order) {
    weft_broadcast *broadcast = weft_broadcast_new(sizeof(int) * SENDERS * MESSAGES);
    WEFT_GROUP(receiving, 0);
    for (int i = 0; i < 8; i++)
        CHECK_OK(weft_group_spawn(&receiving, receive_numbers, weft_subscribe(broadcast)));
    WEFT_GROUP(sending, 0);
    for (int i = 0; i < SENDERS; i++) CHECK_OK(weft_group_spawn(&sending, send_numbers, broadcast));
    CHECK_OK(weft_group_join(&sending));
    weft_broadcast_free(broadcast);
    CHECK_OK(weft_group_join(&receiving));
}
