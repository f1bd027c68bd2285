/* The recipe of docs/other-libraries.md. */
#include <unistd.h>

#include "scene.h"

#include "manual/other-libraries/ask.h"

static int closed;

int library_ask(void *connection) {
    return read(*(int *)connection, (char[5]){0}, 5) == 5 ? 0 : -EIO;
}

static int open_connection(void **connection, void *unused) {
    (void)unused;
    *connection = &mine;
    return 0;
}

static void close_connection(void *connection, void *unused) {
    (void)connection, (void)unused;
    closed++;
}

VIRTUAL_TEST(recipe, a_connection_whose_call_timed_out_is_not_used_again) {
    open_sockets(SOCK_STREAM);
    weft_pool *pool =
        weft_pool_new(&(weft_pool_options){open_connection, close_connection, .limit = 1});
    say_hello();
    CHECK_OK(ask(pool));
    CHECK_EQ(closed, 0);
    CHECK_EQ(ask(pool), -ETIMEDOUT);
    CHECK_EQ(closed, 1);
    weft_pool_free(pool);
    close_ends();
}
