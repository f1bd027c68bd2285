#include <stdlib.h>

#include "soak/soak.h"

/* Far longer than any stall. A wait that reaches it has lost its wake. */
#define PATIENCE WEFT_SECONDS(60)

enum { CHUNK = 2048, MOST_EXCHANGES = 24, BULK_ODDS = 300, BULK = 256 * 1024, STALL_ODDS = 50 };

struct connection {
    struct client *client;
    weft_stream *stream;
    struct script script;
    uint64_t sent, received;
    size_t sizes[MOST_EXCHANGES];
    unsigned exchanges;
    struct rng writers_rng;
    uint64_t writers_goal;
};

static void fill(const struct connection *connection, char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        bytes[i] = byte_at(connection->script.seed, connection->sent + i);
}

static int send_to_goal(void *arg) {
    struct connection *connection = arg;
    char bytes[CHUNK];
    for (bool is_impatient = true; connection->sent < connection->writers_goal;) {
        uint64_t left = connection->writers_goal - connection->sent;
        size_t size = left < CHUNK ? left : CHUNK;
        fill(connection, bytes, size);
        WEFT_TIMEOUT(is_impatient ? tiny_timeout(&connection->writers_rng) : PATIENCE);
        ssize_t count = weft_write_some(connection->stream, bytes, size);
        if (count < 0 && !(is_impatient && timed_out(count))) return (int)count;
        if (count > 0) connection->sent += (size_t)count;
        is_impatient = count > 0;
    }
    return 0;
}

static ssize_t read_once(struct connection *connection, char *bytes, size_t size, int64_t timeout) {
    weft_stream *stream = connection->stream;
    unsigned way = rng_below(&connection->client->rng, 3);
    if (way == 0) {
        weft_op ops[] = {weft_op_readable(stream), weft_op_sleep(timeout)};
        int index = weft_select(ops, 2);
        if (index) return index < 0 ? index : -ETIMEDOUT;
        return weft_try_read(stream, bytes, size);
    }
    WEFT_TIMEOUT(timeout);
    return (way == 1 ? weft_read : weft_read_exact)(stream, bytes, size);
}

/* 0, or -ENODATA if the stream ends first, or its error. */
static int receive_up_to(struct connection *connection, uint64_t goal) {
    char bytes[CHUNK];
    for (bool is_impatient = true; connection->received < goal;) {
        uint64_t left = goal - connection->received;
        int64_t timeout = is_impatient ? tiny_timeout(&connection->client->rng) : PATIENCE;
        ssize_t count = read_once(connection, bytes, left < CHUNK ? left : CHUNK, timeout);
        if (count <= 0 && !(is_impatient && timed_out(count))) return count ? (int)count : -ENODATA;
        is_impatient = count > 0;
        if (count < 0) continue;
        check_bytes(bytes, (size_t)count, connection->script.seed, connection->received);
        connection->received += (size_t)count;
    }
    return 0;
}

/* A large one would not fit in the sockets, so a second task sends it. */
static int exchange(struct connection *connection, size_t size) {
    struct rng *rng = &connection->client->rng;
    uint64_t goal = connection->writers_goal = connection->sent + size;
    weft_task *writer = size > CHUNK ? weft_spawn(send_to_goal, connection) : NULL;
    int error = size > CHUNK ? 0 : send_to_goal(connection);
    if (!error && (writer || rng_below(rng, STALL_ODDS) == 0)) {
        tally.stalls++;
        error = weft_sleep(WEFT_MS(rng_below(rng, 100)));
    }
    if (!error) error = receive_up_to(connection, goal);
    if (error) weft_cancel(writer);
    int writers_error = size > CHUNK ? weft_join(writer) : 0;
    tally.exchanges++;
    return error ? error : writers_error;
}

static int pause_between(struct client *client) {
    weft_op ops[] = {
        weft_op_event(client->stop),
        weft_op_sleep((int64_t)(rng_next(&client->rng) % (uint64_t)(2 * client->pause)))};
    int index = weft_select(ops, 2);
    return index < 0 ? index : 0;
}

static int exchange_for_ever(void *arg) {
    struct connection *connection = arg;
    int error;
    do error = exchange(connection, 1 + rng_below(&connection->client->rng, 4 * CHUNK));
    while (!error && !(error = weft_sleep(WEFT_MS(1))));
    return error;
}

static void be_cancelled(struct connection *connection) {
    int64_t delay = tiny_timeout(&connection->client->rng);
    weft_task *task = weft_spawn(exchange_for_ever, connection);
    CHECK_OK(weft_sleep(delay));
    weft_cancel(task);
    CHECK_EQ(weft_join(task), -ECANCELED);
}

/* The socket is kept small, so that the deadline often cuts a write short. */
static void time_out_in_a_write(struct connection *connection) {
    enum { SMALL_BUFFER = 4096 };
    char bytes[CHUNK];
    CHECK_OK(weft_stream_set_option(connection->stream, SOL_SOCKET, SO_SNDBUF, SMALL_BUFFER));
    WEFT_TIMEOUT(tiny_timeout(&connection->client->rng));
    ssize_t count;
    for (count = 0; count >= 0; count = weft_write(connection->stream, bytes, sizeof bytes)) {
        connection->sent += (size_t)count;
        fill(connection, bytes, sizeof bytes);
    }
    CHECK(timed_out(count));
}

/* `error` is that of the last exchange, which a server that ends the connection may cut short. */
static void finish(struct connection *connection, int error) {
    enum ending ending = connection->script.ending;
    if (ending < SERVER_RESETS) CHECK_OK(error);
    if (ending == CLEAN) CHECK_OK(weft_shutdown(connection->stream));
    if (ending == CLIENT_IS_CANCELLED) be_cancelled(connection);
    if (ending == CLIENT_TIMES_OUT) time_out_in_a_write(connection);
    if (ending == CLIENT_RESETS) {
        connection->writers_goal += CHUNK;
        CHECK_OK(send_to_goal(connection));
        weft_abort(connection->stream);
    }
    if (ending == CLEAN || ending >= SERVER_RESETS) {
        if (!error) error = receive_up_to(connection, connection->received + 1);
        bool was_reset = error == -ECONNRESET;
        CHECK_THAT(ending == SERVER_RESETS ? was_reset
                                           : error == -ENODATA || (was_reset && ending != CLEAN),
                   "a client of style %u, ending %u, got: %s", connection->script.style, ending,
                   strerror(-error));
    }
    tally.endings[ending]++;
}

static void write_script(struct connection *connection) {
    struct rng *rng = &connection->client->rng;
    struct script *script = &connection->script;
    script->seed = connection->writers_rng.state = rng_next(rng);
    script->style = rng_below(rng, STYLES);
    script->ending = rng_below(rng, script->style == AS_COPY ? SERVER_RESETS : ENDINGS);
    connection->exchanges = 1 + rng_below(rng, MOST_EXCHANGES);
    for (unsigned i = 0; i < connection->exchanges; i++) {
        connection->sizes[i] = 1 + rng_below(rng, rng_below(rng, BULK_ODDS) ? CHUNK : BULK);
        script->length += connection->sizes[i];
    }
}

static void run_connection(struct client *client) {
    struct connection connection = {client};
    write_script(&connection);
    {
        WEFT_TIMEOUT(PATIENCE);
        CHECK_OK(weft_connect(&connection.stream, client->address));
        CHECK_GE(weft_write(connection.stream, &connection.script, sizeof connection.script), 0);
        CHECK_EQ(weft_read(connection.stream, &(char){0}, 1), 1);
    }
    int error = 0;
    for (unsigned i = 0; i < connection.exchanges; i++) {
        CHECK_OK(error);
        CHECK_OK(pause_between(client));
        error = exchange(&connection, connection.sizes[i]);
    }
    finish(&connection, error);
    CHECK_OK(weft_close(connection.stream));
}

int run_client(void *arg) {
    struct client *client = arg;
    CHECK_OK(pause_between(client));
    do run_connection(client);
    while (!weft_event_is_set(client->stop));
    return 0;
}
