/* The other suites run all their calls through a layer too. */
#include "support/streams.h"

TASK_TEST(layer, takes_over_bytes_that_were_read_ahead_and_follows_those_buffered) {
    struct link link = link_open(LINK_TCP);
    CHECK_EQ(weft_write_buffered(link.near, "UPGRADE\n", 8), 8);
    weft_task *client = weft_spawn(push_framer, link.near);
    char line[16];
    CHECK_EQ(weft_read_line(link.far, line, sizeof line), 8);
    CHECK(!weft_stream_layer(link.far, framer_calls()));
    CHECK_OK(push_framer(link.far));
    CHECK(weft_stream_layer(link.far, framer_calls()));
    CHECK_OK(weft_join(client));
    say(link.near, "secret");
    hear(link.far, "secret");
    link_close(link);
}

TASK_TEST(layer, two_can_be_stacked) {
    enum { SIZE = 300000 };
    struct link link = link_open(LINK_LAYERED);
    add_framers(link);
    struct delivery delivery = {link.near, pattern(SIZE), SIZE};
    weft_task *tasks[] = {weft_spawn(echo_task, link.far), weft_spawn(deliver, &delivery)};
    hear_bytes(link.near, delivery.bytes, SIZE);
    CHECK_OK(weft_shutdown(link.near));
    CHECK_OK(weft_gather(tasks, 2, NULL, 0));
    free((void *)delivery.bytes);
    link_close(link);
}

TASK_TEST(layer, a_failed_handshake_leaves_a_stream_that_can_only_be_closed) {
    struct link link = link_open(LINK_UNIX);
    say(link.near, "?");
    CHECK_EQ(push_framer(link.far), -EPROTO);
    CHECK_EQ(weft_write(link.far, "plain", 5), -ENOTCONN);
    CHECK_EQ(weft_read(link.far, (char[1]){0}, 1), -ENOTCONN);
    CHECK_OK(weft_close(link.far));
    hear(link.near, "!");
    hear_end(link.near);
    CHECK_OK(weft_close(link.near));

    link = link_open(LINK_UNIX);
    {
        WEFT_TIMEOUT(WEFT_US(300));
        CHECK_EQ(push_framer(link.far), -ETIMEDOUT);
    }
    static const weft_layer_calls incomplete = {.read = framer_read, .free = free};
    CHECK_EQ(weft_stream_push(link.near, &incomplete, malloc(1)), -EINVAL);
    link_close(link);
}

TASK_TEST(layer, an_end_beneath_it_is_for_the_layer_to_judge) {
    struct link link = link_open(LINK_LAYERED);
    say(link.near, "a");
    CHECK_OK(shutdown(weft_stream_fd(link.near), SHUT_WR));
    hear(link.far, "a");
    CHECK_EQ(weft_read(link.far, (char[1]){0}, 1), -EPROTO);
    CHECK_EQ(weft_read(link.far, (char[1]){0}, 1), -EPROTO);
    link_close(link);
}

static ssize_t answer_each_byte(void *state, weft_layer *layer, void *buffer, size_t size) {
    static const char answer[4096];
    (void)state;
    (void)size;
    ssize_t result;
    while ((result = weft_layer_read(layer, buffer, 1)) > 0)
        if ((result = weft_layer_write(layer, answer, sizeof answer)) < 0) break;
    return result;
}

TASK_TEST(layer, answers_go_out_unasked_but_do_not_pile_up) {
    static const weft_layer_calls answering = {.read = answer_each_byte, .write = framer_write};
    static const char questions[1000];
    struct link link = link_open(LINK_UNIX);
    CHECK_OK(weft_stream_push(link.far, &answering, NULL));
    CHECK_EQ(weft_write(link.near, questions, 200), 200);
    CHECK_EQ(weft_try_read(link.far, (char[1]){0}, 1), -EAGAIN);
    hear_zeros(link.near, 200 * 4096);
    CHECK_EQ(weft_write(link.near, questions, 1000), 1000);
    CHECK_EQ(weft_read(link.far, (char[1]){0}, 1), -ENOBUFS);
    link_close(link);
}

struct sieve {
    int peer;
    size_t left; /* pieces to send before the end, for which it gives one byte */
};

/* Drops zeros, and sends itself more of them, so that the socket is never found empty. */
static ssize_t drop_zeros(void *state, weft_layer *layer, void *buffer, size_t size) {
    static const char zeros[4096];
    struct sieve *sieve = state;
    (void)size;
    for (char bytes[sizeof zeros];;) {
        while (sieve->left && send(sieve->peer, zeros, sizeof zeros, MSG_DONTWAIT) > 0)
            if (--sieve->left == 0) CHECK_OK(shutdown(sieve->peer, SHUT_WR));
        ssize_t count = weft_layer_read(layer, bytes, sizeof bytes);
        if (count < 0) return count;
        if (count == 0) return *(char *)buffer = 1;
    }
}

TASK_TEST(layer, one_that_takes_input_for_ever_and_gives_nothing_still_times_out) {
    static const weft_layer_calls sifting = {.read = drop_zeros, .write = framer_write};
    struct link link = link_open(LINK_UNIX);
    struct sieve sieve = {weft_stream_fd(link.near), SIZE_MAX};
    CHECK_OK(weft_stream_push(link.far, &sifting, &sieve));
    {
        WEFT_TIMEOUT(WEFT_MS(2));
        CHECK_EQ(weft_read(link.far, (char[1]){0}, 1), -ETIMEDOUT);
    }
    /* What it left in the socket each time is not forgotten. */
    sieve.left = 500;
    CHECK_EQ(weft_read(link.far, (char[1]){0}, 1), 1);
    link_close(link);
}

/* Passes bytes through, and sends an "o" for each that it reads. */
static ssize_t read_and_nod(void *is_inside, weft_layer *layer, void *buffer, size_t size) {
    *(bool *)is_inside = true;
    ssize_t count = weft_layer_read(layer, buffer, size);
    if (count > 0) CHECK_EQ(weft_layer_write(layer, "o", 1), 1);
    *(bool *)is_inside = false;
    return count;
}

static ssize_t write_through(void *is_inside, weft_layer *layer, const void *data, size_t size) {
    CHECK(!*(bool *)is_inside);
    return weft_layer_write(layer, data, size);
}

TASK_TEST(layer, none_is_entered_twice_when_one_beneath_it_answers) {
    static const weft_layer_calls nodding = {.read = read_and_nod, .write = write_through};
    bool is_inside[2] = {false, false};
    struct link link = link_open(LINK_UNIX);
    for (int i = 0; i < 2; i++) CHECK_OK(weft_stream_push(link.far, &nodding, &is_inside[i]));
    CHECK_EQ(weft_write_buffered(link.far, "b", 1), 1);
    say(link.near, "a");
    hear(link.far, "a");
    hear(link.near, "oob");
    link_close(link);
}
