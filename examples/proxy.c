/* A TCP proxy.
 *
 *     proxy 127.0.0.1:8080 127.0.0.1:80 [IDLE_SECONDS]
 *
 * The end of one direction is passed on as an end, and the other direction goes on. Whatever else
 * ends a connection resets both peers, so that neither takes a part for the whole.
 *
 * It cannot tell a client that is idle from one that awaits an answer, so a drain gives each
 * connection the whole grace. */
#include <stdatomic.h>
#include <stdlib.h>

#include "server.h"

#define CONNECT_TIMEOUT WEFT_SECONDS(10)
#define GRACE WEFT_SECONDS(10)

struct settings {
    const char *upstream;
    int64_t idle; /* how long no byte may pass in either direction */
};

struct connection {
    int64_t idle;
    _Atomic int64_t active_at;
    _Atomic int write_error;
};

struct direction {
    struct connection *connection;
    weft_stream *from, *to;
};

/* One read of `from`, or else one write to `to`. It waits for as long as the other direction keeps
 * the connection busy: a wait that timed out moved nothing, so it is safe to make again. */
static ssize_t move(const struct direction *direction, bool reads, char *bytes, size_t size) {
    struct connection *connection = direction->connection;
    for (;;) {
        int64_t active_at = connection->active_at;
        WEFT_DEADLINE(active_at + connection->idle);
        ssize_t count = reads ? weft_read(direction->from, bytes, size)
                              : weft_write_some(direction->to, bytes, size);
        if (count >= 0) connection->active_at = weft_now();
        if (count != -ETIMEDOUT || connection->active_at == active_at) return count;
    }
}

static int relay(void *arg) {
    const struct direction *direction = arg;
    struct connection *connection = direction->connection;
    char buffer[64 * 1024];
    ssize_t size;
    while ((size = move(direction, true, buffer, sizeof buffer)) > 0) {
        for (ssize_t sent = 0, count; sent < size; sent += count) {
            count = move(direction, false, buffer + sent, (size_t)(size - sent));
            if (count < 0) {
                /* Not a failure yet: that peer's last words are still to be passed on. */
                connection->write_error = (int)count;
                return 0;
            }
        }
    }
    if (size < 0) return (int)size;
    int error = weft_shutdown(direction->to);
    if (error) connection->write_error = error;
    return 0;
}

static int relay_both_ways(weft_stream *client, weft_stream *server, int64_t idle) {
    struct connection connection = {.idle = idle, .active_at = weft_now()};
    struct direction up = {&connection, client, server}, down = {&connection, server, client};
    WEFT_GROUP(relays, 0);
    int error = weft_group_spawn(&relays, relay, &up);
    if (!error) error = weft_group_spawn(&relays, relay, &down);
    if (!error) error = weft_group_join(&relays);
    return error ? error : connection.write_error;
}

static int connect_upstream(weft_stream **server, const char *upstream) {
    WEFT_TIMEOUT(CONNECT_TIMEOUT);
    int error = weft_connect(server, upstream);
    if (error && error != -ECANCELED)
        fprintf(stderr, "cannot reach %s: %s\n", upstream, address_trouble(error));
    return error;
}

static int serve_client(weft_stream *client, void *arg) {
    const struct settings *settings = arg;
    weft_stream *server;
    if (connect_upstream(&server, settings->upstream) < 0) {
        weft_abort(client);
        return 0;
    }
    int error = relay_both_ways(client, server, settings->idle);
    if (error) {
        weft_abort(client);
        weft_abort(server);
    }
    weft_close(server);
    return error;
}

int main(int argc, char **argv) {
    char *rest = NULL;
    double idle = argc == 4 ? strtod(argv[3], &rest) : 300;
    if (argc < 3 || argc > 4 || (rest && *rest) || !(idle > 0 && idle <= 1e9)) {
        fputs("usage: proxy ADDRESS UPSTREAM [IDLE_SECONDS]\n", stderr);
        return 2;
    }
    char host[WEFT_HOST_SIZE];
    if (weft_address_split(argv[2], host, sizeof host) == -EINVAL) {
        fprintf(stderr, "cannot reach %s: %s\n", argv[2], address_trouble(-EINVAL));
        return 2;
    }
    struct settings settings = {argv[2], WEFT_SECONDS(idle)};
    return serve_until_signal((struct server){argv[1], serve_client, &settings, GRACE,
                                              .further_descriptors = 1, .argv = argv});
}
