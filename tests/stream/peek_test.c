/* Reading in place and to the end, pairs in memory, and taking a descriptor back. */
#include "support/logs.h"
#include "support/streams.h"

LINK_TEST(peek, shows_bytes_in_place_until_they_are_consumed) {
    const void *bytes;
    CHECK_EQ(weft_try_peek(link.far, &bytes, 0), -EAGAIN);
    say(link.near, "ab");
    CHECK_EQ(weft_peek(link.far, &bytes, 0), 2);
    CHECK_EQ(weft_try_peek(link.far, &bytes, 3), -EAGAIN);
    {
        WEFT_TIMEOUT(WEFT_US(300)); /* the two bytes do not make it readable now */
        CHECK_EQ(weft_select((weft_op[]){weft_op_readable(link.far)}, 1), -ETIMEDOUT);
    }
    say(link.near, "cde");
    CHECK_EQ(weft_peek(link.far, &bytes, 5), 5);
    CHECK(!memcmp(bytes, "abcde", 5));
    CHECK_EQ(weft_consume(link.far, 6), -EINVAL);
    CHECK_OK(weft_consume(link.far, 2));
    hear(link.far, "cd");
    CHECK_OK(weft_shutdown(link.near));
    CHECK_EQ(weft_peek(link.far, &bytes, 2), -ENODATA);
    CHECK_OK(weft_consume(link.far, 1));
    CHECK_EQ(weft_peek(link.far, &bytes, 2), 0);
    link_close(link);
}

LINK_TEST(peek, its_bytes_stay_put_while_more_arrive_and_others_read) {
    enum { SIZE = 50000 };
    char *more = pattern(SIZE);
    const void *bytes;
    say(link.near, "first");
    CHECK_EQ(weft_peek(link.far, &bytes, 5), 5);
    hear(link.far, "firs");
    CHECK_EQ(weft_write(link.near, more, SIZE), SIZE);
    char *all = malloc(SIZE + 1);
    CHECK_EQ(weft_read_exact(link.far, all, SIZE + 1), SIZE + 1);
    CHECK(all[0] == 't' && !memcmp(all + 1, more, SIZE));
    weft_abort(link.far);
    CHECK(!memcmp(bytes, "first", 5));
    link_close(link);
    free(all);
    free(more);
}

static int deliver_and_end(void *delivery) {
    int error = deliver(delivery);
    return error ? error : weft_shutdown(((struct delivery *)delivery)->stream);
}

LINK_TEST(to_end, gives_all_or_takes_nothing) {
    enum { SIZE = 300000 };
    char *bytes = pattern(SIZE);
    char *all;
    say(link.near, "x");
    {
        WEFT_TIMEOUT(WEFT_US(300));
        CHECK_EQ(weft_read_to_end(link.far, &all, SIZE), -ETIMEDOUT);
    }
    hear(link.far, "x");
    weft_task *writer = weft_spawn(deliver_and_end, &(struct delivery){link.near, bytes, SIZE});
    CHECK_EQ(weft_read_to_end(link.far, &all, SIZE - 1), -EMSGSIZE);
    CHECK(!all);
    CHECK_EQ(weft_read_to_end(link.far, &all, SIZE), SIZE);
    CHECK(!memcmp(all, bytes, SIZE) && all[SIZE] == '\0');
    free(all);
    CHECK_EQ(weft_read_to_end(link.far, &all, 0), 0);
    CHECK_STR(all, "");
    free(all);
    CHECK_OK(weft_join(writer));
    link_close(link);
    free(bytes);
}

VIRTUAL_TEST(pair, carries_bytes_in_no_time) {
    enum { SIZE = 1 << 20 };
    struct link link;
    char *bytes = pattern(SIZE);
    CHECK_OK(weft_stream_pair(&link.near, &link.far));
    int64_t start = weft_now();
    WEFT_TIMEOUT(WEFT_SECONDS(1));
    weft_task *writer = weft_spawn(deliver_and_end, &(struct delivery){link.near, bytes, SIZE});
    hear_bytes(link.far, bytes, SIZE);
    hear_end(link.far);
    CHECK_OK(weft_join(writer));
    CHECK_EQ(weft_now(), start);
    link_close(link);
    free(bytes);
}

static int wait_for_nobody(void *unused) {
    (void)unused;
    struct link link;
    CHECK_OK(weft_stream_pair(&link.near, &link.far));
    CHECK_EQ(weft_read(link.far, (char[1]){0}, 1), -ECANCELED);
    link_close(link);
    return 0;
}

Test(pair, a_wait_that_nobody_can_end_is_a_deadlock_under_virtual_time) {
    logs_capture();
    CHECK_EQ(weft_run_with(&(weft_config){.virtual_time = true}, wait_for_nobody, NULL), -EDEADLK);
}

DUPLEX_TEST(detach, gives_the_descriptor_back_with_its_unread_bytes) {
    void *unread;
    size_t size;
    hear_nothing(link.far);
    say(link.near, "one two");
    hear(link.far, "one ");
    CHECK_EQ(weft_write_buffered(link.far, "reply", 5), 5);
    int fd = weft_stream_detach(link.far, &unread, &size);
    if (kind == LINK_LAYERED) {
        CHECK_EQ(fd, -EINVAL);
        hear(link.far, "two");
    } else {
        CHECK(fd >= 0 && size == 3 && !memcmp(unread, "two", 3));
        free(unread);
        hear(link.near, "reply");
        say(link.near, "three");
        CHECK_OK(weft_sleep(WEFT_US(300))); /* in which a ring would take it */
        link.far = stream_of(fd);
        hear(link.far, "three");
    }
    link_close(link);
}
